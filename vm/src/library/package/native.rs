//! The way to functions that are written in C.

use std::ffi::{CStr, c_int, c_void};

use crate::object::Value;
use crate::state::{Lua, Result};

/// Why a C library gave no function.
pub struct Failure {
    /// The library was opened, and lacks the symbol.
    pub is_opened: bool,
    pub message: Vec<u8>,
}

/// The function called `symbol` in the library at `path`. The symbol `*` only links the library,
/// for others to use, and gives true.
pub fn load(
    _lua: &Lua,
    _path: &CStr,
    _symbol: &[u8],
) -> Result<std::result::Result<Value, Failure>> {
    Ok(Err(Failure {
        is_opened: false,
        message: b"this build of vmlua cannot load C libraries".to_vec(),
    }))
}

/// Runs `function` in the current native's frame, and returns its count of results.
///
/// # Safety
/// `function` is a `lua_CFunction`.
pub unsafe fn call(
    lua: &Lua,
    function: unsafe extern "C" fn(*mut c_void) -> c_int,
) -> Result<usize> {
    // SAFETY: a `lua_State` is a `Lua`.
    Ok(unsafe { function(lua.as_gc().as_ptr().cast()) } as usize)
}
