//! Processes: heaps that run side by side on a pool of threads, and share nothing but messages.
//!
//! A process has three parts. Its [`Global`] is the heap. Its [`Member`] is what the heap's user
//! needs for messaging, and its [`Task`](task::Task) is what other threads may touch. A program that
//! never requires the [`library`] has neither of the last two, and starts no thread.
//!
//! To wait, a native sets its continuation and returns [`Unwind::Suspend`], which leaves nothing of
//! the process on the thread's stack. Under a native that has called back into Lua that cannot be
//! done, and the process is *pinned*: its thread waits with it, and another takes over the work.
//!
//! [`Global`]: crate::core::Global

mod alert;
mod copy;
mod directory;
mod library;
mod mailbox;
mod main_process;
mod member;
mod outcome;
mod probes;
mod report;
mod scheduler;
mod settings;
mod spawned;
mod task;
mod ties;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use library::open_libraries;
pub use main_process::run as run_main;
use member::Member;
use outcome::Outcome;
pub use scheduler::notice_signal;

use crate::core::{Lua, MAIN_PROCESS};

#[inline(always)]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the `__close` handlers and finalizers of a member whose call is over, and tells whether
/// they were left to finish.
fn tidy_up(lua: &Lua, outcome: &Outcome) -> bool {
    let member = Member::of(lua.global());
    if let Some(id) = member.joining.take() {
        member.task.cancel_join(id);
    }
    member.task.begin_tidying();
    let is_killed = outcome.fate == outcome::Fate::Killed;
    (!is_killed || lua.close_running(&outcome.text).is_ok()) && lua.shut_down().is_ok()
}
