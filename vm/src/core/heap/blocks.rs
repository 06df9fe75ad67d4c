//! Blocks: memory that an object owns and frees itself, such as a table's parts or a stack.
//!
//! Small blocks come from pages that each hold one size, and an empty page goes back to the pool.
//! Large blocks, and all those of a heap too small to fill pages, come from the heap's source.
//! An address tells which: blocks in pages lie 8 past a multiple of 16. A host's allocator may give
//! such addresses too, but its heap has no block pages.
//!
//! Unlike an object, a block can move, as only its owner knows where it is. When a few survivors pin
//! many pages, the next major collection moves the parts of the tables that it scans.

use std::cell::Cell;
use std::ptr::null_mut;

use super::cycle::STRESS;
use super::poison::{poison_after, unpoison};
use super::pool::{self, PAGE_SIZE};
use super::sampler::Resize;
use super::{GRANULE, Heap, OutOfMemory, refusal};

const MAX_PAGED: usize = 800;
pub const BLOCK_CLASSES: usize = MAX_PAGED / GRANULE + 1;
/// Less memory than this in partly empty pages is not worth compacting.
const LEAST_SCATTERED: usize = 512 << 10;
const FIRST_BLOCK: usize = size_of::<BlockPage>();

#[repr(C)]
struct BlockPage {
    /// Free blocks, linked through their first word.
    free: Cell<*mut u8>,
    used: Cell<usize>,
    /// The neighbours among the pages of this size that have free blocks.
    next: Cell<*const BlockPage>,
    previous: Cell<*const BlockPage>,
    is_listed: Cell<bool>,
}

const _: () = assert!(FIRST_BLOCK % GRANULE == GRANULE / 2);

pub struct Blocks {
    /// For each size, the first of the pages that have free blocks.
    first: [Cell<*const BlockPage>; BLOCK_CLASSES],
    /// How many pages have free blocks.
    listed: Cell<usize>,
}

fn page_of(block: *mut u8) -> *mut BlockPage {
    block.map_addr(|address| address & !(PAGE_SIZE - 1)).cast()
}

impl Blocks {
    pub fn new() -> Self {
        Self { first: [const { Cell::new(std::ptr::null()) }; _], listed: Cell::new(0) }
    }

    fn list(&self, class: usize, page: &BlockPage) {
        let first = self.first[class].replace(page);
        page.next.set(first);
        page.previous.set(std::ptr::null());
        page.is_listed.set(true);
        self.listed.set(self.listed.get() + 1);
        // SAFETY: listed pages are alive.
        if let Some(first) = unsafe { first.as_ref() } {
            first.previous.set(page);
        }
    }

    fn unlist(&self, class: usize, page: &BlockPage) {
        // SAFETY: listed pages are alive.
        let (previous, next) = unsafe { (page.previous.get().as_ref(), page.next.get().as_ref()) };
        previous.map_or(&self.first[class], |previous| &previous.next).set(page.next.get());
        if let Some(next) = next {
            next.previous.set(page.previous.get());
        }
        page.is_listed.set(false);
        self.listed.set(self.listed.get() - 1);
    }

    #[inline(always)]
    fn take(&self, class: usize) -> Option<*mut u8> {
        // SAFETY: listed pages are alive, and have a free block.
        unsafe {
            let page = self.first.get(class)?.get().as_ref()?;
            let block = page.free.get();
            page.free.set(block.cast::<*mut u8>().read());
            unpoison(block, class * GRANULE);
            page.used.set(page.used.get() + 1);
            if page.free.get().is_null() {
                self.unlist(class, page);
            }
            Some(block)
        }
    }

    /// # Safety
    /// `memory` is a new page of the pool.
    unsafe fn add_page(&self, class: usize, memory: *mut u8) {
        let size = class * GRANULE;
        let mut free = null_mut();
        // SAFETY: all of this lies within the new page.
        unsafe {
            for index in (0..(PAGE_SIZE - FIRST_BLOCK) / size).rev() {
                let block = memory.add(FIRST_BLOCK + index * size);
                block.cast::<*mut u8>().write(free);
                poison_after(block.cast::<*mut u8>(), size);
                free = block;
            }
            memory.write_bytes(0, FIRST_BLOCK);
            let page = &*memory.cast::<BlockPage>();
            page.free.set(free);
            self.list(class, page);
        }
    }

    /// # Safety
    /// `block` is a block of this class, in a page, and no longer used.
    #[inline(always)]
    unsafe fn put(&self, class: usize, block: *mut u8) {
        // SAFETY: a page starts with its header, at a multiple of its size.
        unsafe {
            let page = &*page_of(block);
            block.cast::<*mut u8>().write(page.free.replace(block));
            poison_after(block.cast::<*mut u8>(), class * GRANULE);
            page.used.set(page.used.get() - 1);
            if !page.is_listed.get() {
                self.list(class, page);
            } else if page.used.get() == 0
                && !(page.next.get().is_null() && page.previous.get().is_null())
            {
                // The last page of a size stays, or one block could take and return it for ever.
                self.unlist(class, page);
                pool::give_back(page_of(block).cast());
            }
        }
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        for first in &self.first {
            let mut page = first.get();
            while !page.is_null() {
                // SAFETY: all objects are gone, so the pages that are left are empty.
                unsafe {
                    let next = (*page).next.get();
                    pool::give_back(page.cast_mut().cast());
                    page = next;
                }
            }
        }
    }
}

