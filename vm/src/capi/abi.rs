//! C's types and constants. The pointer types here come only from C, which vouches for them.

use std::ffi::{c_int, c_long, c_void};

pub use crate::core::foreign::{CFunction, Text, state_of};

pub const NO_TYPE: c_int = -1;

// The statuses that `Status` lacks.
pub const YIELDED: c_int = 1;
pub const SYNTAX_ERROR: c_int = 3;
pub const FILE_ERROR: c_int = 6;

/// A `const char *` whose length is passed beside it. It may be null if that is 0.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Bytes(*const u8);

impl Bytes {
    #[inline(always)]
    pub fn first<'a>(self, length: usize) -> &'a [u8] {
        if length == 0 || self.0.is_null() {
            return &[];
        }
        // SAFETY: see the module's comment.
        unsafe { std::slice::from_raw_parts(self.0, length) }
    }
}

/// Where C wants a result, unless it is null.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub const NOWHERE: Self = Self(std::ptr::null_mut());

    #[inline(always)]
    pub fn set(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: see the module's comment.
            unsafe { self.0.write(value) };
        }
    }
}

/// An array that ends with a mark.
#[repr(transparent)]
pub struct List<T>(*const T);

impl<T: Copy> List<T> {
    pub fn until(self, is_end: impl Fn(&T) -> bool) -> impl Iterator<Item = T> {
        // SAFETY: nothing is read past the mark.
        (0..).map(move |index| unsafe { *self.0.add(index) }).take_while(move |item| !is_end(item))
    }
}

/// A `va_list *`. The format or the request says what types it holds.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Variadic(*mut c_void);

unsafe extern "C" {
    #[link_name = "vmlua_next_int"]
    pub safe fn next_int(list: Variadic) -> c_int;
    #[link_name = "vmlua_next_long"]
    pub safe fn next_long(list: Variadic) -> c_long;
    #[link_name = "vmlua_next_integer"]
    pub safe fn next_integer(list: Variadic) -> i64;
    #[link_name = "vmlua_next_double"]
    pub safe fn next_double(list: Variadic) -> f64;
    #[link_name = "vmlua_next_pointer"]
    pub safe fn next_text(list: Variadic) -> Text;
}
