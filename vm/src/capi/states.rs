//! Whole states: those that a module makes for itself, and the callbacks that any state can have.

use std::ffi::{c_int, c_void};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::abi::{CFunction, Out, Text};
use crate::core::foreign::{Allocator, Host};
use crate::core::foreign::{enter_callback, or_raise};
use crate::core::{Gc, Lua, Process, WarningFn, probes};
use crate::library::warnings;
use crate::points;

type Warner = unsafe extern "C" fn(*mut c_void, *const u8, c_int);

#[unsafe(export_name = "lua_ident")]
static IDENTITY: [u8; 31] = *b"$LuaVersion: Lua 5.4 (vmlua) $\0";

/// Tracers tell the states of modules from processes by these ids.
static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 40);

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_newstate(allocator: Allocator, data: *mut c_void) -> Option<Gc<Lua>> {
    points::install();
    let process = Process::new(NEXT_ID.fetch_add(1, Ordering::Relaxed)).ok()?;
    let main = process.global().main();
    probes::state_created(main.global());
    Host::with(&main, |host| {
        *host = Host { allocator: (allocator, data), panic: None, owner: Some(process) }
    });
    Some(main)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_newstate() -> Option<Gc<Lua>> {
    let Host { allocator: (allocator, data), panic, .. } = Host::default();
    let main = lua_newstate(allocator, data)?;
    lua_atpanic(&main, panic);
    warnings::install(main.global());
    Some(main)
}

/// A state that the module did not make is only shut down, as the frames of Rust still refer to it.
#[unsafe(no_mangle)]
unsafe extern "C" fn lua_close(lua: Gc<Lua>) {
    or_raise(&lua, || lua.shut_down());
    drop(Host::with(&lua, |host| host.owner.take()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_atpanic(lua: &Lua, function: Option<CFunction>) -> Option<CFunction> {
    Host::with(lua, |host| std::mem::replace(&mut host.panic, function))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lua_version(_: Option<&Lua>) -> f64 {
    504.0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getallocf(lua: &Lua, data: Out<*mut c_void>) -> Allocator {
    let allocator = Host::with(lua, |host| host.allocator);
    data.set(allocator.1);
    allocator.0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setallocf(lua: &Lua, allocator: Allocator, data: *mut c_void) {
    Host::with(lua, |host| host.allocator = (allocator, data));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setwarnf(lua: &Lua, warner: Option<Warner>, data: *mut c_void) {
    lua.global().set_warning_function(warner.map(|warner| -> WarningFn {
        Rc::new(move |global, piece, continues| {
            let piece = &[piece, &[0]].concat()[..];
            // SAFETY: the module gave this function for this data.
            let warn = move || unsafe { warner(data, piece.as_ptr(), continues.into()) };
            // Warnings come from places that cannot fail, so an error in one is dropped.
            let _ = enter_callback(global, warn);
        })
    }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_warning(lua: &Lua, piece: Text, continues: c_int) {
    lua.global().warn(piece.bytes(), continues != 0);
}
