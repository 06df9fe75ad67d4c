//! The descriptors by which tracers know functions.
//!
//! Code gets one when it first runs, and keeps it until it is collected. Natives keep theirs.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::sync::atomic::Ordering;

use vmtrace_provider::{CallCounter, Function, Interest, enabled};

use crate::core::interpreter::Code;
use crate::core::object::{Native, Value, View};
use crate::core::state::{Frame, Lua};
use crate::front::bytecode::{self, Prototype};

/// What tracing keeps for each copy of a function's code.
#[derive(Default)]
pub struct CodeTrace {
    function: OnceCell<Function>,
    /// Set from its first call while it is sampled.
    pub(super) counter: RefCell<Option<CallCounter>>,
}

/// Sends the calls of lowered code through its prologue if a tracer wants them, and else past it.
pub(super) fn set_entry(code: &Code) {
    code.set_traced(
        enabled(Interest::CALLS) && code.trace().function.get().is_some_and(Function::is_traced),
    );
}

/// The code has been lowered, and is about to run for the first time.
pub fn describe_code(lua: &Lua, code: &Code) {
    code_function(code);
    set_entry(code);
    if let Some(debugger) = lua.global().trace.debugger.get() {
        debugger.lowered(code);
    }
}

#[inline(always)]
pub(super) fn code_function(code: &Code) -> &Function {
    code.trace().function.get_or_init(|| {
        let function = define(&code.prototype);
        code.descriptor.set(function.address());
        function
    })
}

fn define(prototype: &Prototype) -> Function {
    let path = prototype.file().filter(|file| !file.is_guess).map_or(&[][..], |file| &file.path);
    let (name, file) = (prototype.traced_name(), file_name(prototype));
    Function::with_path(&name, &file, path, prototype.first_line, prototype.lines.clone())
}

/// What tracers call a function's file. A chunk from no file is named as in an error message.
pub(super) fn file_name(prototype: &Prototype) -> Cow<'_, [u8]> {
    match (prototype.file(), prototype.source.as_deref()) {
        (Some(file), _) => Cow::Borrowed(&file.name),
        (None, Some([b'@' | b'=', name @ ..])) => name.into(),
        (None, Some(source)) => bytecode::chunk_id(source).into(),
        (None, None) => Cow::Borrowed(b"?"),
    }
}

#[inline]
pub fn describe_native(native: &'static Native) {
    if native.descriptor.load(Ordering::Acquire) == 0 {
        rename_native(native, native.name.as_bytes());
    }
}

/// Gives a native a descriptor with this name. Threads that race here get the same one, as equal
/// definitions are shared. An earlier name
/// lives on, for the calls under way.
#[cold]
pub fn rename_native(native: &Native, name: &[u8]) {
    let function = Function::native(name);
    native.descriptor.store(function.address(), Ordering::Release);
    native.counter_index.store(0, Ordering::Relaxed);
    std::mem::forget(function);
}

/// Calls `report` with the function of a native.
#[inline(always)]
pub(super) fn with_native<T>(native: &Native, report: impl FnOnce(&Function) -> T) -> T {
    let mut address = native.descriptor.load(Ordering::Acquire);
    if address == 0 {
        rename_native(native, native.name.as_bytes());
        address = native.descriptor.load(Ordering::Acquire);
    }
    // SAFETY: the address is that of a function that is never dropped.
    report(unsafe { Function::from_address(&address) })
}

/// Calls `report` with the function that runs in a frame, if there is one.
#[inline(always)]
pub(super) fn with_frame<T>(frame: &Frame, report: impl FnOnce(&Function) -> T) -> Option<T> {
    match frame.code() {
        Some(code) => Some(report(code_function(&code))),
        None => frame.native().map(|native| with_native(native, report)),
    }
}

/// The descriptor of a function value.
pub fn function_of(value: Value) -> Function {
    match value.view() {
        View::Closure(closure) => code_function(&closure.code).clone(),
        View::Native(native) => with_native(native, Function::clone),
        View::NativeClosure(closure) => with_native(closure.native, Function::clone),
        _ => Function::native(b"<unknown>"),
    }
}
