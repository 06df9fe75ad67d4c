//! Metamethods, and the types of userdata whose metatables the registry keeps by name.

use std::ffi::{c_int, c_void};

use super::arguments::refuse_type;
use crate::capi::abi::{Out, Text};
use crate::capi::access::{block_of, give_text};
use crate::capi::stack::{at, push, push_new, push_typed, string_of};
use crate::capi::tables::get_named;
use crate::core::foreign::or_raise;
use crate::core::{Event, Lua, Type, Value};

#[inline(always)]
unsafe fn registered(lua: &Lua, kind: Text) -> Value {
    get_named(lua, lua.global().registry().into(), kind)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_newmetatable(lua: &Lua, kind: Text) -> c_int {
    let known = registered(lua, kind);
    if !known.is_nil() {
        push(lua, known);
        return 0;
    }
    let (global, name) = (lua.global(), string_of(lua, kind));
    let metatable = or_raise(lua, || {
        let metatable = lua.new_table(0, 2)?;
        lua.raw_set(metatable, global.event_name(Event::Name), name)?;
        lua.raw_set(global.registry(), name, metatable)?;
        Ok(metatable)
    });
    push_new(lua, metatable);
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_setmetatable(lua: &Lua, kind: Text) {
    lua.set_metatable(lua.peek(), registered(lua, kind).as_table());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_testudata(lua: &Lua, index: c_int, kind: Text) -> *mut c_void {
    let expected = registered(lua, kind).as_table();
    let value = at(lua, index);
    match expected.is_some() && lua.metatable(value) == expected {
        true => block_of(value),
        false => std::ptr::null_mut(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checkudata(lua: &Lua, index: c_int, kind: Text) -> *mut c_void {
    let block = luaL_testudata(lua, index, kind);
    if block.is_null() { refuse_type(lua, index, kind.bytes()) } else { block }
}

unsafe fn metafield(lua: &Lua, object: Value, name: Text) -> Option<Value> {
    Some(lua.metatable(object)?.get(string_of(lua, name).into())).filter(|it| !it.is_nil())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_getmetafield(lua: &Lua, index: c_int, name: Text) -> c_int {
    metafield(lua, at(lua, index), name).map_or(Type::Nil as c_int, |field| push_typed(lua, field))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_callmeta(lua: &Lua, index: c_int, name: Text) -> c_int {
    let object = at(lua, index);
    let Some(method) = metafield(lua, object, name) else { return 0 };
    push(lua, or_raise(lua, || lua.call_one(method, &[object])));
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_tolstring(lua: &Lua, index: c_int, length: Out<usize>) -> Text {
    let string = or_raise(lua, || lua.display(at(lua, index)));
    push_new(lua, string);
    give_text(string, length)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_len(lua: &Lua, index: c_int) -> i64 {
    or_raise(lua, || lua.length(at(lua, index)))
}
