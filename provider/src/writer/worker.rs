//! Each thread's entry in the table of workers, which says what process the thread runs.
//!
//! A thread takes an entry when it first needs one, and gives it back when it ends.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::clock::now;
use super::memory::{ROOT, Shared, Table, lock};
use super::overhead::Hook;
use super::tracers::{self, Interest, enabled};
use crate::layout::{self, WorkerState};

pub type Entry = Shared<layout::Worker>;

static WORKERS: Mutex<Table<Entry>> = Mutex::new(Table::new());

thread_local! {
    static CURRENT: Cell<Option<&'static Entry>> = const { Cell::new(None) };
    static EXIT_GUARD: ExitGuard = const { ExitGuard };
}

/// Gives the thread's entry back when the thread ends.
struct ExitGuard;

impl Drop for ExitGuard {
    fn drop(&mut self) {
        // The main thread's destructors run before the exit handlers, while tracers still look.
        // SAFETY: neither call has a precondition.
        if unsafe { libc::gettid() == libc::getpid() } {
            return;
        }
        if let Some(worker) = CURRENT.take() {
            field!(worker, Worker.id).set(0);
            lock(&WORKERS).give_back(worker);
        }
    }
}

/// The calling thread's entry in the table of workers.
///
/// While [`Interest::ANYTHING`] is not enabled, a scheduler that shows
/// [`Words::parked`](crate::Words::parked) may call [`take`](Self::take) in place of
/// [`Process::schedule`](crate::Process::schedule), and say nothing when a process parks or wakes.
#[derive(Clone, Copy)]
pub struct Worker(pub(crate) &'static Entry, PhantomData<*const ()>);

impl Worker {
    /// The entry of the calling thread, which keeps it until the thread ends.
    pub fn current() -> Self {
        Self(current(), PhantomData)
    }

    /// Says that this thread's last process has parked, and that it has no next one yet.
    #[inline(always)]
    pub fn release(self) {
        field!(self.0, Worker.process).set(0);
    }
}

/// The calling thread's entry, which is made at the first call.
#[inline(always)]
pub fn current() -> &'static Entry {
    CURRENT.get().unwrap_or_else(register)
}

/// The id of the process that the calling thread runs, or 0.
pub fn current_process() -> u64 {
    let address = field!(current(), Worker.process).get();
    // SAFETY: the word is 0 or the address of an entry of a table, and those live for ever.
    let process =
        unsafe { ptr::with_exposed_provenance::<Shared<layout::Process>>(address).as_ref() };
    process.map_or(0, |process| field!(process, Process.id).get())
}

#[cold]
fn register() -> &'static Entry {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let worker = lock(&WORKERS).take(field!(ROOT, Root.workers));
    store_thread_id(worker);
    field!(worker, Worker.is_idle).set(0);
    field!(worker, Worker.process).set(0);
    field!(worker, Worker.since).set(if enabled(Interest::PROCESSES) { now() } else { 0 });
    field!(worker, Worker.spent).items().iter().for_each(|spent| spent.set(0));
    field!(worker, Worker.id).set(NEXT_ID.fetch_add(1, Ordering::Relaxed));
    CURRENT.set(Some(worker));
    // A thread that is already ending keeps the entry.
    let _ = EXIT_GUARD.try_with(|_| ());
    worker
}

fn store_thread_id(worker: &Entry) {
    // SAFETY: the call has no precondition.
    field!(worker, Worker.thread).set(unsafe { libc::gettid() } as u32);
}

/// Updates the entries in a child of `fork`, where this thread has a new id and no other exists.
pub fn after_fork() {
    let current = CURRENT.get();
    // Another thread may have held the lock at the fork, and then nothing would ever release it.
    if let Ok(workers) = WORKERS.try_lock() {
        let others =
            workers.entries().filter(|other| !current.is_some_and(|own| ptr::eq(own, *other)));
        others.for_each(|other| field!(other, Worker.id).set(0));
    }
    current.into_iter().for_each(store_thread_id);
}

/// Calls `visit` with every entry, including those of threads that have ended.
pub fn for_each(visit: impl FnMut(&'static Entry)) {
    lock(&WORKERS).entries().for_each(visit);
}

/// Says that this thread begins or ends a wait for work.
#[inline]
pub fn set_idle(is_idle: bool) {
    change_state_of(current(), 0, is_idle.into());
}

/// Says that this thread runs the process whose entry is at this address, or none if it is 0.
#[inline]
pub fn run(process: usize) {
    change_state_of(current(), process, 0);
}

/// Sets the two fields that say what a thread is doing.
#[inline(always)]
pub fn change_state_of(worker: &Entry, process: usize, is_idle: u32) {
    if enabled(Interest::PROCESSES) {
        Hook::Turn.run(|| time_state(worker));
    }
    field!(worker, Worker.process).set(process);
    field!(worker, Worker.is_idle).set(is_idle);
}

/// Adds the time of the state that is ending to its total.
#[cold]
fn time_state(worker: &Entry) {
    let (now, since) = (now(), field!(worker, Worker.since));
    let age = tracers::timed_since(since.get(), now);
    let old =
        WorkerState::of(field!(worker, Worker.is_idle).get(), field!(worker, Worker.process).get());
    let spent = &field!(worker, Worker.spent).items()[old as usize];
    since.set(now);
    spent.set(spent.get() + age);
}
