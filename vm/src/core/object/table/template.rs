//! Templates: ready-made empty tables, in which the expected keys already have their nodes.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::{Table, flag};
use crate::core::heap::{Heap, MAX_SMALL_OBJECT, OutOfMemory};
use crate::core::object::{Gc, Slot, Str};

type Chunk = MaybeUninit<[u64; 2]>;

const TABLE_CHUNKS: usize = size_of::<Table>() / size_of::<Chunk>();

/// The image of a table with inline parts. It is outside the heap: its owner keeps the keys alive.
pub struct Template {
    image: Box<[Chunk]>,
    /// Where the nodes start in the image, in bytes; 0 if there are none.
    nodes_offset: usize,
}

impl Template {
    /// Whether a table with such room, as [`Table::new`] gives it, can have a template.
    pub fn fits(array: usize, hash: usize) -> bool {
        let nodes = if hash == 0 { 0 } else { hash.next_power_of_two() };
        Table::inline_size(array, nodes) <= MAX_SMALL_OBJECT
    }

    /// A template with the room that a constructor asks for, and with nodes for `keys`. It must fit.
    pub fn new(heap: &Heap, array: usize, hash: usize, keys: &[Str]) -> Result<Self, OutOfMemory> {
        assert!(Self::fits(array, hash.max(keys.len())));
        let model = Table::new(heap, array, hash.max(keys.len()))?;
        for &key in keys {
            model.set_string(heap, key, true.into())?;
        }
        model.live_nodes().for_each(|node| node.slot().clear());
        model.set_flag(flag::HASHES_INTEGERS, false);
        model.set_flag(flag::PRESIZED, keys.len() > hash);
        let node_count = if model.has_nodes() { model.nodes().len() } else { 0 };
        let chunks = Table::inline_size(array, node_count).div_ceil(size_of::<Chunk>());
        let mut image = vec![Chunk::uninit(); chunks].into_boxed_slice();
        let size = Table::inline_size(array, node_count);
        // SAFETY: the model has that size, and the image at least as much.
        unsafe { image.as_mut_ptr().cast::<u8>().copy_from(model.as_ptr().cast(), size) };
        let nodes_offset = if node_count > 0 { Table::inline_size(array, 0) } else { 0 };
        Ok(Self { image, nodes_offset })
    }

    #[inline(always)]
    fn size(&self) -> usize {
        usize::from(self.image.len() as u8) * size_of::<Chunk>()
    }

    #[inline(always)]
    fn table(&self) -> Table {
        // SAFETY: the image starts with a new table.
        unsafe { self.image.as_ptr().cast::<Table>().read() }
    }

    /// A new table, if the heap has a free cell for it. This makes no call.
    #[inline(always)]
    pub fn try_instantiate(&self, heap: &Heap) -> Option<Gc<Table>> {
        heap.try_allocate(self.size(), || self.table()).inspect(|&table| self.fill(table))
    }

    #[inline(never)]
    pub fn instantiate(&self, heap: &Heap) -> Result<Gc<Table>, OutOfMemory> {
        heap.allocate(self.size(), self.table()).inspect(|&table| self.fill(table))
    }

    #[inline(always)]
    fn fill(&self, table: Gc<Table>) {
        let start = table.as_ptr();
        // SAFETY: the table was allocated with the image's size.
        unsafe {
            for (index, chunk) in self.image.iter().enumerate().skip(TABLE_CHUNKS) {
                start.cast::<Chunk>().add(index).copy_from_nonoverlapping(chunk, 1);
                // For so few bytes, this loop is quicker than the call that it would become.
                std::hint::black_box(());
            }
            table.array.set(NonNull::new_unchecked(start.add(1).cast::<Slot>()));
            if self.nodes_offset > 0 {
                table.nodes.set(start.byte_add(self.nodes_offset).cast());
            }
        }
    }
}

impl Table {
    /// Whether a template gave the table nodes that its constructor did not ask for.
    #[inline(always)]
    pub(in crate::core) fn is_presized(&self) -> bool {
        self.has(flag::PRESIZED)
    }

    /// The size of the vacant nodes, if they are three in four or more, and otherwise 0.
    pub(in crate::core) fn sparse_bytes(&self) -> usize {
        let (all, used) = (self.nodes().len(), self.live_nodes().count());
        if used * 4 <= all { (all - used) * size_of::<super::Node>() } else { 0 }
    }
}
