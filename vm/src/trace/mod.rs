//! Where the VM tells tracers what it does. Without the `probes` feature all of it is empty.

use crate::heap::Pause;
use crate::interpreter::Code;
use crate::object::{Native, Value};
use crate::state::{Flags, Global, Lua};

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Returned,
    Error,
    Closed,
}

/// What tracing keeps for each process.
#[derive(Default)]
pub struct ProcessTrace {}

/// What tracing keeps for each coroutine.
#[derive(Default)]
pub struct CoroutineTrace {}

/// What tracing keeps for each copy of a function's code.
#[derive(Default)]
pub struct CodeTrace {}

/// The process has its main coroutine, and has run nothing.
pub fn process_created(_global: &Global) {}

/// The process has no coroutines left, and is about to be freed.
pub fn process_ended(_global: &Global) {}

/// Looks for tracers that came or went. On a change, calls `Lua::set_traced` on every coroutine and
/// `Code::set_traced` on all code (`Heap::each_object`).
#[inline]
pub fn poll(_lua: &Lua) {}

/// The code has been lowered, and is about to run for the first time.
pub fn describe_code(_lua: &Lua, _code: &Code) {}

#[inline]
pub fn describe_native(_native: &'static Native) {}

/// In a traced coroutine: whether a call of `native` must have a frame, and go to [`enter`].
#[inline(always)]
pub fn wants_native(_lua: &Lua, _native: &Native) -> bool {
    false
}

/// The innermost frame has just been pushed, for traced code or a wanted native. Setting
/// [`Flags::TRACED`] on it asks for [`leave`].
pub fn enter(_lua: &Lua) {}

/// The innermost frame, which has [`Flags::TRACED`], is about to be popped.
pub fn leave(_lua: &Lua, _ending: Ending) {}

/// The innermost frame, which has [`Flags::TRACED`], is about to be taken over by a tail call. It
/// keeps the flag unless this clears it.
pub fn tail_call(_lua: &Lua) {}

/// The coroutine has died, and keeps its frames for a traceback. Their calls end now.
pub fn abandon(lua: &Lua, _ending: Ending) {
    lua.frames().iter().for_each(|frame| frame.clear(Flags::TRACED));
}

/// Called if `parent` is traced or hooked.
pub fn coroutine_created(_parent: &Lua, _coroutine: &Lua) {}

/// Control has passed between two coroutines; the status of `from` tells why. The plain handlers
/// do not call this.
#[inline]
pub fn switched(_from: &Lua, _to: &Lua) {}

/// Control passes to a coroutine that is being closed, or back from it.
#[inline]
pub fn closing(_from: &Lua, _to: &Lua) {}

#[inline]
pub fn raised(_lua: &Lua, _error: Value) {}

/// Wraps a pause of the collector.
#[inline]
pub fn collecting(_lua: &Lua, _pause: Pause, collect: impl FnOnce()) {
    collect();
}

/// Wraps the compiling of a chunk.
#[inline]
pub fn loading<T, E>(
    _name: &[u8],
    _bytes: usize,
    compile: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    compile()
}
