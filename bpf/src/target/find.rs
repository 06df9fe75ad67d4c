//! From a pid to a [`Vm`], or to the reason why it is not one.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use procfs::FromBufRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps, Process};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use vmtrace_provider::layout::{MAGIC, Phase, Root, VERSION};

use super::{Image, Vm};
use crate::reader::{Memory, ProcessMemory};
use crate::render::Text;

/// How often, and at what interval, to look again at a process that may only just have started.
const START_TRIES: u32 = 20;
const START_PAUSE: Duration = Duration::from_millis(10);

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
    #[error(
        "pid {pid} ({runtime}) has layout version {version}, and this vmtrace knows only version \
         {VERSION}: use the vmtrace that was released with that VM"
    )]
    UnknownLayout { pid: i32, runtime: Text, version: u32 },
}

#[derive(Default)]
pub struct Finder {
    /// Whether VMs are opened for writing too, if that is allowed. A request to one needs it.
    writes: bool,
    opened: u32,
    /// The device and inode of each file known not to hold the provider.
    plain_files: HashSet<((i32, i32), u64)>,
}

/// An open `/proc/PID`. Once that process is reaped nothing can be opened through it, even if the
/// pid is given out again.
struct ProcessFolder(OwnedFd);

impl ProcessFolder {
    fn open(pid: i32) -> io::Result<Self> {
        Ok(Self(File::open(format!("/proc/{pid}"))?.into()))
    }

    fn file(&self, name: impl AsRef<Path>, access: OFlags) -> io::Result<File> {
        let flags = access | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.0, name.as_ref(), flags, Mode::empty())?.into())
    }

    /// The target chooses these paths, so it is not opened for reading until it is known to be no
    /// device and no pipe.
    fn regular_file(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let handle = self.file(name, OFlags::PATH)?;
        if !handle.metadata()?.is_file() {
            return Err(ErrorKind::InvalidInput.into());
        }
        File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
    }

    fn executable(&self) -> Vec<u8> {
        rustix::fs::readlinkat(&self.0, "exe", []).unwrap_or_default().into_bytes()
    }

    /// `map_files` reaches even a deleted library, but needs more privilege than the other ways.
    fn mapped_file(&self, map: &MemoryMap, path: &Path) -> io::Result<File> {
        if path.as_os_str().as_bytes() == self.executable() {
            return self.regular_file("exe");
        }
        self.regular_file(format!("map_files/{:x}-{:x}", map.address.0, map.address.1)).or_else(
            |_| self.regular_file(Path::new("root").join(path.strip_prefix("/").unwrap_or(path))),
        )
    }

    fn maps(&self) -> io::Result<MemoryMaps> {
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut self.file("maps", OFlags::RDONLY)?, &mut bytes)?;
        // One path that is not UTF-8 must not hide the others.
        MemoryMaps::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes())
            .map_err(io::Error::other)
    }
}

impl Finder {
    /// A finder of VMs that will be sent requests. The default one only reads.
    pub fn for_tracing() -> Self {
        Self { writes: true, ..Self::default() }
    }

    /// The VM that the user has named, or an error with the cause and the cure.
    pub fn require(&mut self, pid: i32) -> Result<Vm> {
        let owner = Process::new(pid).and_then(|thread| thread.status()).map(|status| status.tgid);
        if let Some(owner) = owner.ok().filter(|owner| *owner != pid) {
            bail!("{pid} is a thread of pid {owner}, and a VM is traced whole: try -p {owner}");
        }
        for _ in 0..START_TRIES {
            if let Some(vm) = self.find(pid)? {
                return Ok(vm);
            }
            std::thread::sleep(START_PAUSE);
        }
        let stat = Process::new(pid).and_then(|process| process.stat());
        let Some(stat) = stat.ok().filter(|stat| stat.state != 'Z') else {
            return Err(Unreachable::NoSuchPid(pid).into());
        };
        let mut inner = descendants(pid).into_iter();
        let cure = match inner.find(|pid| matches!(self.find(*pid), Ok(Some(_)))) {
            Some(inner) => format!("its descendant {inner} is one, so try -p {inner}"),
            None => "run the program with a vmlua that was built with its default features; \
                     `vmtrace list` shows the running VMs"
                .into(),
        };
        bail!("pid {pid} ({}) is not a VM with probes: {cure}", Text::from(&stat.comm))
    }

