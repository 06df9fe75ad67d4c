//! Poisoning: telling a memory checker which bytes of a page are vacant, so that it reports their use.
//!
//! The checker is Valgrind's memcheck with the feature `memcheck`, and AddressSanitizer in a fuzz
//! target. Other builds do nothing here. The link of a free list stays readable, and so does the
//! header of a freed object, which a debug build looks at in every use.

#[cfg(any(feature = "memcheck", fuzzing))]
unsafe extern "C" {
    #[cfg_attr(fuzzing, link_name = "__asan_poison_memory_region")]
    safe fn vmlua_poison(start: *const u8, size: usize);
    #[cfg_attr(fuzzing, link_name = "__asan_unpoison_memory_region")]
    safe fn vmlua_unpoison(start: *const u8, size: usize);
}

#[cfg(not(any(feature = "memcheck", fuzzing)))]
use {ignore as vmlua_poison, ignore as vmlua_unpoison};

#[cfg(not(any(feature = "memcheck", fuzzing)))]
#[inline(always)]
fn ignore(_: *const u8, _: usize) {}

/// Of the `size` bytes at `start`, only the `T` that they begin with may be used from now on.
#[inline(always)]
pub fn poison_after<T>(start: *const T, size: usize) {
    vmlua_poison(start.wrapping_add(1).cast(), size - size_of::<T>());
}

/// The `size` bytes at `start` may be used again, and are uninitialised.
#[inline(always)]
pub fn unpoison<T>(start: *const T, size: usize) {
    vmlua_unpoison(start.cast(), size);
}
