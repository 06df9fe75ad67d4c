//! The scheduler.
//!
//! There are as many [seats](seat) as workers were asked for, each with a run queue, and a thread
//! needs one to run processes. Threads are started when a seat has work and no thread. One that has
//! nothing to do leaves its seat and sleeps in the [pool].
//!
//! A process that is woken by a message runs next on its sender's seat, with no system call, since
//! the sender is usually about to wait for the reply. If the sender runs on, its next polls put the
//! receiver in the queue and call another worker.
//!
//! A thread that stays in one native call is noticed by the [watchdog], which gives its seat to
//! another. So a call costs nothing for being able to block.
//!
//! This file is what a running process sees of all that.

mod pool;
mod seat;
mod thread;
pub mod timers;
mod watchdog;
mod worker;

use std::sync::Arc;

pub use pool::{Sleeper, start, stop};
pub use timers::{MILLISECOND, NEVER, Time, now};
pub use watchdog::notice_signal;
use worker::{Turn, Worker};
pub use worker::{adopt, enqueue, run_next};

use super::member::Member;
use super::task::Wait;
use crate::core::{Continuation, Lua, Result, Unwind};
use crate::process::probes;

/// The calls and loop turns that a process may take between waking another and waiting itself.
const HANDOFF_BUDGET: i32 = 256;

/// Gives up the worker until `wait` may be over. The native must return what this returns; `then`
/// takes its place, and must look whether the wait is over.
#[inline(always)]
pub fn wait(lua: &Lua, wait: Wait, then: impl Continuation) -> Result<usize> {
    if !pool::is_started() {
        start().map_err(|problem| lua.error(problem))?;
    }
    lua.check_interrupt()?;
    lua.continue_with(then);
    suspend(lua, Member::of(lua.global()), wait)?;
    Err(Unwind::Transfer)
}

#[inline(always)]
fn suspend(lua: &Lua, member: &Member, wait: Wait) -> Result<()> {
    if !lua.can_suspend() {
        return wait_pinned(lua, member, wait);
    }
    member.wait.set(wait);
    Err(Unwind::Suspend)
}

/// Waits on this thread. The worker that takes the task from a queue passes its seat here.
#[cold]
fn wait_pinned(lua: &Lua, member: &Member, wait: Wait) -> Result<()> {
    let sleeper = Sleeper::new();
    member.pinned_to.set(Some(Arc::clone(&sleeper)));
    Worker::with(|worker| {
        if worker.give_up(Arc::clone(&member.task), lua.global(), wait).is_some() {
            member.pinned_to.take();
        } else {
            worker.wait_for_seat(&sleeper);
            probes::scheduled(lua.global());
        }
    });
    Member::alive(lua).map(drop)
}

/// Called when a member's budget has run out. It may be killed or preempted here.
pub fn poll(lua: &Lua) -> Result<()> {
    let member = Member::alive(lua)?;
    match Worker::with(|worker| worker.poll(!lua.can_suspend())) {
        Turn::GoesOn => Ok(()),
        Turn::HoldsUpAnother => {
            look_again_soon(lua);
            Ok(())
        }
        Turn::IsOver => suspend(lua, member, Wait::default()),
    }
}

/// Must follow a send that wakes its receiver, which must not wait long for a sender that runs on.
#[inline(always)]
pub fn look_again_soon(lua: &Lua) {
    lua.poll_within(HANDOFF_BUDGET);
}

/// A member is about to make a call that may block.
pub fn before_blocking() {
    Worker::with(Worker::share_next);
}

/// A member has made such a call, during which it may have been killed or lost its seat.
pub fn after_blocking(lua: &Lua, member: &Member) {
    if member.task.is_doomed() || !Worker::with(Worker::keep_seat) {
        lua.poll_within(0);
    }
}
