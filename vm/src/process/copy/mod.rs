//! Copying values between heaps. The sender packs them into a [`Fragment`], which like Erlang's
//! heap fragment belongs to no heap, and the receiver unpacks that. No thread ever touches another
//! process's heap.
//!
//! A fragment is a stream of items. It lists the values themselves, and then the contents of each
//! object in the order in which the objects were first visited. An object is numbered at that
//! visit, and later named by its number, which keeps cycles and shared structure. The walk is
//! breadth first, so neither side recurses and nesting has no limit of its own.

mod modules;
mod pack;
mod path;
mod unpack;

use std::sync::Arc;

pub use modules::{is_loading, require_then};
pub use pack::pack;

use crate::core::{Gc, Table, Tag, Value};
use crate::front::bytecode::Prototype;

/// The first byte of an item. Any lower byte is the [`Tag`] of a value that owns no memory, and its
/// payload follows. Each word below is 8 bytes.
mod item {
    const FIRST: u8 = super::Tag::DeadKey as u8;

    /// An object that was visited before. A word: its number.
    pub const BACK_REFERENCE: u8 = FIRST;
    /// A word of hash and length, then the bytes.
    pub const SHORT_STRING: u8 = FIRST + 1;
    /// A word of length, then the bytes.
    pub const LONG_STRING: u8 = FIRST + 2;
    /// A word with the sizes of both parts. Contents: the array, keys with values, the metatable.
    pub const TABLE: u8 = FIRST + 3;
    /// A word: the index of its prototype. Contents: an `UPVALUE` or `BACK_REFERENCE` for each
    /// upvalue.
    pub const CLOSURE: u8 = FIRST + 4;
    /// A word of 0. Contents: its value.
    pub const UPVALUE: u8 = FIRST + 5;
    /// The receiver's globals. A word of 0.
    pub const GLOBALS: u8 = FIRST + 6;
    /// A word: the index of an [`Import`](super::Import).
    pub const IMPORT: u8 = FIRST + 7;
    /// A `SHORT_STRING` that gets no number.
    pub const UNNUMBERED_STRING: u8 = FIRST + 8;
    /// The whole of an array whose values own no memory and have one tag. A word: that tag. Then
    /// the payloads.
    pub const UNIFORM: u8 = FIRST + 9;
    /// A `TABLE` whose hash part goes node for node, so that no key has to be placed again. It has a
    /// word with its chain, and a key and a value, for each node.
    pub const TABLE_IMAGE: u8 = FIRST + 10;
}

#[derive(Default)]
pub enum Fragment {
    #[default]
    Empty,
    /// One value that owns no memory.
    Scalar(Value),
    Packed {
        items: Box<[u8]>,
        count: u32,
        extras: Option<Box<Extras>>,
    },
}

/// The prototypes and imports of a fragment, which most have none of.
#[derive(Default)]
pub struct Extras {
    prototypes: Vec<Arc<Prototype>>,
    imports: Vec<Import>,
}

/// A module, or a field of one, that the receiver gets from its own `require`.
struct Import {
    names: Box<[u8]>,
    field: Option<Box<[u8]>>,
}

/// How a table is packed.
#[derive(Clone, Copy)]
struct Shape {
    /// The length of the array part, without its last nils.
    array: u32,
    /// The number of other entries, or of nodes in an image.
    hash: u32,
    is_image: bool,
}

impl Shape {
    #[inline]
    fn of(table: Gc<Table>) -> Self {
        // SAFETY: nothing changes the table meanwhile.
        let (array, nodes) = unsafe { table.parts() };
        let last = array.iter().rposition(|slot| !slot.is_nil());
        let (mut entries, mut is_portable) = (0, true);
        for node in nodes {
            let (key, is_live) = (node.key(), !node.slot().is_nil());
            entries += usize::from(is_live);
            // A key that is hashed by its address has another place in another heap.
            let is_placed_alike = key.tag() < Tag::Native || key.as_string().is_some();
            is_portable &= if is_live { is_placed_alike } else { key.is_nil() };
        }
        let is_image = is_portable && entries > nodes.len() / 2;
        let hash = if is_image { nodes.len() } else { entries };
        Self { array: last.map_or(0, |last| last as u32 + 1), hash: hash as u32, is_image }
    }
}

impl Fragment {
    /// The size that probes report, and that the limit applies to.
    #[inline]
    pub fn bytes(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Scalar(_) => size_of::<u64>(),
            Self::Packed { items, .. } => items.len(),
        }
    }

    #[inline]
    pub fn has_imports(&self) -> bool {
        self.extras().is_some_and(|extras| !extras.imports.is_empty())
    }

    #[inline]
    fn extras(&self) -> Option<&Extras> {
        match self {
            Self::Packed { extras, .. } => extras.as_deref(),
            _ => None,
        }
    }
}
