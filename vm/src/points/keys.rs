//! Numbers for the keys of one tracer, so that a record can carry its key to the kernel.
//!
//! All processes share the table. It only grows, up to a limit, so finding a key takes no lock.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Mutex, OnceLock};

use foldhash::fast::FixedState;
use vmtrace_provider::points::key;

use crate::core::lock;

/// The text of a key, and its number.
type Entry = OnceLock<(Box<[u8]>, u16)>;

pub struct Keys {
    /// A hash table with linear probing, which is never more than half full.
    entries: Box<[Entry]>,
    hasher: FixedState,
    room: AtomicU16,
    /// The next number. Its lock is held while a key is added.
    next: Mutex<u16>,
}

impl Keys {
    /// `secret` seeds the hash, so that a program's clients cannot choose keys that collide.
    pub fn new(most: u16, secret: u64) -> Self {
        let most = most.min(u16::MAX - key::FIRST);
        let size = (2 * usize::from(most)).next_power_of_two();
        Self {
            entries: (0..size).map(|_| OnceLock::new()).collect(),
            hasher: FixedState::with_seed(secret),
            room: AtomicU16::new(most),
            next: Mutex::new(key::FIRST),
        }
    }

    /// The number of a key, or [`key::OTHER`] if it is new and there is no room. `announce` hears of
    /// a new number before anything else does.
    #[inline]
    pub fn number(&self, text: &[u8], announce: impl FnOnce(u16)) -> u16 {
        // A key that is added during the search takes room only after it can be found.
        let is_full = self.room.load(Ordering::Acquire) == 0;
        match self.entry(text).get() {
            Some((known, number)) if **known == *text => *number,
            _ if is_full => key::OTHER,
            _ => self.add(text, announce),
        }
    }

    /// The entry that has this text, or else the one that was vacant where it belongs.
    #[inline]
    fn entry(&self, text: &[u8]) -> &Entry {
        let mut index = self.hasher.hash_one(text) as usize;
        loop {
            let entry = &self.entries[index & (self.entries.len() - 1)];
            if entry.get().is_none_or(|(known, _)| **known == *text) {
                return entry;
            }
            index = index.wrapping_add(1);
        }
    }

    #[cold]
    fn add(&self, text: &[u8], announce: impl FnOnce(u16)) -> u16 {
        let mut next = lock(&self.next);
        let entry = self.entry(text);
        match entry.get() {
            Some((_, number)) => *number,
            None if self.room.load(Ordering::Relaxed) == 0 => key::OTHER,
            None => {
                let number = *next;
                announce(number);
                entry.get_or_init(|| (text.into(), number));
                self.room.fetch_sub(1, Ordering::Release);
                *next += 1;
                number
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn the_first_keys_keep_their_numbers_and_the_rest_are_other() {
        let mut random = fastrand::Rng::with_seed(1);
        for most in [0, 1, 7, 64] {
            let (keys, mut announced) = (Keys::new(most, random.u64(..)), HashMap::new());
            for text in (0..2000).map(|_| random.u8(..100).to_string()) {
                let announce = |number| assert!(announced.insert(text.clone(), number).is_none());
                let number = keys.number(text.as_bytes(), announce);
                assert_eq!(number, announced.get(&text).copied().unwrap_or(key::OTHER));
            }
            let mut numbers = Vec::from_iter(announced.into_values());
            numbers.sort_unstable();
            assert_eq!(numbers, Vec::from_iter(key::FIRST..key::FIRST + most));
        }
    }
}
