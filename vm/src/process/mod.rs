//! Processes: heaps that run side by side on a pool of threads, and share nothing but messages.
//!
//! A process has three parts. Its [`Global`] is the heap. Its [`Context`] is what the heap's user
//! needs for messaging, and its [`Task`](task::Task) is what other threads may touch. A program that
//! never requires the [`library`] has neither of the last two, and starts no thread.
//!
//! To wait, a native sets its continuation and returns [`Unwind::Suspend`], which leaves nothing of
//! the process on the thread's stack. Under a native that has called back into Lua that cannot be
//! done, and the process is *pinned*, as a Java virtual thread is: its thread waits with it, and
//! another thread takes over the work.
//!
//! [`Global`]: crate::core::Global

mod alert;
mod context;
mod copy;
mod directory;
mod exit;
mod fork;
mod library;
mod mailbox;
mod main_process;
mod outcome;
mod probes;
mod report;
mod scheduler;
mod settings;
mod spawned;
mod task;

use std::sync::{Mutex, MutexGuard, PoisonError};

use context::Context;
pub use library::open_libraries;
pub use main_process::run as run_main;
use outcome::Outcome;
pub use scheduler::notice_signal;

use crate::core::{Lua, MAIN_PROCESS};

#[inline(always)]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the `__close` handlers and finalizers of a process whose function has ended. Returns false
/// if a kill cut them short.
fn clean_up(lua: &Lua, outcome: &Outcome) -> bool {
    let context = Context::of(lua.global());
    if let Some(id) = context.joining.take() {
        context.task.cancel_join(id);
    }
    context.task.begin_cleanup();
    let is_killed = outcome.status == outcome::ExitStatus::Killed;
    (!is_killed || lua.close_running(&outcome.text).is_ok()) && lua.shut_down().is_ok()
}
