//! Ctrl-C. While Lua code runs, the first raises an error in it, and a second ends the program.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use crate::core::INTERRUPT;

extern "C" fn on_signal(_: c_int) {
    INTERRUPT.store(true, Ordering::Relaxed);
    crate::process::notice_signal();
}

/// The handler serves once. It does not restart system calls, so a blocked read returns.
fn set_handler(handler: libc::sighandler_t) {
    // SAFETY: zeros are an action with an empty mask, and the handler takes no lock.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_RESETHAND;
        libc::sigaction(libc::SIGINT, &raw const action, std::ptr::null_mut());
    }
}

pub fn catch() {
    set_handler(on_signal as extern "C" fn(c_int) as libc::sighandler_t);
}

/// Stops catching, and tells whether a signal came that no Lua code was left to notice.
pub fn release() -> bool {
    set_handler(libc::SIG_DFL);
    INTERRUPT.swap(false, Ordering::Relaxed)
}

/// Ends the program as the signal does when it is not caught.
pub fn raise() {
    // SAFETY: it only sends a signal to this thread.
    unsafe { libc::raise(libc::SIGINT) };
}
