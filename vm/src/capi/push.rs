//! Pushing values from C.

use std::ffi::{c_int, c_void};

use super::abi::{Bytes, CFunction, Text};
use super::stack::{drop_values, new_closure, push, push_new, string_of};
use crate::core::foreign::or_raise;
use crate::core::{Lua, Value, foreign};

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushnil(lua: &Lua) {
    push(lua, Value::NIL);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushnumber(lua: &Lua, number: f64) {
    push(lua, number);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushinteger(lua: &Lua, integer: i64) {
    push(lua, integer);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushboolean(lua: &Lua, truth: c_int) {
    push(lua, truth != 0);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushlightuserdata(lua: &Lua, pointer: *mut c_void) {
    push(lua, Value::light_userdata(pointer));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushthread(lua: &Lua) -> c_int {
    push(lua, lua.as_gc());
    lua.is_main().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushlstring(lua: &Lua, bytes: Bytes, length: usize) -> Text {
    let string = or_raise(lua, || lua.string(bytes.first(length)));
    push_new(lua, string);
    string.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pushstring(lua: &Lua, text: Text) -> Text {
    if text.is_null() {
        push(lua, Value::NIL);
        return Text::NULL;
    }
    let string = string_of(lua, text);
    push_new(lua, string);
    string.into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lua_pushcclosure(lua: &Lua, function: CFunction, upvalues: c_int) {
    let (native, count) = (foreign::intern(function), upvalues as usize);
    if count == 0 {
        return push(lua, native);
    }
    let closure = or_raise(lua, || new_closure(lua, native, count));
    drop_values(lua, count);
    push_new(lua, closure);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_createtable(lua: &Lua, array: c_int, hash: c_int) {
    push_new(lua, or_raise(lua, || lua.new_table(array.max(0) as usize, hash.max(0) as usize)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_newuserdatauv(lua: &Lua, size: usize, values: c_int) -> *mut c_void {
    let userdata = or_raise(lua, || lua.new_userdata(size, values as u16));
    push_new(lua, userdata);
    userdata.data().cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_stringtonumber(lua: &Lua, text: Text) -> usize {
    let text = text.bytes();
    let Some(number) = crate::core::locale::parse_number(text) else { return 0 };
    push(lua, number);
    text.len() + 1
}
