//! Whether descriptor 2 is still meant for messages. A daemon may close it, and the next file or
//! socket that it opens then gets the number.

use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::time::SystemTime;

use libc::{STDERR_FILENO, STDOUT_FILENO};

/// A file's device, inode number and time of birth. The time tells apart files that reuse an inode.
type FileId = (u64, u64, Option<SystemTime>);

static ORIGINAL: OnceLock<Option<FileId>> = OnceLock::new();

fn borrow(descriptor: c_int) -> ManuallyDrop<File> {
    // SAFETY: the file is never dropped, and a call on a closed descriptor only fails.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

fn file_at(descriptor: c_int) -> Option<FileId> {
    let file = borrow(descriptor).metadata().ok()?;
    Some((file.dev(), file.ino(), file.created().ok()))
}

/// Notes the file that the program was started with.
pub fn remember() {
    ORIGINAL.get_or_init(|| file_at(STDERR_FILENO));
}

/// Whether descriptor 2 is that file, or a log to which the program has moved both its outputs.
pub fn is_in_place() -> bool {
    // SAFETY: the call takes no pointer.
    let flags = |descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFL) };
    let now = file_at(STDERR_FILENO);
    let is_shared =
        || now == file_at(STDOUT_FILENO) && flags(STDERR_FILENO) == flags(STDOUT_FILENO);
    now.is_some() && (Some(&now) == ORIGINAL.get() || is_shared())
}

/// Writes without a lock and without allocating.
pub fn write(text: &[u8]) {
    let _ = borrow(STDERR_FILENO).write_all(text);
}
