//! Calls, yields and resumes that C code makes, with their continuations.
//!
//! The C function goes on in place if its callee returns, and is left by a jump only if the callee
//! yields or fails, as under PUC Lua. The frame then has its continuation.

use std::ffi::{c_int, c_void};

use super::abi::state_of;
use super::functions::finish;
use super::jump::enter_callback;
use crate::core::state::{Flags, Lua, Result, Resumed, Status, Wanted};

/// `LUA_YIELD`
const YIELDED: c_int = 1;

/// A `lua_KFunction` with its context.
#[derive(Clone, Copy)]
pub struct CContinuation {
    function: unsafe extern "C" fn(*mut c_void, c_int, isize) -> c_int,
    context: isize,
}

impl CContinuation {
    /// # Safety
    /// `function` is a `lua_KFunction` that takes `context`.
    #[inline(always)]
    pub unsafe fn new(
        function: unsafe extern "C" fn(*mut c_void, c_int, isize) -> c_int,
        context: isize,
    ) -> Self {
        Self { function, context }
    }

    fn run(self, lua: &Lua, status: Status) -> Result<usize> {
        let (state, status) =
            (state_of(lua), if status == Status::Ok { YIELDED } else { status as c_int });
        // SAFETY: the promise of `new`.
        let call = move || unsafe { (self.function)(state, status, self.context) };
        finish(lua, enter_callback(lua.global(), call))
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

/// `lua_callk`
#[inline(always)]
pub fn call_k(
    lua: &Lua,
    arguments: usize,
    wanted: Wanted,
    then: Option<CContinuation>,
) -> Result<()> {
    lua.global().claim();
    match then {
        Some(then) if may_yield(lua) => {
            lua.call_or_continue(arguments, wanted, move |lua| then.run(lua, Status::Ok))
        }
        _ if lua.global().current() == lua.as_gc() => lua.call(arguments, wanted),
        _ => call_elsewhere(lua, arguments, wanted),
    }
}

/// `lua_pcallk`
#[inline(always)]
pub fn protected_call_k(
    lua: &Lua,
    arguments: usize,
    wanted: Wanted,
    handler: Option<usize>,
    then: Option<CContinuation>,
) -> Result<Status> {
    lua.global().claim();
    let Some(then) = then.filter(|_| may_yield(lua)) else {
        return lua.pcall_inline(arguments, wanted, handler);
    };
    protected_call_then(lua, arguments, wanted, handler, then)
}

#[inline(never)]
fn protected_call_then(
    lua: &Lua,
    arguments: usize,
    wanted: Wanted,
    handler: Option<usize>,
    then: CContinuation,
) -> Result<Status> {
    let then = move |lua: &Lua| then.run(lua, lua.call_status());
    lua.protect_frame(arguments, handler, then)?;
    lua.call_or_continue(arguments, wanted, then)?;
    lua.unprotect(lua.frame());
    Ok(Status::Ok)
}

/// `lua_yieldk`. It returns only in a hook, whose coroutine yields when the hook returns.
#[inline(always)]
pub fn yield_k(lua: &Lua, results: usize, then: Option<CContinuation>) -> Result<usize> {
    lua.global().claim();
    if lua.frame().has(Flags::IN_HOOK) && lua.is_yieldable() {
        lua.yield_after_hook();
        return Ok(0);
    }
    match then {
        Some(then) => lua.yield_then(results, move |lua| then.run(lua, Status::Ok)),
        None => lua.yield_then(results, |lua| finish(lua, Ok(lua.transferred() as c_int))),
    }
}

/// `lua_resume`
#[inline(always)]
pub fn resume(lua: &Lua, arguments: usize) -> Result<Resumed> {
    lua.global().claim();
    let resume = || match lua.global().current().resume_error(lua, arguments) {
        Some(obstacle) => {
            lua.set_count(lua.count().saturating_sub(arguments));
            lua.push(lua.string(obstacle)?);
            Ok(Resumed::Failed(Status::Error))
        }
        None => lua.resume_natively(arguments),
    };
    let is_idle_main = lua.is_main() && lua.global().loops.get() == 0;
    if is_idle_main { lua.as_resumable(resume) } else { resume() }
}
