//! The hooks of a build without probes. The other modules here say what each one means.

use std::sync::atomic::AtomicUsize;

use super::Ending;
use crate::heap::Pause;
use crate::interpreter::Code;
use crate::object::{Native, Value};
use crate::process::{Outcome, Reason, Task};
use crate::state::{Global, Lua};

pub struct ProcessTrace {}

impl ProcessTrace {
    pub fn new(_id: u64) -> Self {
        Self {}
    }
}

#[derive(Default)]
pub struct CodeTrace {}

pub fn command_started() {}

pub fn opening_library() {}

pub fn process_created(_global: &Global) {}

pub fn state_created(_global: &Global) {}

pub fn process_ended(_global: &Global) {}

pub fn poll(_lua: &Lua) {}

pub fn describe_code(_lua: &Lua, _code: &Code) {}

pub fn describe_native(_native: &'static Native) {}

pub fn rename_native(_native: &Native, _name: &[u8]) {}

pub fn wants_native(_lua: &Lua, _native: &Native) -> bool {
    false
}

pub fn enter(_lua: &Lua) {}

pub fn leave(_lua: &Lua, _ending: Ending) {}

pub fn tail_call(_lua: &Lua) {}

pub fn abandon(_lua: &Lua, _ending: Ending) {}

pub fn coroutine_created(_parent: &Lua, _coroutine: &Lua) {}

pub fn coroutine_freed(_coroutine: &Lua) {}

pub fn switched(_from: &Lua, _to: &Lua) {}

pub fn lent(_from: &Lua, _to: &Lua) {}

pub fn closing(_from: &Lua, _to: &Lua) {}

pub fn raised(_lua: &Lua, _error: Value) {}

pub fn wants_user_events() -> bool {
    false
}

pub fn user_event(_lua: &Lua, _label: &[u8], _text: &[u8], _number: i64) {}

pub fn collecting(_lua: &Lua, _pause: Pause, collect: impl FnOnce()) {
    collect();
}

pub fn loading<T, E>(
    _name: &[u8],
    _bytes: usize,
    compile: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    compile()
}

pub enum Stamp {}

pub struct TaskTrace;

impl TaskTrace {
    pub fn of(_global: &Global) -> Self {
        Self
    }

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

    pub fn enrol(&self) {}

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

pub fn look_for_tracers() {}
