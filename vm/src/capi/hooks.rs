//! Hooks that are C functions.

use std::ffi::{c_int, c_void};

use super::abi::state_of;
use super::debug::Record;
use super::jump::{enter_callback, or_raise};
use crate::library::debug::call_hook;
use crate::state::{Hook, HookEvent, Lua, Result};

/// `lua_Hook`
type CHook = unsafe extern "C" fn(*mut c_void, *mut Record);

fn c_hook(lua: &Lua) -> Option<CHook> {
    Some(match lua.hook()?.foreign {
        0 => script_hook,
        // SAFETY: `lua_sethook` stored it.
        address => unsafe { std::mem::transmute::<usize, CHook>(address) },
    })
}

fn run(lua: &Lua, event: HookEvent, line: Option<u32>) -> Result<()> {
    let Some(hook) = c_hook(lua) else { return Ok(()) };
    // SAFETY: a record is made of numbers and raw pointers.
    let mut record: Record = unsafe { std::mem::zeroed() };
    record.event = event as c_int;
    record.line = line.map_or(-1, |line| line as c_int);
    record.depth = lua.depth();
    let (state, record) = (state_of(lua), &raw mut record);
    // SAFETY: a hook takes these.
    enter_callback(lua.global(), move || unsafe { hook(state, record) })
}

/// What C sees of a hook that `debug.sethook` set, so that it can chain to it or put it back.
unsafe extern "C" fn script_hook(state: *mut c_void, record: *mut Record) {
    use HookEvent::{Call, Count, Line, Return, TailCall};
    // SAFETY: these are a hook's arguments.
    let (lua, record) = unsafe { (&*state.cast::<Lua>(), &*record) };
    if let Some(&event) = [Call, Return, Line, Count, TailCall].get(record.event as usize) {
        let line = u32::try_from(record.line).ok().filter(|_| event == Line);
        or_raise(lua, || call_hook(lua, event, line));
    }
}

#[unsafe(no_mangle)]
extern "C" fn lua_sethook(lua: &Lua, hook: Option<CHook>, mask: c_int, count: c_int) {
    let mask = mask as u8;
    lua.set_hook(hook.map(|hook| match hook as usize == script_hook as CHook as usize {
        true => Hook { function: call_hook, foreign: 0, mask, count },
        false => Hook { function: run, foreign: hook as usize, mask, count },
    }));
}

#[unsafe(no_mangle)]
extern "C" fn lua_gethook(lua: &Lua) -> Option<CHook> {
    c_hook(lua)
}

#[unsafe(no_mangle)]
extern "C" fn lua_gethookmask(lua: &Lua) -> c_int {
    lua.hook().map_or(0, |hook| hook.mask.into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_gethookcount(lua: &Lua) -> c_int {
    lua.hook().map_or(0, |hook| hook.count)
}
