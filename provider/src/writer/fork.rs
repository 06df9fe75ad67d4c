//! What a child of `fork` must put right.

use std::sync::Once;

use super::worker;

/// Lets a child of `fork` be profiled. Call it, any number of times, before anything can fork.
pub fn follow_forks() {
    static DONE: Once = Once::new();
    // SAFETY: the handler is async-signal-safe: it makes one system call and one store.
    DONE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

extern "C" fn in_child() {
    worker::after_fork();
}
