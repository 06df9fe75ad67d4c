//! C functions as natives. There is one for each address, which all processes share for ever.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::abi::{CFunction, state_of};
use super::{builtins, jump, names};
use crate::core::object::{Native, NativeFn, Value};
use crate::core::state::{Lua, Result, Wanted};

static INTERNED: Mutex<BTreeMap<usize, &'static Native>> = Mutex::new(BTreeMap::new());

/// A cache in front of `INTERNED`, so that most look-ups take no lock.
static RECENT: [AtomicPtr<Native>; 512] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

#[inline]
pub fn intern(function: CFunction) -> &'static Native {
    let entry = &RECENT[(function as usize >> 4) % RECENT.len()];
    // SAFETY: natives are immortal.
    match unsafe { entry.load(Ordering::Acquire).as_ref() } {
        Some(native) if native.foreign.map(|known| known as usize) == Some(function as usize) => {
            native
        }
        _ => {
            let native = intern_slowly(function, run);
            entry.store(std::ptr::from_ref(native).cast_mut(), Ordering::Release);
            native
        }
    }
}

#[cold]
fn intern_slowly(function: CFunction, body: NativeFn) -> &'static Native {
    if let Some(native) = builtins::behind(function) {
        return native;
    }
    let mut interned = crate::core::lock(&INTERNED);
    interned.entry(function as usize).or_insert_with(|| names::new_native(function, body))
}

/// What `lua_tocfunction` gives for a native.
pub fn address_of(native: &'static Native) -> Option<CFunction> {
    native.foreign.or_else(|| builtins::stand_in_for(native))
}

/// The native for a function that a library exports. When it has run, the functions of the module
/// that it gives are named.
pub fn opener(function: CFunction) -> &'static Native {
    intern_slowly(function, |lua| {
        let module = lua.arg(1).as_string().map(|name| name.bytes().to_vec());
        let count = run(lua)?;
        if count > 0 {
            names::opened(lua, module.as_deref(), (lua.top.get() - count).get());
        }
        Ok(count)
    })
}

/// The body of a C function's native.
fn run(lua: &Lua) -> Result<usize> {
    // SAFETY: only a native with a C function has this body, and it runs in its own frame.
    unsafe { call(lua, (*lua.frame().code.get().cast::<Native>()).foreign.unwrap_unchecked()) }
}

/// Runs `function` in the current native's frame. The native must return what this returns.
///
/// # Safety
/// `function` is a `lua_CFunction`.
#[inline(always)]
pub unsafe fn call(lua: &Lua, function: CFunction) -> Result<usize> {
    lua.before_blocking();
    // SAFETY: the caller's promise.
    finish(lua, unsafe { jump::enter(lua.global(), function, state_of(lua)) })
}

/// Goes on after a C function or its continuation, which has returned or jumped.
#[inline(always)]
pub(super) fn finish(lua: &Lua, outcome: Result<c_int>) -> Result<usize> {
    lua.after_blocking();
    let (count, base) = (outcome? as u32 as usize, lua.frame().base.get());
    if base + count > lua.top.get() || lua.must_close_from(base) || lua.is_unprepared_for_hook() {
        return finish_slowly(lua, count);
    }
    Ok(count)
}

#[cold]
fn finish_slowly(lua: &Lua, count: usize) -> Result<usize> {
    lua.prepare_for_hook();
    // One result too many is a common slip, for which PUC Lua gives the function itself.
    if count > lua.count() + 1 {
        let (claimed, held) = (count as c_int, lua.count());
        return Err(lua.error(format!("C function returned {claimed} results but pushed {held}")));
    }
    close_slots(lua, count)
}

/// Closes the frame's to-be-closed slots, whose metamethods may yield, and then returns.
fn close_slots(lua: &Lua, results: usize) -> Result<usize> {
    let Some(slot) = lua.take_to_close(lua.offset_of(lua.frame().base.get())) else {
        return Ok(results);
    };
    lua.push_close_call(slot.get(), Value::NIL);
    lua.call_then(2, Wanted::NONE, move |lua| close_slots(lua, results))
}
