//! Locks that a child of `fork` never finds held.
//!
//! A child has only the thread that forked, so a lock that another thread held would stay taken
//! for ever, over data that may be half changed. A thread therefore shares one gate for as long as
//! it holds any of these locks, and `fork` waits to have the gate to itself. No order among the
//! locks is needed, and they may lie in any object.
//!
//! This module serves the provider and `vmlua`. It is no part of the crate's stable interface.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static GATE: RwLock<()> = RwLock::new(());

thread_local! {
    /// How many locks this thread holds. A fork that is under way counts as one.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static SHARED: Cell<Option<ManuallyDrop<RwLockReadGuard<'static, ()>>>> = const { Cell::new(None) };
    static EXCLUSIVE: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> = const { Cell::new(None) };
}

/// A lock that is held. Other threads cannot fork meanwhile.
pub struct Guard<'a, T> {
    // The mutex is released before the gate.
    inner: MutexGuard<'a, T>,
    _gate: NoFork,
}

struct NoFork;

/// Takes a lock. It does so even if another thread has poisoned it, as that must not bring the VM
/// down.
///
/// While it is held, take no lock of another kind whose holder may take one of this kind.
pub fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        guard_forks();
        SHARED.set(Some(ManuallyDrop::new(GATE.read().unwrap_or_else(PoisonError::into_inner))));
    }
    Guard { inner: mutex.lock().unwrap_or_else(PoisonError::into_inner), _gate: NoFork }
}

/// Makes `fork` wait for these locks. The first [`lock`] does so too. Fork handlers that are
/// installed later may take locks before a fork, and find them free after it.
#[inline]
pub fn guard_forks() {
    // A `Once` would itself be a lock that a fork could find held.
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if !IS_INSTALLED.load(Relaxed) && !IS_INSTALLED.swap(true, Relaxed) {
        // SAFETY: the handlers are ordinary functions.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) };
    }
}

extern "C" fn before_fork() {
    // A signal handler may fork while its thread holds a lock, and must not wait for itself.
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        EXCLUSIVE
            .set(Some(ManuallyDrop::new(GATE.write().unwrap_or_else(PoisonError::into_inner))));
    }
}

extern "C" fn after_fork() {
    drop(EXCLUSIVE.take().map(ManuallyDrop::into_inner));
    DEPTH.set(DEPTH.get() - 1);
}

impl Drop for NoFork {
    fn drop(&mut self) {
        if DEPTH.get() == 1 {
            drop(SHARED.take().map(ManuallyDrop::into_inner));
        }
        DEPTH.set(DEPTH.get() - 1);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_finds_every_lock_free_and_its_data_whole() {
        let (outer, inner, is_over) =
            (Mutex::new(0_u64), Mutex::new(0_u64), AtomicBool::new(false));
        guard_forks();
        let statuses: Vec<_> = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let mut outer = lock(&outer);
                    *outer += 1;
                    *lock(&inner) += 1;
                }
            });
            // SAFETY: the child only reads memory, and exits.
            let fork = |_| unsafe {
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    let pair = outer.try_lock().ok().zip(inner.try_lock().ok());
                    libc::_exit(pair.is_none_or(|(outer, inner)| *outer != *inner).into());
                }
                libc::waitpid(child, &mut status, 0);
                status
            };
            let statuses = (0..50).map(fork).collect();
            is_over.store(true, Relaxed);
            statuses
        });
        assert_eq!(statuses, [0; 50]);
    }
}
