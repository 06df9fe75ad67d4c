//! What has been parsed from the files that processes map, so that each is read once.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use anyhow::Result;
use procfs::process::MemoryMap;

use super::{Candidate, Unreachable};

/// A file's device, inode number, and time of change in seconds and nanoseconds.
///
/// It comes from `stat` and not from `/proc/PID/maps`, where all the subvolumes of a btrfs have one
/// device although their inode numbers repeat. The time tells apart the files that reuse an inode.
type FileId = (u64, u64, i64, i64);

pub struct FileCache<T>(HashMap<FileId, Option<Rc<T>>>);

impl<T> Default for FileCache<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> FileCache<T> {
    /// What `parse` makes of the file behind a mapping; `None` too if there is no such file to read.
    pub fn get(
        &mut self,
        candidate: &Candidate,
        map: &MemoryMap,
        parse: impl FnOnce(File) -> Option<T>,
    ) -> Result<Option<Rc<T>>> {
        let look_up = || {
            let handle = candidate.mapped_file(map)?;
            let file = handle.metadata()?;
            let id = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
            if file.is_file() && !self.0.contains_key(&id) {
                self.0.insert(id, parse(File::open(super::path_of(&handle))?).map(Rc::new));
            }
            Ok::<_, std::io::Error>(self.0.get(&id).cloned().flatten())
        };
        match look_up() {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                Err(Unreachable::OutOfFiles(candidate.pid).into())
            }
            parsed => Ok(parsed.unwrap_or(None)),
        }
    }

    /// Forgets the files that no runtime uses any more.
    pub fn prune(&mut self) {
        self.0
            .retain(|_, parsed| parsed.as_ref().is_some_and(|parsed| Rc::strong_count(parsed) > 1));
    }
}
