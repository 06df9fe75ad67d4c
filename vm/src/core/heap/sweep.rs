//! Sweeping: freeing the unmarked objects, a page at a time. Survivors are only read.

use std::ptr::null_mut;

use super::Heap;

use super::pages::{FreeCell, Page, Space};
use super::poison::poison_after;
use crate::core::interpreter::Code;
use crate::core::object::{Closure, Gc, Header, Kind, LuaString, NativeClosure, Table, Userdata};
use crate::core::state::Lua;

/// What freeing a large object costs, in the places of a page that take as long.
const LARGE_OBJECT_WORK: usize = 16;

impl Heap {
    /// Sweeps a space that is in no list, and lists what is left. Returns the work done.
    pub(super) fn sweep(&self, space: Space) -> usize {
        match space {
            Space::Page(page) => return self.sweep_page(page),
            Space::Large(object) if self.is_marked(object) => {
                self.pages.full.borrow_mut().push(space)
            }
            // SAFETY: an unmarked object is unreachable.
            Space::Large(object) => unsafe { self.free_large(object) },
        }
        LARGE_OBJECT_WORK
    }

    fn sweep_page(&self, page: &'static Page) -> usize {
        let (color, capacity) = (self.color.get(), page.capacity());
        let (mut next, mut vacant, mut were_vacant) = (null_mut(), 0, 0);
        for place in page.cells() {
            // SAFETY: every place starts with a header, each kind is paired with its type, and an
            // unmarked object is unreachable.
            unsafe {
                let (header, object) = (&(*place).header, Gc::from_raw(place.cast::<Header>()));
                if header.color.get() == color {
                    continue;
                }
                match header.kind {
                    Kind::Table => object.cast::<Table>().free_parts(self),
                    Kind::ShortString => self.interner.remove(object.cast()),
                    Kind::Free => were_vacant += 1,
                    _ => {}
                }
                place.write(FreeCell { header: Header::new(Kind::Free), next });
                poison_after(place, page.object_size);
            }
            next = place;
            vacant += 1;
        }
        self.count_freed((vacant - were_vacant) * page.object_size);
        if vacant == capacity {
            // SAFETY: nothing is left in it.
            unsafe { page.release(self) };
        } else if vacant > capacity / 8 {
            page.free_list.set(next);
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
                Kind::Code => {
                    let code = object.cast::<Code>();
                    self.unlist_code(&code);
                    self.count_freed(code.outside_bytes());
                    self.reduce_debt(code.outside_bytes());
                    code.as_ptr().drop_in_place();
                    size_of::<Code>()
                }
                Kind::LongString => LuaString::size_for(object.cast::<LuaString>().len()),
                Kind::Userdata => object.cast::<Userdata>().size(),
                Kind::Closure => object.cast::<Closure>().size(),
                Kind::NativeClosure => object.cast::<NativeClosure>().size(),
                Kind::Free | Kind::ShortString | Kind::Table | Kind::Upvalue => {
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
        const UNUSED_COLOR: u8 = u8::MAX;
        self.color.set(UNUSED_COLOR);
        self.interner.clear();
        for space in self.pages.all() {
            self.sweep(space);
        }
    }
}
