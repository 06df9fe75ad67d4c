//! Coroutines, as C makes, resumes and closes them.

use std::ffi::c_int;

use super::abi::{Out, YIELDED};
use super::stack::push_new;
use crate::core::foreign::or_raise;
use crate::core::{CoroutineStatus, Gc, Lua, Resumed, Status, foreign};

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_newthread(lua: &Lua) -> Gc<Lua> {
    let coroutine = or_raise(lua, || lua.new_coroutine(None));
    push_new(lua, coroutine);
    coroutine
}

/// The process knows which coroutine is running, so `_from` is not needed.
#[unsafe(no_mangle)]
unsafe extern "C" fn lua_resume(
    lua: &Lua,
    _from: Option<&Lua>,
    arguments: c_int,
    results: Out<c_int>,
) -> c_int {
    let resumed = or_raise(lua, || foreign::resume(lua, arguments as usize));
    let (status, count) = match resumed {
        Resumed::Yielded(count) => (YIELDED, count),
        Resumed::Returned(_) => (Status::Ok as c_int, lua.count()),
        Resumed::Failed(status) => (status as c_int, lua.count()),
    };
    results.set(count as c_int);
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_status(lua: &Lua) -> c_int {
    // A coroutine that was never resumed has frames too, while C calls a function on it.
    let has_yielded = lua.raw_status() == CoroutineStatus::Suspended
        && lua.depth() > 0
        && (lua.is_yieldable() || lua.is_main());
    if has_yielded { YIELDED } else { lua.failure() as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_isyieldable(lua: &Lua) -> c_int {
    lua.is_yieldable().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_closethread(lua: &Lua, _from: Option<&Lua>) -> c_int {
    or_raise(lua, || lua.close()) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_resetthread(lua: &Lua) -> c_int {
    lua_closethread(lua, None)
}

/// Lua 5.4 keeps this function only so that old modules link.
#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setcstacklimit(_: &Lua, _limit: u32) -> c_int {
    crate::front::limits::MAX_NESTING as c_int
}
