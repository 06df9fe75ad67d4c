//! Ctrl-C. While Lua code runs, the first raises an error in it, and a second ends the program.
//!
//! A SIGINT that is ignored, or that has the program's own handler, is left as it is.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use crate::core::INTERRUPT;
use crate::library::signal_mask;

extern "C" fn on_signal(_: c_int) {
    INTERRUPT.store(true, Ordering::Relaxed);
    crate::process::notice_signal();
}

fn own_handler() -> libc::sighandler_t {
    on_signal as extern "C" fn(c_int) as libc::sighandler_t
}

/// The handler serves once. It does not restart system calls, so a blocked read returns.
fn replace_handler(old: libc::sighandler_t, new: libc::sighandler_t) {
    // SAFETY: zeros are an action with an empty mask, and the handler takes no lock.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &raw mut action);
        if action.sa_sigaction == old {
            action.sa_sigaction = new;
            action.sa_flags = libc::SA_RESETHAND;
            libc::sigaction(libc::SIGINT, &raw const action, std::ptr::null_mut());
        }
    }
}

pub fn catch() {
    replace_handler(libc::SIG_DFL, own_handler());
}

/// Stops catching, and tells whether a signal came that no Lua code was left to notice.
pub fn release() -> bool {
    replace_handler(own_handler(), libc::SIG_DFL);
    INTERRUPT.swap(false, Ordering::Relaxed)
}

/// Ends the program as the signal does when it is not caught.
pub fn raise() {
    // SAFETY: it only sends a signal to this thread.
    signal_mask::as_program(|| unsafe { libc::raise(libc::SIGINT) });
}
