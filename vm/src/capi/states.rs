//! Whole states: those that a module makes for itself, and the callbacks that any state can have.

use std::ffi::{c_int, c_void};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::abi::{CFunction, Out, Text, state_of};
use super::jump::{enter_callback, or_raise};
use crate::library::warnings;
use crate::object::Gc;
use crate::state::{Lua, Process, Unwind, WarningFn};
use crate::trace;

type Allocator = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, usize) -> *mut c_void;
type Warner = unsafe extern "C" fn(*mut c_void, *const u8, c_int);

#[unsafe(export_name = "lua_ident")]
static IDENTITY: [u8; 31] = *b"$LuaVersion: Lua 5.4 (vmlua) $\0";

/// Tracers tell the states of modules from processes by these ids.
static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 40);

pub struct Settings {
    /// Modules get this for their own blocks. The heap has its own allocator.
    allocator: (Allocator, *mut c_void),
    panic: Option<CFunction>,
    /// A state that a module made owns itself, until `lua_close`.
    owner: Option<Process>,
}

fn with_settings<T>(lua: &Lua, action: impl FnOnce(&mut Settings) -> T) -> T {
    let cell = &lua.global().foreign.settings;
    let mut settings = cell.take().unwrap_or_else(|| {
        let allocator = (reallocate as Allocator, std::ptr::null_mut());
        Box::new(Settings { allocator, panic: Some(report_panic), owner: None })
    });
    let result = action(&mut settings);
    cell.set(Some(settings));
    result
}

unsafe extern "C" fn reallocate(
    _data: *mut c_void,
    block: *mut c_void,
    _old_size: usize,
    size: usize,
) -> *mut c_void {
    // SAFETY: the block is null, or came from this function.
    unsafe {
        if size > 0 {
            return libc::realloc(block, size);
        }
        libc::free(block);
    }
    std::ptr::null_mut()
}

unsafe extern "C" fn report_panic(state: *mut c_void) -> c_int {
    // SAFETY: a C function's argument is a coroutine.
    let error = unsafe { &*state.cast::<Lua>() }.peek().as_string();
    let message = error.map_or(&b"error object is not a string"[..], |error| error.bytes());
    let report = [b"PANIC: unprotected error in call to Lua API (", message, b")\n"].concat();
    crate::library::stdio::File::errors().show(&report);
    0
}

/// An error has nowhere to go. The panic function may leave by a jump of its own.
pub fn panic(lua: &Lua, unwind: Unwind) -> ! {
    if let Ok((_, error)) = lua.take_error(unwind) {
        lua.pop_frames(0, trace::Ending::Error);
        lua.set_count(0);
        lua.push(error);
    }
    if let Some(function) = with_settings(lua, |settings| settings.panic) {
        // SAFETY: it is a C function, and no Rust frame since the module's call owns anything.
        unsafe { function(state_of(lua)) };
    }
    std::process::abort()
}

#[unsafe(no_mangle)]
extern "C" fn lua_newstate(allocator: Allocator, data: *mut c_void) -> Option<Gc<Lua>> {
    let process = Process::new(NEXT_ID.fetch_add(1, Ordering::Relaxed)).ok()?;
    let main = process.global().main();
    trace::state_created(main.global());
    let settings = Settings { allocator: (allocator, data), panic: None, owner: Some(process) };
    main.global().foreign.settings.set(Some(Box::new(settings)));
    Some(main)
}

#[unsafe(no_mangle)]
extern "C" fn luaL_newstate() -> Option<Gc<Lua>> {
    let main = lua_newstate(reallocate, std::ptr::null_mut())?;
    lua_atpanic(&main, Some(report_panic));
    warnings::install(main.global());
    Some(main)
}

/// A state that the module did not make is only shut down, as the frames of Rust still refer to it.
#[unsafe(no_mangle)]
extern "C" fn lua_close(lua: Gc<Lua>) {
    or_raise(&lua, || lua.shut_down());
    drop(with_settings(&lua, |settings| settings.owner.take()));
}

#[unsafe(no_mangle)]
extern "C" fn lua_atpanic(lua: &Lua, function: Option<CFunction>) -> Option<CFunction> {
    with_settings(lua, |settings| std::mem::replace(&mut settings.panic, function))
}

#[unsafe(no_mangle)]
pub extern "C" fn lua_version(_: Option<&Lua>) -> f64 {
    504.0
}

#[unsafe(no_mangle)]
extern "C" fn lua_getallocf(lua: &Lua, data: Out<*mut c_void>) -> Allocator {
    let allocator = with_settings(lua, |settings| settings.allocator);
    data.set(allocator.1);
    allocator.0
}

#[unsafe(no_mangle)]
extern "C" fn lua_setallocf(lua: &Lua, allocator: Allocator, data: *mut c_void) {
    with_settings(lua, |settings| settings.allocator = (allocator, data));
}

#[unsafe(no_mangle)]
extern "C" fn lua_setwarnf(lua: &Lua, warner: Option<Warner>, data: *mut c_void) {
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
extern "C" fn lua_warning(lua: &Lua, piece: Text, continues: c_int) {
    lua.global().warn(piece.bytes(), continues != 0);
}
