//! The scheduler, which follows Go's: processors, worker threads, work stealing and a watchdog.
//!
//! There are as many [processors](processor) as workers were asked for, each with a run queue, and
//! a thread needs one to run processes. Threads are started when a processor has work and no
//! thread. A thread that has nothing to do releases its processor and parks in the [pool].
//!
//! A process that is woken by a message runs next on its sender's processor, with no system call,
//! since the sender is usually about to wait for the reply. If the sender runs on, its next polls
//! put the receiver in the queue and call another worker.
//!
//! A thread that stays in one native call is noticed by the [watchdog], which gives its processor to
//! another. So a call costs nothing for being able to block.
//!
//! This file is the interface for a running process.

mod pool;
mod processor;
mod thread;
pub mod timers;
mod watchdog;
mod worker;

use std::sync::Arc;

pub use pool::{ParkedThread, hold, start, stop};
pub use timers::{MILLISECOND, NEVER, Time, now};
pub use watchdog::notice_signal;
use worker::{Decision, Worker};
pub use worker::{adopt, enqueue, run_next, running_task};

use super::context::Context;
use super::task::{Reason, Wait};
use crate::core::{Continuation, Lua, Result, Unwind};
use crate::process::probes;

/// The calls and loop turns that a process may take between waking another and waiting itself.
const HANDOFF_BUDGET: i32 = 256;

/// Gives up the worker until `wait` may be over. The native must return what this returns; `then`
/// takes its place, and must check whether the wait is over.
#[inline(always)]
pub fn wait(lua: &Lua, wait: Wait, then: impl Continuation) -> Result<usize> {
    if !pool::is_started() {
        start(&Context::of(lua.global()).task).map_err(|problem| lua.error(problem))?;
    }
    lua.check_interrupt()?;
    lua.continue_with(then);
    suspend(lua, Context::of(lua.global()), wait)?;
    Err(Unwind::Transfer)
}

#[inline(always)]
fn suspend(lua: &Lua, context: &Context, wait: Wait) -> Result<()> {
    if !lua.can_suspend() {
        return wait_pinned(lua, context, wait);
    }
    context.wait.set(wait);
    Err(Unwind::Suspend)
}

/// Waits with the process pinned to this thread. The worker that dequeues the task hands its
/// processor over.
#[cold]
fn wait_pinned(lua: &Lua, context: &Context, wait: Wait) -> Result<()> {
    let _pin = match pool::Pin::new() {
        Ok(pin) => pin,
        // A process that was only to be preempted can run on.
        Err(error) if wait.reason == Reason::Preempted => {
            pool::warn_of_no_thread(&error);
            return Ok(());
        }
        Err(error) => {
            return Err(lua.error(format!(
                "cannot wait inside a callback, as that needs another thread ({error}); wait \
                 outside it, or raise the limit on memory or threads"
            )));
        }
    };
    let parked = ParkedThread::new();
    context.pinned_to.set(Some(Arc::clone(&parked)));
    Worker::with(|worker| {
        if worker.deschedule(Arc::clone(&context.task), lua.global(), wait).is_some() {
            context.pinned_to.take();
        } else {
            worker.wait_for_processor(&parked);
            probes::scheduled(lua.global());
        }
    });
    Context::alive(lua).map(drop)
}

/// Called when a process's budget has run out. It may be killed or preempted here.
pub fn poll(lua: &Lua) -> Result<()> {
    let context = Context::alive(lua)?;
    match Worker::with(|worker| worker.poll(!lua.can_suspend())) {
        Decision::Continue => Ok(()),
        Decision::NextIsWaiting => {
            poll_soon(lua);
            Ok(())
        }
        Decision::Preempt => suspend(lua, context, Wait::default()),
    }
}

/// Shortens the budget after a send that wakes its receiver, so that the receiver does not wait
/// long for a sender that runs on.
#[inline(always)]
pub fn poll_soon(lua: &Lua) {
    lua.poll_within(HANDOFF_BUDGET);
}

/// Called before a call that may block.
pub fn before_blocking() {
    Worker::with(Worker::queue_next);
}

/// Called after a call that may block, during which the process may have been killed or its thread
/// may have lost its processor.
pub fn after_blocking(lua: &Lua, context: &Context) {
    if context.task.has_pending_kill() || !Worker::with(Worker::keep_processor) {
        lua.poll_within(0);
    }
}
