//! What C code has set for a whole state: its allocator and its panic function.

use std::ffi::{c_int, c_void};

use super::abi::{CFunction, state_of};
use crate::core::probes;
use crate::core::state::{Lua, Process, Unwind};

/// `lua_Alloc`
pub type Allocator = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, usize) -> *mut c_void;

pub struct Host {
    /// Modules get this for their own blocks. The heap has its own allocator.
    pub allocator: (Allocator, *mut c_void),
    pub panic: Option<CFunction>,
    /// A state that C code made owns itself, until `lua_close`.
    pub owner: Option<Process>,
}

impl Default for Host {
    fn default() -> Self {
        Self {
            allocator: (reallocate, std::ptr::null_mut()),
            panic: Some(report_panic),
            owner: None,
        }
    }
}

impl Host {
    pub fn with<T>(lua: &Lua, action: impl FnOnce(&mut Self) -> T) -> T {
        let cell = &lua.global().foreign.host;
        let mut host = cell.take().unwrap_or_default();
        let result = action(&mut host);
        cell.set(Some(host));
        result
    }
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
    _ = std::io::Write::write_all(&mut std::io::stderr(), &report);
    0
}

/// An error has nowhere to go. The panic function may leave by a jump of its own.
///
/// # Safety
/// No Rust frame since C's call owns anything.
pub(super) unsafe fn panic(lua: &Lua, unwind: Unwind) -> ! {
    if let Ok((_, error)) = lua.take_error(unwind) {
        lua.pop_frames(0, probes::Ending::Error);
        lua.set_count(0);
        lua.push(error);
    }
    if let Some(function) = Host::with(lua, |host| host.panic) {
        // SAFETY: it is a C function, and the caller's promise.
        unsafe { function(state_of(lua)) };
    }
    std::process::abort()
}
