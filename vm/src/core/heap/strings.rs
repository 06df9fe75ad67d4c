//! Making strings, and the table that interns the short ones.

use std::cell::{Cell, OnceCell, UnsafeCell};
use std::mem::MaybeUninit;

use hashbrown::HashTable;

use super::names::NAMES;
use super::{Heap, OutOfMemory, Phase};
use crate::core::object::{Kind, LuaString, Str};
use crate::front::short_bytes;

/// With more strings of its own than this, a heap lists the shared names beside them, so that one
/// search finds either kind.
const FEW_STRINGS: usize = 56;

/// The size of the largest string in a page. Strings come in every size, and `malloc` makes better
/// use of the gaps between long survivors.
const LARGEST_IN_PAGE: usize = 160;

/// Holds every short string of the heap, weakly: sweeping one removes it.
#[derive(Default)]
pub struct Interner {
    table: UnsafeCell<HashTable<Str>>,
    lists_names: Cell<bool>,
    /// Some of the strings of one byte, by that byte. Only a process that takes text apart has it.
    single_bytes: OnceCell<Box<[Cell<Option<Str>>; 256]>>,
}

/// The table wants 64 bits, and uses the highest as well as the lowest.
#[inline(always)]
pub(super) fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

pub(super) fn rehash(string: &Str) -> u64 {
    widen(string.short_hash())
}

impl Interner {
    #[inline(always)]
    fn with<T>(&self, action: impl FnOnce(&mut HashTable<Str>) -> T) -> T {
        // SAFETY: no action in this file comes back here.
        action(unsafe { &mut *self.table.get() })
    }

    #[inline]
    pub fn remove(&self, string: Str) {
        if let (&[byte], Some(single_bytes)) = (string.bytes(), self.single_bytes.get()) {
            single_bytes[usize::from(byte)].set(None);
        }
        self.with(|table| {
            if let Ok(entry) = table.find_entry(rehash(&string), |&other| other == string) {
                entry.remove();
            }
        });
    }

    /// The shared name of `bytes`, which the table does not list.
    #[inline(never)]
    fn find_name(&self, bytes: &[u8], hash: u32) -> Option<Str> {
        self.with(|table| {
            if table.len() >= FEW_STRINGS && table.try_reserve(NAMES.all().len(), rehash).is_ok() {
                NAMES.all().for_each(|name| _ = table.insert_unique(rehash(&name), name, rehash));
                self.lists_names.set(true);
            }
        });
        NAMES.find(bytes, hash)
    }

    pub fn shrink_if_sparse(&self) {
        self.with(|table| {
            if table.len() < table.capacity() / 8 {
                table.shrink_to(table.len() * 2, rehash);
            }
        });
    }

    pub fn clear(&self) {
        self.with(std::mem::take);
    }
}

impl Heap {
    #[inline]
    pub fn new_string(&self, bytes: &[u8]) -> Result<Str, OutOfMemory> {
        if bytes.len() <= LuaString::MAX_SHORT {
            self.intern(bytes)
        } else {
            self.copy_string(Kind::LongString, 0, bytes)
        }
    }

    /// As [`new_string`](Self::new_string), for a piece of a text: that is often a single byte.
    #[inline(always)]
    pub fn new_piece(&self, bytes: &[u8]) -> Result<Str, OutOfMemory> {
        let &[byte] = bytes else { return self.new_string(bytes) };
        match self.interner.single_bytes.get().and_then(|strings| strings[usize::from(byte)].get())
        {
            Some(string) => Ok(self.revive(string)),
            None => self.intern_single_byte(byte),
        }
    }

    #[cold]
    fn intern_single_byte(&self, byte: u8) -> Result<Str, OutOfMemory> {
        let string = self.intern(&[byte])?;
        let strings =
            self.interner.single_bytes.get_or_init(|| Box::new([const { Cell::new(None) }; _]));
        strings[usize::from(byte)].set(Some(string));
        Ok(string)
    }

    /// An interned string that is found may be dead, and waiting to be swept.
    #[inline(always)]
    fn revive(&self, string: Str) -> Str {
        if self.phase.get() == Phase::Sweeping && !self.is_marked(string.erase()) {
            string.erase().color.set(self.color.get());
        }
        string
    }

