//! The descriptors by which tracers know functions.
//!
//! Code gets one when it first runs, and keeps it until it is collected. Natives keep theirs.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering;

use vmtrace_provider::{Function, Interest, enabled};

use crate::bytecode::{self, Prototype};
use crate::interpreter::Code;
use crate::object::{Native, Value, View};
use crate::state::{Frame, Lua};

/// What tracing keeps for each copy of a function's code.
#[derive(Default)]
pub struct CodeTrace(OnceCell<Described>);

struct Described {
    function: Function,
    list: Rc<CodeList>,
    index: Cell<usize>,
}

/// The described code of one process. With it, a tracer's arrival takes time in proportion to the
/// program and not to its heap. Code never moves, and leaves the list when it is dropped.
#[derive(Default)]
pub(super) struct CodeList(RefCell<Vec<*const Code>>);

impl CodeList {
    pub fn follow_tracers(&self) {
        for &code in self.0.borrow().iter() {
            // SAFETY: listed code has not been dropped.
            set_entry(unsafe { &*code });
        }
    }
}

impl Drop for Described {
    fn drop(&mut self) {
        let (mut list, index) = (self.list.0.borrow_mut(), self.index.get());
        list.swap_remove(index);
        // SAFETY: listed code has not been dropped.
        if let Some(moved) = list.get(index).and_then(|&code| unsafe { &*code }.trace.0.get()) {
            moved.index.set(index);
        }
    }
}

fn set_entry(code: &Code) {
    let is_wanted = |described: &Described| described.function.is_traced();
    code.set_traced(enabled(Interest::CALLS) && code.trace.0.get().is_some_and(is_wanted));
}

/// The code has been lowered, and is about to run for the first time.
pub fn describe_code(lua: &Lua, code: &Code) {
    code_function(lua, code);
    set_entry(code);
    super::points::lowered(lua.global(), code);
}

fn code_function<'a>(lua: &Lua, code: &'a Code) -> &'a Function {
    let described = code.trace.0.get_or_init(|| {
        let function = define(&code.prototype);
        code.descriptor.set(function.address());
        let list = Rc::clone(&lua.global().trace.code);
        let index = Cell::new(list.0.borrow().len());
        list.0.borrow_mut().push(code);
        Described { function, list, index }
    });
    &described.function
}

fn define(prototype: &Prototype) -> Function {
    let unnamed: &[u8] = if prototype.first_line == 0 { b"<main>" } else { b"<anonymous>" };
    let name = prototype.name.as_deref().unwrap_or(unnamed);
    let file = prototype.source.as_deref().map_or_else(|| b"?".to_vec(), file_name);
    Function::new(name, &file, prototype.first_line, prototype.lines.clone())
}

/// A chunk's name as tracers show it: as in an error message, but a path is never shortened.
pub fn file_name(chunk_name: &[u8]) -> Vec<u8> {
    match chunk_name {
        [b'@' | b'=', name @ ..] => name.to_vec(),
        source => bytecode::chunk_id(source),
    }
}

#[inline]
pub fn describe_native(native: &'static Native) {
    if native.descriptor.load(Ordering::Acquire) == 0 {
        rename_native(native, native.name.as_bytes());
    }
}

/// Threads that race here get one descriptor, as equal definitions are shared. An earlier name
/// lives on, for the calls under way.
#[cold]
pub fn rename_native(native: &Native, name: &[u8]) {
    let function = Function::native(name);
    native.descriptor.store(function.address(), Ordering::Release);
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
pub(super) fn with_frame<T>(
    lua: &Lua,
    frame: &Frame,
    report: impl FnOnce(&Function) -> T,
) -> Option<T> {
    match frame.code() {
        Some(code) => Some(report(code_function(lua, &code))),
        None => frame.native().map(|native| with_native(native, report)),
    }
}

/// The descriptor of a function value.
pub fn function_of(lua: &Lua, value: Value) -> Function {
    match value.view() {
        View::Closure(closure) => code_function(lua, &closure.code).clone(),
        View::Native(native) => with_native(native, Function::clone),
        View::NativeClosure(closure) => with_native(closure.native, Function::clone),
        _ => Function::native(b"<unknown>"),
    }
}
