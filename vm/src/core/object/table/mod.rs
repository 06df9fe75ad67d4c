//! Tables: an array part for the keys 1 to n, and a hash part for the rest.
//!
//! The hash part is a chained scatter table with Brent's variation: a key that is not in its main
//! position collides with one that is, so lookups stay short even when every node is taken.
//! Removing a key only sets its value to nil, which keeps chains and traversals whole.
//!
//! The sizes of the parts and the hash of integers follow PUC Lua, because programs depend, by
//! accident, on the order of sparse arrays and the length of arrays with holes.
//!
//! A small constructor's parts lie in the same allocation as the table, until they are outgrown.

mod create;
mod length;
mod metatable;
mod node;
mod resize;
mod shared;
mod template;

use std::cell::Cell;
use std::ptr::NonNull;

pub use node::Node;
pub use shared::SharedFields;
pub use template::Template;

use super::{Gc, Header, Slot, Str, Tag, Value};
use crate::core::heap::{Heap, OutOfMemory};
use crate::core::hint::keep_branch;
use crate::front::number;

#[repr(C)]
pub struct Table {
    header: Header,
    /// The number of nodes, less one.
    mask: Cell<u32>,
    /// The array part. While that is empty, see `has_parent`.
    array: Cell<NonNull<Slot>>,
    array_size: Cell<u32>,
    /// Nodes from this index up have all been used.
    unused: Cell<u32>,
    nodes: Cell<*const Node>,
    metatable: Cell<Option<Gc<Table>>>,
    /// Where the length was last found; at most `array_size`.
    pub(in crate::core) border: Cell<u32>,
    /// As a metatable: a bit for each frequent event that it is known not to have.
    absent_events: Cell<u8>,
    /// As a metatable: its `__index` is known to be a table, whose address is in `array`.
    has_parent: Cell<bool>,
    /// The [`flag`]s.
    owned: Cell<u8>,
}

const _: () = assert!(size_of::<Table>() == 48);

mod flag {
    /// The array part, or the hash part, is a block of its own, to be freed.
    pub const OWNS_ARRAY: u8 = 1;
    pub const OWNS_NODES: u8 = 2;
    /// The hash part may have an integer as a key.
    pub const HASHES_INTEGERS: u8 = 4;
    /// The hash part has room that the program did not ask for, as a template expects more fields.
    pub const PRESIZED: u8 = 8;
    /// Entries are moving to a new hash part, so a tracer that reads the table must try again.
    pub const IS_RESIZING: u8 = 128;
    /// The hash part is one that all heaps share, and must not be written to.
    pub const SHARED: u8 = 16;
}

/// Why a store failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyError {
    Nil,
    NotANumber,
    OutOfMemory,
}

impl From<OutOfMemory> for KeyError {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

/// A float with an integer's value is the same key as that integer.
#[inline(always)]
fn normalize(key: Value) -> Value {
    key.as_float().and_then(number::float_to_integer).map_or(key, Value::from)
}

impl Table {
    #[inline(always)]
    fn has(&self, flag: u8) -> bool {
        self.owned.get() & flag != 0
    }

    #[inline(always)]
    fn set_flag(&self, flag: u8, is_set: bool) {
        self.owned.set(self.owned.get() & !flag | if is_set { flag } else { 0 });
    }

    /// False if the array part has all the integer keys.
    #[inline(always)]
    pub(in crate::core) fn may_hash_integers(&self) -> bool {
        self.has(flag::HASHES_INTEGERS)
    }

    /// The array part. Storing into it directly needs [`Gc::<Table>::barrier_back`] afterwards.
    #[inline(always)]
    pub(in crate::core) fn array(&self) -> &[Slot] {
        // SAFETY: the array has that many slots, and is dangling but aligned when empty.
        unsafe {
            std::slice::from_raw_parts(self.array.get().as_ptr(), self.array_size.get() as usize)
        }
    }

    #[inline(always)]
    pub(in crate::core) fn nodes(&self) -> &[Node] {
        // SAFETY: there are always `mask + 1` nodes.
        unsafe { std::slice::from_raw_parts(self.nodes.get(), self.mask.get() as usize + 1) }
    }

