//! The pages that all heaps of the VM draw on.
//!
//! Memory is mapped in chunks. Pages that stay idle go back to the operating system, and keep their
//! addresses for later, unless addresses run out. The kernel's pages may be larger than these, and
//! one of them is given back only if all of it is idle.

use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use super::poison::{poison_after, unpoison};
use super::{OutOfMemory, room};
use crate::core::{Guard, lock};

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

fn pool() -> Guard<'static, Pool> {
    static POOL: Mutex<Pool> =
        Mutex::new(Pool { warm: Vec::new(), cold: Vec::new(), mapped_pages: 0 });
    lock(&POOL)
}

impl Pool {
    fn pages_in_use(&self) -> usize {
        self.mapped_pages - self.warm.len() - self.cold.len()
    }

    fn release(&mut self, most: usize) {
        let count = most.min(self.warm.len());
        if count == 0 {
            return;
        }
        for range in whole_kernel_pages(&mut self.warm[..count], *KERNEL_PAGE_SIZE) {
            // SAFETY: the pages are idle, and nothing relies on their contents.
            unsafe {
                libc::madvise(range.start as *mut libc::c_void, range.len(), libc::MADV_DONTNEED)
            };
        }
        self.cold.extend(self.warm.drain(..count));
    }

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
            unpoison(page as *const u8, PAGE_SIZE);
            return Ok(page as *mut u8);
        }
        pool.map_chunk()?;
    }
}

/// # Safety
/// `page` came from [`take_page`], and is no longer used.
pub unsafe fn give_back(page: *mut u8) {
    poison_after(page.cast::<()>(), PAGE_SIZE);
    pool().warm.push(page as usize);
}

/// Returns up to `most` idle pages to the operating system, if more are idle than in use.
pub fn trim(most: usize) {
    let mut pool = pool();
    let surplus = pool.warm.len().saturating_sub(pool.pages_in_use() + SPARE_PAGES);
    pool.release(surplus.min(most));
}

/// Returns up to `most` idle pages to the operating system.
pub fn release(most: usize) {
    pool().release(most);
}

/// Whether the next page takes no new memory.
pub fn has_resident_page() -> bool {
    !pool().warm.is_empty()
}

pub fn bytes_in_use() -> usize {
    pool().pages_in_use() * PAGE_SIZE
}

/// Unmaps the idle pages, to leave their addresses to other kinds of memory. Returns whether any
/// could be unmapped.
pub fn unmap_idle() -> bool {
    let mut guard = pool();
    let pool = &mut *guard;
    pool.cold.append(&mut pool.warm);
    let idle = pool.cold.len();
    for range in whole_kernel_pages(&mut pool.cold, *KERNEL_PAGE_SIZE) {
        // SAFETY: the pages are idle, and leave the list below.
        unsafe { libc::munmap(range.start as *mut libc::c_void, range.len()) };
    }
    // What is left are the pages that share a kernel page with one in use.
    let (mut kept, mut next) = (0, 0);
    while let Some(&first) = pool.cold.get(next) {
        let is_sibling = |page: &&usize| **page / *KERNEL_PAGE_SIZE == first / *KERNEL_PAGE_SIZE;
        let count = pool.cold[next..].iter().take_while(is_sibling).count();
        if count * PAGE_SIZE < *KERNEL_PAGE_SIZE {
            pool.cold.copy_within(next..next + count, kept);
            kept += count;
        }
        next += count;
    }
    pool.cold.truncate(kept);
    pool.mapped_pages -= idle - kept;
    kept < idle
}

/// The unit to which the kernel rounds up the range of a `madvise` or `munmap`. It is the smallest
/// alignment that `madvise` accepts.
static KERNEL_PAGE_SIZE: LazyLock<usize> = LazyLock::new(|| {
    let mut sizes = (PAGE_SIZE.ilog2()..CHUNK_SIZE.ilog2()).map(|bits| 1 << bits);
    // SAFETY: an empty range changes no memory.
    let is_aligned =
        |size: &usize| unsafe { libc::madvise(*size as _, 0, libc::MADV_DONTNEED) } == 0;
    sizes.find(is_aligned).unwrap_or(CHUNK_SIZE)
});

/// Sorts `pages`, and returns the ranges of addresses in which they fill whole kernel pages.
fn whole_kernel_pages(pages: &mut [usize], size: usize) -> impl Iterator<Item = Range<usize>> {
    pages.sort_unstable();
    let runs = pages.chunk_by(|low, high| low + PAGE_SIZE == *high);
    runs.map(move |run| {
        run[0].next_multiple_of(size)..(run[0] + run.len() * PAGE_SIZE) / size * size
    })
    .filter(|range| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_kernel_pages_that_are_wholly_idle_are_released() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [4 << 10, 16 << 10, 64 << 10] {
            let all = (CHUNK_SIZE..2 * CHUNK_SIZE).step_by(PAGE_SIZE);
            let mut idle: Vec<_> = all.clone().filter(|_| random.usize(..12) > 0).collect();
            random.shuffle(&mut idle);
            let released: Vec<_> = whole_kernel_pages(&mut idle, size).collect();
            for page in all {
                let mut siblings = (page / size * size..).step_by(PAGE_SIZE).take(size / PAGE_SIZE);
                let is_released = released.iter().any(|range| range.contains(&page));
                assert_eq!(is_released, siblings.all(|sibling| idle.contains(&sibling)));
            }
        }
    }
}
