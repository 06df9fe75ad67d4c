//! C's streams, which Lua shares with C modules, so that output keeps its order.
//!
//! A stream is used under its own lock, so one `write` or `read` is whole however many threads
//! there are. With glibc, what needs only the stream's buffer is done there directly, as the
//! `getc_unlocked` and `putc_unlocked` macros do; that can never block.

use std::collections::TryReserveError;
use std::ffi::{CStr, c_int};
use std::ptr::NonNull;

use libc::FILE;

use super::signal_mask::as_program;
use super::system::{Errno, Outcome};

unsafe extern "C" {
    #[cfg_attr(not(target_os = "linux"), link_name = "__stdinp")]
    static stdin: *mut FILE;
    #[cfg_attr(not(target_os = "linux"), link_name = "__stdoutp")]
    static stdout: *mut FILE;
    #[cfg_attr(not(target_os = "linux"), link_name = "__stderrp")]
    static stderr: *mut FILE;

    fn flockfile(file: *mut FILE);
    fn ftrylockfile(file: *mut FILE) -> c_int;
    fn funlockfile(file: *mut FILE);
    fn getc_unlocked(file: *mut FILE) -> c_int;
}

/// An open stream. It must not be used once it is closed.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct File(NonNull<FILE>);

impl File {
    pub fn input() -> Self {
        // SAFETY: C sets the standard streams before `main`.
        Self(unsafe { NonNull::new_unchecked(stdin) })
    }

    pub fn output() -> Self {
        // SAFETY: as for `input`.
        Self(unsafe { NonNull::new_unchecked(stdout) })
    }

    pub fn errors() -> Self {
        // SAFETY: as for `input`.
        Self(unsafe { NonNull::new_unchecked(stderr) })
    }

    fn opened(file: *mut FILE) -> Outcome<Self> {
        let file = NonNull::new(file).map(Self).ok_or_else(Errno::last)?;
        file.exempt_from_flush_all();
        Ok(file)
    }

    pub fn open(path: &CStr, mode: &CStr) -> Outcome<Self> {
        // SAFETY: both are C strings.
        Self::opened(unsafe { libc::fopen(path.as_ptr(), mode.as_ptr()) })
            .inspect(|_| crate::core::probes::file_opened(path.to_bytes()))
    }

    pub fn temporary() -> Outcome<Self> {
        // SAFETY: it takes no arguments.
        Self::opened(unsafe { libc::tmpfile() })
    }

    pub fn pipe(command: &CStr, mode: &CStr) -> Outcome<Self> {
        // SAFETY: both are C strings.
        as_program(|| Self::opened(unsafe { libc::popen(command.as_ptr(), mode.as_ptr()) }))
    }

    /// Lets `fflush(NULL)` and `exit` pass this stream, if it only reads and may block in that.
    /// They take every stream's lock otherwise, and so wait for a process that waits for input.
    /// [`lock`](Self::lock) works as before.
    pub fn exempt_from_flush_all(self) {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        {
            unsafe extern "C" {
                fn __fwritable(file: *mut FILE) -> c_int;
                fn __fsetlocking(file: *mut FILE, kind: c_int) -> c_int;
            }
            const BY_CALLER: c_int = 2;
            let file = self.as_ptr();
            // SAFETY: the stream is open. A flush changes nothing in one that cannot write or seek.
            unsafe {
                if __fwritable(file) == 0 && libc::lseek(libc::fileno(file), 0, libc::SEEK_CUR) < 0
                {
                    __fsetlocking(file, BY_CALLER);
                }
            }
        }
    }

    pub fn as_ptr(self) -> *mut FILE {
        self.0.as_ptr()
    }

    /// # Safety
    /// No copy of the stream is used again.
    pub unsafe fn close(self) -> Outcome {
        // SAFETY: the stream is open.
        Errno::unless(unsafe { libc::fclose(self.as_ptr()) } == 0)
    }

    /// Waits for the command, and returns its wait status.
    ///
    /// # Safety
    /// The stream came from [`pipe`](Self::pipe), and no copy of it is used again.
    pub unsafe fn close_pipe(self) -> Outcome<c_int> {
        // SAFETY: the caller's promise.
        let status = unsafe { libc::pclose(self.as_ptr()) };
        Errno::unless(status != -1).map(|()| status)
    }

    pub fn flush(self) -> Outcome {
        // SAFETY: the stream is open.
        Errno::unless(unsafe { libc::fflush(self.as_ptr()) } == 0)
    }

    /// Moves the file position, and returns the new one.
    pub fn seek(self, offset: libc::off_t, whence: c_int) -> Outcome<libc::off_t> {
        // SAFETY: the stream is open.
        unsafe {
            Errno::unless(libc::fseeko(self.as_ptr(), offset, whence) == 0)?;
            Ok(libc::ftello(self.as_ptr()))
        }
    }

    pub fn set_buffering(self, mode: c_int, size: usize) -> Outcome {
        // SAFETY: the stream is open, and C finds the buffer itself.
        Errno::unless(
            unsafe { libc::setvbuf(self.as_ptr(), std::ptr::null_mut(), mode, size) } == 0,
        )
    }

