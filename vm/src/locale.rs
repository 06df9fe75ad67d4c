//! String order under a locale. Until a script sets one, strings compare as bytes, with no call to C.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::object::Str;

static MAY_COLLATE: AtomicBool = AtomicBool::new(false);

/// Must follow `setlocale`.
pub fn changed() {
    // SAFETY: a null locale only asks, and the answer is a C string.
    let name = unsafe {
        libc::setlocale(libc::LC_COLLATE, std::ptr::null())
            .as_ref()
            .map(|name| std::ffi::CStr::from_ptr(name))
    };
    MAY_COLLATE.store(name.is_some_and(|name| name != c"C" && name != c"POSIX"), Relaxed);
}

#[inline(always)]
pub fn may_collate() -> bool {
    MAY_COLLATE.load(Relaxed)
}

/// `strcoll` stops at a NUL, so the strings are compared piece by piece.
pub fn collate(left: Str, right: Str) -> Ordering {
    let pieces = |string: Str| string.bytes().split(|&byte| byte == 0);
    pieces(left)
        .zip(pieces(right))
        // SAFETY: a NUL follows every piece, the last too.
        .map(|(left, right)| {
            unsafe { libc::strcoll(left.as_ptr().cast(), right.as_ptr().cast()) }.cmp(&0)
        })
        .find(|order| order.is_ne())
        .unwrap_or_else(|| pieces(left).count().cmp(&pieces(right).count()))
}
