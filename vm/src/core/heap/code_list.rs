//! The list of a heap's code. With it, a tracer's arrival takes time in proportion to the program,
//! and not to its heap.

use std::cell::{Cell, RefCell};

use super::{Heap, OutOfMemory};
use crate::core::interpreter::Code;
use crate::core::object::Gc;

/// Each entry knows its own index, so the sweep unlists it in constant time.
#[derive(Default)]
pub struct CodeList {
    list: RefCell<Vec<Gc<Code>>>,
    first_calls: Cell<usize>,
}

impl Heap {
    pub(in crate::core) fn allocate_code(&self, code: Code) -> Result<Gc<Code>, OutOfMemory> {
        let mut list = self.code.list.borrow_mut();
        list.try_reserve(1).map_err(|_| OutOfMemory)?;
        code.list_index.set(list.len().try_into().map_err(|_| OutOfMemory)?);
        self.allocate(size_of::<Code>(), code).inspect(|&code| list.push(code))
    }

    /// # Safety
    /// The code is unreachable.
    #[inline(never)]
    pub(super) unsafe fn free_code(&self, code: Gc<Code>) {
        let (mut list, index) = (self.code.list.borrow_mut(), code.list_index.get());
        list.swap_remove(index as usize);
        if let Some(moved) = list.get(index as usize) {
            moved.list_index.set(index);
        }
        // SAFETY: the caller's promise.
        unsafe { Code::destroy(code, self) };
    }

    /// Counts a function's first call. Tells whether that completes a period, whose length `period`
    /// gives from the number of all functions.
    pub(in crate::core) fn count_first_call(&self, period: impl Fn(usize) -> usize) -> bool {
        let CodeList { list, first_calls } = &self.code;
        let is_complete = first_calls.get() >= period(list.borrow().len());
        first_calls.set(if is_complete { 0 } else { first_calls.get() + 1 });
        is_complete
    }

    /// Visits what [`all_code`](Self::all_code) gives. `visit` must make no code.
    pub(in crate::core) fn each_code(&self, visit: impl FnMut(Gc<Code>)) {
        self.code.list.borrow().iter().copied().for_each(visit);
    }

    /// All code that has not been swept. Dead code among it still owns its prototype and its words,
    /// and nothing else of it may be used.
    pub fn all_code(&self) -> Vec<Gc<Code>> {
        self.code.list.borrow().clone()
    }
}
