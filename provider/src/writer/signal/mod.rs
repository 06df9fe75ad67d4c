//! Prints every stack on SIGUSR1, whatever the VM is doing.
//!
//! The signal may interrupt the allocator or the collector, and no thread of the VM may ever come to
//! a safe point. A thread that waited for the signal would put locks in every `malloc` and `getc`.
//! So the handler starts a helper that reads the VM as `vmtrace stacks` does, and waits for it.
//! Until a signal comes, none of this costs anything.
//!
//! The helper needs memory that does not come from `malloc`. In a program with our [`allocator`] it
//! runs [`in_place`]. Otherwise it is a [`second_run`] of the program.

mod allocator;
mod in_place;
mod second_run;
mod standard_error;

use std::ffi::c_int;
use std::ptr::{null, null_mut};

pub use allocator::Allocator;

use crate::reader::{Memory, Reader};

/// Makes `kill -USR1` print the stack of every process and coroutine to standard error, unless the
/// signal is ignored or has a handler.
///
/// Call it first in `main`. In a program without the [`Allocator`], the stacks are printed by a second
/// run of the program, in which this call does that and exits.
pub fn stacks_on_signal() {
    if !allocator::is_global() {
        second_run::start();
    }
    // SAFETY: zeros are an action with an empty mask, and the handler is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGUSR1, null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            standard_error::remember();
            action.sa_sigaction = on_signal as extern "C" fn(c_int) as libc::sighandler_t;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(libc::SIGUSR1, &action, null_mut());
        }
    }
}

extern "C" fn on_signal(_: c_int) {
    // SAFETY: the pointer is to this thread's `errno`.
    let errno = unsafe { libc::__errno_location().read() };
    if standard_error::is_in_place() {
        if allocator::is_global() { in_place::print() } else { second_run::print() }
    }
    // SAFETY: as above.
    unsafe { libc::__errno_location().write(errno) };
}

/// The whole text of a dump.
fn report(pid: u32, memory: &impl Memory, root: usize) -> String {
    match Reader::new(memory, root).and_then(|mut reader| reader.snapshot()) {
        Ok(snapshot) => format!("\nStacks of pid {pid}: {snapshot}\n"),
        Err(error) => format!("\nStacks of pid {pid}: cannot read them: {error}\n\n"),
    }
}

/// Waits for a helper to end.
fn reap(helper: libc::pid_t) {
    // SAFETY: the status may be null.
    while unsafe { libc::waitpid(helper, null_mut(), libc::__WALL) } < 0
        && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
    {}
}
