//! Indices, and moving values on the stack.

use std::ffi::c_int;

use super::abi::REGISTRY_INDEX;
use super::jump::or_raise;
use crate::object::{Slot, Value};
use crate::state::{Lua, Place};

/// The slot at an index that is on the stack.
#[inline(always)]
pub fn place(lua: &Lua, index: c_int) -> Place {
    let origin = if index > 0 { lua.frame().base.get() - 1 } else { lua.top.get() };
    origin.add_bytes((index as isize * size_of::<Slot>() as isize) as usize)
}

/// The value at any acceptable index; `None` past the top, or past the last upvalue.
#[inline(always)]
pub fn find(lua: &Lua, index: c_int) -> Option<Value> {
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
pub fn at(lua: &Lua, index: c_int) -> Value {
    find(lua, index).unwrap_or(Value::NIL)
}

#[inline(always)]
fn upvalue_number(index: c_int) -> usize {
    (REGISTRY_INDEX - 1 - index) as usize
}

/// Replaces the value at a valid index other than the registry's.
#[inline(always)]
pub fn store(lua: &Lua, index: c_int, value: Value) {
    if index > REGISTRY_INDEX {
        place(lua, index).set(value);
    } else if index < REGISTRY_INDEX && find(lua, index).is_some() {
        lua.set_closure_value(upvalue_number(index), value);
    }
}

/// Pushes, and grows the stack for a module that did not ask for room: under PUC Lua such a module
/// usually gets away with it.
#[inline(always)]
pub fn push(lua: &Lua, value: impl Into<Value>) {
    let (top, value) = (lua.top.get(), value.into());
    if top >= lua.stack_end.get() {
        return grow_and_push(lua, value);
    }
    top.set(value);
    lua.top.set(top + 1);
}

#[cold]
#[inline(never)]
fn grow_and_push(lua: &Lua, value: Value) {
    or_raise(lua, || lua.ensure_room(1));
    lua.push(value);
}

/// Pushes `value`, and returns its type.
#[inline(always)]
pub fn push_typed(lua: &Lua, value: Value) -> c_int {
    push(lua, value);
    value.type_of() as c_int
}

/// Pushes an object that was just made, and lets the collector run.
#[inline(always)]
pub fn push_new(lua: &Lua, value: impl Into<Value>) {
    push(lua, value);
    or_raise(lua, || lua.safepoint());
}

#[inline(always)]
pub fn drop_values(lua: &Lua, count: usize) {
    lua.top.set(lua.top.get() - count);
}

#[unsafe(no_mangle)]
pub extern "C" fn lua_absindex(lua: &Lua, index: c_int) -> c_int {
    if index > 0 || index <= REGISTRY_INDEX { index } else { lua_gettop(lua) + 1 + index }
}

#[unsafe(no_mangle)]
extern "C" fn lua_gettop(lua: &Lua) -> c_int {
    lua.count() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn lua_settop(lua: &Lua, index: c_int) {
    let top = if index == 0 { lua.frame().base.get() } else { place(lua, index) + 1 };
    if index > 0 && top > lua.top.get() || lua.must_close_from(top) {
        return set_top_slowly(lua, top);
    }
    lua.top.set(top);
}

#[inline(never)]
extern "C" fn set_top_slowly(lua: &Lua, top: Place) {
    let count = top - lua.frame().base.get();
    or_raise(lua, || lua.ensure_room(count.saturating_sub(lua.count())));
    or_raise(lua, || lua.close_from(count + 1));
    lua.set_count(count);
}

#[unsafe(no_mangle)]
extern "C" fn lua_pushvalue(lua: &Lua, index: c_int) {
    push(lua, at(lua, index));
}

#[unsafe(no_mangle)]
extern "C" fn lua_rotate(lua: &Lua, index: c_int, steps: c_int) {
    let (first, top) = (place(lua, index), lua.top.get());
    let reverse = |mut low: Place, mut end: Place| {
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

#[unsafe(no_mangle)]
extern "C" fn lua_copy(lua: &Lua, from: c_int, to: c_int) {
    store(lua, to, at(lua, from));
}

#[unsafe(no_mangle)]
extern "C" fn lua_checkstack(lua: &Lua, count: c_int) -> c_int {
    lua.try_reserve(count.max(0) as usize).into()
}

#[unsafe(no_mangle)]
extern "C" fn lua_xmove(from: &Lua, to: &Lua, count: c_int) {
    or_raise(to, || to.ensure_room(count as usize));
    from.move_to(to, count as usize);
}

#[unsafe(no_mangle)]
extern "C" fn lua_toclose(lua: &Lua, index: c_int) {
    or_raise(lua, || lua.close_later(lua_absindex(lua, index) as usize));
}

#[unsafe(no_mangle)]
extern "C" fn lua_closeslot(lua: &Lua, index: c_int) {
    let position = lua_absindex(lua, index) as usize;
    or_raise(lua, || lua.close_from(position));
    lua.set_arg(position, Value::NIL);
}
