//! The C types that the core itself passes or receives.

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::core::object::Str;
use crate::core::state::Lua;

/// `lua_CFunction`. Its argument is a [`Lua`].
pub type CFunction = unsafe extern "C" fn(*mut c_void) -> c_int;

/// The `lua_State *` of a coroutine.
#[inline(always)]
pub fn state_of(lua: &Lua) -> *mut c_void {
    lua.as_gc().as_ptr().cast()
}

/// A `const char *` that ends in a NUL, or is null. It comes from C, which vouches for it, or
/// from a string under the rooting rule.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(*const c_char);

impl Text {
    pub const NULL: Self = Self(std::ptr::null());

    #[inline(always)]
    pub fn as_ptr(self) -> *const c_char {
        self.0
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    #[inline]
    pub fn optional<'a>(self) -> Option<&'a CStr> {
        // SAFETY: see the type's comment.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }

    #[inline]
    pub fn bytes_or(self, default: &[u8]) -> &[u8] {
        self.optional().map_or(default, CStr::to_bytes)
    }

    #[inline]
    pub fn bytes<'a>(self) -> &'a [u8] {
        self.bytes_or(b"(null)")
    }
}

impl From<Str> for Text {
    #[inline(always)]
    fn from(string: Str) -> Self {
        Self(string.as_c_pointer())
    }
}

impl From<&CStr> for Text {
    fn from(text: &CStr) -> Self {
        Self(text.as_ptr())
    }
}
