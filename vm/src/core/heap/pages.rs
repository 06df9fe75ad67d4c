//! Where objects live: small ones in pages that each hold one size, large ones on their own.
//!
//! A page is in exactly one list. It is *young* from when allocation takes it until it is next
//! swept, so the young pages hold all objects that a minor collection can free. Sweeping puts it
//! among the *open* pages of its size or the *full* ones, or releases it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::null_mut;

use super::loans::{self, BORROWED};
use super::poison::{poison_after, unpoison};
use super::pool::{self, PAGE_SIZE};
use super::{GRANULE, Heap, MAX_SMALL_OBJECT, OutOfMemory, refusal, release};
use crate::core::object::{Gc, Header, Kind};

pub const CLASSES: usize = MAX_SMALL_OBJECT / GRANULE + 1;

/// The size of a page in a small heap, so that an idle process stays small.
const SMALL_PAGE_SIZE: usize = 1024;

/// The size of a page from a host's allocator. It leaves room for that allocator's own header, and
/// tells such a page from one of the pool.
const HOST_PAGE_SIZE: usize = PAGE_SIZE - GRANULE;

/// The room in a page for objects of any but the common size, until the first collection. A new process
/// has only one or two of most such sizes.
const FIRST_PAGE_ROOM: usize = 192;
const COMMON_OBJECT_SIZE: usize = 48;

/// A free cell of a page.
#[repr(C)]
pub struct FreeCell {
    pub header: Header,
    pub next: *mut FreeCell,
}

#[repr(C)]
pub struct Page {
    /// The free cells, while the page is open.
    pub free_list: Cell<*mut FreeCell>,
    /// The next open page of this size.
    next: Cell<*const Page>,
    pub object_size: usize,
    /// The size of the whole page, plus [`BORROWED`] if it lies in another.
    size: usize,
}

const _: () = assert!(size_of::<Page>().is_multiple_of(GRANULE));

impl Page {
    pub fn capacity(&self) -> usize {
        (self.size - size_of::<Self>()) / self.object_size
    }

    /// The addresses of the cells.
    #[inline(always)]
    pub fn cells(&self) -> Range<*mut FreeCell> {
        let first = std::ptr::from_ref(self).wrapping_add(1).cast_mut().cast::<FreeCell>();
        first..first.wrapping_byte_add(self.capacity() * self.object_size)
    }

    /// A page whose cells are all free.
    ///
    /// # Safety
    /// `memory` has `size` unused bytes, which is room for a cell at least.
    pub unsafe fn format(memory: *mut u8, size: usize, object_size: usize) -> &'static Self {
        // SAFETY: the header and the cells lie within the memory.
        unsafe {
            let (free_list, next) = (Cell::new(null_mut()), Cell::new(std::ptr::null()));
            memory.cast::<Self>().write(Self { free_list, next, object_size, size });
            let page = &*memory.cast::<Self>();
            page.free_list.set(link_free(page.cells(), object_size));
            page
        }
    }

    /// # Safety
    /// The page has no object, and is in no list.
    pub unsafe fn release(&self, heap: &Heap) {
        let memory = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the size tells where the page came from.
        unsafe {
            if self.size == PAGE_SIZE {
                pool::give_back(memory)
            } else if self.size & BORROWED != 0 {
                loans::repay(memory)
            } else {
                heap.free_memory(memory, self.size)
            }
        }
    }
}

/// Makes `cells` a list of free cells, and returns the first.
///
/// # Safety
/// They are unused cells of `size` bytes.
pub unsafe fn link_free(cells: Range<*mut FreeCell>, size: usize) -> *mut FreeCell {
    let (mut next, mut place) = (null_mut(), cells.end);
    while place > cells.start {
        place = place.wrapping_byte_sub(size);
        // SAFETY: the caller's promise.
        unsafe { place.write(FreeCell { header: Header::new(Kind::Free), next }) };
        poison_after(place, size);
        next = place;
    }
    next
}