    /// The array part and the hash part, for code that copies a whole table.
    ///
    /// # Safety
    /// The table gains no key, and is not collected, while either slice lives.
    #[inline(always)]
    pub unsafe fn parts<'a>(&self) -> (&'a [Slot], &'a [Node]) {
        // SAFETY: the caller's promise.
        unsafe { (&*std::ptr::from_ref(self.array()), &*std::ptr::from_ref(self.nodes())) }
    }

    /// How many vacant slots `next` goes through after `key`, up to `most`.
    pub(in crate::core) fn gap_after(&self, key: Value, most: usize) -> usize {
        let Some(position) = self.position_after(key) else { return 0 };
        let array = self.array().get(position..).unwrap_or_default();
        let nodes =
            self.nodes().get(position.saturating_sub(self.array().len())..).unwrap_or_default();
        let slots = array.iter().chain(nodes.iter().map(Node::slot));
        slots.take_while(|slot| slot.is_nil()).take(most).count()
    }

    #[inline(always)]
    pub fn metatable(&self) -> Option<Gc<Table>> {
        self.metatable.get()
    }

    /// The slot of `key` in the array part.
    #[inline(always)]
    pub(in crate::core) fn array_slot(&self, key: i64) -> Option<&Slot> {
        let index = (key as usize).wrapping_sub(1);
        if index >= self.array_size.get() as usize {
            return None;
        }
        keep_branch();
        // SAFETY: the index is in range.
        Some(unsafe { self.array.get().add(index).as_ref() })
    }

    #[inline(always)]
    pub fn get_integer(&self, key: i64) -> Value {
        match self.array_slot(key) {
            Some(slot) => slot.get(),
            None => self.find_integer(key).map_or(Value::NIL, Node::value),
        }
    }

    /// `key` must be a short string; any other gives nil.
    #[inline(always)]
    pub fn get_short(&self, key: Str) -> Value {
        self.find_short(key).map_or(Value::NIL, Node::value)
    }

    #[inline]
    pub fn get(&self, key: Value) -> Value {
        self.slot(key).map_or(Value::NIL, Slot::get)
    }

    /// The slot of `key`, if it has one. Its value may be nil.
    #[inline]
    pub(in crate::core) fn slot(&self, key: Value) -> Option<&Slot> {
        if let Some(string) = key.as_short_string() {
            return self.find_short(string).map(Node::slot);
        }
        if key.is_hashed_by_address() {
            return self.find_object(key).map(Node::slot);
        }
        match normalize(key).as_integer() {
            Some(index) => {
                self.array_slot(index).or_else(|| self.find_integer(index).map(Node::slot))
            }
            None => self.find_other(key).map(Node::slot),
        }
    }

    /// The first entry at `position` or after it, and the position that follows that entry.
    /// Positions count from 0 through the array part and then the nodes.
    #[inline(always)]
    pub(in crate::core) fn entry_from(&self, mut position: usize) -> Option<(Value, Value, usize)> {
        let array = self.array();
        while let Some(slot) = array.get(position) {
            position += 1;
            if !slot.is_nil() {
                return Some((Value::from(position as i64), slot.get(), position));
            }
        }
        while let Some(node) = self.nodes().get(position - array.len()) {
            position += 1;
            if !node.slot().is_nil() {
                return Some((node.key(), node.value(), position));
            }
        }
        None
    }

    /// The position that follows `key`, which is 0 for nil. `None` if the table never had the key.
    pub(in crate::core) fn position_after(&self, key: Value) -> Option<usize> {
        if let Some(node) = key.as_short_string().and_then(|key| self.find_short(key)) {
            return Some(self.array().len() + self.index_of(node) + 1);
        }
        let key = normalize(key);
        match key.as_integer() {
            Some(index) if self.array_slot(index).is_some() => Some(index as usize),
            _ if key.is_nil() => Some(0),
            _ => Some(self.array().len() + self.index_of(self.find_even_dead(key)?) + 1),
        }
    }

