//! A string under construction. Running out of memory is a Lua error, not an abort.
//!
//! Each thread keeps the storage of its last buffer, so building a small string allocates only the
//! result.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use crate::core::{Lua, Result, Str, Unwind, Value, sandbox};
use crate::front::short_bytes;

/// The largest storage that is kept for the next buffer.
const MAX_KEPT: usize = 64 << 10;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Buffer<'a> {
    bytes: Vec<u8>,
    lua: &'a Lua,
}

impl<'a> Buffer<'a> {
    #[inline]
    pub fn new(lua: &'a Lua) -> Self {
        Self { bytes: SPARE.try_with(Cell::take).unwrap_or_default(), lua }
    }

    #[inline(always)]
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        if self.bytes.capacity() - self.bytes.len() >= count { Ok(()) } else { self.grow(count) }
    }

    #[cold]
    fn grow(&mut self, count: usize) -> Result<()> {
        let length = self.bytes.len().saturating_add(count);
        sandbox::reserve(length)?;
        if !self.lua.heap().could_afford(length) {
            return Err(Unwind::Memory);
        }
        self.bytes.try_reserve(count.max(256)).map_err(|_| Unwind::Memory)
    }

    #[inline(always)]
    pub fn push(&mut self, byte: u8) -> Result<()> {
        self.reserve(1)?;
        self.bytes.push(byte);
        Ok(())
    }

    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.reserve(bytes.len())?;
        short_bytes::append(&mut self.bytes, bytes);
        Ok(())
    }

    /// Appends a string or a number, and tells whether `value` is one.
    #[inline(always)]
    pub fn append_text(&mut self, value: Value) -> Result<bool> {
        match (value.as_string(), value.as_number()) {
            (Some(string), _) => self.append(string.bytes())?,
            (_, Some(number)) => self.append(&Lua::number_text(number))?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Appends `byte`, `count` times.
    #[inline]
    pub fn fill(&mut self, byte: u8, count: usize) -> Result<()> {
        if count > 0 {
            self.reserve(count)?;
            self.bytes.resize(self.bytes.len() + count, byte);
        }
        Ok(())
    }

    /// Makes the string, and charges for it.
    #[inline]
    pub fn finish(&self) -> Result<Str> {
        self.lua.charge(self.bytes.len());
        self.lua.string(&self.bytes)
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl DerefMut for Buffer<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl Drop for Buffer<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.bytes.capacity() <= MAX_KEPT {
            self.bytes.clear();
            // A thread whose locals are being destroyed keeps no spare storage.
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.bytes)));
        }
    }
}
