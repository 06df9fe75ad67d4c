//! Templates: ready-made empty tables, in which the keys of a constructor already have their nodes.

use std::cell::Cell;

use super::Table;
use crate::core::heap::{Heap, MAX_SMALL_OBJECT, OutOfMemory};
use crate::core::object::{Gc, Slot, Str};

type Chunk = [u64; 2];

const HEADER_CHUNKS: usize = size_of::<Table>() / size_of::<Chunk>();

/// The image of a table's inline parts. It is outside the heap: its owner keeps the keys alive.
pub struct Template {
    size: usize,
    array_size: u32,
    node_count: u32,
    unused: u32,
    parts: Box<[Chunk]>,
}

impl Template {
    /// A template with room as [`Table::new`] gives it. `None` if that is too much for one object.
    pub fn new(
        heap: &Heap,
        array: usize,
        hash: usize,
        keys: &[Str],
    ) -> Result<Option<Self>, OutOfMemory> {
        let hash = hash.max(keys.len());
        if Table::inline_size(array, hash.next_power_of_two()) > MAX_SMALL_OBJECT {
            return Ok(None);
        }
        let model = Table::new(heap, array, hash)?;
        for &key in keys {
            model.set_string(heap, key, true.into())?;
        }
        model
            .nodes()
            .iter()
            .filter(|node| !node.slot().is_nil())
            .for_each(|node| node.slot().clear());
        let node_count = if model.has_nodes() { model.nodes().len() } else { 0 };
        let size = Table::inline_size(array, node_count);
        let mut parts = vec![Chunk::default(); size.div_ceil(size_of::<Chunk>()) - HEADER_CHUNKS]
            .into_boxed_slice();
        // SAFETY: both have room for the parts, which follow the model.
        unsafe {
            parts
                .as_mut_ptr()
                .cast::<u8>()
                .copy_from(model.as_ptr().add(1).cast(), size - size_of::<Table>())
        };

        Ok(Some(Self {
            size,
            array_size: array as u32,
            node_count: node_count as u32,
            unused: model.unused.get(),
            parts,
        }))
    }

    /// A new table, if the heap has room at hand. This makes no call.
    #[inline(always)]
    pub fn try_instantiate(&self, heap: &Heap) -> Option<Gc<Table>> {
        heap.try_allocate(self.size, Table::blank).inspect(|&table| self.fill(table))
    }

    pub fn instantiate(&self, heap: &Heap) -> Result<Gc<Table>, OutOfMemory> {
        heap.allocate(self.size, Table::blank()).inspect(|&table| self.fill(table))
    }

    #[inline(always)]
    fn fill(&self, table: Gc<Table>) {
        let parts = table.as_ptr().wrapping_add(1);
        for (index, chunk) in self.parts.iter().enumerate() {
            // SAFETY: the table was allocated with the template's size, rounded up. The volatile
            // write keeps this a loop, which for so few bytes is quicker than a call.
            unsafe { parts.cast::<Chunk>().add(index).write_volatile(*chunk) };
        }
        let slots = parts.cast::<Slot>();
        table.array.set(slots);
        [&table.array_size, &table.border]
            .into_iter()
            .for_each(|field| Cell::set(field, self.array_size));
        if self.node_count > 0 {
            table.nodes.set(slots.wrapping_add(self.array_size as usize).cast());
            table.mask.set(self.node_count - 1);
            table.unused.set(self.unused);
        }
    }
}
