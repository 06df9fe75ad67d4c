//! Tables of entries that never move and are never freed, so that a tracer can read them at any
//! moment. A table is as large as the most entries that were ever in use at once.

use super::Shared;
use crate::layout::Chunk;

const FIRST_CHUNK: usize = 8;
const LARGEST_CHUNK: usize = 256;

/// A pool of entries. `T` starts with the layout type that the tracer expects.
pub struct Table<T: 'static> {
    chunks: Vec<&'static [T]>,
    vacant: Vec<&'static T>,
}

impl<T: Default> Table<T> {
    pub const fn new() -> Self {
        Self { chunks: Vec::new(), vacant: Vec::new() }
    }

    /// Takes a vacant entry, which is as its last user left it. `head` is the root's link to this
    /// table.
    pub fn take(&mut self, head: &Shared<usize>) -> &'static T {
        if let Some(entry) = self.vacant.pop() {
            return entry;
        }
        let count =
            self.chunks.last().map_or(FIRST_CHUNK, |last| last.len() * 2).min(LARGEST_CHUNK);
        let entries: &'static [T] = Vec::leak((0..count).map(|_| T::default()).collect());
        let chunk = Box::leak(Box::new(Shared::new(Chunk {
            next: head.get(),
            entries: entries.as_ptr().expose_provenance(),
            count: count as u32,
            stride: size_of::<T>() as u32,
        })));
        head.set(chunk.address());
        self.chunks.push(entries);
        self.vacant.extend(entries[1..].iter().rev());
        &entries[0]
    }

    /// Makes an entry vacant. The caller has set its id to 0.
    pub fn give_back(&mut self, entry: &'static T) {
        self.vacant.push(entry);
    }

    /// Every entry, vacant or not.
    pub fn entries(&self) -> impl Iterator<Item = &'static T> {
        self.chunks.iter().copied().flatten()
    }
}
