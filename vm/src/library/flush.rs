//! Flushing many streams at once, before a command starts and when the program ends.
//!
//! C's own ways go through every stream. Among processes that is wrong: `fflush(NULL)` waits for
//! one that is blocked in a write, with the list of streams locked, and `exit` may flush a buffer
//! that another thread is filling, which garbles it. Only glibc offers what the cure needs.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub use glibc::{output_of, prepare_exit};
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub use other::{output_of, prepare_exit};

pub fn everything() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod other {
    pub fn output_of(_: &[crate::library::stdio::File]) {
        super::everything();
    }

    pub fn prepare_exit() {}
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::time::{Duration, Instant};

    use libc::FILE;

    use crate::library::stdio::File;

    /// How long the end of the program waits for writes that are under way.
    const WRITE_TIMEOUT: Duration = Duration::from_millis(200);
    const LOCKED_BY_CALLER: c_int = 2;

    unsafe extern "C" {
        fn _IO_list_lock();
        fn _IO_iter_begin() -> *mut c_void;
        fn _IO_iter_end() -> *mut c_void;
        fn _IO_iter_next(place: *mut c_void) -> *mut c_void;
        fn _IO_iter_file(place: *mut c_void) -> *mut FILE;
        fn __fwriting(file: *mut FILE) -> c_int;
        fn __fpurge(file: *mut FILE);
        fn __fsetlocking(file: *mut FILE, kind: c_int) -> c_int;
        fn ftrylockfile(file: *mut FILE) -> c_int;
    }

    /// Flushes those of `files` that were last written to.
    pub fn output_of(files: &[File]) {
        // SAFETY: the streams are open.
        let written = files.iter().filter(|file| unsafe { __fwriting(file.as_ptr()) } != 0);
        written.for_each(|file| _ = file.flush());
    }

    /// Makes `exit`'s flush safe, and must precede it on its thread. It takes the streams from
    /// other threads for good. A pipe or device that is stuck in a write is left out of the flush,
    /// unless it is a standard stream, which may hold what any process has written.
    pub fn prepare_exit() {
        std::mem::forget([File::output().lock(), File::errors().lock()]);
        let end = Instant::now() + WRITE_TIMEOUT;
        // SAFETY: with the list locked, its streams stay open.
        unsafe {
            _IO_list_lock();
            let mut place = _IO_iter_begin();
            while place != _IO_iter_end() {
                seize(_IO_iter_file(place), end);
                place = _IO_iter_next(place);
            }
        }
    }

    /// # Safety
    /// The stream is open.
    unsafe fn seize(file: *mut FILE, end: Instant) {
        // SAFETY: the caller's promise. A purge only moves pointers back within the buffer.
        unsafe {
            while ftrylockfile(file) != 0 {
                if __fwriting(file) != 0 {
                    let can_seek = || libc::lseek(libc::fileno(file), 0, libc::SEEK_CUR) >= 0;
                    if Instant::now() < end || can_seek() {
                        std::thread::sleep(Duration::from_micros(100));
                        continue;
                    }
                    __fpurge(file);
                }
                __fsetlocking(file, LOCKED_BY_CALLER);
                return;
            }
        }
    }
}
