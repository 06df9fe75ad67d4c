//! The pages that all heaps of the VM draw on.
//!
//! Memory is mapped in chunks. Pages that stay idle go back to the operating system, and keep their
//! addresses for later, unless addresses run out.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{OutOfMemory, room};

/// The size of a page, and its alignment.
pub const PAGE_SIZE: usize = 4 << 10;

/// The size and alignment of a huge page.
const CHUNK_SIZE: usize = 2 << 20;

/// A huge page is resident all at once, which only a heap of some size can afford.
const HUGE_PAGES_FROM: usize = 16 << 20;

/// How many idle pages stay resident beyond the number in use.
const SPARE_PAGES: usize = 1024;

struct Pool {
    /// Idle and resident; the last was used most recently.
    warm: Vec<usize>,
    /// Idle and not resident.
    cold: Vec<usize>,
    mapped_pages: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> =
        Mutex::new(Pool { warm: Vec::new(), cold: Vec::new(), mapped_pages: 0 });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn map_chunk(&mut self) -> Result<(), OutOfMemory> {
        // With room for every page in both lists, giving one back cannot fail.
        let pages = self.mapped_pages + CHUNK_SIZE / PAGE_SIZE;
        for list in [&mut self.warm, &mut self.cold] {
            list.try_reserve(pages - list.len()).map_err(|_| OutOfMemory)?;
        }
        // SAFETY: this maps fresh memory, and unmaps only its own unaligned ends.
        let start = unsafe {
            let (protection, flags) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
            let mapping =
                libc::mmap(std::ptr::null_mut(), 2 * CHUNK_SIZE, protection, flags, -1, 0);
            if mapping == libc::MAP_FAILED {
                return Err(OutOfMemory);
            }
            let skipped = mapping.align_offset(CHUNK_SIZE);
            let start = mapping.byte_add(skipped);
            if skipped > 0 {
                libc::munmap(mapping, skipped);
            }
            libc::munmap(start.byte_add(CHUNK_SIZE), CHUNK_SIZE - skipped);
            #[cfg(target_os = "linux")]
            {
                let is_large = self.mapped_pages * PAGE_SIZE >= HUGE_PAGES_FROM;
                libc::madvise(
                    start,
                    CHUNK_SIZE,
                    if is_large { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE },
                );
            }
            start as usize
        };
        self.cold.extend((start..start + CHUNK_SIZE).step_by(PAGE_SIZE).rev());
        self.mapped_pages = pages;
        Ok(())
    }
}

pub fn take_page() -> Result<*mut u8, OutOfMemory> {
    room::claim(PAGE_SIZE)?;
    let mut pool = pool();
    loop {
        if let Some(page) = pool.warm.pop().or_else(|| pool.cold.pop()) {
            return Ok(page as *mut u8);
        }
        pool.map_chunk()?;
    }
}

/// # Safety
/// `page` came from [`take_page`], and is no longer used.
pub unsafe fn give_back(page: *mut u8) {
    pool().warm.push(page as usize);
}

/// Returns up to `most` idle pages to the operating system, if more are idle than in use.
pub fn trim(most: usize) {
    let mut guard = pool();
    let pool = &mut *guard;
    let in_use = pool.mapped_pages - pool.warm.len() - pool.cold.len();
    let surplus = pool.warm.len().saturating_sub(in_use + SPARE_PAGES).min(most);
    let pages = &mut pool.warm[..surplus];
    pages.sort_unstable();
    for run in pages.chunk_by(|low, high| low + PAGE_SIZE == *high) {
        // SAFETY: the pages are idle, and nothing relies on their contents.
        unsafe {
            libc::madvise(run[0] as *mut libc::c_void, run.len() * PAGE_SIZE, libc::MADV_DONTNEED)
        };
    }
    pool.cold.extend(pool.warm.drain(..surplus));
}

pub fn bytes_in_use() -> usize {
    let pool = pool();
    (pool.mapped_pages - pool.warm.len() - pool.cold.len()) * PAGE_SIZE
}

/// Gives up the addresses of all idle pages, for other kinds of memory. Tells whether any was idle.
pub fn unmap_idle() -> bool {
    let mut guard = pool();
    let pool = &mut *guard;
    pool.cold.append(&mut pool.warm);
    pool.cold.sort_unstable();
    for run in pool.cold.chunk_by(|low, high| low + PAGE_SIZE == *high) {
        // SAFETY: the pages are idle, and leave the lists below.
        unsafe { libc::munmap(run[0] as *mut libc::c_void, run.len() * PAGE_SIZE) };
    }
    let count = pool.cold.drain(..).len();
    pool.mapped_pages -= count;
    count > 0
}
