//! Growing and shrinking a table's parts.
//!
//! When a key finds the hash part full, the array part becomes the largest power of two that would
//! be more than half used, and the hash part the smallest that holds the other keys.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};

use super::flag::{HASHES_INTEGERS, IS_RESIZING, OWNS_ARRAY, OWNS_NODES, PRESIZED, SHARED};
use super::{Node, Table};
use crate::core::heap::sampler::{Part, Resize};
use crate::core::heap::{Heap, LONG_WORK_BYTES, OutOfMemory};
use crate::core::object::{Gc, Slot, Tag, Value};

/// The most items in either part: chains are 32-bit distances.
const MAX_PART: usize = 1 << 30;

/// A table that gains one item or field is likely to gain more.
const FIRST_ITEMS: usize = 4;
const FIRST_NODES: usize = 2;

const fn array_bytes(size: usize) -> usize {
    (if size < FIRST_ITEMS { FIRST_ITEMS } else { size }) * size_of::<Slot>()
}

/// How many integer keys lie in each range from one power of two, exclusive, to the next.
#[derive(Default)]
struct KeyCounts {
    ranges: [u32; 31],
    total: usize,
}

impl KeyCounts {
    fn add(&mut self, key: Value) {
        if let Some(index) = key.as_integer().filter(|index| (1..=MAX_PART as i64).contains(index))
        {
            self.ranges[(index as usize).next_power_of_two().ilog2() as usize] += 1;
            self.total += 1;
        }
    }

    fn add_array(&mut self, array: &[Slot]) {
        let mut start = 0;
        for (power, range) in self.ranges.iter_mut().enumerate() {
            if start == array.len() {
                break;
            }
            let end = array.len().min(1 << power);
            let used = array[start..end].iter().filter(|slot| !slot.is_nil()).count();
            *range += used as u32;
            self.total += used;
            start = end;
        }
    }

    /// The size for the array part, and how many keys it takes.
    fn best_array(&self) -> (usize, usize) {
        let (mut best, mut keys) = ((0, 0), 0);
        for (power, &range) in self.ranges.iter().enumerate() {
            let size = 1usize << power;
            if self.total <= size / 2 {
                break;
            }
            keys += range as usize;
            if keys > size / 2 {
                best = (size, keys);
            }
        }
        best
    }
}

fn has_integer_key(node: &Node) -> bool {
    node.key().tag() == Tag::Integer
}