/// What the lists hold: a page of small objects, or one large object.
#[derive(Clone, Copy)]
pub enum Space {
    Page(&'static Page),
    Large(Gc<Header>),
}

pub struct Pages {
    /// For each size, the free cells of the page that is being filled.
    pub free_list: [Cell<*mut FreeCell>; CLASSES],
    open: [Cell<*const Page>; CLASSES],
    pub young: RefCell<Vec<Space>>,
    pub full: RefCell<Vec<Space>>,
    /// What a major collection has yet to sweep.
    pub unswept: RefCell<Vec<Space>>,
    /// The pages with loans that it has swept once. It sweeps them again when the others are done, as
    /// loans are repaid meanwhile.
    pub lenders: RefCell<VecDeque<&'static Page>>,
}

impl Pages {
    pub fn new() -> Self {
        Self {
            free_list: [const { Cell::new(null_mut()) }; _],
            open: [const { Cell::new(std::ptr::null()) }; _],
            young: RefCell::default(),
            full: RefCell::default(),
            unswept: RefCell::default(),
            lenders: RefCell::default(),
        }
    }

    pub fn reopen(&self, page: &'static Page) {
        page.next.set(self.open[page.object_size / GRANULE].replace(page));
    }

    pub fn take_open(&self, class: usize) -> Option<&'static Page> {
        // SAFETY: listed pages are alive.
        unsafe { self.open[class].get().as_ref() }
            .inspect(|page| self.open[class].set(page.next.get()))
    }

    pub fn open_pages(&self) -> impl Iterator<Item = Space> {
        // SAFETY: listed pages are alive.
        let follow = |link: &Cell<*const Page>| unsafe { link.get().as_ref() };
        self.open
            .iter()
            .flat_map(move |first| {
                std::iter::successors(follow(first), move |page| follow(&page.next))
            })
            .map(Space::Page)
    }

    /// Stops allocation in the young pages, which are about to be swept.
    pub fn seal_young(&self) {
        self.free_list.iter().for_each(|free_list| free_list.set(null_mut()));
    }

    /// Lists everything as unswept.
    pub fn start_sweep(&self) {
        self.seal_young();
        let mut unswept = self.unswept.borrow_mut();
        let mut all = self.full.take();
        all.append(&mut unswept);
        all.extend(self.lenders.take().into_iter().map(Space::Page).chain(self.open_pages()));
        all.append(&mut self.young.borrow_mut());
        *unswept = all;
        self.open.iter().for_each(|first| first.set(std::ptr::null()));
    }
}

/// The kind of an object that is about to be allocated.
#[inline(always)]
fn kind_of<T>(object: &T) -> Kind {
    // SAFETY: whatever is allocated starts with a header.
    unsafe { (*std::ptr::from_ref(object).cast::<Header>()).kind }
}

impl Heap {
    /// Allocates a small object if its page has a free cell, with no call.
    #[inline(always)]
    pub(in crate::core) fn try_allocate<T>(
        &self,
        size: usize,
        object: impl FnOnce() -> T,
    ) -> Option<Gc<T>> {
        if refusal::is_on() { None } else { self.fill_free_cell(size, object) }
    }

    #[inline(always)]
    fn fill_free_cell<T>(&self, size: usize, object: impl FnOnce() -> T) -> Option<Gc<T>> {
        debug_assert!(size >= size_of::<T>() && align_of::<T>() <= GRANULE);
        let class = size.div_ceil(GRANULE);
        let free_list = self.pages.free_list.get(class)?;
        let place = free_list.get();
        if place.is_null() {
            return None;
        }
        self.count_allocated(class * GRANULE);
        // SAFETY: the place is vacant, and large enough.
        unsafe {
            free_list.set((*place).next);
            unpoison(place, size);
            place.cast::<T>().write(object());
            Some(Gc::from_raw(place.cast()))
        }
    }

