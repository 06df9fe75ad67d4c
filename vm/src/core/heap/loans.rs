//! Loans: the vacancies of pages whose size has gone out of use, made into pages of another size.
//!
//! A few survivors can pin every page of one size, and objects never move. So before the heap grows,
//! each long run of free cells in such a page is *lent*: it becomes a small page of the size that is
//! wanted. The run's first cell tells the sweep to skip it. When the borrowed page is empty, the run
//! is free cells again, and the lender's next sweep finds them.

use std::cell::Cell;

use smallvec::SmallVec;

use super::pages::{CLASSES, FreeCell, Page, Space, link_free};
use super::poison::unpoison;
use super::{GRANULE, Heap, pool};
use crate::core::object::{Header, Kind};

/// The mark in the size of a borrowed page.
pub const BORROWED: usize = 1;

/// The least room for cells that is worth a page.
const LEAST_ROOM: usize = 192;

/// A size is out of use when the heap has taken one to two times this many pages of others since.
const PERIOD: u16 = 128;

/// How many pages of one size may have nothing to lend, before that size is left alone.
const ATTEMPTS: usize = 16;

/// What lies in front of a borrowed page.
#[repr(C)]
pub struct Loan {
    header: Header,
    /// The size of the whole run.
    pub bytes: u32,
    lender_object_size: usize,
}

const _: () = assert!(size_of::<Loan>() == GRANULE && CLASSES <= u64::BITS as usize);

/// Which sizes may lend. Each mask has a bit for each size.
#[derive(Default)]
pub struct Loans {
    /// The sizes that have taken a page in this period, and in the last.
    in_use: [Cell<u64>; 2],
    /// The sizes that have nothing more to lend until the next major collection.
    exhausted: Cell<u64>,
    pages_taken: Cell<u16>,
}

impl Loans {
    pub fn note_demand(&self, class: usize) {
        let [now, before] = &self.in_use;
        self.pages_taken.set((self.pages_taken.get() + 1) % PERIOD);
        if self.pages_taken.get() == 0 {
            before.set(now.take());
        }
        now.set(now.get() | 1 << class);
    }

    pub fn note_major_collection(&self) {
        self.exhausted.set(0);
    }

    fn next_lender(&self) -> Option<usize> {
        let barred = self.in_use[0].get() | self.in_use[1].get() | self.exhausted.get();
        Some(barred.trailing_ones() as usize).filter(|&class| class < CLASSES)
    }
}

impl Heap {
    /// A page for `class` that takes no new memory, if the heap would otherwise grow.
    pub(super) fn borrow_page(&self, class: usize) -> Option<&'static Page> {
        while let Some(lender) = self.loans.next_lender() {
            if self.is_small() || self.uses_pool() && pool::has_resident_page() {
                break;
            }
            if self.borrow_from(lender, class * GRANULE) {
                return self.pages.take_open(class);
            }
            self.loans.exhausted.set(self.loans.exhausted.get() | 1 << lender);
        }
        None
    }

    /// Opens pages for objects of `size` bytes within a page of `class`. Tells whether it could.
    fn borrow_from(&self, class: usize, size: usize) -> bool {
        let mut full = self.pages.full.borrow_mut();
        let mut refused = SmallVec::<[&Page; ATTEMPTS]>::new();
        let mut lender = None;
        while lender.is_none()
            && refused.len() < ATTEMPTS
            && full.try_reserve(1).is_ok()
            && let Some(page) = self.pages.take_open(class)
        {
            if self.lend(page, size) { lender = Some(page) } else { refused.push(page) }
        }
        // Those that refused stay open only if no other has lent, or they would be asked every time.
        match lender {
            Some(page) if full.try_reserve(refused.len() + 1).is_ok() => {
                full.extend(refused.into_iter().chain([page]).map(Space::Page));
            }
            _ => {
                full.extend(lender.map(Space::Page));
                refused.into_iter().for_each(|page| self.pages.reopen(page));
            }
        }
        lender.is_some()
    }

    /// Lends every run of `page` that is long enough. If any was, the page's free list is void.
    fn lend(&self, page: &Page, size: usize) -> bool {
        let least = size_of::<Loan>() + size_of::<Page>() + size.max(LEAST_ROOM);
        let (mut cell, mut has_lent) = (page.free_list.get(), false);
        // SAFETY: the list has free cells only, in ascending order, and a run has room for the loan
        // and the page. The link that leaves a run is read before the run is overwritten.
        unsafe {
            while !cell.is_null() {
                let (run, mut bytes) = (cell, 0);
                while cell == run.wrapping_byte_add(bytes) {
                    (cell, bytes) = ((*cell).next, bytes + page.object_size);
                }
                if bytes >= least {
                    unpoison(run, bytes);
                    run.cast::<Loan>().write(Loan {
                        header: Header::new(Kind::Loan),
                        bytes: bytes as u32,
                        lender_object_size: page.object_size,
                    });
                    let (memory, room) = (run.cast::<Loan>().add(1), bytes - size_of::<Loan>());
                    self.pages.reopen(Page::format(memory.cast(), room + BORROWED, size));
                    has_lent = true;
                }
            }
        }
        has_lent
    }
}

/// Makes a borrowed page free cells of its lender again.
///
/// # Safety
/// `page` is a borrowed page that has no object, and is in no list.
pub unsafe fn repay(page: *mut u8) {
    // SAFETY: the loan lies in front of the page, and the run is whole cells of the lender.
    unsafe {
        let loan = page.cast::<Loan>().sub(1);
        let (bytes, size) = ((*loan).bytes as usize, (*loan).lender_object_size);
        let run = loan.cast::<FreeCell>();
        unpoison(run, bytes);
        link_free(run..run.byte_add(bytes), size);
    }
}