impl Table {
    #[inline(always)]
    pub(super) fn live_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes().iter().filter(|node| !node.slot().is_nil())
    }

    /// Frees the parts of a dead table.
    #[inline(always)]
    pub(in crate::core) fn free_parts(&self, heap: &Heap) {
        if self.has(OWNS_ARRAY | OWNS_NODES) {
            self.free_owned_parts(heap);
        }
    }

    #[inline(never)]
    fn free_owned_parts(&self, heap: &Heap) {
        // SAFETY: owned parts are blocks of these sizes, and the table is dead.
        unsafe {
            if self.has(OWNS_ARRAY) {
                heap.free_block(self.array.get().as_ptr().cast(), array_bytes(self.array().len()));
            }
            if self.has(OWNS_NODES) {
                heap.free_block(self.nodes.get().cast_mut().cast(), size_of_val(self.nodes()));
            }
        }
    }

    /// Moves the parts out of pages that are nearly empty. Every entry keeps its position.
    #[inline(never)]
    pub(in crate::core) fn compact_parts(&self, heap: &Heap) {
        // SAFETY: owned parts are blocks of these sizes, and nothing borrows them across a safepoint.
        unsafe {
            if self.has(OWNS_ARRAY) {
                let (slots, bytes) = (self.array.get().as_ptr(), array_bytes(self.array().len()));
                self.array
                    .set(NonNull::new_unchecked(heap.compact_block(slots.cast(), bytes).cast()));
            }
            if self.has(OWNS_NODES) {
                let (nodes, bytes) = (self.nodes.get().cast_mut(), size_of_val(self.nodes()));
                self.nodes.set(heap.compact_block(nodes.cast(), bytes).cast());
            }
        }
    }

    #[inline(always)]
    fn array_resize(&self) -> Resize {
        self.part_resize(Part::Array, OWNS_ARRAY, array_bytes(self.array().len()))
    }

    #[inline(always)]
    pub(super) fn nodes_resize(&self) -> Resize {
        self.part_resize(Part::Nodes, OWNS_NODES, size_of_val(self.nodes()))
    }

    #[inline(always)]
    fn part_resize(&self, part: Part, owns: u8, bytes: usize) -> Resize {
        // SAFETY: every table is on the heap.
        let owner = unsafe { Gc::from_raw(self) }.erase();
        Resize { owner, part, old_bytes: if self.has(owns) { bytes } else { 0 } }
    }

    /// Grows the array part, when the hash part has no key that would then belong in it.
    #[inline(never)]
    fn extend_array(&self, heap: &Heap, size: usize) -> Result<(), OutOfMemory> {
        if size >= LONG_WORK_BYTES / size_of::<Slot>() {
            if size > MAX_PART {
                return Err(OutOfMemory);
            }
            heap.before_filling(size * size_of::<Slot>());
        }
        let (old, kept) = (self.array.get().as_ptr(), self.array().len());
        // SAFETY: an owned array is a block of this size; any other is copied from.
        unsafe {
            let slots = if self.has(OWNS_ARRAY) && size <= FIRST_ITEMS {
                old
            } else if self.has(OWNS_ARRAY) {
                heap.grow_block(old.cast(), array_bytes(kept), array_bytes(size), || {
                    self.array_resize()
                })?
                .cast()
            } else {
                let slots =
                    heap.allocate_part(array_bytes(size), || self.array_resize())?.cast::<Slot>();
                if kept > 0 {
                    slots.copy_from_nonoverlapping(old, kept);
                }
                slots
            };
            self.adopt_array(slots, kept, size);
        }
        self.set_flag(OWNS_ARRAY, true);
        Ok(())
    }

    /// Stores an entry for which a resize has made room.
    #[inline(always)]
    fn restore(&self, key: Value, value: Value) {
        match key.as_integer().and_then(|index| self.array_slot(index)) {
            Some(slot) => slot.set(value),
            None => self.restore_in_node(key, value),
        }
    }

    #[inline(always)]
    fn restore_in_node(&self, key: Value, value: Value) {
        self.place(key).expect("a resize leaves room for every key").slot().set(value);
    }
}

impl Gc<Table> {
    /// Resizes a table that has no place for `key`, and adds the entry.
    #[inline(always)]
    pub(super) fn grow_for(self, heap: &Heap, key: Value, value: Value) -> Result<(), OutOfMemory> {
        let array = self.array();
        if key.as_integer() != Some(array.len() as i64 + 1)
            || self.may_hash_integers() && self.live_nodes().any(has_integer_key)
            || array.iter().any(Slot::is_nil)
        {
            return self.rehash_for(heap, key, value);
        }
        let index = array.len();
        self.extend_array(heap, (index + 1).next_power_of_two())?;
        self.array()[index].set(value);
        Ok(())
    }

    #[inline(never)]
    fn rehash_for(self, heap: &Heap, key: Value, value: Value) -> Result<(), OutOfMemory> {
        heap.before_filling(self.capacity() * size_of::<Node>());
        let live_nodes = self.live_nodes().count();
        let (mut array_size, mut keys) = (self.array().len(), live_nodes + 1);
        if key.tag() == Tag::Integer
            || self.may_hash_integers() && self.live_nodes().any(has_integer_key)
        {
            let mut counts = KeyCounts::default();
            counts.add_array(self.array());
            keys += counts.total;
            counts.add(key);
            self.live_nodes().for_each(|node| counts.add(node.key()));
            let (size, taken) = counts.best_array();
            (array_size, keys) = (size, keys - taken);
        } else {
            keys = keys.max(FIRST_NODES);
        }
        if self.has_nodes() && live_nodes < self.nodes().len() {
            // Keys come and go. Without headroom, nearly every new one would resize again.
            keys += keys / 4;
        }
        self.resize(heap, array_size, keys)?;
        self.restore(key, value);
        Ok(())
    }

    /// Makes the array part hold at least the keys 1 to `size`.
    pub(in crate::core) fn reserve_array(
        self,
        heap: &Heap,
        size: usize,
    ) -> Result<(), OutOfMemory> {
        if size <= self.array().len() {
            Ok(())
        } else if self.has_nodes() {
            self.resize(heap, size, self.nodes().len())
        } else {
            self.extend_array(heap, size)
        }
    }

