//! OS processes: how to list them, and how to read their memory and their mapped files.
//!
//! Everything goes through `/proc/PID`, so a process may be in other namespaces and its binary may
//! be stripped, deleted or replaced. A process is held by descriptors, not names, so it is never
//! confused with another that is given the same pid.

mod candidate;
mod files;
mod process;
mod tree;

use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::rand::GetRandomFlags;

pub use candidate::Candidate;
pub use files::FileCache;
pub use process::{OsProcess, Unreachable, is_gone};
pub use tree::{all_pids, descendants, is_descendant, stat};
pub use vmtrace_provider::reader::{
    Error as ReadError, Memory, ProcessMemory, Result as ReadResult,
};

/// Raises the limit on open files, as each VM takes a few. Returns the limit as it was.
pub fn allow_many_files() -> Rlimit {
    let old = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: old.maximum, ..old });
    old
}

/// A path that leads to an open file, even one that is deleted or in another mount namespace.
pub fn path_of(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A random number that is not 0.
pub fn random_token() -> io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes) | 1)
}
