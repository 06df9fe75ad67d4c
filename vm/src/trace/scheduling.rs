//! The lives of processes, their turns on workers, and their messages.

use std::sync::atomic::{AtomicUsize, Ordering};

pub use vmtrace_provider::Stamp;
use vmtrace_provider::layout::WorkerState;
use vmtrace_provider::{self as provider, Exit, Interest, Status, Unscheduled, Words, enabled};

use super::{catch_up, function_of};
use crate::object::Value;
use crate::process::{Fate, Outcome, Reason};
use crate::state::{Global, Lua};

/// What tracing keeps for the part of a process that other threads see.
pub struct TaskTrace(Status);

impl TaskTrace {
    pub fn of(global: &Global) -> Self {
        Self(global.trace.provider().status().clone())
    }

    pub fn named(&self, name: &[u8]) {
        self.0.set_name(Some(name));
    }

    #[inline(always)]
    pub fn woken(&self) {
        self.0.wake();
    }

    /// A message is about to join the mailbox, making it `length` long.
    #[inline(always)]
    pub fn message_sent(&self, from: u64, bytes: impl FnOnce() -> usize, length: usize) -> Stamp {
        match enabled(Interest::MESSAGES) {
            true => self.0.message_send(from, bytes(), length),
            false => Stamp::default(),
        }
    }
}

#[inline(always)]
pub fn message_received(global: &Global, stamp: Stamp, from: u64, bytes: impl FnOnce() -> usize) {
    if enabled(Interest::MESSAGES) {
        global.trace.provider().message_receive(stamp, from, bytes());
    }
}

pub fn show_mailbox(global: &Global, length: &AtomicUsize) {
    global.trace.provider().show(Words { mailbox: length.as_ptr(), ..global.words() });
}

/// `parent` has made `child`, to run a copy of its `function`.
pub fn spawned(parent: &Lua, child: &Global, function: Value) {
    child.trace.provider().spawned(parent.global().process_id, &function_of(parent, function));
}

#[inline(always)]
pub fn scheduled(global: &Global) {
    catch_up(global);
    global.trace.provider().schedule(global.current().id);
}

/// Must come before any other thread can wake the process.
#[inline(always)]
pub fn unscheduled(global: &Global, reason: Reason) {
    global.trace.provider().unschedule(match reason {
        Reason::Preempted => Unscheduled::Preempted,
        Reason::Receive => Unscheduled::Receive,
        Reason::Sleep => Unscheduled::Sleep,
        Reason::Join => Unscheduled::Join,
    });
}

/// The process has run its last code, and leaves `undelivered` messages.
pub fn exited(global: &Global, outcome: &Outcome, undelivered: &AtomicUsize) {
    let status = match outcome.fate {
        Fate::Normal => Exit::Normal,
        Fate::Error => Exit::Error,
        Fate::Killed => Exit::Killed,
    };
    let mut process = global.trace.provider();
    process.exit(status, &outcome.text, undelivered.load(Ordering::Relaxed));
    process.unschedule(Unscheduled::Exit);
}

/// Wraps the sleep of a thread that has no work.
pub fn idling<T>(sleep: impl FnOnce() -> T) -> T {
    provider::set_worker_state(WorkerState::Idle);
    let result = sleep();
    provider::set_worker_state(WorkerState::Scheduling);
    look_for_tracers();
    result
}

/// A poll between processes. Each catches up when it is next scheduled.
pub fn look_for_tracers() {
    provider::poll();
}
