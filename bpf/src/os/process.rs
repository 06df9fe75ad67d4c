//! An OS process whose memory is open.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, anyhow};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, PidfdFlags};

use super::{Memory, ProcessMemory, ReadError};

/// Why a pid cannot be traced.
#[derive(Debug, thiserror::Error)]
pub enum Unreachable {
    #[error("no process has pid {0}: `vmtrace list` shows the running VMs")]
    NoSuchPid(i32),
    #[error(
        "no permission to read the memory of pid {0}: run vmtrace with sudo, or give it \
         CAP_SYS_PTRACE and CAP_DAC_OVERRIDE (CAP_DAC_READ_SEARCH is enough for `list`, `stacks` \
         and a `profile` of CPU time)"
    )]
    Forbidden(i32),
    #[error(
        "no permission to write a request into pid {0}: run vmtrace with sudo, or give it \
         CAP_DAC_OVERRIDE"
    )]
    ReadOnly(i32),
    #[error("vmtrace has too many files open to look at pid {0}: raise `ulimit -Hn`")]
    OutOfFiles(i32),
}

impl Unreachable {
    /// Explains a failure to open something in `/proc/PID`.
    pub fn explain(pid: i32, error: io::Error) -> anyhow::Error {
        match (error.kind(), error.raw_os_error()) {
            (ErrorKind::PermissionDenied, _) => Self::Forbidden(pid).into(),
            (ErrorKind::NotFound, _) | (_, Some(libc::ESRCH)) => Self::NoSuchPid(pid).into(),
            (_, Some(libc::EMFILE | libc::ENFILE)) => Self::OutOfFiles(pid).into(),
            _ => anyhow!("cannot inspect pid {pid}: {error}"),
        }
    }
}

/// Whether an error means only that the process has ended.
pub fn is_gone(error: &anyhow::Error) -> bool {
    error.downcast_ref() == Some(&ReadError::Gone)
        || matches!(error.downcast_ref(), Some(Unreachable::NoSuchPid(_)))
}

/// One address space. After an `exec`, the same pid is another `OsProcess`.
pub struct OsProcess {
    /// Unique among the processes that this tracer opens, unlike a pid.
    pub number: u32,
    pub pid: i32,
    pub memory: ProcessMemory,
    pub is_writable: bool,
}

impl OsProcess {
    /// Opens a process's memory, for writing too if that is wanted and allowed.
    pub fn open(pid: i32, wants_to_write: bool) -> Result<Self> {
        let folder =
            File::open(format!("/proc/{pid}")).map_err(|error| Unreachable::explain(pid, error))?;
        Self::open_in(&folder.into(), pid, wants_to_write)
    }

    /// As [`open`](Self::open), through the process's open folder in `/proc`.
    pub(super) fn open_in(folder: &OwnedFd, pid: i32, wants_to_write: bool) -> Result<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let memory = |access| open_at(folder, "mem", access);
        let writable = wants_to_write.then(|| memory(OFlags::RDWR).ok()).flatten();
        let is_writable = writable.is_some();
        let file = writable.map_or_else(|| memory(OFlags::RDONLY), Ok);
        let memory = ProcessMemory(file.map_err(|error| Unreachable::explain(pid, error))?);
        Ok(Self { number: OPENED.fetch_add(1, Ordering::Relaxed) + 1, pid, memory, is_writable })
    }

    /// False once the process has exited or has run another program.
    pub fn is_alive(&self) -> bool {
        // Address 0 is unmapped while the address space exists, and reads as empty afterwards.
        self.memory.read::<u8>(0) != Err(ReadError::Gone)
    }

    pub fn pidfd(&self) -> Result<OwnedFd> {
        let pid = Pid::from_raw(self.pid).ok_or(ReadError::Gone)?;
        let pidfd = rustix::process::pidfd_open(pid, PidfdFlags::empty());
        // If the process is still alive, the pid still meant it when the kernel looked that up.
        if !self.is_alive() {
            return Err(ReadError::Gone.into());
        }
        pidfd.with_context(|| format!("cannot open pid {pid}"))
    }

    /// The CPU time that the process has used, unless it has ended.
    pub fn cpu_ns(&self) -> Option<u64> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call gets a place for its result.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.pid, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        (is_read && self.is_alive())
            .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }

    /// For how long its present threads have run, and have waited for a CPU. Both are 0 if unknown.
    pub fn run_and_wait_ns(&self) -> [u64; 2] {
        let threads = procfs::process::Process::new(self.pid).and_then(|process| process.tasks());
        let threads = threads.into_iter().flatten().flatten();
        let times = threads.filter_map(|thread| thread.schedstat().ok());
        times.fold([0; 2], |[ran, waited], it| [ran + it.sum_exec_runtime, waited + it.run_delay])
    }
}

pub(super) fn open_at(
    folder: &OwnedFd,
    name: impl AsRef<Path>,
    access: OFlags,
) -> io::Result<File> {
    Ok(rustix::fs::openat(folder, name.as_ref(), access | OFlags::CLOEXEC, Mode::empty())?.into())
}
