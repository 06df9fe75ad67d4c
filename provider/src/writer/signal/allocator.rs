//! A global allocator that gives SIGUSR1's helper memory of its own, as the signal may have
//! interrupted `malloc`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::{self, NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// The least that an arena maps at a time.
const SMALLEST_CHUNK: usize = 1 << 20;
/// The alignment of every block, and the room for a chunk's header.
const GRANULE: usize = 64;

static IS_GLOBAL: AtomicBool = AtomicBool::new(false);
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
/// The arena that a helper is using, or null. It spares other allocations the look at [`IS_HELPER`].
static SERVING: AtomicPtr<Arena> = AtomicPtr::new(null_mut());

thread_local! {
    /// The helper shares the thread-local data of the stopped thread that started it.
    static IS_HELPER: Cell<bool> = const { Cell::new(false) };
}

/// The system's allocator, with which [`stacks_on_signal`](crate::stacks_on_signal) works even after
/// `setuid` or `chroot`. It adds one test to each allocation.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: vmtrace_provider::Allocator = vmtrace_provider::Allocator;
///
/// // SAFETY: it is the global allocator.
/// unsafe { ALLOCATOR.announce() };
/// vmtrace_provider::stacks_on_signal();
/// ```
pub struct Allocator;

impl Allocator {
    /// Says that this is the global allocator. Call it before `stacks_on_signal`.
    ///
    /// # Safety
    /// This is the program's `#[global_allocator]`.
    pub unsafe fn announce(&self) {
        IS_GLOBAL.store(true, Relaxed);
    }
}

pub fn is_global() -> bool {
    IS_GLOBAL.load(Relaxed)
}

/// The arena of the helper, if that is the caller.
#[inline(always)]
fn own_arena<'a>() -> Option<&'a Arena> {
    let arena = NonNull::new(SERVING.load(Relaxed))?;
    std::hint::cold_path();
    // SAFETY: the arena outlives its helper.
    if IS_HELPER.get() { Some(unsafe { arena.as_ref() }) } else { None }
}

// SAFETY: every call goes to `System`, but for a helper's, which frees only what it has allocated.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        own_arena()
            .map_or_else(|| unsafe { System.alloc(layout) }, |it| it.allocate_or_exit(layout))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and a block is as large as its layout.
        unsafe {
            let Some(arena) = own_arena() else { return System.alloc_zeroed(layout) };
            let block = arena.allocate_or_exit(layout);
            block.write_bytes(0, layout.size());
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            match own_arena() {
                Some(arena) => arena.free(block, layout),
                None => System.dealloc(block, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(arena) = own_arena() else { return System.realloc(block, layout, size) };
            let new =
                arena.allocate_or_exit(Layout::from_size_align_unchecked(size, layout.align()));
            new.copy_from_nonoverlapping(block, layout.size().min(size));
            arena.free(block, layout);
            new
        }
    }
}

/// Mapped memory, in blocks whose sizes are powers of two. There is at most one arena at a time.
pub struct Arena {
    /// The newest mapping, or null.
    chunk: Cell<*mut Chunk>,
    /// For each power of two, a list of free blocks, linked through their first words.
    free: [Cell<*mut u8>; usize::BITS as usize],
}

/// The header of a mapping.
struct Chunk {
    older: *mut Chunk,
    size: usize,
    used: usize,
}

fn size_class(layout: Layout) -> usize {
    layout.size().max(GRANULE).next_power_of_two().ilog2() as usize
}

impl Arena {
    pub fn take() -> Option<Self> {
        let free = [const { Cell::new(null_mut()) }; _];
        (!IS_TAKEN.swap(true, Acquire)).then(|| Self { chunk: Cell::new(null_mut()), free })
    }

    /// Sends the caller's allocations to this arena, until its parent calls [`Self::end_service`].
    ///
    /// # Safety
    /// The caller is a child that may exit at any allocation. It frees nothing that it did not
    /// allocate, and nothing that it allocates is used after the arena is dropped.
    pub unsafe fn serve_this_child(&self) {
        IS_HELPER.set(true);
        SERVING.store(ptr::from_ref(self).cast_mut(), Relaxed);
    }

    pub fn end_service(&self) {
        SERVING.store(null_mut(), Relaxed);
        IS_HELPER.set(false);
    }

    pub fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        if layout.align() > GRANULE {
            return None;
        }
        let (list, size) = (&self.free[size_class(layout)], 1 << size_class(layout));
        // SAFETY: a free block holds its link, and a chunk has as many bytes as its header says.
        unsafe {
            if let Some(block) = NonNull::new(list.get()) {
                list.set(block.cast().read());
                return Some(block);
            }
            if self.chunk.get().as_ref().is_none_or(|chunk| chunk.size - chunk.used < size) {
                self.map_chunk(size)?;
            }
            let chunk = self.chunk.get();
            (*chunk).used += size;
            NonNull::new(chunk.cast::<u8>().add((*chunk).used - size))
        }
    }

    fn map_chunk(&self, room: usize) -> Option<()> {
        let (older, size) = (self.chunk.get(), room.max(SMALLEST_CHUNK) + GRANULE);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the mapping is new, and has room for its header.
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let mapping = libc::mmap(null_mut(), size, access, flags, -1, 0);
            let chunk = (mapping != libc::MAP_FAILED).then_some(mapping.cast::<Chunk>())?;
            chunk.write(Chunk { older, size, used: GRANULE });
            self.chunk.set(chunk);
        }
        Some(())
    }

    /// Rust's own handling of a failure would dump core, and take locks that the VM's threads share.
    #[inline(never)]
    fn allocate_or_exit(&self, layout: Layout) -> *mut u8 {
        // SAFETY: only a helper comes here, and `_exit` ends that alone.
        self.allocate(layout).unwrap_or_else(|| unsafe { libc::_exit(1) }).as_ptr()
    }

    /// # Safety
    /// This arena gave the block, for this layout, and it is not used again.
    #[inline(never)]
    unsafe fn free(&self, block: *mut u8, layout: Layout) {
        // SAFETY: every block has room for a link.
        unsafe { block.cast::<*mut u8>().write(self.free[size_class(layout)].replace(block)) };
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        while let Some(chunk) = NonNull::new(self.chunk.get()) {
            // SAFETY: the chunk is a whole mapping, and no block outlives the arena.
            unsafe {
                let Chunk { older, size, .. } = chunk.read();
                self.chunk.set(older);
                libc::munmap(chunk.as_ptr().cast(), size);
            }
        }
        IS_TAKEN.store(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]
        #[test]
        fn blocks_in_use_never_overlap(steps in prop::collection::vec((0..22u32, 1..9usize, any::<bool>()), 0..60)) {
            let (arena, mut live) = (Arena::take().unwrap(), Vec::new());
            for (mark, (shift, factor, frees)) in (0u8..).zip(steps) {
                let layout = Layout::array::<u8>((factor << shift).div_ceil(8)).unwrap();
                let block = arena.allocate(layout).unwrap().as_ptr();
                // SAFETY: the block has that size, and is freed once.
                unsafe {
                    block.write_bytes(mark, layout.size());
                    live.push((block, layout, mark));
                    if frees {
                        let (block, layout, _) = live.remove(factor % live.len());
                        arena.free(block, layout);
                    }
                }
            }
            for (block, layout, mark) in live {
                // SAFETY: the block is in use, and was filled.
                let ends = unsafe { [block.read(), block.add(layout.size() - 1).read()] };
                prop_assert_eq!(ends, [mark; 2]);
            }
        }
    }
}
