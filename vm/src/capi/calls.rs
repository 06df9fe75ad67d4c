//! Calls, errors and yields, with their continuations.
//!
//! A frame keeps its continuation and context. The C function goes on in place if its callee
//! returns, and is left by a jump only if the callee yields or fails, as under PUC Lua.

use std::ffi::{c_int, c_void};

use super::abi::{YIELDED, state_of};
use super::functions;
use super::jump::{enter_callback, or_raise, raise};
use super::stack::lua_absindex;
use crate::state::{Flags, Lua, Result, Status, Wanted};

/// `lua_KFunction`
type Continuation = unsafe extern "C" fn(*mut c_void, c_int, isize) -> c_int;

#[inline(always)]
fn wanted(results: c_int) -> Wanted {
    if results < 0 { Wanted::All } else { Wanted::Exactly(results as u16) }
}

fn keep(lua: &Lua, continuation: Continuation, context: isize) {
    lua.frame().foreign.set(continuation as usize);
    lua.frame().context.set(context as usize);
}

fn proceed(lua: &Lua, status: c_int) -> Result<usize> {
    let (frame, state) = (lua.frame(), state_of(lua));
    let (address, context) = (frame.foreign.get(), frame.context.get() as isize);
    // SAFETY: `keep` stored a continuation, which takes these.
    let call = move || unsafe {
        std::mem::transmute::<usize, Continuation>(address)(state, status, context)
    };
    functions::finish(lua, enter_callback(lua.global(), call))
}

fn after_yield(lua: &Lua) -> Result<usize> {
    proceed(lua, YIELDED)
}

fn after_protected_call(lua: &Lua) -> Result<usize> {
    match lua.call_status() {
        Status::Ok => after_yield(lua),
        status => proceed(lua, status as c_int),
    }
}

fn may_yield(lua: &Lua) -> bool {
    lua.is_yieldable()
        && lua.global().current() == lua.as_gc()
        && lua.frame().native().is_some()
        && !lua.frame().has(Flags::IN_HOOK)
}

/// A call on a coroutine other than the running one. Its error goes to the running one, so the
/// frames that it leaves are dropped here.
#[cold]
fn call_elsewhere(lua: &Lua, arguments: usize, wanted: Wanted) -> Result<()> {
    match lua.pcall(arguments, wanted, None)? {
        Status::Ok => Ok(()),
        _ => Err(lua.rethrow(lua.pop())),
    }
}

#[unsafe(no_mangle)]
extern "C" fn lua_callk(
    lua: &Lua,
    arguments: c_int,
    results: c_int,
    context: isize,
    continuation: Option<Continuation>,
) {
    let (arguments, wanted) = (arguments as usize, wanted(results));
    or_raise(lua, || match continuation {
        Some(continuation) if may_yield(lua) => {
            keep(lua, continuation, context);
            lua.call_or_continue(arguments, wanted, after_yield)
        }
        _ if lua.global().current() == lua.as_gc() => lua.call(arguments, wanted),
        _ => call_elsewhere(lua, arguments, wanted),
    });
}

#[unsafe(no_mangle)]
extern "C" fn lua_pcallk(
    lua: &Lua,
    arguments: c_int,
    results: c_int,
    handler: c_int,
    context: isize,
    continuation: Option<Continuation>,
) -> c_int {
    let (arguments, wanted) = (arguments as usize, wanted(results));
    let handler = (handler != 0).then(|| lua_absindex(lua, handler) as usize);
    let status = or_raise(lua, || match continuation {
        Some(continuation) if may_yield(lua) => {
            keep(lua, continuation, context);
            lua.protect_frame(arguments, handler, after_protected_call)?;
            lua.call_or_continue(arguments, wanted, after_protected_call)?;
            lua.unprotect(lua.frame());
            Ok(Status::Ok)
        }
        _ => lua.pcall(arguments, wanted, handler),
    });
    status as c_int
}

#[unsafe(no_mangle)]
extern "C" fn lua_error(lua: &Lua) -> c_int {
    raise(lua, lua.throw(lua.pop()))
}

#[unsafe(no_mangle)]
extern "C" fn lua_yieldk(
    lua: &Lua,
    results: c_int,
    context: isize,
    continuation: Option<Continuation>,
) -> c_int {
    if lua.frame().has(Flags::IN_HOOK) && lua.is_yieldable() {
        lua.yield_after_hook();
        return 0;
    }
    or_raise(lua, || match continuation {
        Some(continuation) if lua.is_yieldable() => {
            keep(lua, continuation, context);
            lua.yield_then(results as usize, after_yield)
        }
        _ => lua.yield_then(results as usize, |lua| {
            functions::finish(lua, Ok(lua.transferred() as c_int))
        }),
    }) as c_int
}
