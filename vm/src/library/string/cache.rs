//! The patterns that a thread compiled lately. They hold nothing of any heap, so all the processes
//! that run on the thread share them.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::quality::FixedState;
use hashbrown::HashTable;

use crate::core::{Result, Str, Unwind, locale};
use crate::front::pattern::{self, Classes, Pattern};
use crate::front::short_bytes;

/// The size of the cache, about a thousand patterns. It is emptied when it is full.
const MOST_BYTES: usize = 1 << 20;

struct Entry {
    text: Box<[u8]>,
    /// The text's hash, whether it may anchor, and the locale's identity.
    key: u64,
    pattern: Rc<Pattern>,
}

struct Cache {
    entries: HashTable<Entry>,
    bytes: usize,
    /// A hash table of 16-bit fingerprints, of the patterns that were lately compiled once.
    /// Programs build many patterns for a single use, and so one is cached only when it comes again.
    seen: [u16; 1024],
    seen_count: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> =
        const { RefCell::new(Cache { entries: HashTable::new(), bytes: 0, seen: [0; _], seen_count: 0 }) };
}

/// The hash table uses both the high and the low bits of a hash.
#[inline(always)]
fn hash_of(key: u64) -> u64 {
    key ^ key << 32
}

/// The pattern for a search of `subject` from `start` on. `None` says that it would find nothing.
#[inline(always)]
pub fn compiled(
    text: Str,
    may_anchor: bool,
    subject: &[u8],
    start: usize,
) -> Result<Option<Rc<Pattern>>> {
    let key = u64::from(if text.is_short() { text.short_hash() } else { text.hash() })
        | u64::from(may_anchor) << 32
        | u64::from(locale::identity()) << 33;
    let is_it = |entry: &Entry| entry.key == key && short_bytes::equal(&entry.text, text.bytes());
    let cached = CACHE.try_with(
        #[inline(always)]
        |cache| {
            cache.borrow_mut().entries.find(hash_of(key), is_it).map(|entry| entry.pattern.clone())
        },
    );
    match (cached, subject.get(start..)) {
        (Ok(Some(pattern)), _) => Ok(Some(pattern)),
        (_, Some(subject)) => compile_for(subject, text.bytes(), may_anchor, key),
        (_, None) => Ok(None),
    }
}

#[inline(never)]
fn compile_for(
    subject: &[u8],
    text: &[u8],
    may_anchor: bool,
    key: u64,
) -> Result<Option<Rc<Pattern>>> {
    if !pattern::may_match(text, may_anchor, subject) {
        return Ok(None);
    }
    let pattern = match locale::identity() {
        0 => Pattern::compile(text, may_anchor, &Classes::ASCII),
        _ => Pattern::compile(text, may_anchor, &Classes::from_test(locale::is_in_class)),
    };
    let pattern = Rc::new(pattern.map_err(|_| Unwind::Memory)?);
    let bytes = size_of::<Entry>() + text.len() + pattern.bytes();
    if bytes <= MOST_BYTES {
        // A thread whose locals are being destroyed caches nothing.
        let _ = CACHE.try_with(|cache| {
            let mut cache = cache.borrow_mut();
            if cache.has_seen(key) {
                cache.add(Entry { text: text.into(), key, pattern: pattern.clone() }, bytes);
            }
        });
    }
    Ok(Some(pattern))
}

impl Cache {
    /// Notes a key, and tells whether it had been noted lately. It seldom errs.
    fn has_seen(&mut self, key: u64) -> bool {
        // The places change now and then, so that two keys cannot evict each other for ever.
        self.seen_count = self.seen_count.wrapping_add(1);
        let round = self.seen_count / (4 * self.seen.len());
        let hash = FixedState::default().hash_one((key, round));
        let (place, mark) = (hash as usize % self.seen.len(), (hash >> 32) as u16);
        std::mem::replace(&mut self.seen[place], mark) == mark
    }

    fn add(&mut self, entry: Entry, bytes: usize) {
        if self.bytes + bytes > MOST_BYTES {
            self.entries.clear();
            self.bytes = 0;
        }
        self.bytes += bytes;
        self.entries.insert_unique(hash_of(entry.key), entry, |entry| hash_of(entry.key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_that_come_in_turn_are_all_noticed_and_new_ones_are_not() {
        let mut cache = Cache { entries: HashTable::new(), bytes: 0, seen: [0; _], seen_count: 0 };
        assert!((1..100_000).filter(|key| cache.has_seen(*key)).count() < 20);

        let mut waiting = Vec::from_iter(200_000..200_500);
        (0..20_000).for_each(|_| waiting.retain(|key| !cache.has_seen(*key)));
        assert!(waiting.is_empty(), "{waiting:?}");
    }
}
