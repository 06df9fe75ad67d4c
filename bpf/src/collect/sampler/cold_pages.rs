//! Copies the pages that `programs/cold_pages.h` asks for.
//!
//! Reading a page through `/proc/PID/mem` brings it back from swap, but does not undo the unmapping
//! by NUMA balancing. That is why the kernel is given the bytes too.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytemuck::{Zeroable, bytes_of};
use libbpf_rs::{MapCore, MapFlags};

use crate::kernel::{Loaded, decode};
use crate::os::OsProcess;
use crate::wire::cold_pages::{COPY_ALIGNMENT, PageCopy, PageKey};

/// How long an unused copy is kept. NUMA balancing does not unmap one page twice in less time, so
/// a copy does not outlive a change to its page.
const COPY_LIFETIME: Duration = Duration::from_secs(1);
/// A miss costs a sample, and pages go cold together, so this many bytes around it are copied.
const NEIGHBOURHOOD: usize = 128 << 10;

#[derive(Default)]
pub struct ColdPages {
    /// The memory of each VM, by its number.
    memories: HashMap<u64, File>,
    copied_at: HashMap<PageKey, Instant>,
}

impl ColdPages {
    pub fn add(&mut self, process: &OsProcess) -> Result<()> {
        self.memories.insert(process.number.into(), process.memory.0.try_clone()?);
        Ok(())
    }

    pub fn remove(&mut self, vm: u32) {
        self.memories.remove(&vm.into());
    }

    /// Copies the pages that were wanted since the last call, and drops the copies that are old.
    pub fn refresh(&mut self, loaded: &Loaded) -> Result<()> {
        let (wanted, copies) = (loaded.map("wanted_pages")?, loaded.map("page_copies")?);
        for (key, _) in self.copied_at.extract_if(|_, then| then.elapsed() > COPY_LIFETIME) {
            copies.delete(bytes_of(&key))?;
        }
        for key in wanted.keys().filter_map(|key| decode::<PageKey>(&key)).collect::<Vec<_>>() {
            wanted.delete(bytes_of(&key))?;
            let Some(memory) = self.memories.get(&key.vm) else { continue };
            let is_new = !self.copied_at.contains_key(&key);
            let size = if is_new { NEIGHBOURHOOD } else { COPY_ALIGNMENT };
            let start = key.address - key.address % size;
            for address in (start..=start + (size - 1)).step_by(COPY_ALIGNMENT) {
                let (key, mut copy) = (PageKey { address, ..key }, PageCopy::zeroed());
                copy.length = memory.read_at(&mut copy.bytes, address as u64).unwrap_or(0);
                // If the map is full, the samples that need this page stay `[unreadable]`.
                if copies.update(bytes_of(&key), bytes_of(&copy), MapFlags::ANY).is_ok() {
                    self.copied_at.insert(key, Instant::now());
                }
            }
        }
        Ok(())
    }
}