    /// Writes a prompt or a message at once. There is nowhere to report a failure.
    pub fn show(self, text: &[u8]) {
        let _ = self.lock().write(text).and_then(|()| self.flush());
    }

    pub fn lock(self) -> Locked {
        // SAFETY: the stream is open.
        unsafe { flockfile(self.as_ptr()) };
        Locked(self)
    }

    /// Locks the stream. Returns `None` if another thread has it, and may be blocked on it.
    #[inline]
    pub fn try_lock(self) -> Option<Locked> {
        // SAFETY: the stream is open.
        (unsafe { ftrylockfile(self.as_ptr()) } == 0).then(|| Locked(self))
    }
}

/// A stream that no other thread can use.
pub struct Locked(File);

impl Drop for Locked {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this thread holds the lock.
        unsafe { funlockfile(self.0.as_ptr()) };
    }
}

/// The start of glibc's `FILE`, which its headers' macros make a part of its ABI.
#[repr(C)]
struct Buffers {
    flags: c_int,
    read: *mut u8,
    read_end: *mut u8,
    read_start: *mut u8,
    write_start: *mut u8,
    write: *mut u8,
    write_end: *mut u8,
}

impl Locked {
    #[inline(always)]
    fn buffers(&mut self) -> Option<&mut Buffers> {
        // SAFETY: that is glibc's layout, and the lock keeps other threads out.
        cfg!(target_env = "gnu").then(|| unsafe { self.0.0.cast().as_mut() })
    }

    /// Input that has been fetched, but not read.
    #[inline]
    pub fn pending(&mut self) -> &[u8] {
        match self.buffers() {
            // SAFETY: the bytes between the two pointers are the input.
            Some(buffers) if buffers.read < buffers.read_end => unsafe {
                std::slice::from_raw_parts(
                    buffers.read,
                    buffers.read_end.offset_from_unsigned(buffers.read),
                )
            },
            _ => &[],
        }
    }

    /// Counts up to `count` [pending](Self::pending) bytes as read.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        let count = count.min(self.pending().len());
        if let Some(buffers) = self.buffers() {
            buffers.read = buffers.read.wrapping_add(count);
        }
    }

    /// Adds `bytes` to the output buffer, if they fit and need no flush. Tells whether it did.
    #[inline]
    pub fn try_buffer(&mut self, bytes: &[u8]) -> bool {
        let has_room =
            |buffers: &&mut Buffers| buffers.write.addr() + bytes.len() < buffers.write_end.addr();
        let Some(buffers) = self.buffers().filter(has_room) else { return false };
        // SAFETY: the buffer has room for them.
        unsafe {
            buffers.write.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            buffers.write = buffers.write.add(bytes.len());
        }
        true
    }

    pub fn write(&mut self, bytes: &[u8]) -> Outcome {
        // SAFETY: the stream is open, and the length is that of the bytes.
        let written =
            unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.0.as_ptr()) };
        Errno::unless(written == bytes.len())
    }

    /// Reads one byte. Returns `None` at the end, and on an error.
    #[inline]
    pub fn read_byte(&mut self) -> Option<u8> {
        // SAFETY: the stream is open and locked.
        u8::try_from(unsafe { getc_unlocked(self.0.as_ptr()) }).ok()
    }

    pub fn unread(&mut self, byte: u8) {
        // SAFETY: the stream is open.
        unsafe { libc::ungetc(byte.into(), self.0.as_ptr()) };
    }

    /// Reads `limit` bytes, or to the end. Memory grows with what is there, not with the limit.
    pub fn read_up_to(&mut self, limit: usize) -> Result<Vec<u8>, TryReserveError> {
        let mut text: Vec<u8> = Vec::new();
        loop {
            let wanted = (limit - text.len()).min(text.len().max(1 << 14));
            text.try_reserve_exact(wanted)?;
            // SAFETY: there is room for that many, and `fread` initialises as many as it reports.
            let count = unsafe {
                let count = libc::fread(
                    text.as_mut_ptr().add(text.len()).cast(),
                    1,
                    wanted,
                    self.0.as_ptr(),
                );
                text.set_len(text.len() + count);
                count
            };
            if count < wanted || text.len() == limit {
                return Ok(text);
            }
        }
    }

    /// The next line with its newline, if it has one. Empty at the end.
    pub fn read_line(&mut self) -> Result<Vec<u8>, TryReserveError> {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            let pending = self.pending();
            let count = memchr::memchr(b'\n', pending).map_or(pending.len(), |end| end + 1);
            line.try_reserve(count + 1)?;
            line.extend_from_slice(&pending[..count]);
            self.consume(count);
            if count == 0 {
                let Some(byte) = self.read_byte() else { break };
                line.push(byte);
            }
        }
        Ok(line)
    }

    /// Forgets an earlier error or end of file, so that a file that has grown can be read on.
    pub fn clear_error(&mut self) {
        // SAFETY: the stream is open.
        unsafe { libc::clearerr(self.0.as_ptr()) };
    }

    /// Whether the reads just made succeeded.
    pub fn outcome(&self) -> Outcome {
        // SAFETY: the stream is open.
        Errno::unless(unsafe { libc::ferror(self.0.as_ptr()) } == 0)
    }
}
