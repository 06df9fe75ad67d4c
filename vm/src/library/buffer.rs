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

pub struct Buffer(Vec<u8>);

impl Buffer {
    #[inline]
    pub fn new() -> Self {
        Self(SPARE.try_with(Cell::take).unwrap_or_default())
    }

    #[inline(always)]
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        if self.0.capacity() - self.0.len() >= count { Ok(()) } else { self.grow(count) }
    }

    #[cold]
    fn grow(&mut self, count: usize) -> Result<()> {
        sandbox::reserve(self.0.len().saturating_add(count))?;
        self.0.try_reserve(count.max(256)).map_err(|_| Unwind::Memory)
    }

    #[inline(always)]
    pub fn push(&mut self, byte: u8) -> Result<()> {
        self.reserve(1)?;
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.reserve(bytes.len())?;
        short_bytes::append(&mut self.0, bytes);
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
            self.0.resize(self.0.len() + count, byte);
        }
        Ok(())
    }

    /// Makes the string, and charges for it.
    #[inline]
    pub fn finish(&self, lua: &Lua) -> Result<Str> {
        lua.charge(self.0.len());
        lua.string(&self.0)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.0.capacity() <= MAX_KEPT {
            self.0.clear();
            // A thread whose locals are being destroyed keeps no spare storage.
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
        }
    }
}
