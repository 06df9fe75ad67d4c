//! The spans of one tracer that have started and not ended. All processes share them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::core::{Lua, Value, View};
use crate::front::number;

/// How many of the latest starts are kept at least, as a start may never meet its end.
const KEPT: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Coroutine(u64),
    Boolean(bool),
    Integer(i64),
    Float(u64),
    /// A hash with a secret seed, so that a key takes little room and clients cannot make two meet.
    Text(u64),
    /// A process, and an address in its heap.
    Object(u64, usize),
}

impl Key {
    /// The key for a value, which is equal for values that are the same key of a table. Nil has
    /// none.
    pub fn of(lua: &Lua, value: Value, secret: u64) -> Option<Self> {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Some(match value.view() {
            View::Nil => return None,
            View::Boolean(truth) => Self::Boolean(truth),
            View::Integer(integer) => Self::Integer(integer),
            View::Float(float) => {
                number::float_to_integer(float).map_or(Self::Float(float.to_bits()), Self::Integer)
            }
            View::String(string) => Self::Text(hasher.hash_one((secret, string.bytes()))),
            _ => Self::Object(lua.global().process_id, value.address().addr()),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Start {
    pub time: u64,
    /// The number of the key that `--by` gave it.
    pub group: u16,
    depth: usize,
}

/// The open spans of one key, innermost last.
type Starts = SmallVec<[Start; 1]>;

/// The open spans, in two generations. When the young ones are many, they replace the old ones.
#[derive(Default)]
pub struct Spans {
    young: HashMap<Key, Starts>,
    old: HashMap<Key, Starts>,
}

impl Spans {
    /// A start in a deeper call nests inside those that are open. Any other shows that they will
    /// never end, and takes their place. Returns how many spans were forgotten for want of room.
    pub fn start(
        &mut self,
        key: Key,
        depth: usize,
        group: u16,
        now: impl FnOnce() -> u64,
    ) -> usize {
        let mut forgotten = 0;
        if self.young.len() >= KEPT {
            forgotten = self.old.values().map(Starts::len).sum();
            self.old = std::mem::take(&mut self.young);
        }
        let starts =
            self.young.entry(key).or_insert_with(|| self.old.remove(&key).unwrap_or_default());
        while starts.last().is_some_and(|start| start.depth >= depth) {
            starts.pop();
        }
        starts.push(Start { time: now(), group, depth });
        forgotten
    }

    /// The start of the span that ends now, in a call at `depth`.
    pub fn end(&mut self, key: Key, depth: usize) -> Option<Start> {
        let spans = if self.young.contains_key(&key) { &mut self.young } else { &mut self.old };
        let starts = spans.get_mut(&key)?;
        // An inner call that left without reaching the end must not take an outer call's end.
        if let Some(own) = starts.iter().rposition(|start| start.depth <= depth)
            && starts[own].depth == depth
        {
            starts.truncate(own + 1);
        }
        let start = starts.pop()?;
        if starts.is_empty() {
            spans.remove(&key);
        }
        Some(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = Key::Coroutine(1);

    #[test]
    fn recursion_nests_and_a_restart_replaces() {
        let mut spans = Spans::default();
        for (depth, time) in [(1, 10), (1, 11), (2, 20), (3, 30), (4, 40)] {
            spans.start(KEY, depth, 0, || time);
        }
        let ends = [4, 2, 1, 1].map(|depth| spans.end(KEY, depth).map(|start| start.time));
        assert_eq!(ends, [Some(40), Some(20), Some(11), None]);
    }

    #[test]
    fn endless_starts_are_kept_or_counted() {
        let (mut spans, starts) = (Spans::default(), 2 * KEPT + 5);
        let forgotten: usize =
            (0..starts).map(|id| spans.start(Key::Integer(id as i64), 0, 0, || 7)).sum();
        let kept = (0..starts).filter_map(|id| spans.end(Key::Integer(id as i64), 0)).count();
        assert_eq!((kept, forgotten), (KEPT + 5, KEPT));
    }
}
