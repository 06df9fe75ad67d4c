//! The list of a heap's code. With it, a tracer's arrival takes time in proportion to the program,
//! and not to its heap.

use std::cell::RefCell;

use super::{Heap, OutOfMemory};
use crate::core::interpreter::Code;
use crate::core::object::Gc;

/// Each entry knows its own index, so the sweep unlists it in constant time.
#[derive(Default)]
pub struct CodeList(RefCell<Vec<Gc<Code>>>);

impl Heap {
    pub(in crate::core) fn allocate_code(&self, code: Code) -> Result<Gc<Code>, OutOfMemory> {
        let mut list = self.code.0.borrow_mut();
        list.try_reserve(1).map_err(|_| OutOfMemory)?;
        code.list_index.set(list.len());
        self.allocate_large(0, size_of::<Code>(), code).inspect(|&code| list.push(code))
    }

    pub(super) fn unlist_code(&self, code: &Code) {
        let (mut list, index) = (self.code.0.borrow_mut(), code.list_index.get());
        list.swap_remove(index);
        if let Some(moved) = list.get(index) {
            moved.list_index.set(index);
        }
    }

    /// All code that has not been swept. Dead code among it still owns its prototype and its words,
    /// and nothing else of it may be used.
    pub fn all_code(&self) -> Vec<Gc<Code>> {
        self.code.0.borrow().clone()
    }
}