    /// `None` if the process does not run the provider, or has not started it yet.
    pub fn find(&mut self, pid: i32) -> Result<Option<Vm>> {
        let explain = |error: io::Error| match error.kind() {
            ErrorKind::PermissionDenied => Unreachable::Forbidden(pid).into(),
            ErrorKind::NotFound => Unreachable::NoSuchPid(pid).into(),
            _ if error.raw_os_error() == Some(libc::ESRCH) => Unreachable::NoSuchPid(pid).into(),
            _ if is_out_of_files(&error) => Unreachable::OutOfFiles(pid).into(),
            _ => anyhow!("cannot inspect pid {pid}: {error}"),
        };
        let folder = ProcessFolder::open(pid).map_err(explain)?;
        if borrows_memory(pid) {
            return Ok(None);
        }
        let maps = folder.maps().map_err(explain)?;
        // Some capabilities show a process's mappings, and none of the files in them.
        if rustix::fs::readlinkat(&folder.0, "exe", []) == Err(rustix::io::Errno::ACCESS) {
            return Err(Unreachable::Forbidden(pid).into());
        }
        let Some((image, root_address)) = self.find_image(&folder, &maps).map_err(explain)? else {
            return Ok(None);
        };
        let writable = self.writes.then(|| folder.file("mem", OFlags::RDWR).ok()).flatten();
        let is_writable = writable.is_some();
        let memory = writable.map_or_else(|| folder.file("mem", OFlags::RDONLY), Ok);
        let memory = ProcessMemory(memory.map_err(explain)?);

        let root: Root =
            memory.read(root_address).with_context(|| format!("cannot read pid {pid}"))?;
        if root.magic != MAGIC || root.phase == Phase::Starting as u32 {
            return Ok(None);
        }
        let runtime = Text::until_nul(&root.runtime);
        let version = root.version;
        ensure!(version == VERSION, Unreachable::UnknownLayout { pid, runtime, version });
        self.opened += 1;
        Ok(Some(Vm { number: self.opened, pid, runtime, image, memory, is_writable, root_address }))
    }

    /// Call it now and then in a long run, as files come and go and their inodes are reused.
    pub fn forget_files(&mut self) {
        self.plain_files = HashSet::new();
    }

    /// The root is writable data, so only files with a writable mapping are opened.
    fn find_image(
        &mut self,
        folder: &ProcessFolder,
        maps: &MemoryMaps,
    ) -> io::Result<Option<(Image, usize)>> {
        let writable = MMPermissions::WRITE | MMPermissions::PRIVATE;
        for map in maps.iter().filter(|map| map.perms.contains(writable)) {
            let MMapPath::Path(path) = &map.pathname else { continue };
            if self.plain_files.contains(&(map.dev, map.inode)) {
                continue;
            }
            let file = match folder.mapped_file(map, path) {
                Ok(file) => file,
                Err(error) if is_out_of_files(&error) => return Err(error),
                Err(_) => continue,
            };
            let Some(image) = Image::parse(file) else {
                self.plain_files.insert((map.dev, map.inode));
                continue;
            };
            let address = image
                .root_offset
                .checked_sub(map.offset)
                .and_then(|inside| inside.checked_add(map.address.0));
            if let Some(address) = address.filter(|address| *address < map.address.1) {
                return Ok(Some((image, address as usize)));
            }
        }
        Ok(None)
    }
}

fn is_out_of_files(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Each VM takes a few descriptors. Returns the limit as it was.
pub fn allow_many_files() -> Rlimit {
    let old = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: old.maximum, ..old });
    old
}

/// Whether a process is between `vfork` and `exec`. It then shows its parent's memory, and to take
/// it for a VM would be to trace the parent twice.
fn borrows_memory(pid: i32) -> bool {
    const KCMP_VM: libc::c_int = 1;
    Process::new(pid).and_then(|process| process.stat()).is_ok_and(|stat| {
        // SAFETY: `kcmp` takes no pointers when it compares address spaces.
        unsafe { libc::syscall(libc::SYS_kcmp, pid, stat.ppid, KCMP_VM, 0, 0) == 0 }
    })
}

/// The pid of every process, in order.
pub fn all_pids() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut pids: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    pids.sort_unstable();
    pids
}

/// The children of a process, their children, and so on.
pub fn descendants(ancestor: i32) -> Vec<i32> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for pid in all_pids() {
        if let Ok(stat) = Process::new(pid).and_then(|process| process.stat()) {
            children.entry(stat.ppid).or_default().push(pid);
        }
    }
    let mut found = children.remove(&ancestor).unwrap_or_default();
    let mut visited = 0;
    while let Some(pid) = found.get(visited) {
        found.extend(children.remove(pid).unwrap_or_default());
        visited += 1;
    }
    found
}
