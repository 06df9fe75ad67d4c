//! Work on many items of a table's array part at once, for the table library. Items count from 1.
//!
//! No metamethod is looked at. A function that returns `None` or false has changed nothing.

use crate::core::heap::Heap;
use crate::core::object::{Gc, Slot, Str, Table, Value};
use crate::core::state::{Lua, Result};

impl Table {
    #[inline(always)]
    fn items(&self, first: i64, last: i64) -> Option<&[Slot]> {
        self.array().get((first as usize).wrapping_sub(1)..last as usize)
    }

    /// How many items the array part has room for.
    #[inline(always)]
    pub fn array_capacity(&self) -> usize {
        self.array().len()
    }

    /// How many entries the two parts have room for.
    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.array().len() + self.nodes().len()
    }

    /// The item at `index`, which may be nil, if the array part reaches that far.
    #[inline(always)]
    pub fn item(&self, index: i64) -> Option<Value> {
        self.array_slot(index).map(Slot::get)
    }

    /// Clears an item, and returns what it was.
    #[inline(always)]
    pub fn take_item(&self, index: i64) -> Option<Value> {
        let slot = self.array_slot(index)?;
        let item = slot.get();
        slot.clear();
        Some(item)
    }
}

impl Gc<Table> {
    #[inline(always)]
    pub fn set_item(self, heap: &Heap, index: i64, item: Value) -> Option<()> {
        self.array_slot(index)?.set(item);
        heap.barrier(self, item);
        Some(())
    }

    /// Swaps two items, unless either is nil.
    #[inline(always)]
    pub fn swap_items(self, heap: &Heap, first: i64, second: i64) -> Option<()> {
        let (left, right) = (self.array_slot(first)?, self.array_slot(second)?);
        if left.is_nil() || right.is_nil() {
            return None;
        }
        let (left_item, right_item) = (left.get(), right.get());
        left.set(right_item);
        right.set(left_item);
        // The collector may be halfway through a large table.
        heap.barrier(self, left_item);
        heap.barrier(self, right_item);
        Some(())
    }

    /// Copies the items `first..=last` of `source` to `to` and on. The two ranges may overlap.
    #[inline(always)]
    pub fn copy_items(
        self,
        heap: &Heap,
        to: i64,
        source: Self,
        first: i64,
        last: i64,
    ) -> Option<()> {
        self.copy_into_array(heap, (to - 1) as usize, source.items(first, last)?);
        Some(())
    }
}

impl Lua {
    /// Pushes the items `first..=last` of `table`, for which there is room.
    #[inline(always)]
    pub fn push_items(&self, table: Gc<Table>, first: i64, last: i64) -> Option<()> {
        table.items(first, last)?.iter().for_each(|slot| self.push(slot.get()));
        Some(())
    }

    /// Joins the items `first..=last` straight into a string, if they are all strings.
    #[inline]
    pub fn join_items(
        &self,
        table: Gc<Table>,
        first: i64,
        last: i64,
        separator: &[u8],
    ) -> Result<Option<Str>> {
        let Some(slots) = table.items(first, last) else { return Ok(None) };
        let string = self.heap().join_slots(slots, separator)?;
        self.charge(slots.len() + string.map_or(0, |string| string.len()));
        Ok(string)
    }

    /// A list of the current frame's values, with room for `fields` other keys.
    #[inline]
    pub fn list_of_args(&self, fields: usize) -> Result<Gc<Table>> {
        let table = self.new_table(self.count(), fields)?;
        table.copy_into_array(self.heap(), 0, self.slots());
        Ok(table)
    }
}
