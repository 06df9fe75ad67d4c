//! The stack as C sees it: by index, and unchecked.
//!
//! # Safety
//! Every function here has the contract of the C API. An index is an acceptable one, and a count is
//! at most what the frame holds. One that may fail leaves by [`raise`](super::raise).

// Each body relies on that one contract as a whole.
#![allow(unsafe_op_in_unsafe_fn)]

use std::ffi::c_int;

use super::jump::or_raise;
use crate::core::object::{Gc, Native, NativeClosure, Slot, Value};
use crate::core::state::{Lua, Result, StackPtr};

pub const REGISTRY_INDEX: c_int = -1_001_000;

/// The slot at an index that is on the stack.
#[inline(always)]
fn place(lua: &Lua, index: c_int) -> StackPtr {
    let origin = if index > 0 { lua.frame().base.get() - 1 } else { lua.top.get() };
    origin.add_bytes((index as isize * size_of::<Slot>() as isize) as usize)
}

/// The value at any acceptable index; `None` past the top, or past the last upvalue.
#[inline(always)]
pub unsafe fn find(lua: &Lua, index: c_int) -> Option<Value> {
    if index > 0 {
        lua.try_arg(index as usize)
    } else if index > REGISTRY_INDEX {
        Some(place(lua, index).get())
    } else if index == REGISTRY_INDEX {
        Some(lua.global().registry().into())
    } else {
        let closure = lua.frame().function().as_native_closure()?;
        closure.values().get(upvalue_number(index)).map(Slot::get)
    }
}

/// As [`find`], with nil for no value.
#[inline(always)]
pub unsafe fn at(lua: &Lua, index: c_int) -> Value {
    find(lua, index).unwrap_or(Value::NIL)
}

#[inline(always)]
fn upvalue_number(index: c_int) -> usize {
    (REGISTRY_INDEX - 1 - index) as usize
}

/// Replaces the value at a valid index other than the registry's.
#[inline(always)]
pub unsafe fn store(lua: &Lua, index: c_int, value: Value) {
    if index > REGISTRY_INDEX {
        place(lua, index).set(value);
    } else if index < REGISTRY_INDEX && find(lua, index).is_some() {
        lua.set_closure_value(upvalue_number(index), value);
    }
}

/// Pushes, and grows the stack for a module that did not ask for room: under PUC Lua such a module
/// usually gets away with it.
#[inline(always)]
pub unsafe fn push(lua: &Lua, value: impl Into<Value>) {
    let (top, value) = (lua.top.get(), value.into());
    if top >= lua.stack_end.get() {
        return grow_and_push(lua, value);
    }
    top.set(value);
    lua.top.set(top + 1);
}

#[cold]
#[inline(never)]
unsafe fn grow_and_push(lua: &Lua, value: Value) {
    or_raise(lua, || lua.ensure_room(1));
    lua.push(value);
}

#[inline(always)]
pub unsafe fn drop_values(lua: &Lua, count: usize) {
    lua.top.set(lua.top.get() - count);
}

#[inline(always)]
pub unsafe fn set_top(lua: &Lua, index: c_int) {
    let top = if index == 0 { lua.frame().base.get() } else { place(lua, index) + 1 };
    if index > 0 && top > lua.top.get() || lua.must_close_from(top) {
        return set_top_slowly(lua, top);
    }
    lua.top.set(top);
}

#[inline(never)]
unsafe extern "C" fn set_top_slowly(lua: &Lua, top: StackPtr) {
    let count = top - lua.frame().base.get();
    or_raise(lua, || lua.ensure_room(count.saturating_sub(lua.count())));
    or_raise(lua, || lua.close_from(count + 1));
    lua.set_count(count);
}

#[inline(always)]
pub unsafe fn rotate(lua: &Lua, index: c_int, steps: c_int) {
    let (first, top) = (place(lua, index), lua.top.get());
    let reverse = |mut low: StackPtr, mut end: StackPtr| {
        while low + 1 < end {
            end = end - 1;
            let value = low.get();
            low.set(end.get());
            end.set(value);
            low = low + 1;
        }
    };
    if steps == -1 && first < top {
        let value = first.get();
        first.copy_from(first + 1, top - first - 1);
        return (top - 1).set(value);
    }
    let distance = steps.unsigned_abs() as usize;
    let cut = if steps < 0 { first + distance } else { top - distance };
    reverse(first, cut);
    reverse(cut, top);
    reverse(first, top);
}

/// Pops a value that C has promised is there.
#[inline(always)]
pub unsafe fn pop(lua: &Lua) -> Value {
    lua.pop_pushed()
}

#[inline(always)]
pub unsafe fn replace_top(lua: &Lua, value: Value) {
    (lua.top.get() - 1).set(value);
}

/// Whether a push needs no call.
#[inline(always)]
pub fn has_room(lua: &Lua) -> bool {
    lua.top.get() < lua.stack_end.get()
}

/// Moves the top `count` values of `from` to `to`.
#[inline(always)]
pub unsafe fn transfer(from: &Lua, to: &Lua, count: usize) {
    or_raise(to, || to.ensure_room(count));
    from.move_to(to, count);
}

/// A closure of `native` over the top `count` values.
#[inline(always)]
pub unsafe fn new_closure(
    lua: &Lua,
    native: &'static Native,
    count: usize,
) -> Result<Gc<NativeClosure>> {
    lua.new_closure(native, (lua.top.get() - count).values(count))
}
