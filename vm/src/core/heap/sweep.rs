//! Sweeping: freeing the unmarked objects, a page at a time. Survivors are only read.

use std::ptr::null_mut;

use super::loans::Loan;
use super::pages::{FreeCell, Page, Space};
use super::poison::poison_after;
use super::{Heap, Phase, release};
use crate::core::object::{Closure, Gc, Header, Kind, LuaString, NativeClosure, Table, Userdata};
use crate::core::state::Lua;

/// What freeing a large object costs, in the places of a page that take as long.
const LARGE_OBJECT_WORK: usize = 16;

impl Heap {
    /// Sweeps a space that is in no list, and lists what is left. Returns the work done.
    pub(super) fn sweep(&self, space: Space) -> usize {
        match space {
            Space::Page(page) => return self.sweep_page(page, self.phase.get() == Phase::Sweeping),
            Space::Large(object) if self.is_marked(object) => {
                self.pages.full.borrow_mut().push(space)
            }
            // SAFETY: an unmarked object is unreachable.
            Space::Large(object) => unsafe { self.free_large(object) },
        }
        LARGE_OBJECT_WORK
    }

    /// Sweeps one space for a major collection. Returns the work done, or `None` at the end.
    pub(super) fn sweep_next(&self) -> Option<usize> {
        let space = self.pages.unswept.borrow_mut().pop();
        // A page that was borrowed, and lends in its turn, was mostly met before its own lender.
        let lender = || self.pages.lenders.borrow_mut().pop_front();
        space.map(|space| self.sweep(space)).or_else(|| Some(self.sweep_page(lender()?, false)))
    }

    fn sweep_page(&self, page: &'static Page, may_wait_for_loans: bool) -> usize {
        let (color, size, cells) = (self.color.get(), page.object_size, page.cells());
        let (mut first, mut vacant, mut were_vacant) = (null_mut::<FreeCell>(), 0, 0);
        let (mut link, mut following, mut has_loans) = (&raw mut first, cells.start, false);
        // SAFETY: every place starts with a header, each kind is paired with its type, and an
        // unmarked object is unreachable.
        unsafe {
            while following < cells.end {
                let (place, object) = (following, Gc::from_raw(following.cast::<Header>()));
                following = place.byte_add(size);
                let header = &(*place).header;
                if header.color.get() == color {
                    continue;
                }
                match header.kind {
                    Kind::Table => object.cast::<Table>().free_parts(self),
                    Kind::ShortString => self.interner.remove(object.cast()),
                    Kind::Code => self.free_code(object.cast()),
                    Kind::Free => were_vacant += 1,
                    Kind::Loan => {
                        has_loans = true;
                        following = place.byte_add((*place.cast::<Loan>()).bytes as usize);
                        continue;
                    }
                    _ => {}
                }
                place.cast::<Header>().write(Header::new(Kind::Free));
                poison_after(place, size);
                link.write(place);
                link = &raw mut (*place).next;
                vacant += 1;
            }
            link.write(null_mut());
        }
        let capacity = page.capacity();
        self.count_freed((vacant - were_vacant) * page.object_size);
        if vacant == capacity {
            // SAFETY: nothing is left in it.
            unsafe { page.release(self) };
        } else if has_loans
            && may_wait_for_loans
            && self.pages.lenders.borrow_mut().try_reserve(1).is_ok()
        {
            self.pages.lenders.borrow_mut().push_back(page);
        } else if vacant > capacity / 8 {
            page.free_list.set(first);
            self.pages.reopen(page);
        } else {
            // Its few vacancies are not worth sweeping it again in every minor collection.
            self.pages.full.borrow_mut().push(Space::Page(page));
        }
        capacity
    }

    /// # Safety
    /// The object is unreachable, and in no list.
    unsafe fn free_large(&self, object: Gc<Header>) {
        // SAFETY: each kind is paired with its type, and with the size that it was allocated with.
        unsafe {
            let size = match object.kind {
                Kind::Coroutine => return Lua::free(object.cast(), self),
                Kind::LongString => LuaString::size_for(object.cast::<LuaString>().len()),
                Kind::Userdata => object.cast::<Userdata>().size(),
                Kind::Closure => object.cast::<Closure>().size(),
                Kind::NativeClosure => object.cast::<NativeClosure>().size(),
                Kind::Free
                | Kind::Loan
                | Kind::Code
                | Kind::ShortString
                | Kind::Table
                | Kind::Upvalue => {
                    unreachable!("always small")
                }
            };
            self.free_large_memory(object.as_ptr().cast(), size);
        }
    }

    /// # Safety
    /// `memory` is a large allocation of this size, and no longer used.
    pub(in crate::core) unsafe fn free_large_memory(&self, memory: *mut u8, size: usize) {
        self.count_freed(size);
        // SAFETY: the caller's promise.
        unsafe { self.free_memory(memory, size) }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        const UNUSED_COLOR: u8 = 4;
        release::note_ended_heap(self.size());
        self.color.set(UNUSED_COLOR);
        self.interner.clear();
        // A page that has lent cells may be empty only in a later round.
        loop {
            self.pages.start_sweep();
            let spaces = self.pages.unswept.take();
            if spaces.is_empty() {
                break;
            }
            spaces.into_iter().for_each(|space| _ = self.sweep(space));
        }
    }
}
