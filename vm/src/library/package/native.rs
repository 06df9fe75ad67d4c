//! Opening C libraries. None is ever closed, as all processes share its functions.

use std::ffi::{CStr, CString, c_void};

use crate::core::foreign::{self, CFunction};
use crate::core::{Lua, Result, Value};
use crate::library::system::before_nul;

/// Why a C library gave no function.
pub struct Failure {
    /// The library was opened, and lacks the symbol.
    pub is_opened: bool,
    pub message: Vec<u8>,
}

/// What `dlopen` or `dlsym` has just given, or its reason for giving null.
fn checked(address: *mut c_void, is_opened: bool) -> Result<*mut c_void, Failure> {
    if !address.is_null() {
        return Ok(address);
    }
    // SAFETY: `dlerror` gives null, or a string that lasts until this thread's next such call.
    let reason = unsafe { libc::dlerror().as_ref().map(|reason| CStr::from_ptr(reason)) };
    Err(Failure { is_opened, message: reason.unwrap_or(c"symbol is null").to_bytes().to_vec() })
}

/// The function called `symbol` in the library at `path`. The symbol `*` only links the library,
/// for others to use, and gives true.
pub fn load(lua: &Lua, path: &CStr, symbol: &[u8]) -> Result<Result<Value, Failure>> {
    let only_links = symbol.starts_with(b"*");
    let flags = libc::RTLD_NOW | if only_links { libc::RTLD_GLOBAL } else { libc::RTLD_LOCAL };

    // SAFETY: a script that loads a library trusts it.
    let library = lua.blocking(|| checked(unsafe { libc::dlopen(path.as_ptr(), flags) }, false));
    Ok(library.and_then(|library| {
        if only_links {
            return Ok(true.into());
        }
        let symbol = CString::new(before_nul(symbol)).unwrap_or_default();
        // SAFETY: the library is open.
        let address = checked(unsafe { libc::dlsym(library, symbol.as_ptr()) }, true)?;
        // SAFETY: the script says that it is a `lua_CFunction`.
        Ok(foreign::opener(unsafe { std::mem::transmute::<*mut c_void, CFunction>(address) })
            .into())
    }))
}
