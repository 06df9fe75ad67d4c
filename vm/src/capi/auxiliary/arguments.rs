//! Checking arguments. Any index will do, and a message shows it as it was given.

use std::ffi::c_int;

use crate::capi::abi::{List, Out, Text};
use crate::capi::access::{give_text, lua_tolstring, lua_type, lua_typename};
use crate::capi::stack::{at, find};
use crate::core::Lua;
use crate::core::foreign::raise;

#[cold]
#[inline(never)]
unsafe fn refuse<P: AsRef<[u8]>>(lua: &Lua, index: c_int, problem: impl FnOnce() -> P) -> ! {
    let unwind = lua.numbered_argument_error(index.into(), problem().as_ref());
    raise(lua, unwind)
}

#[cold]
#[inline(never)]
pub unsafe fn refuse_type(lua: &Lua, index: c_int, expected: &[u8]) -> ! {
    refuse(lua, index, || lua.type_mismatch(find(lua, index), expected))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_argerror(lua: &Lua, index: c_int, problem: Text) -> c_int {
    refuse(lua, index, || problem.bytes())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_typeerror(lua: &Lua, index: c_int, expected: Text) -> c_int {
    refuse_type(lua, index, expected.bytes())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checktype(lua: &Lua, index: c_int, kind: c_int) {
    if lua_type(lua, index) != kind {
        refuse_type(lua, index, lua_typename(lua, kind).bytes());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checkany(lua: &Lua, index: c_int) {
    if find(lua, index).is_none() {
        refuse(lua, index, || "value expected");
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checklstring(lua: &Lua, index: c_int, length: Out<usize>) -> Text {
    #[inline(never)]
    unsafe extern "C" fn convert(lua: &Lua, index: c_int, length: Out<usize>) -> Text {
        let text = lua_tolstring(lua, index, length);
        if text.is_null() { refuse_type(lua, index, b"string") } else { text }
    }
    match at(lua, index).as_string() {
        Some(string) => give_text(string, length),
        None => convert(lua, index, length),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_optlstring(
    lua: &Lua,
    index: c_int,
    default: Text,
    length: Out<usize>,
) -> Text {
    if at(lua, index).is_nil() {
        length.set(default.bytes_or(b"").len());
        return default;
    }
    luaL_checklstring(lua, index, length)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checknumber(lua: &Lua, index: c_int) -> f64 {
    #[inline(never)]
    unsafe extern "C" fn convert(lua: &Lua, index: c_int) -> f64 {
        at(lua, index).to_float().unwrap_or_else(|| refuse_type(lua, index, b"number"))
    }
    at(lua, index).as_number().map_or_else(|| convert(lua, index), |number| number.to_float())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_optnumber(lua: &Lua, index: c_int, default: f64) -> f64 {
    if at(lua, index).is_nil() { default } else { luaL_checknumber(lua, index) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checkinteger(lua: &Lua, index: c_int) -> i64 {
    #[inline(never)]
    unsafe extern "C" fn convert(lua: &Lua, index: c_int) -> i64 {
        let number = at(lua, index).to_number();
        let integer = number.unwrap_or_else(|| refuse_type(lua, index, b"number")).to_integer();
        integer.unwrap_or_else(|| refuse(lua, index, || "number has no integer representation"))
    }
    at(lua, index).as_integer().unwrap_or_else(|| convert(lua, index))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_optinteger(lua: &Lua, index: c_int, default: i64) -> i64 {
    if at(lua, index).is_nil() { default } else { luaL_checkinteger(lua, index) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checkoption(
    lua: &Lua,
    index: c_int,
    default: Text,
    options: List<Text>,
) -> c_int {
    let name = match at(lua, index).is_nil() && !default.is_null() {
        true => default.bytes(),
        false => luaL_checklstring(lua, index, Out::NOWHERE).bytes(),
    };
    match options.until(|option| option.is_null()).position(|option| option.bytes() == name) {
        Some(position) => position as c_int,
        None => refuse(lua, index, || [b"invalid option '", name, b"'"].concat()),
    }
}
