//! Names an address in a process by the file that is mapped there, as `addr2line` takes it.

use std::cell::RefCell;
use std::os::unix::ffi::OsStrExt;

use procfs::process::{MMapPath, MemoryMap};

use super::{Candidate, OsProcess};
use crate::model::Text;

/// The mappings of one process, which are read when they are first needed.
#[derive(Default)]
pub struct Places(RefCell<Vec<MemoryMap>>);

impl Places {
    /// Such as `haproxy+0x105f20`, or the bare address if no file is there.
    pub fn name(&self, process: &OsProcess, address: usize) -> Text {
        let (mut maps, address) = (self.0.borrow_mut(), address as u64);
        let contains = |map: &&MemoryMap| (map.address.0..map.address.1).contains(&address);
        if maps.is_empty()
            && let Ok(Some(candidate)) = Candidate::new(process.pid, false)
        {
            *maps = candidate.maps.0;
        }
        let place = maps.iter().find(contains).and_then(|map| {
            let MMapPath::Path(path) = &map.pathname else { return None };
            let first = maps.iter().find(|first| first.pathname == map.pathname)?;
            let offset = format!("+{:#x}", address.checked_sub(first.address.0)?);
            Some(Text::from(&[path.file_name()?.as_bytes(), offset.as_bytes()].concat()))
        });
        place.unwrap_or_else(|| Text::from(&format!("{address:#x}")))
    }

    /// Makes the next call read the mappings again, to see the libraries that have been loaded since.
    pub fn forget(&self) {
        self.0.borrow_mut().clear();
    }
}
