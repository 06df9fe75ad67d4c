//! Indices, and moving values on the stack.

use std::ffi::c_int;

use super::abi::Text;
pub use crate::core::foreign::stack::*;
use crate::core::foreign::{or_raise, texts};
use crate::core::{Lua, Str, Value};

/// The Lua string with the bytes of `text`, which is not null.
#[inline(always)]
pub unsafe fn string_of(lua: &Lua, text: Text) -> Str {
    or_raise(lua, || texts::string(lua, text))
}

/// Pushes `value`, and returns its type.
#[inline(always)]
pub unsafe fn push_typed(lua: &Lua, value: Value) -> c_int {
    push(lua, value);
    value.type_of() as c_int
}

/// Pushes an object that was just made, and lets the collector run.
#[inline(always)]
pub unsafe fn push_new(lua: &Lua, value: impl Into<Value>) {
    push(lua, value);
    or_raise(lua, || lua.safepoint());
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lua_absindex(lua: &Lua, index: c_int) -> c_int {
    if index > 0 || index <= REGISTRY_INDEX { index } else { lua_gettop(lua) + 1 + index }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_gettop(lua: &Lua) -> c_int {
    lua.count() as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_settop(lua: &Lua, index: c_int) {
    set_top(lua, index);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushvalue(lua: &Lua, index: c_int) {
    push(lua, at(lua, index));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rotate(lua: &Lua, index: c_int, steps: c_int) {
    rotate(lua, index, steps);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_copy(lua: &Lua, from: c_int, to: c_int) {
    store(lua, to, at(lua, from));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_checkstack(lua: &Lua, count: c_int) -> c_int {
    (lua.try_reserve(count.max(0) as usize) == Ok(true)).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_xmove(from: &Lua, to: &Lua, count: c_int) {
    transfer(from, to, count as usize);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_toclose(lua: &Lua, index: c_int) {
    or_raise(lua, || lua.close_later(lua_absindex(lua, index) as usize));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_closeslot(lua: &Lua, index: c_int) {
    let position = lua_absindex(lua, index) as usize;
    or_raise(lua, || lua.close_from(position));
    lua.set_arg(position, Value::NIL);
}
