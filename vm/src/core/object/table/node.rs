//! The hash part: nodes, lookups along their chains, and the placing of a new key.

use std::cell::Cell;

use super::{Table, flag};
use crate::core::heap::{Heap, OutOfMemory};
use crate::core::hint::keep_branch;
use crate::core::object::{Gc, Slot, Str, Tag, Value};

/// An entry. It starts as a [`Slot`] does, and keeps the key's tag and the chain in its padding.
#[repr(C)]
#[derive(Clone)]
pub struct Node {
    bits: Cell<u64>,
    tag: Cell<Tag>,
    key_tag: Cell<Tag>,
    /// A bit for each short string whose main position this is, wherever its entry lies. Most
    /// lookups of an absent key, such as a method in an object, end here.
    key_filter: Cell<u16>,
    /// The distance in nodes to the next of the chain; 0 at its end.
    next: Cell<i32>,
    key_bits: Cell<u64>,
}

struct SharedNode(Node);

// SAFETY: the node is only read. No key matches it, and `place` never uses it.
unsafe impl Sync for SharedNode {}

/// The hash part of every table that has none.
static NO_NODES: SharedNode = SharedNode(Node::unused());

/// The bit of a short string in [`Node::key_filter`].
#[inline(always)]
fn filter_bit(key: Str) -> u32 {
    1 << (key.short_hash() >> 28)
}