    /// `hash` must cover the keys that the array part will not. A failure changes nothing.
    pub(super) fn resize(
        self,
        heap: &Heap,
        array_size: usize,
        hash: usize,
    ) -> Result<(), OutOfMemory> {
        if array_size > MAX_PART || hash > MAX_PART {
            return Err(OutOfMemory);
        }
        let count = if hash == 0 { 0 } else { hash.next_power_of_two() };
        let bytes = count * size_of::<Node>();
        let nodes = if count == 0 {
            heap.offer_part(self.nodes_resize(), 0);
            std::ptr::null_mut()
        } else {
            heap.allocate_part(bytes, || self.nodes_resize())?
        };
        let (old_array, old_nodes, owned) =
            (self.borrow().array(), self.borrow().nodes(), self.owned.get());
        let shrinks = array_size < old_array.len();
        let resized = if shrinks {
            self.shorten_array(heap, array_size)
        } else if array_size > old_array.len() {
            self.extend_array(heap, array_size)
        } else {
            Ok(())
        };
        // SAFETY: `nodes` is a new block for `count` nodes. The old parts are freed, with their own
        // sizes, only after their entries have moved.
        unsafe {
            if resized.is_err() {
                if count > 0 {
                    heap.free_block(nodes, bytes);
                }
                return resized;
            }
            self.set_flag(IS_RESIZING, true);
            compiler_fence(Ordering::Release);
            self.adopt_nodes(nodes.cast(), count);
            self.set_flag(HASHES_INTEGERS | PRESIZED | SHARED, false);
            if shrinks {
                for (index, slot) in old_array.iter().enumerate().skip(array_size) {
                    if !slot.is_nil() {
                        self.restore((index as i64 + 1).into(), slot.get());
                    }
                }
                if owned & OWNS_ARRAY != 0 {
                    heap.free_block(
                        old_array.as_ptr().cast_mut().cast(),
                        array_bytes(old_array.len()),
                    );
                }
            }
            for node in old_nodes.iter().filter(|node| !node.slot().is_nil()) {
                // Saying which kind the usual key is gives it a copy of the code to itself.
                match node.key().as_short_string() {
                    Some(_) => self.restore_in_node(node.key(), node.value()),
                    None => self.restore(node.key(), node.value()),
                }
            }
            compiler_fence(Ordering::Release);
            self.set_flag(OWNS_NODES, count > 0);
            self.set_flag(IS_RESIZING, false);
            if owned & OWNS_NODES != 0 {
                heap.free_block(old_nodes.as_ptr().cast_mut().cast(), size_of_val(old_nodes));
            }
        }
        heap.barrier_back(self);
        Ok(())
    }

    /// Copies the first `size` items to a new array part, and leaves the old one to the caller.
    fn shorten_array(self, heap: &Heap, size: usize) -> Result<(), OutOfMemory> {
        let slots: *mut Slot = if size == 0 {
            heap.offer_part(self.array_resize(), 0);
            NonNull::dangling().as_ptr()
        } else {
            heap.allocate_part(array_bytes(size), || self.array_resize())?.cast()
        };
        // SAFETY: both arrays have at least `size` slots.
        unsafe {
            slots.copy_from_nonoverlapping(self.array.get().as_ptr(), size);
            self.adopt_array(slots, size, size);
        }
        self.set_flag(OWNS_ARRAY, size > 0);
        Ok(())
    }
}

impl Table {
    pub(in crate::core) const LAYOUT: vmtrace_provider::objects::Table =
        vmtrace_provider::objects::Table {
            size: size_of::<Self>(),
            metatable: offset_of!(Self, metatable),
            array: offset_of!(Self, array),
            array_length: offset_of!(Self, array_size),
            nodes: offset_of!(Self, nodes),
            mask: offset_of!(Self, mask),
            flags: offset_of!(Self, owned),
            owns_array: OWNS_ARRAY as usize,
            owns_nodes: OWNS_NODES as usize,
            is_resizing: IS_RESIZING as usize,
            least_array: FIRST_ITEMS,
        };
}