    /// The concatenation of `parts`, copied once.
    #[inline]
    pub fn join_strings<'a>(
        &self,
        parts: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<Str, OutOfMemory> {
        let length = parts.clone().fold(0usize, |length, part| length.saturating_add(part.len()));
        // SAFETY: the parts add up to the length.
        unsafe {
            self.build_string(length, |mut rest| {
                for part in parts {
                    let (now, later) = rest.split_at_mut(part.len());
                    short_bytes::copy(now, part);
                    rest = later;
                }
            })
        }
    }

    /// A string of `length` bytes that `fill` writes in place.
    ///
    /// # Safety
    /// `fill` initialises every byte.
    #[inline]
    pub(in crate::core) unsafe fn build_string(
        &self,
        length: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> Result<Str, OutOfMemory> {
        if length <= LuaString::MAX_SHORT {
            let mut buffer = [MaybeUninit::uninit(); LuaString::MAX_SHORT];
            fill(&mut buffer[..length]);
            // SAFETY: the caller's promise.
            return self.intern(unsafe { buffer[..length].assume_init_ref() });
        }
        self.filled_string(Kind::LongString, 0, length, fill)
    }

    #[inline(always)]
    fn filled_string(
        &self,
        kind: Kind,
        hash: u32,
        length: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> Result<Str, OutOfMemory> {
        let (size, string) = (LuaString::size_for(length), LuaString::new(kind, hash, length));
        let string = match kind == Kind::LongString && size > LARGEST_IN_PAGE {
            true => self.allocate_large(0, size, string)?,
            false => self.allocate(size, string)?,
        };
        // SAFETY: the allocation has room for the bytes and the NUL.
        unsafe {
            let bytes = string.as_ptr().add(1).cast::<u8>();
            bytes.add(length).write(0);
            fill(std::slice::from_raw_parts_mut(bytes.cast(), length));
        }
        Ok(string)
    }

    #[inline(always)]
    fn copy_string(&self, kind: Kind, hash: u32, bytes: &[u8]) -> Result<Str, OutOfMemory> {
        self.filled_string(kind, hash, bytes.len(), |target| short_bytes::copy(target, bytes))
    }

    fn intern(&self, bytes: &[u8]) -> Result<Str, OutOfMemory> {
        self.intern_hashed(bytes, LuaString::hash_bytes(bytes))
    }

    /// The short string of `bytes`, whose hash is known from another heap.
    #[inline(always)]
    pub fn intern_hashed(&self, bytes: &[u8], hash: u32) -> Result<Str, OutOfMemory> {
        debug_assert!(bytes.len() <= LuaString::MAX_SHORT && hash == LuaString::hash_bytes(bytes));
        // SAFETY: comparing hashes does not come back to the table.
        let table = unsafe { &*self.interner.table.get() };
        match table.find(widen(hash), |string| string.short_hash() == hash) {
            Some(&string) if short_bytes::equal(string.bytes(), bytes) => Ok(self.revive(string)),
            Some(_) => self.intern_colliding(bytes, hash),
            None => self.intern_new(bytes, hash),
        }
    }

    /// Another string has the same hash. Keeping that case apart keeps the usual search small.
    #[cold]
    #[inline(never)]
    fn intern_colliding(&self, bytes: &[u8], hash: u32) -> Result<Str, OutOfMemory> {
        let matches = |string: &Str| string.bytes() == bytes;
        match self.interner.with(|table| table.find(widen(hash), matches).copied()) {
            Some(string) => Ok(self.revive(string)),
            None => self.intern_new(bytes, hash),
        }
    }

    #[inline(never)]
    fn intern_new(&self, bytes: &[u8], hash: u32) -> Result<Str, OutOfMemory> {
        if !self.interner.lists_names.get()
            && let Some(name) = self.interner.find_name(bytes, hash)
        {
            return Ok(name);
        }
        self.interner.with(|table| table.try_reserve(1, rehash)).map_err(|_| OutOfMemory)?;
        let string = self.copy_string(Kind::ShortString, hash, bytes)?;
        self.interner.with(|table| {
            table.insert_unique(widen(hash), string, rehash);
        });
        Ok(string)
    }
}
