//! Strings: immutable bytes, followed by a NUL for C's sake.
//!
//! Short strings are interned, so equal ones are the same object. Long ones are compared by
//! content, and hashed only when they are first used as a key.

use std::cell::Cell;
use std::ffi::c_char;
use std::hash::{BuildHasher, Hasher};
use std::mem::offset_of;
use std::sync::LazyLock;

use vmtrace_provider::objects;

use super::{Gc, Header, Kind, trailing};

pub type Str = Gc<LuaString>;

#[repr(C)]
pub struct LuaString {
    header: Header,
    /// The hash of the bytes, or 0 in a long string that has not been hashed yet.
    hash: Cell<u32>,
    length: usize,
}

impl LuaString {
    /// The longest string that is interned. Scripts can see it through `%p`, so it is PUC Lua's.
    pub const MAX_SHORT: usize = 40;

    #[cfg(feature = "probes")]
    pub(in crate::core) const LENGTH_OFFSET: usize = std::mem::offset_of!(Self, length);

    pub(in crate::core) const fn new(kind: Kind, hash: u32, length: usize) -> Self {
        Self { header: Header::new(kind), hash: Cell::new(hash), length }
    }

    /// The size of the object that holds `length` bytes.
    #[inline(always)]
    pub(in crate::core) const fn size_for(length: usize) -> usize {
        length.saturating_add(size_of::<Self>() + 1)
    }

    /// A hash under a seed that is random for each run, so that input cannot be made to collide.
    #[inline]
    pub(in crate::core) fn hash_bytes(bytes: &[u8]) -> u32 {
        static SEED: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);
        let mut hasher = SEED.build_hasher();
        hasher.write(bytes);
        let hash = hasher.finish();
        (hash ^ (hash >> 32)) as u32
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline(always)]
    pub fn is_short(&self) -> bool {
        self.header.kind == Kind::ShortString
    }

    /// The hash of a short string.
    #[inline(always)]
    pub fn short_hash(&self) -> u32 {
        self.hash.get()
    }
}

impl Str {
    #[inline(always)]
    pub fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the bytes follow the object.
        unsafe { trailing(self.borrow(), self.length) }
    }

    /// The bytes, which a NUL follows.
    #[inline(always)]
    pub fn as_c_pointer(self) -> *const c_char {
        self.bytes().as_ptr().cast()
    }

    pub fn hash(self) -> u32 {
        if self.hash.get() == 0 && !self.is_short() {
            self.hash.set(LuaString::hash_bytes(self.bytes()));
        }
        self.hash.get()
    }
}

impl LuaString {
    pub(in crate::core) const LAYOUT: objects::String =
        objects::String { size: size_of::<Self>(), length: offset_of!(Self, length) };
}
