//! OS processes: how to list them, and how to read their memory and their mapped files.
//!
//! Everything goes through `/proc/PID`, so a process may be in other namespaces and its binary may
//! be stripped, deleted or replaced. A process is held by descriptors, not names, so it is never
//! confused with another that is given the same pid.

mod candidate;
mod clock;
mod counter;
mod files;
pub mod overlay;
mod pause;
mod places;
mod process;
mod resident;
mod sources;
mod spelling;
mod threads;
mod tree;

use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::rand::GetRandomFlags;

pub use candidate::Candidate;
pub use clock::monotonic_shift;
pub use counter::COUNTER_IS_SOUND;
pub use files::FileCache;
pub use pause::with_thread_paused;
pub use places::Places;
pub use process::{OsProcess, Unreachable, is_gone};
pub use resident::{private_mappings, visit_private_memory};
pub use sources::Sources;
pub use spelling::{Glob, real_path};
pub use threads::OsThread;
pub use tree::{all_pids, descendants, is_asleep, is_descendant, require_process, stat};
pub use vmtrace_provider::reader::{
    Error as ReadError, Memory, ProcessMemory, Result as ReadResult,
};

/// Raises the limit on open files, as each VM takes a few. Returns the limit as it was.
pub fn allow_many_files() -> Rlimit {
    let old = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: old.maximum, ..old });
    old
}

/// Asks the kernel to run this thread as soon as it wakes, even on a CPU that a VM is spinning on
/// while it waits for the tracer. The short time slice needs Linux 6.12, and the priority privilege.
pub fn wake_promptly() {
    const NICE: i32 = -10;
    const SLICE_NS: u64 = 500_000;
    let own = rustix::process::getpriority_process(None).unwrap_or(0);
    let set = |nice: i32| {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_OTHER as u32,
            sched_flags: 0,
            sched_nice: nice,
            sched_priority: 0,
            sched_runtime: SLICE_NS,
            sched_deadline: 0,
            sched_period: 0,
        };
        // SAFETY: the structure holds its own size.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0) == 0 }
    };
    // A user who has chosen a priority keeps it.
    let _ = (own == 0 && set(NICE)) || set(own);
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

/// A random number from 0 to 1.
pub fn random_fraction() -> f64 {
    random_token().map_or(0.5, |bits| bits as f64 / u64::MAX as f64)
}

/// The CPU time that the calling thread has used.
pub fn own_cpu_time() -> std::time::Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call gets a place for its result.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
