//! The `vmlua` program.
//!
//! It has C's entry point and not Rust's, which would ignore `SIGPIPE` in this program and in every
//! command that a script starts.

#![no_main]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

#[cfg(feature = "probes")]
#[global_allocator]
static ALLOCATOR: vmtrace_provider::Allocator = vmtrace_provider::Allocator;

#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    #[cfg(panic = "unwind")]
    abort_on_panic();
    #[cfg(feature = "probes")]
    // SAFETY: it is the global allocator.
    unsafe {
        ALLOCATOR.announce();
    }
    // SAFETY: C passes that many strings.
    let word = |index: usize| unsafe { CStr::from_ptr(*words.add(index)) };
    vmlua::run(
        (0..count as usize).map(|index| OsStr::from_bytes(word(index).to_bytes()).to_owned()),
    )
}

/// A packaged crate has no profile to say `panic = "abort"`, and a worker that unwound would leave
/// the other processes waiting for ever.
#[cfg(panic = "unwind")]
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
