//! The hooks of a build without probes. The module beside this one says what each means.

use std::sync::atomic::AtomicUsize;

use crate::core::{Global, Lua, Value};
use crate::process::outcome::Outcome;
use crate::process::task::{Reason, Task};

pub enum Stamp {}

pub struct TaskTrace;

impl TaskTrace {
    pub fn of(_global: &Global) -> Self {
        Self
    }

    pub fn lost(&self) {}

    pub fn named(&self, _name: &[u8]) {}

    pub fn woken(&self, _reason: Reason) {}

    pub fn message_sent(&self, _from: u64, _bytes: usize, _length: usize) -> Option<Stamp> {
        None
    }
}

pub struct WorkerTrace;

impl WorkerTrace {
    pub const fn new() -> Self {
        Self
    }

    pub fn register(&self) {}

    pub fn take(&self, _task: &TaskTrace) {}

    pub fn searching(&self) {}
}

pub fn message_received(_: &Global, _: Option<Stamp>, _from: u64, _bytes: impl FnOnce() -> usize) {}

pub fn show_task(_global: &Global, _task: &Task) {}

pub fn spawned(_parent: &Lua, _child: &Global, _function: Value) {}

pub fn scheduled(_global: &Global) {}

pub fn unscheduled(_global: &Global, _reason: Reason) {}

pub fn exited(_global: &Global, _outcome: &Outcome, _undelivered: &AtomicUsize) {}

pub fn idling<T>(sleep: impl FnOnce() -> T) -> T {
    sleep()
}

pub fn poll_tracers() {}

pub fn update_alert() {}
