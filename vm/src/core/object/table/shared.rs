//! Hash parts that all heaps share, until a table that has one is first changed.
//!
//! The standard libraries are most of a new heap, and few programs change them. Every store into a
//! node must first test [`Table::is_shared`]. The collector need not: it writes only to nodes whose
//! key or value can die, and these have none.

use std::sync::OnceLock;

use super::{Node, Table, flag};
use crate::core::heap::{Heap, IMMORTAL, OutOfMemory};
use crate::core::object::{Gc, Value};

/// The fields of one kind of table, once the first has been made.
pub struct SharedFields(OnceLock<Image>);

struct Image {
    nodes: Box<[Node]>,
    unused: u32,
}

// SAFETY: the nodes are only read, and refer to no heap.
unsafe impl Send for Image {}
// SAFETY: as above.
unsafe impl Sync for Image {}

fn belongs_to_no_heap(value: Value) -> bool {
    value.as_object().is_none_or(|object| object.color.get() == IMMORTAL)
}

impl SharedFields {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// A new table with the fields that `build` gives. Only the first call runs that, provided that
    /// the fields belong to no heap.
    pub(in crate::core) fn table<E: From<OutOfMemory>>(
        &'static self,
        heap: &Heap,
        build: impl FnOnce() -> Result<Gc<Table>, E>,
    ) -> Result<Gc<Table>, E> {
        let Some(image) = self.0.get() else {
            return build().inspect(|&model| self.learn(&model));
        };
        let table = Table::new(heap, 0, 0)?;
        table.nodes.set(image.nodes.as_ptr());
        table.mask.set(image.nodes.len() as u32 - 1);
        table.unused.set(image.unused);
        table.set_flag(flag::SHARED, true);
        Ok(table)
    }

    fn learn(&self, model: &Table) {
        let is_shareable = |node: &Node| {
            let key = node.key();
            (key.is_nil() || key.as_short_string().is_some() && !node.slot().is_nil())
                && [key, node.value()].into_iter().all(belongs_to_no_heap)
        };
        let can_share = model.array().is_empty() && model.nodes().iter().all(is_shareable);
        debug_assert!(can_share, "a shared table has a field that is not among the shared names");
        let mut nodes = Vec::new();
        if can_share && nodes.try_reserve_exact(model.nodes().len()).is_ok() {
            nodes.extend_from_slice(model.nodes());
            self.0.get_or_init(|| Image { nodes: nodes.into(), unused: model.unused.get() });
        }
    }
}

impl Table {
    #[inline(always)]
    pub(in crate::core) fn is_shared(&self) -> bool {
        self.has(flag::SHARED)
    }

    /// Gives the table a hash part of its own, with every entry in the same place.
    #[inline(always)]
    pub(super) fn unshare(&self, heap: &Heap) -> Result<(), OutOfMemory> {
        if self.is_shared() { self.copy_shared_nodes(heap) } else { Ok(()) }
    }

    #[cold]
    fn copy_shared_nodes(&self, heap: &Heap) -> Result<(), OutOfMemory> {
        let shared = self.nodes();
        let own = heap.allocate_part(size_of_val(shared), || self.nodes_resize())?.cast::<Node>();
        // SAFETY: the block is new, and has that size.
        unsafe { own.copy_from_nonoverlapping(shared.as_ptr(), shared.len()) };
        self.nodes.set(own);
        self.set_flag(flag::SHARED, false);
        self.set_flag(flag::OWNS_NODES, true);
        Ok(())
    }
}
