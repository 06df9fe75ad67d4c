//! How the collector goes on when one of its lists cannot grow.
//!
//! An object for which the gray list or the remembered set has no room is left marked and unscanned.
//! The atomic step then searches the whole heap for such objects, until a search has left none.

use super::cycle::STRESS;
use super::loans::Loan;
use super::pages::{Page, Space};
use super::{Heap, room};
use crate::core::object::{Gc, Header, Kind};

/// Stress mode keeps the lists this short, so that it tests the search too.
const STRESS_CAPACITY: usize = 64;

/// Adds to a list of the collector's. Returns false if it is full and cannot grow.
pub fn try_push<T>(list: &mut Vec<T>, item: T) -> bool {
    let has_room = list.len() < list.capacity()
        || room::collector_may_take(size_of_val(&list[..])) && list.try_reserve(1).is_ok();
    if has_room {
        list.push(item);
    }
    has_room
}

impl Heap {
    /// Lists a marked object for scanning, in the gray list or the remembered set.
    #[inline(always)]
    pub(super) fn list_for_scan(&self, list: &mut Vec<Gc<Header>>, object: Gc<Header>) {
        if list.len() == list.capacity() {
            self.grow_or_overflow(list, object);
        } else {
            list.push(object);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow_or_overflow(&self, list: &mut Vec<Gc<Header>>, object: Gc<Header>) {
        let is_capped = *STRESS && list.len() >= STRESS_CAPACITY;
        if self.has_overflowed.get() || is_capped || !try_push(list, object) {
            object.scanned.set(false);
            self.has_overflowed.set(true);
        }
    }

    /// Visits each object that is marked and yet to be scanned. `visit` allocates no object.
    pub(super) fn each_unscanned(&self, mut visit: impl FnMut(Gc<Header>)) {
        let mut check = |object: Gc<Header>| {
            let is_string = matches!(object.kind, Kind::ShortString | Kind::LongString);
            if self.is_marked(object) && !object.scanned.get() && !is_string {
                visit(object);
            }
        };
        let (young, full) = (self.pages.young.borrow(), self.pages.full.borrow());
        for space in young.iter().chain(full.iter()).copied().chain(self.pages.open_pages()) {
            match space {
                Space::Page(page) => each_object(page, &mut check),
                Space::Large(object) => check(object),
            }
        }
    }
}

fn each_object(page: &Page, mut visit: impl FnMut(Gc<Header>)) {
    let mut cells = page.cells();
    while cells.start < cells.end {
        // SAFETY: every cell starts with a header, and a loan covers whole cells of its page.
        unsafe {
            let (object, mut size) = (Gc::from_raw(cells.start.cast::<Header>()), page.object_size);
            match (*cells.start).header.kind {
                Kind::Loan => size = (*cells.start.cast::<Loan>()).bytes as usize,
                Kind::Free => {}
                _ => visit(object),
            }
            cells.start = cells.start.byte_add(size);
        }
    }
}