    /// Allocates `size` bytes, aligned to 16, that start with `object`, which starts with a header.
    /// Only code is dropped when it is freed. This never collects.
    #[inline(always)]
    pub(in crate::core) fn allocate<T>(
        &self,
        size: usize,
        object: T,
    ) -> Result<Gc<T>, OutOfMemory> {
        debug_assert!(size >= size_of::<T>() && align_of::<T>() <= GRANULE);
        let class = size.div_ceil(GRANULE);
        match self.pages.free_list.get(class) {
            None => self.allocate_large(0, size, object),
            Some(free_list) => {
                refusal::ask()?;
                if free_list.get().is_null() {
                    self.refill(class, kind_of(&object))?;
                }
                self.fill_free_cell(size, || object).ok_or(OutOfMemory)
            }
        }
    }

    /// Allocates an object outside the pages. A coroutine must be.
    /// The first `prefix` of the `size` bytes lie in front of the object.
    #[inline(always)]
    pub(in crate::core) fn allocate_large<T>(
        &self,
        prefix: usize,
        size: usize,
        object: T,
    ) -> Result<Gc<T>, OutOfMemory> {
        debug_assert!(size >= prefix + size_of::<T>() && prefix.is_multiple_of(GRANULE));
        let memory = self.large_memory(prefix, size)?.cast::<T>();
        // SAFETY: the memory is new, and large enough.
        unsafe {
            self.offer_large(Gc::from_raw(memory.cast()), kind_of(&object), size);
            memory.write(object);
            Ok(Gc::from_raw(memory))
        }
    }

    #[inline(never)]
    fn large_memory(&self, prefix: usize, size: usize) -> Result<*mut u8, OutOfMemory> {
        if size >= release::TEMPORARY_BYTES {
            release::expect_temporaries();
            self.before_filling(size);
        }
        let mut young = self.pages.young.borrow_mut();
        young.try_reserve(1).map_err(|_| OutOfMemory)?;
        let memory = self.allocate_memory(size)?.wrapping_add(prefix);
        // SAFETY: the caller writes the object before anything looks at the list.
        let object = unsafe { Gc::from_raw(memory.cast()) };
        young.push(Space::Large(object));
        self.count_allocated(size);
        Ok(memory)
    }

    #[inline(never)]
    fn refill(&self, class: usize, kind: Kind) -> Result<(), OutOfMemory> {
        if self.sampler.is_on() { self.refill_sampled(class, kind) } else { self.take_page(class) }
    }

    /// Makes the free cells of another page the free list of `class`.
    #[inline(never)]
    pub(super) fn take_page(&self, class: usize) -> Result<(), OutOfMemory> {
        let pages = &self.pages;
        let mut young = pages.young.borrow_mut();
        young.try_reserve(1).map_err(|_| OutOfMemory)?;
        self.loans.note_demand(class);
        let page = match pages.take_open(class).or_else(|| self.borrow_page(class)) {
            Some(page) => page,
            None => self.new_page(class * GRANULE)?,
        };
        pages.free_list[class].set(page.free_list.get());
        young.push(Space::Page(page));
        Ok(())
    }

    fn new_page(&self, object_size: usize) -> Result<&'static Page, OutOfMemory> {
        // When the pool gets no more, the global allocator may still hold memory that was freed.
        let (memory, size) = match (!self.is_small() && self.uses_pool())
            .then(|| self.take_pool_page())
        {
            Some(Ok(page)) => (page, PAGE_SIZE),
            None if !self.is_small() => (self.allocate_memory(HOST_PAGE_SIZE)?, HOST_PAGE_SIZE),
            None if object_size != COMMON_OBJECT_SIZE && self.has_never_collected() => {
                let size = size_of::<Page>() + object_size * (FIRST_PAGE_ROOM / object_size).max(1);
                (self.allocate_memory(size)?, size)
            }
            _ => (self.allocate_memory(SMALL_PAGE_SIZE)?, SMALL_PAGE_SIZE),
        };
        // SAFETY: the memory is new.
        Ok(unsafe { Page::format(memory, size, object_size) })
    }
}

pub const PAGE_LAYOUT: vmtrace_provider::objects::Page = vmtrace_provider::objects::Page {
    size: size_of::<Page>(),
    cell_size: std::mem::offset_of!(Page, object_size),
    length: std::mem::offset_of!(Page, size),
    usual_length: PAGE_SIZE,
    largest_cell: MAX_SMALL_OBJECT,
    granule: GRANULE,
};