/// A hash that depends on every bit.
#[inline(always)]
fn scramble(bits: u64) -> u32 {
    ((bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

impl Node {
    pub(super) const fn unused() -> Self {
        Self {
            bits: Cell::new(0),
            tag: Cell::new(Tag::Nil),
            key_tag: Cell::new(Tag::Nil),
            key_filter: Cell::new(0),
            next: Cell::new(0),
            key_bits: Cell::new(0),
        }
    }

    pub(super) fn none() -> *const Self {
        &raw const NO_NODES.0
    }

    #[inline(always)]
    pub fn slot(&self) -> &Slot {
        // SAFETY: the layouts agree, and a slot's methods leave its padding alone.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    #[inline(always)]
    pub fn value(&self) -> Value {
        self.slot().get()
    }

    #[inline(always)]
    pub fn key(&self) -> Value {
        // SAFETY: the two were stored together.
        unsafe { Value::from_parts(self.key_tag.get(), self.key_bits.get()) }
    }

    /// Whether the key is the short string `key`, whatever the value.
    #[inline(always)]
    pub(in crate::core) fn has_key(&self, key: Str) -> bool {
        self.key_bits.get() == key.as_ptr() as u64 && self.key_tag.get() == Tag::ShortString
    }

    /// The value, if the key is the short string `key` and the value is not nil.
    #[inline(always)]
    pub(in crate::core) fn value_of(&self, key: Str) -> Option<Value> {
        if self.has_key(key) && !self.slot().is_nil() { Some(self.value()) } else { None }
    }

    #[inline(always)]
    pub(super) fn has_identical_key(&self, key: Value) -> bool {
        self.key_tag.get() == key.tag() && self.key_bits.get() == key.bits()
    }

    /// The node's link and key filter, in one word.
    #[inline(always)]
    pub fn chain(&self) -> u64 {
        u64::from(self.next.get() as u32) << 32 | u64::from(self.key_filter.get())
    }

    /// Makes this node of a new table like one of another, with no barrier.
    ///
    /// # Safety
    /// Before the table is used, all its nodes are restored, in order, from one hash part of the
    /// same size whose keys have the same main positions.
    #[inline(always)]
    pub unsafe fn restore(&self, chain: u64, key: Value, value: Value) {
        self.next.set((chain >> 32) as i32);
        self.key_filter.set(chain as u16);
        self.key_tag.set(key.tag());
        self.key_bits.set(key.bits());
        self.slot().set(value);
    }

    /// Lets the collector free the key of an entry whose value is nil.
    #[inline(always)]
    pub(in crate::core) fn release_key(&self) {
        if self.key_tag.get() >= Tag::Table {
            self.key_tag.set(Tag::DeadKey);
        }
    }

    #[inline(always)]
    fn next(&self) -> Option<&Self> {
        let distance = self.next.get();
        if distance == 0 {
            return None;
        }
        keep_branch();
        // SAFETY: a chain stays within the hash part.
        Some(unsafe { &*std::ptr::from_ref(self).offset(distance as isize) })
    }

    #[inline(always)]
    fn link(&self, next: Option<&Self>) {
        // SAFETY: both nodes are in one hash part.
        self.next.set(
            next.map_or(0, |next| unsafe { std::ptr::from_ref(next).offset_from(self) } as i32),
        );
    }

    #[inline(always)]
    fn find(&self, matches: impl Fn(&Self) -> bool) -> Option<&Self> {
        let mut node = self;
        while !matches(node) {
            node = node.next()?;
        }
        Some(node)
    }
}

impl Table {
    #[inline(always)]
    pub(in crate::core) fn has_nodes(&self) -> bool {
        self.nodes.get() != Node::none()
    }

    /// The node that `hash` selects. Any number will do, which makes a stale hint harmless.
    #[inline(always)]
    pub(in crate::core) fn node_at(&self, hash: u32) -> &Node {
        // SAFETY: the mask keeps the index in range.
        unsafe { &*self.nodes.get().add((hash & self.mask.get()) as usize) }
    }

    #[inline(always)]
    pub(super) fn index_of(&self, node: &Node) -> usize {
        // SAFETY: the node is one of this table's.
        unsafe { std::ptr::from_ref(node).offset_from_unsigned(self.nodes.get()) }
    }

    /// A number that makes [`node_at`](Self::node_at) give `node`, which holds `key`. The bits above
    /// the mask are the hash's, so the hint is also a fair guess in a larger table.
    #[inline(always)]
    pub(in crate::core) fn hint_for(&self, node: &Node, key: Str) -> u32 {
        self.index_of(node) as u32 | (key.short_hash() & !self.mask.get())
    }

    #[inline(always)]
    fn integer_position(&self, key: i64) -> &Node {
        let modulus = self.mask.get() | 1;
        self.node_at(match u32::try_from(key) {
            Ok(small) => small % modulus,
            Err(_) => (key as u64 % u64::from(modulus)) as u32,
        })
    }

    /// Objects that were made in a row get nodes in a row. Their addresses are mostly a multiple of
    /// 2 or 3 apart, and the modulus has neither factor.
    #[inline(always)]
    fn object_position(&self, key: Value) -> &Node {
        self.node_at((key.bits() >> 4) as u32 % (self.mask.get().max(7) - 2))
    }

    /// Floats that lie 1 apart get nodes in a row, as integers do.
    #[inline(always)]
    fn float_position(&self, key: f64) -> &Node {
        let whole = key as i64;
        let hash =
            scramble((key - whole as f64).to_bits()).wrapping_add((whole ^ whole >> 32) as u32);
        self.node_at(hash % (self.mask.get() | 1))
    }

    #[inline(always)]
    fn main_position(&self, key: Value) -> &Node {
        if let Some(string) = key.as_short_string() {
            return self.node_at(string.short_hash());
        }
        match key.tag() {
            Tag::LongString => self.node_at(key.as_string().map_or(0, Str::hash)),
            Tag::Integer => self.integer_position(key.bits() as i64),
            Tag::Nil | Tag::False => self.node_at(0),
            Tag::True => self.node_at(1),
            _ if key.is_hashed_by_address() => self.object_position(key),
            Tag::Float => self.float_position(f64::from_bits(key.bits())),
            _ => self.node_at(scramble(key.bits())),
        }
    }

    #[inline(always)]
    pub(in crate::core) fn find_short(&self, key: Str) -> Option<&Node> {
        self.node_at(key.short_hash()).find(|node| node.has_key(key))
    }

    /// True for most short strings that are not keys, and for none that is.
    #[inline(always)]
    pub(in crate::core) fn surely_lacks(&self, key: Str) -> bool {
        u32::from(self.node_at(key.short_hash()).key_filter.get()) & filter_bit(key) == 0
    }

    #[inline(always)]
    pub(in crate::core) fn find_integer(&self, key: i64) -> Option<&Node> {
        if !self.may_hash_integers() {
            return None;
        }
        self.integer_position(key).find(|node| node.has_identical_key(key.into()))
    }

    /// Finds a key that [is hashed by its address](Value::is_hashed_by_address).
    #[inline(always)]
    pub(in crate::core) fn find_object(&self, key: Value) -> Option<&Node> {
        self.object_position(key).find(|node| node.has_identical_key(key))
    }

    /// Finds a normalised key of any type.
    #[inline(never)]
    pub(super) fn find_other(&self, key: Value) -> Option<&Node> {
        if let Some(string) = key.as_string().filter(|string| !string.is_short()) {
            let hash = string.hash();
            return self.node_at(hash).find(|node| {
                node.has_identical_key(key)
                    || node.key().as_string().is_some_and(|other| {
                        other.hash() == hash && other.bytes() == string.bytes()
                    })
            });
        }
        match key.tag() {
            Tag::Nil => None,
            Tag::False | Tag::True => {
                self.main_position(key).find(|node| node.key_tag.get() == key.tag())
            }
            // No key is NaN or a zero, so equal floats have the same bits.
            _ => self.main_position(key).find(|node| node.has_identical_key(key)),
        }
    }

    /// A traversal may go on from a key that was removed, and then released by the collector.
    pub(super) fn find_even_dead(&self, key: Value) -> Option<&Node> {
        self.find_other(key).or_else(|| {
            key.as_object()?;
            self.main_position(key).find(|node| {
                node.key_tag.get() == Tag::DeadKey && node.key_bits.get() == key.bits()
            })
        })
    }

    #[inline(always)]
    fn take_unused(&self) -> Option<&Node> {
        loop {
            self.unused.set(self.unused.get().checked_sub(1)?);
            let node = self.node_at(self.unused.get());
            if node.key_tag.get() == Tag::Nil {
                return Some(node);
            }
        }
    }

    /// Gives a node to a key that has none. `None` if the hash part is full.
    #[inline(always)]
    pub(super) fn place(&self, key: Value) -> Option<&Node> {
        let main = self.main_position(key);
        let mut node = main;
        if !node.slot().is_nil() || !self.has_nodes() {
            let spare = self.take_unused()?;
            let home = self.main_position(node.key());
            if std::ptr::eq(home, node) {
                spare.link(node.next());
                node.link(Some(spare));
                node = spare;
            } else {
                // The occupant belongs to another chain, and moves to the spare node.
                let before =
                    home.find(|other| other.next().is_some_and(|next| std::ptr::eq(next, node)))?;
                before.link(Some(spare));
                spare.slot().set(node.value());
                spare.key_tag.set(node.key_tag.get());
                spare.key_bits.set(node.key_bits.get());
                spare.link(node.next());
                node.link(None);
            }
        }
        if let Some(key) = key.as_short_string() {
            main.key_filter.set(main.key_filter.get() | filter_bit(key) as u16);
        } else if key.tag() == Tag::Integer {
            self.set_flag(flag::HASHES_INTEGERS, true);
        }
        node.key_tag.set(key.tag());
        node.key_bits.set(key.bits());
        Some(node)
    }
}

impl Gc<Table> {
    /// Adds a valid, normalised key that has no place in the table.
    #[inline(never)]
    pub(in crate::core) fn insert(
        self,
        heap: &Heap,
        key: Value,
        value: Value,
    ) -> Result<(), OutOfMemory> {
        self.insert_inline(heap, key, value)
    }

    /// As [`insert`](Self::insert), for a short string.
    #[inline(never)]
    pub(in crate::core) fn insert_short(
        self,
        heap: &Heap,
        key: Str,
        value: Value,
    ) -> Result<(), OutOfMemory> {
        // SAFETY: the key is a short string.
        self.insert_inline(
            heap,
            unsafe { Value::from_parts(Tag::ShortString, key.as_ptr() as u64) },
            value,
        )
    }

    #[inline(always)]
    fn insert_inline(self, heap: &Heap, key: Value, value: Value) -> Result<(), OutOfMemory> {
        if value.is_nil() {
            return Ok(());
        }
        self.unshare(heap)?;
        // An item goes to the array part, as it would if the table had no nodes to spare.
        let is_appended = key.as_integer() == Some(self.array().len() as i64 + 1)
            && (self.has(flag::PRESIZED) || !self.has_nodes());
        match if is_appended { None } else { self.place(key) } {
            Some(node) => node.slot().set(value),
            None => self.grow_for(heap, key, value)?,
        }
        self.forget_events();
        heap.barrier_back(self);
        Ok(())
    }
}

impl Node {
    pub(in crate::core) const LAYOUT: vmtrace_provider::objects::Node =
        vmtrace_provider::objects::Node {
            size: size_of::<Self>(),
            key: std::mem::offset_of!(Self, key_bits),
            key_tag: std::mem::offset_of!(Self, key_tag),
        };
}
