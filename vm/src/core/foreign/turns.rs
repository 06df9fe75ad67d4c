//! A state that C code has made: how threads enter it from their host, and take turns in it.
//!
//! A host lets one thread at a time use a state. Usually a thread leaves Lua before the next enters.
//! But a C function may also release the host's lock while it waits, and another thread then runs
//! the state on top of that unfinished call. Each thread has its own running coroutine and its own
//! jump buffer, so the second thread puts the first one's aside, until that comes back.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use crate::core::object::Gc;
use crate::core::probes;
use crate::core::state::{Global, Lua};

/// The value of `thread` when no call needs to ask which thread it is on.
const ANY_THREAD: libc::pthread_t = 0;
/// The value of `thread` when no thread is inside, but some are paused.
const NO_THREAD: libc::pthread_t = 1;

#[derive(Default)]
pub(super) struct Turns {
    /// Whether this is a host's state that no thread is running.
    is_idle: Cell<bool>,
    /// The thread that runs it.
    thread: Cell<libc::pthread_t>,
    paused: RefCell<Vec<Paused>>,
}

/// What a thread that waits inside a C function needs back.
struct Paused {
    thread: libc::pthread_t,
    current: Gc<Lua>,
    jump_buffer: *mut c_void,
    loops: u32,
}

#[inline(always)]
fn this_thread() -> libc::pthread_t {
    // SAFETY: the call has no precondition.
    unsafe { libc::pthread_self() }
}

impl Global {
    /// Whether this is a host's state that no thread is running.
    #[inline(always)]
    pub(in crate::core) fn is_in_host(&self) -> bool {
        self.foreign.turns.is_idle.get()
    }

    /// Runs `work`, which is the outermost thing that this thread does in a host's state.
    #[inline(always)]
    pub(in crate::core) fn enter_from_host<T>(&self, work: impl FnOnce() -> T) -> T {
        self.take_turn();
        let result = work();
        self.end_turn();
        result
    }

    #[inline(always)]
    fn take_turn(&self) {
        self.foreign.turns.is_idle.set(false);
        self.foreign.turns.thread.set(this_thread());
        probes::entered_from_host(self);
    }

    #[inline(always)]
    fn end_turn(&self) {
        probes::returned_to_host(self);
        self.give_to_host();
    }

    /// Marks a state as its host's, and as not running.
    #[inline(always)]
    pub(super) fn give_to_host(&self) {
        let turns = &self.foreign.turns;
        turns.is_idle.set(true);
        turns.thread.set(if turns.paused.borrow().is_empty() { ANY_THREAD } else { NO_THREAD });
    }

    /// Makes the running coroutine and the jump buffer those of the calling thread. It must precede
    /// their use by a call from C, and follow the return of a C function.
    #[inline(always)]
    pub(super) fn claim(&self) {
        let thread = self.foreign.turns.thread.get();
        if thread != ANY_THREAD && thread != this_thread() {
            self.change_thread();
        }
    }

    #[cold]
    #[inline(never)]
    fn change_thread(&self) {
        let (turns, jump_buffer) = (&self.foreign.turns, &self.foreign.jump.innermost);
        if !turns.is_idle.get() {
            turns.paused.borrow_mut().push(Paused {
                thread: turns.thread.get(),
                current: self.current(),
                jump_buffer: jump_buffer.replace(std::ptr::null_mut()),
                loops: self.loops.replace(0),
            });
            self.set_current(&self.main());
            self.end_turn();
        }
        let own = turns.paused.borrow().iter().position(|paused| paused.thread == this_thread());
        if let Some(index) = own {
            let paused = turns.paused.borrow_mut().swap_remove(index);
            self.set_current(&paused.current);
            jump_buffer.set(paused.jump_buffer);
            self.loops.set(paused.loops);
            self.take_turn();
        }
    }

    /// The coroutines that paused threads were running.
    pub(in crate::core) fn each_paused_coroutine(&self, visit: impl FnMut(Gc<Lua>)) {
        self.foreign.turns.paused.borrow().iter().map(|paused| paused.current).for_each(visit);
    }
}
