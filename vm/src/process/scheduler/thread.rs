//! What the operating system says about a worker's thread.

/// The id of a thread, which is never 0.
pub type ThreadId = u32;

#[cfg(target_os = "linux")]
pub fn current() -> ThreadId {
    // SAFETY: the call has no precondition.
    unsafe { libc::gettid() as ThreadId }
}

#[cfg(not(target_os = "linux"))]
pub fn current() -> ThreadId {
    use std::sync::atomic::{AtomicU32, Ordering};
    static NEXT: AtomicU32 = AtomicU32::new(1);
    thread_local!(static ID: ThreadId = NEXT.fetch_add(1, Ordering::Relaxed));
    ID.with(|id| *id)
}

/// Whether the thread is on a CPU or waits for one. False if that cannot be known.
pub fn is_runnable(thread: ThreadId) -> bool {
    let status = std::fs::read(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
    // The state follows the thread's name, which is in parentheses and may hold any.
    memchr::memrchr(b')', &status).is_some_and(|end| status.get(end + 2) == Some(&b'R'))
}
