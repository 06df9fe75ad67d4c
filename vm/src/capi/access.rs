//! Reading values from the stack into C.

use std::ffi::{CStr, c_int, c_void};

use super::abi::{CFunction, NO_TYPE, Out, Text};
use super::stack::{at, find, store};
use crate::core::foreign::or_raise;
use crate::core::{Gc, Lua, Str, Tag, Type, Value, View, foreign};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lua_type(lua: &Lua, index: c_int) -> c_int {
    find(lua, index).map_or(NO_TYPE, |value| value.type_of() as c_int)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lua_typename(_: &Lua, kind: c_int) -> Text {
    const NAMES: [&CStr; Type::COUNT] = [
        c"nil",
        c"boolean",
        c"userdata",
        c"number",
        c"string",
        c"table",
        c"function",
        c"userdata",
        c"thread",
    ];
    NAMES.get(kind as usize).copied().unwrap_or(c"no value").into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_isnumber(lua: &Lua, index: c_int) -> c_int {
    at(lua, index).to_number().is_some().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_isstring(lua: &Lua, index: c_int) -> c_int {
    matches!(at(lua, index).type_of(), Type::String | Type::Number).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_iscfunction(lua: &Lua, index: c_int) -> c_int {
    matches!(at(lua, index).tag(), Tag::Native | Tag::NativeClosure).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_isinteger(lua: &Lua, index: c_int) -> c_int {
    (at(lua, index).tag() == Tag::Integer).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_isuserdata(lua: &Lua, index: c_int) -> c_int {
    matches!(at(lua, index).tag(), Tag::Userdata | Tag::LightUserdata).into()
}

fn report<T: Default>(number: Option<T>, is_number: Out<c_int>) -> T {
    is_number.set(number.is_some().into());
    number.unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_tonumberx(lua: &Lua, index: c_int, is_number: Out<c_int>) -> f64 {
    #[inline(never)]
    unsafe extern "C" fn convert(lua: &Lua, index: c_int, is_number: Out<c_int>) -> f64 {
        report(at(lua, index).to_float(), is_number)
    }
    match at(lua, index).as_number() {
        Some(number) => report(Some(number.to_float()), is_number),
        None => convert(lua, index, is_number),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_tointegerx(lua: &Lua, index: c_int, is_number: Out<c_int>) -> i64 {
    #[inline(never)]
    unsafe extern "C" fn convert(lua: &Lua, index: c_int, is_number: Out<c_int>) -> i64 {
        report(at(lua, index).to_integer(), is_number)
    }
    match at(lua, index).as_integer() {
        Some(integer) => report(Some(integer), is_number),
        None => convert(lua, index, is_number),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_toboolean(lua: &Lua, index: c_int) -> c_int {
    at(lua, index).is_truthy().into()
}

#[inline(always)]
pub fn give_text(string: Str, length: Out<usize>) -> Text {
    length.set(string.len());
    string.into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lua_tolstring(lua: &Lua, index: c_int, length: Out<usize>) -> Text {
    #[inline(never)]
    unsafe extern "C" fn convert(lua: &Lua, index: c_int, length: Out<usize>) -> Text {
        let Some(string) = or_raise(lua, || lua.coerce_to_string(at(lua, index))) else {
            length.set(0);
            return Text::NULL;
        };
        store(lua, index, string.into());
        or_raise(lua, || lua.safepoint());
        give_text(string, length)
    }
    match at(lua, index).as_string() {
        Some(string) => give_text(string, length),
        None => convert(lua, index, length),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rawlen(lua: &Lua, index: c_int) -> u64 {
    let value = at(lua, index);
    match value.view() {
        View::Table(table) => table.length() as u64,
        View::Userdata(userdata) => userdata.len() as u64,
        _ => value.as_string().map_or(0, |string| string.len() as u64),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_tocfunction(lua: &Lua, index: c_int) -> Option<CFunction> {
    foreign::address_of(at(lua, index).native()?)
}

#[inline(always)]
pub fn block_of(value: Value) -> *mut c_void {
    match value.view() {
        View::Userdata(userdata) => userdata.data().cast(),
        View::LightUserdata(pointer) => pointer,
        _ => std::ptr::null_mut(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_touserdata(lua: &Lua, index: c_int) -> *mut c_void {
    block_of(at(lua, index))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_tothread(lua: &Lua, index: c_int) -> Option<Gc<Lua>> {
    at(lua, index).as_coroutine()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_topointer(lua: &Lua, index: c_int) -> *const c_void {
    at(lua, index).address()
}
