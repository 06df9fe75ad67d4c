//! Hooks that are C functions.

use std::ffi::{c_int, c_void};

use crate::core::foreign::{CHook, DebugRecord, or_raise};
use crate::core::{Hook, HookEvent, HookFunction, Lua};
use crate::library::debug::call_hook;

/// What C sees of a hook that `debug.sethook` set, so that it can chain to it or put it back.
unsafe extern "C" fn script_hook(state: *mut c_void, record: *mut DebugRecord) {
    use HookEvent::{Call, Count, Line, Return, TailCall};
    // SAFETY: these are a hook's arguments.
    let (lua, record) = unsafe { (&*state.cast::<Lua>(), &*record) };
    if let Some(&event) = [Call, Return, Line, Count, TailCall].get(record.event as usize) {
        let line = u32::try_from(record.line).ok().filter(|_| event == Line);
        or_raise(lua, || call_hook(lua, event, line));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_sethook(lua: &Lua, hook: Option<CHook>, mask: c_int, count: c_int) {
    let mask = mask as u8;
    lua.request_hook(hook.map(|hook| match hook as usize == script_hook as CHook as usize {
        true => Hook { function: HookFunction::Rust(call_hook), mask, count },
        false => Hook { function: HookFunction::C(hook), mask, count },
    }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_gethook(lua: &Lua) -> Option<CHook> {
    Some(match lua.hook()?.function {
        HookFunction::Rust(_) => script_hook,
        HookFunction::C(hook) => hook,
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_gethookmask(lua: &Lua) -> c_int {
    lua.hook().map_or(0, |hook| hook.mask.into())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_gethookcount(lua: &Lua) -> c_int {
    lua.hook().map_or(0, |hook| hook.count)
}
