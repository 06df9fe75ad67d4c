//! Whole states: those that a host or a module makes, and the callbacks that any state can have.

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use super::abi::{CFunction, Out, Text};
use crate::core::foreign::{self, AllocatorFn, HostAllocator, enter_callback, or_raise};
use crate::core::{Gc, Lua, WarningFn};
use crate::library::warnings;
use crate::points;

type Warner = unsafe extern "C" fn(*mut c_void, *const u8, c_int);

#[unsafe(export_name = "lua_ident")]
static IDENTITY: [u8; 31] = *b"$LuaVersion: Lua 5.4 (vmlua) $\0";

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_newstate(function: AllocatorFn, data: *mut c_void) -> Option<Gc<Lua>> {
    points::install();
    foreign::new_state(Some(HostAllocator::new(function, data)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_newstate() -> Option<Gc<Lua>> {
    points::install();
    foreign::new_state(None).inspect(|main| warnings::install(main.global()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_close(lua: Gc<Lua>) {
    if let Err(unwind) = foreign::close_state(lua) {
        foreign::raise(&lua, unwind);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_atpanic(lua: &Lua, function: Option<CFunction>) -> Option<CFunction> {
    foreign::set_panic_function(lua, function)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lua_version(_: Option<&Lua>) -> f64 {
    504.0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getallocf(lua: &Lua, data: Out<*mut c_void>) -> AllocatorFn {
    let (function, own_data) = lua.heap().allocator().parts();
    data.set(own_data);
    function
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setallocf(lua: &Lua, function: AllocatorFn, data: *mut c_void) {
    lua.heap().set_allocator(HostAllocator::new(function, data));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setwarnf(lua: &Lua, warner: Option<Warner>, data: *mut c_void) {
    lua.global().set_warning_function(warner.map(|warner| -> WarningFn {
        Rc::new(move |global, piece, continues| {
            let piece = &[piece, &[0]].concat()[..];
            // SAFETY: the module gave this function for this data.
            let warn = move || unsafe { warner(data, piece.as_ptr(), continues.into()) };
            enter_callback(global, warn)
        })
    }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_warning(lua: &Lua, piece: Text, continues: c_int) {
    or_raise(lua, || lua.global().warn(piece.bytes(), continues != 0));
}
