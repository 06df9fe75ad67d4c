//! Calls, errors and yields.

use std::ffi::{c_int, c_void};

use super::stack::lua_absindex;
use crate::core::foreign::{self, CContinuation, or_raise, raise};
use crate::core::{Lua, Wanted};

/// `lua_KFunction`, or null.
type KFunction = Option<unsafe extern "C" fn(*mut c_void, c_int, isize) -> c_int>;

#[inline(always)]
fn wanted(results: c_int) -> Wanted {
    if results < 0 { Wanted::All } else { Wanted::Exactly(results as u16) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_callk(
    lua: &Lua,
    arguments: c_int,
    results: c_int,
    context: isize,
    then: KFunction,
) {
    let then = then.map(|function| CContinuation::new(function, context));
    or_raise(lua, || foreign::call_k(lua, arguments as usize, wanted(results), then));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_pcallk(
    lua: &Lua,
    arguments: c_int,
    results: c_int,
    handler: c_int,
    context: isize,
    then: KFunction,
) -> c_int {
    let handler = (handler != 0).then(|| lua_absindex(lua, handler) as usize);
    let then = then.map(|function| CContinuation::new(function, context));
    or_raise(lua, || {
        foreign::protected_call_k(lua, arguments as usize, wanted(results), handler, then)
    }) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_error(lua: &Lua) -> c_int {
    raise(lua, lua.throw(lua.pop()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_yieldk(
    lua: &Lua,
    results: c_int,
    context: isize,
    then: KFunction,
) -> c_int {
    let then = then.map(|function| CContinuation::new(function, context));
    or_raise(lua, || foreign::yield_k(lua, results as usize, then)) as c_int
}
