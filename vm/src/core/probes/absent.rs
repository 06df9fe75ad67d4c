//! The hooks of a build without probes. The other modules here say what each one means.

use super::{Ending, Stop};
use crate::core::heap::Pause;
use crate::core::interpreter::Code;
use crate::core::object::{Gc, Native, Value};
use crate::core::state::{Global, Lua};
use crate::front::bytecode::Prototype;

pub struct ProcessTrace {}

impl ProcessTrace {
    pub fn new(_id: u64) -> Self {
        Self {}
    }
}

#[derive(Default)]
pub struct CodeTrace {}

#[derive(Default)]
pub struct CoroutineTrace {}

impl CoroutineTrace {
    pub fn each_value(&self, _visit: impl FnMut(Value)) {}
}

pub fn each_root(_global: &Global, _visit: impl FnMut(Value)) {}

pub fn command_started() {}

pub fn process_started(_lua: &Lua) {}

pub fn process_created(_global: &Global) {}

pub fn host_started() {}

pub fn state_created(_global: &Global, _number: u64) {}

pub fn entered_from_host(_global: &Global) {}

pub fn returned_to_host(_global: &Global) {}

pub fn process_ended(_global: &Global) {}

pub fn ending() {}

pub fn ending_after_call(_lua: &Lua) {}

pub fn closing_state(_global: &Global) {}

pub fn before_long_work(_global: &Global) {}

pub fn poll(_lua: &Lua) {}

pub fn poll_after_blocking(_lua: &Lua) {}

pub fn describe_code(_lua: &Lua, _code: &Code) {}

pub fn describe_native(_native: &'static Native) {}

pub fn rename_native(_native: &Native, _name: &[u8]) {}

/// # Safety
///
/// No code is counted, so nothing calls this.
pub unsafe fn pass_code(_lua: &Lua, _countdown: usize) -> bool {
    true
}

pub fn pass_native(_lua: &Lua, _native: &Native) -> bool {
    true
}

pub fn pass_native_at(_lua: &Lua, _native: &Native, _guess: &std::cell::Cell<u64>) -> bool {
    true
}

pub fn unpass_native(_lua: &Lua, _native: &Native) {}

pub fn time_inline<T>(_lua: &Lua, _native: &Native, _run: impl FnOnce() -> Option<T>) -> Option<T> {
    None
}

pub fn is_check_due(_lua: &Lua) -> bool {
    false
}

pub fn before_native(_lua: &Lua) {}

pub fn after_wait(_lua: &Lua) {}

pub fn overhead<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub fn enter(_lua: &Lua) {}

pub fn leave(_lua: &Lua, _ending: Ending) {}

pub fn tail_call(_lua: &Lua, _callee: &Code) {}

pub fn abandon(_lua: &Lua, _ending: Ending) {}

pub fn coroutine_created(_parent: &Lua, _coroutine: &Lua) {}

pub fn coroutines_freed(_coroutines: impl Iterator<Item = Gc<Lua>>) {}

pub fn switched(_from: &Lua, _to: &Lua) {}

pub fn called_on(_from: &Lua, _to: &Lua) {}

pub fn closing(_from: &Lua, _to: &Lua) {}

pub fn raised(_lua: &Lua, _error: Value) {}

pub fn throwing(_lua: &Lua, _is_rethrown: bool) {}

pub fn error_stopped(_lua: &Lua, _value: Value, _stop: Stop) {}

pub fn wants_user_events() -> bool {
    false
}

pub fn user_event(_lua: &Lua, _label: &[u8], _text: &[u8], _number: i64) {}

pub fn matched_pattern(_lua: &Lua) {}

pub fn collecting(_lua: &Lua, _pause: Pause, collect: impl FnOnce()) {
    collect();
}

pub fn file_opened(_path: &[u8]) {}

pub fn loading<T>(_code: &[u8], compile: impl FnOnce() -> T) -> T {
    compile()
}

pub fn instantiating(_global: &Global, _prototype: &Prototype) {}

/// The clock of the sandbox, which no code enters in this build.
pub fn now() -> u64 {
    0
}
