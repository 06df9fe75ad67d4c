//! A process that is being examined for a runtime: its mappings, and the files behind them.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use procfs::FromBufRead;
use procfs::process::{MMapPath, MemoryMap, MemoryMaps};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::process::open_at;
use super::{OsProcess, Unreachable};

pub struct Candidate {
    pub pid: i32,
    pub maps: MemoryMaps,
    /// The path of the executable, as the process's mappings spell it.
    executable: Vec<u8>,
    /// The open `/proc/PID`. Once the process is reaped nothing can be opened through it, even if
    /// the pid is given out again.
    folder: OwnedFd,
    wants_to_write: bool,
}

impl Candidate {
    /// Reads the mappings of a process. Returns `None` if it has no address space of its own.
    pub fn new(pid: i32, wants_to_write: bool) -> Result<Option<Self>> {
        let explain = |error| Unreachable::explain(pid, error);
        let folder = File::open(format!("/proc/{pid}")).map_err(explain)?.into();
        if shares_parents_memory(pid) {
            return Ok(None);
        }
        let maps = read_maps(&folder).map_err(explain)?;
        let executable = match rustix::fs::readlinkat(&folder, "exe", []) {
            // Some capabilities show a process's mappings, and none of the files in them.
            Err(Errno::ACCESS) => return Err(Unreachable::Forbidden(pid).into()),
            path => path.unwrap_or_default().into_bytes(),
        };
        Ok(Some(Self { pid, maps, executable, folder, wants_to_write }))
    }

    /// Opens the process's memory, for writing too if that is wanted and allowed.
    pub fn open(&self) -> Result<OsProcess> {
        OsProcess::open_in(&self.folder, self.pid, self.wants_to_write)
    }

    /// An `O_PATH` handle of the file behind a mapping. The process chooses these paths, so none is
    /// opened for reading until it is known to be no device and no pipe.
    pub(super) fn mapped_file(&self, map: &MemoryMap) -> io::Result<File> {
        let MMapPath::Path(path) = &map.pathname else { return Err(ErrorKind::NotFound.into()) };
        let handle = |name: &Path| open_at(&self.folder, name, OFlags::PATH);
        if path.as_os_str().as_bytes() == self.executable {
            return handle("exe".as_ref());
        }
        // `map_files` reaches even a deleted library, but needs more privilege than `root` does.
        handle(format!("map_files/{:x}-{:x}", map.address.0, map.address.1).as_ref())
            .or_else(|_| handle(&Path::new("root").join(path.strip_prefix("/").unwrap_or(path))))
    }
}

fn read_maps(folder: &OwnedFd) -> io::Result<MemoryMaps> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut open_at(folder, "maps", OFlags::RDONLY)?, &mut bytes)?;
    // One path that is not UTF-8 must not hide the others.
    MemoryMaps::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes()).map_err(io::Error::other)
}

/// Whether a process is between `vfork` and `exec`. Tracing it would trace its parent twice.
fn shares_parents_memory(pid: i32) -> bool {
    const KCMP_VM: libc::c_int = 1;
    super::stat(pid).is_ok_and(|stat| {
        // SAFETY: `kcmp` takes no pointers when it compares address spaces.
        unsafe { libc::syscall(libc::SYS_kcmp, pid, stat.ppid, KCMP_VM, 0, 0) == 0 }
    })
}