    /// Whether `position` is known to follow `key`. It checks a position that was kept.
    #[inline(always)]
    pub(in crate::core) fn is_position_after(&self, position: usize, key: Value) -> bool {
        match position.checked_sub(self.array().len() + 1) {
            Some(index) => self.nodes().get(index).is_some_and(|node| node.has_identical_key(key)),
            None if position == 0 => key.is_nil(),
            None => key.as_integer() == Some(position as i64),
        }
    }

    /// All entries, in the order of `next`.
    pub fn entries(&self) -> impl Iterator<Item = (Value, Value)> {
        let mut position = 0;
        std::iter::from_fn(move || {
            let (key, value, next) = self.entry_from(position)?;
            position = next;
            Some((key, value))
        })
    }
}

impl Gc<Table> {
    /// Stores without metamethods.
    #[inline]
    pub fn set(self, heap: &Heap, key: Value, value: Value) -> Result<(), KeyError> {
        self.unshare(heap)?;
        if let Some(slot) = self.slot(key) {
            slot.set(value);
            self.forget_events();
            heap.barrier(self, value);
            return Ok(());
        }
        match key.tag() {
            Tag::Nil => Err(KeyError::Nil),
            Tag::Float if key.as_float().is_some_and(f64::is_nan) => Err(KeyError::NotANumber),
            _ => Ok(self.insert(heap, normalize(key), value)?),
        }
    }

    #[inline]
    pub fn set_integer(self, heap: &Heap, key: i64, value: Value) -> Result<(), OutOfMemory> {
        match self.array_slot(key).or_else(|| self.find_integer(key).map(Node::slot)) {
            Some(slot) => {
                slot.set(value);
                heap.barrier(self, value);
                Ok(())
            }
            None => self.insert(heap, key.into(), value),
        }
    }

    pub(in crate::core) fn set_string(
        self,
        heap: &Heap,
        key: Str,
        value: Value,
    ) -> Result<(), OutOfMemory> {
        self.set(heap, key.into(), value).map_err(|_| OutOfMemory)
    }

    /// Stores `items` at the keys that follow `stored`, in the array part.
    #[inline(never)]
    pub(in crate::core) fn set_list(
        self,
        heap: &Heap,
        stored: usize,
        items: &[Slot],
    ) -> Result<(), OutOfMemory> {
        self.reserve_array(heap, stored + items.len())?;
        self.array()[stored..].iter().zip(items).for_each(|(slot, item)| slot.set(item.get()));
        self.barrier_back(heap);
        Ok(())
    }

    /// Sets the metatable without registering a finalizer, which `Lua::set_metatable` does.
    #[inline]
    pub fn set_raw_metatable(self, heap: &Heap, metatable: Option<Gc<Table>>) {
        self.metatable.set(metatable);
        heap.barrier(self, metatable.into());
    }

    /// Copies `items` into the array part from `offset` on. They may overlap their destination.
    #[inline]
    pub(in crate::core) fn copy_into_array(self, heap: &Heap, offset: usize, items: &[Slot]) {
        let target = &self.array()[offset..][..items.len()];
        // SAFETY: both are as long, and slots change through shared references.
        unsafe { items.as_ptr().copy_to(target.as_ptr().cast_mut(), items.len()) };
        self.barrier_back(heap);
    }

    /// Sorts the first `count` items of the array part by a function of their payloads alone.
    pub(in crate::core) fn sort_array(
        self,
        heap: &Heap,
        count: usize,
        key: impl Fn(u64) -> i64 + Send,
    ) {
        let slots = &self.array()[..count];
        // SAFETY: a slot is laid out as a value and changes through shared references. Nothing else
        // looks at them meanwhile: `key` is `Send`, so it holds nothing of a heap.
        let items = unsafe {
            std::slice::from_raw_parts_mut(slots.as_ptr().cast::<Value>().cast_mut(), count)
        };
        items.sort_unstable_by_key(|item| key(item.bits()));
        self.barrier_back(heap);
    }

    /// The barrier for any number of direct stores into [`Table::array`].
    #[inline]
    pub(in crate::core) fn barrier_back(self, heap: &Heap) {
        heap.barrier_back(self);
    }
}