impl Heap {
    #[inline(always)]
    fn is_paged(&self, block: *mut u8) -> bool {
        block.addr() & self.paged_bit.get() != 0
    }

    /// `size` uninitialised bytes, aligned to 8. `size` is not 0.
    #[inline(always)]
    pub(in crate::core) fn allocate_block(&self, size: usize) -> Result<*mut u8, OutOfMemory> {
        refusal::ask()?;
        let block = match self.blocks.take(size.div_ceil(GRANULE)) {
            Some(block) => block,
            None => self.find_block(size)?,
        };
        self.count_allocated(size);
        Ok(block)
    }

    /// As [`allocate_block`](Self::allocate_block), for a part of an object. `resize` tells a tracer
    /// which, and is called only off the fast path.
    #[inline(always)]
    pub(in crate::core) fn allocate_part(
        &self,
        size: usize,
        resize: impl FnOnce() -> Resize,
    ) -> Result<*mut u8, OutOfMemory> {
        let class = size.div_ceil(GRANULE);
        if class < self.sampler.unsampled_classes() {
            // SAFETY: that bound is never above this one.
            unsafe { std::hint::assert_unchecked(class < BLOCK_CLASSES) };
            return self.allocate_block(size);
        }
        let block = self.allocate_block(size)?;
        self.offer_part(resize(), size);
        Ok(block)
    }

    #[inline(never)]
    fn find_block(&self, size: usize) -> Result<*mut u8, OutOfMemory> {
        let is_paged = size <= MAX_PAGED && !self.is_small() && self.uses_pool();
        let Some(Ok(page)) = is_paged.then(|| self.take_pool_page()) else {
            return self.allocate_memory(size);
        };
        // SAFETY: the page is new.
        unsafe { self.blocks.add_page(size.div_ceil(GRANULE), page) };
        self.paged_bit.set(GRANULE / 2);
        self.blocks.take(size.div_ceil(GRANULE)).ok_or(OutOfMemory)
    }

    /// # Safety
    /// `block` is a block of this heap with this size, and no longer used.
    #[inline]
    pub(in crate::core) unsafe fn free_block(&self, block: *mut u8, size: usize) {
        self.count_freed(size);
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_paged(block) {
                self.blocks.put(size.div_ceil(GRANULE), block)
            } else {
                self.free_memory(block, size)
            }
        }
    }

    /// Moves a block's contents to a larger one. A failure leaves it as it was.
    ///
    /// # Safety
    /// `block` is a block of this heap of `size` bytes.
    pub(in crate::core) unsafe fn grow_block(
        &self,
        block: *mut u8,
        size: usize,
        new_size: usize,
        resize: impl FnOnce() -> Resize,
    ) -> Result<*mut u8, OutOfMemory> {
        if new_size == size {
            return Ok(block);
        }
        // SAFETY: the caller's promise.
        let new = unsafe { self.resize_block(block, size, new_size) };
        new.inspect(|_| self.offer_part(resize(), new_size))
    }

    /// Moves as much of a block as fits to one of another size. A large block that grows is mostly not
    /// copied. A failure leaves it as it was. The caller offers the change to the sampler.
    ///
    /// # Safety
    /// `block` is a block of this heap of `size` bytes.
    #[inline(always)]
    pub(in crate::core) unsafe fn resize_block(
        &self,
        block: *mut u8,
        size: usize,
        new_size: usize,
    ) -> Result<*mut u8, OutOfMemory> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_paged(block) || new_size <= MAX_PAGED.max(size) {
                let new = self.allocate_block(new_size)?;
                new.copy_from_nonoverlapping(block, size.min(new_size));
                self.free_block(block, size);
                return Ok(new);
            }
            self.grow_memory(block, size, new_size)
                .inspect(|_| self.count_allocated(new_size - size))
        }
    }

    /// Whether many pages of blocks are partly empty.
    pub(super) fn has_scattered_blocks(&self) -> bool {
        self.blocks.listed.get() * PAGE_SIZE > (self.size() / 4).max(LEAST_SCATTERED)
    }

    /// Moves a block out of a page that has few others, so that the page may become empty. Returns
    /// where it is then.
    ///
    /// # Safety
    /// `block` is a block of this heap of `size` bytes.
    pub(in crate::core) unsafe fn compact_block(&self, block: *mut u8, size: usize) -> *mut u8 {
        let is_straggler = || {
            // SAFETY: the block is in a page, which starts with its header.
            let page = unsafe { &*page_of(block) };
            // New blocks go to the first page of the list.
            page.used.get() * size <= PAGE_SIZE / 3 && !page.previous.get().is_null()
        };
        if *STRESS || self.is_paged(block) && is_straggler() {
            // SAFETY: the caller's promise.
            return unsafe { self.resize_block(block, size, size) }.unwrap_or(block);
        }
        block
    }
}
