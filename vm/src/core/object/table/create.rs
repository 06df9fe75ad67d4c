//! Making and freeing tables.

use std::cell::Cell;
use std::ptr::NonNull;

use super::{Node, Table, flag};
use crate::core::heap::{Heap, MAX_SMALL_OBJECT, OutOfMemory};
use crate::core::object::{Gc, Header, Kind, Slot, Value};

impl Table {
    #[inline(always)]
    pub(super) const fn inline_size(array: usize, nodes: usize) -> usize {
        size_of::<Self>() + array * size_of::<Slot>() + nodes * size_of::<Node>()
    }

    #[inline(always)]
    pub(super) fn blank() -> Self {
        Self {
            header: Header::new(Kind::Table),
            mask: Cell::new(0),
            array: Cell::new(NonNull::dangling()),
            array_size: Cell::new(0),
            unused: Cell::new(0),
            nodes: Cell::new(Node::none()),
            metatable: Cell::new(None),
            border: Cell::new(0),
            absent_events: Cell::new(0),
            has_parent: Cell::new(false),
            owned: Cell::new(0),
        }
    }

    /// An empty table with room for the keys 1 to `array`, and for `hash` others.
    #[inline]
    pub fn new(heap: &Heap, array: usize, hash: usize) -> Result<Gc<Self>, OutOfMemory> {
        let nodes = if hash == 0 { 0 } else { hash.min(1 << 31).next_power_of_two() };
        if array > MAX_SMALL_OBJECT || Self::inline_size(array, nodes) > MAX_SMALL_OBJECT {
            return Self::with_blocks(heap, array, hash);
        }
        let size = Self::inline_size(array, nodes);
        let table = heap.allocate(size, Self::blank())?;
        let slots = table.as_ptr().wrapping_add(1).cast::<Slot>();
        // SAFETY: the allocation has room for both parts.
        unsafe {
            table.adopt_array(slots, 0, array);
            table.adopt_nodes(slots.add(array).cast(), nodes);
        }
        // `Node::restore` may put any key there.
        table.set_flag(flag::HASHES_INTEGERS, nodes > 0);
        Ok(table)
    }

    /// As [`new`](Self::new), with parts that are blocks, and so are freed when they are outgrown.
    pub(in crate::core) fn with_blocks(
        heap: &Heap,
        array: usize,
        hash: usize,
    ) -> Result<Gc<Self>, OutOfMemory> {
        let table = heap.allocate(size_of::<Self>(), Self::blank())?;
        table.resize(heap, array, hash)?;
        table.set_flag(flag::HASHES_INTEGERS, hash > 0);
        Ok(table)
    }

    /// Makes `slots` the array part, and fills it with nil from `kept` on.
    ///
    /// # Safety
    /// `slots` has room for `size` slots, and the first `kept` are initialised.
    #[inline(always)]
    pub(super) unsafe fn adopt_array(&self, slots: *mut Slot, kept: usize, size: usize) {
        for index in kept..size {
            // SAFETY: the caller's promise.
            unsafe { slots.add(index).write(Slot::new(Value::NIL)) };
        }
        // SAFETY: the caller's promise.
        self.array.set(unsafe { NonNull::new_unchecked(slots) });
        self.has_parent.set(false);
        self.array_size.set(size as u32);
        self.border.set(size as u32);
    }

    /// Makes `nodes` the hash part, empty.
    ///
    /// # Safety
    /// `nodes` has room for `count` nodes, which is 0 or a power of two.
    #[inline(always)]
    pub(super) unsafe fn adopt_nodes(&self, nodes: *mut Node, count: usize) {
        for index in 0..count {
            // SAFETY: the caller's promise.
            unsafe { nodes.add(index).write(Node::unused()) };
        }
        self.nodes.set(if count == 0 { Node::none() } else { nodes });
        self.mask.set(count.saturating_sub(1) as u32);
        self.unused.set(count as u32);
    }
}
