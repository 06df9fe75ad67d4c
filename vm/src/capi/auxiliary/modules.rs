//! Building and opening modules, the standard libraries included.

use std::ffi::c_int;

use crate::capi::abi::{CFunction, List, Text};
use crate::capi::push::lua_pushcclosure;
use crate::capi::stack::{
    REGISTRY_INDEX, at, drop_values, lua_absindex, push, push_new, string_of,
};
use crate::capi::states::lua_version;
use crate::capi::tables::{get_named, set_named};
use crate::core::Lua;
use crate::core::foreign::or_raise;
use crate::core::foreign::{self, names};
use crate::library;

/// `luaL_Reg`
#[repr(C)]
#[derive(Clone, Copy)]
struct Member {
    name: Text,
    function: Option<CFunction>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_checkversion_(lua: &Lua, version: f64, number_sizes: usize) {
    let ours = lua_version(None);
    or_raise(lua, || {
        if number_sizes != size_of::<i64>() * 16 + size_of::<f64>() {
            Err(lua.error("core and library have incompatible numeric types"))
        } else if version != ours {
            Err(lua.error(format!(
                "version mismatch: app. needs {version:?}, Lua core provides {ours:?}"
            )))
        } else {
            Ok(())
        }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_setfuncs(lua: &Lua, members: List<Member>, upvalues: c_int) {
    or_raise(lua, || lua.reserve(upvalues as usize, "too many upvalues"));
    let table = at(lua, -upvalues - 1);
    for Member { name, function } in members.until(|member| member.name.is_null()) {
        match function {
            Some(function) => {
                (0..upvalues).for_each(|_| push(lua, at(lua, -upvalues)));
                lua_pushcclosure(lua, function, upvalues);
            }
            None => push(lua, false),
        }
        set_named(lua, table, name);
    }
    drop_values(lua, upvalues as usize);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_getsubtable(lua: &Lua, index: c_int, name: Text) -> c_int {
    let index = lua_absindex(lua, index);
    if let Some(table) = get_named(lua, at(lua, index), name).as_table() {
        push(lua, table);
        return 1;
    }
    push_new(lua, or_raise(lua, || lua.new_table(0, 0)));
    push(lua, lua.peek());
    set_named(lua, at(lua, index), name);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_requiref(lua: &Lua, name: Text, open: CFunction, is_global: c_int) {
    luaL_getsubtable(lua, REGISTRY_INDEX, c"_LOADED".into());
    push(lua, get_named(lua, lua.peek(), name));
    if !lua.peek().is_truthy() {
        drop_values(lua, 1);
        let argument = string_of(lua, name).into();
        push(lua, or_raise(lua, || lua.call_one(foreign::intern(open).into(), &[argument])));
        names::opened(lua, Some(name.bytes()), lua.peek());
        push(lua, lua.peek());
        set_named(lua, at(lua, -3), name);
    }
    lua.remove(lua.count() - 1);
    if is_global != 0 {
        push(lua, lua.peek());
        set_named(lua, lua.globals(), name);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_openlibs(lua: &Lua) {
    or_raise(lua, || library::open_standard(lua));
}

macro_rules! openers {
    ($($symbol:ident $library:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol(lua: &Lua) -> c_int {
            push_new(lua, or_raise(lua, || library::$library::open(lua)));
            1
        }
    )*};
}

openers! {
    luaopen_base base
    luaopen_coroutine coroutine
    luaopen_debug debug
    luaopen_io io
    luaopen_math math
    luaopen_os os
    luaopen_package package
    luaopen_string string
    luaopen_table table
    luaopen_utf8 utf8
}
