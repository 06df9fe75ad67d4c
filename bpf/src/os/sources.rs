//! Reads the source files of processes, as each of them would see them.
//!
//! A program chooses the names of its chunks, and the tracer has more rights than it has. So a file
//! is opened inside the process's own root, and with its user and group.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};

use crate::model::{Identity, Source, Text};

const LARGEST_FILE: u64 = 16 << 20;
/// The processes of one trace seldom differ in their folders, and each place keeps a file open.
const MOST_PLACES: usize = 16;
/// A process's start is known only to the second.
const START_SLACK_SECONDS: i64 = 2;

/// The places from which processes read their files. They outlast the processes.
#[derive(Default)]
pub struct Sources(Vec<Place>);

struct Place {
    root: File,
    /// The device and inode of the root, the working folder inside it, and the user and group.
    key: ([u64; 2], PathBuf, [u32; 2]),
    /// When the process started, in seconds since 1970.
    started: i64,
}

impl Sources {
    pub fn add(&mut self, pid: i32) {
        let is_new = |place: &Place| self.0.iter().all(|known| known.key != place.key);
        let place = Place::of(pid).filter(|place| self.0.len() < MOST_PLACES && is_new(place));
        self.0.extend(place);
    }

    /// Reads the file of a function, from the first place that has it.
    pub fn read(&self, function: &Identity) -> io::Result<Source> {
        let name = match function.path_or_file().as_bytes() {
            b"?" => return Err(io::Error::other("its chunk is stripped")),
            name if name.starts_with(b"[string \"") => {
                return Err(io::Error::other("its chunk was loaded from a string"));
            }
            name => Path::new(OsStr::from_bytes(name)),
        };
        let unknown = Err(io::Error::other("the process's folders cannot be opened"));
        self.0.iter().fold(unknown, |found, place| {
            found.or_else(|_| place.read(name).map_err(|error| place.explain(name, &error)))
        })
    }
}

impl Place {
    fn of(pid: i32) -> Option<Self> {
        let link = |name: &str| fs::read_link(format!("/proc/{pid}/{name}")).ok();
        let process = procfs::process::Process::new(pid).ok()?;
        let (status, root) =
            (process.status().ok()?, File::open(format!("/proc/{pid}/root")).ok()?);
        let folder = link("cwd")?.strip_prefix(link("root")?).ok()?.to_owned();
        let since_boot = process.stat().ok()?.starttime / procfs::ticks_per_second();
        let started = (procfs::boot_time_secs().ok()? + since_boot) as i64;
        let inode = root.metadata().map(|root| [root.dev(), root.ino()]).ok()?;
        Some(Self { root, key: (inode, folder, [status.fuid, status.fgid]), started })
    }

    fn explain(&self, name: &Path, error: &io::Error) -> io::Error {
        let path = Path::new("/").join(&self.key.1).join(name);
        let path = Text::from(path.as_os_str().as_bytes());
        io::Error::other(match error.kind() {
            io::ErrorKind::NotFound if name.is_relative() => format!(
                "there is no {path}: the chunk is from no file, or the process has left its folder"
            ),
            _ => format!("{path} cannot be read: {error}"),
        })
    }

    fn read(&self, name: &Path) -> io::Result<Source> {
        let (_, folder, owner) = &self.key;
        let (file, metadata) = as_user(*owner, || {
            // A device or a pipe must not even be opened, so the first handle is a mere path.
            let (flags, inside) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::IN_ROOT);
            let handle =
                rustix::fs::openat2(&self.root, folder.join(name), flags, Mode::empty(), inside)?;
            let metadata = File::from(handle.try_clone()?).metadata()?;
            if !metadata.is_file() || metadata.len() > LARGEST_FILE {
                let limit = LARGEST_FILE >> 20;
                return Err(io::Error::other(format!("it is no plain file of at most {limit} MB")));
            }
            Ok((File::open(super::path_of(&handle))?, metadata))
        })?;
        let mut text = Vec::new();
        file.take(metadata.len()).read_to_end(&mut text)?;
        Ok(Source { text, is_newer: metadata.mtime() > self.started + START_SLACK_SECONDS })
    }
}

/// Runs `work` with the file permissions of a user and a group, if this thread may take those.
fn as_user<T>([user, group]: [u32; 2], work: impl FnOnce() -> T) -> T {
    // SAFETY: the calls take only numbers, and change only this thread.
    let switch =
        |user, group| unsafe { (libc::setfsuid(user) as u32, libc::setfsgid(group) as u32) };
    let (own_user, own_group) = switch(user, group);
    let result = work();
    switch(own_user, own_group);
    result
}
