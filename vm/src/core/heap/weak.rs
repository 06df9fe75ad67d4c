//! Weak tables and ephemerons.
//!
//! They are scanned in the atomic step, when it is known what else is alive. In a table with weak
//! keys, a value is reachable only through a reachable key. Strings count as values, not objects,
//! and so are never removed. A table that cannot be listed, for want of memory, is strong this time.

use super::mark::Marker;
use super::overflow::try_push;
use crate::core::object::{Gc, Header, Table, Value};
use crate::core::state::{Event, Global};

/// After this many passes over the waiting entries, they are taken to form chains.
const PLAIN_ROUNDS: usize = 3;

#[derive(Clone, Copy)]
pub struct Weakness {
    keys: bool,
    values: bool,
}

impl Weakness {
    #[inline(always)]
    pub fn of(global: &Global, metatable: Gc<Table>) -> Option<Self> {
        let mode = global.event_of(metatable, Event::Mode).as_short_string()?.bytes();
        let weakness = Self { keys: mode.contains(&b'k'), values: mode.contains(&b'v') };
        (weakness.keys || weakness.values).then_some(weakness)
    }
}

#[derive(Default)]
pub struct WeakTables {
    with_weak_keys: Vec<Gc<Table>>,
    with_weak_values: Vec<Gc<Table>>,
    /// Ephemeron entries whose key and value are both unmarked so far.
    waiting: Vec<(Gc<Header>, Value)>,
}

impl Marker<'_> {
    /// The object behind a weak reference, if it is unmarked. A string is marked instead.
    fn unmarked(&mut self, value: Value) -> Option<Gc<Header>> {
        if value.as_string().is_some() {
            self.mark_value(value);
        }
        value.as_object().filter(|&object| !self.is_marked(object))
    }

    #[inline(never)]
    pub(super) fn scan_weak(&mut self, table: Gc<Table>, mut weakness: Weakness) {
        let Some(mut weak) = self.weak.take() else {
            return self.defer(table.erase());
        };
        weakness.keys = weakness.keys && try_push(&mut weak.with_weak_keys, table);
        weakness.values = weakness.values && try_push(&mut weak.with_weak_values, table);
        if !weakness.values {
            table.array().iter().for_each(|slot| self.mark_value(slot.get()));
        }
        for node in table.nodes() {
            if node.slot().is_nil() {
                node.release_key();
            } else if !weakness.keys {
                self.mark_value(node.key());
                if !weakness.values {
                    self.mark_value(node.value());
                }
            } else if !weakness.values {
                match self.unmarked(node.key()) {
                    None => self.mark_value(node.value()),
                    Some(key) if self.unmarked(node.value()).is_some() => {
                        if !try_push(&mut weak.waiting, (key, node.value())) {
                            self.mark_value(node.value());
                        }
                    }
                    Some(_) => {}
                }
            }
        }
        self.weak = Some(weak);
    }

    /// Marks until no ephemeron entry has a marked key and an unmarked value.
    pub(super) fn converge(&mut self) {
        for round in 0.. {
            self.propagate_all();
            let Some(weak) = &mut self.weak else { return };
            let mut waiting = std::mem::take(&mut weak.waiting);
            let count = waiting.len();
            waiting.retain(|&(key, value)| {
                let is_ready = self.is_marked(key);
                if is_ready {
                    self.mark_value(value);
                }
                !is_ready
            });
            let is_done = waiting.len() == count;
            if round >= PLAIN_ROUNDS && !is_done {
                self.follow_chains(&mut waiting);
            }
            let newer = self.weak.as_mut().map(|weak| std::mem::take(&mut weak.waiting));
            for entry in newer.unwrap_or_default() {
                if !try_push(&mut waiting, entry) {
                    self.mark_value(entry.1);
                }
            }
            if let Some(weak) = &mut self.weak {
                weak.waiting = waiting;
            }
            if is_done {
                return;
            }
        }
    }

    /// Scans the gray objects, and marks the values that wait for each. In a chain of entries, where
    /// a value leads to the next key, a pass over them all would find only one link.
    fn follow_chains(&mut self, waiting: &mut [(Gc<Header>, Value)]) {
        waiting.sort_unstable_by_key(|(key, _)| key.as_ptr());
        while let Some(object) = self.scan_next() {
            let first = waiting.partition_point(|(key, _)| key.as_ptr() < object.as_ptr());
            let entries = waiting[first..].iter().take_while(|(key, _)| *key == object);
            entries.for_each(|&(_, value)| self.mark_value(value));
        }
    }

    pub(super) fn clear_dead_values(&mut self) {
        let Some(weak) = &mut self.weak else { return };
        for table in std::mem::take(&mut weak.with_weak_values) {
            table.forget_events();
            for slot in table.array() {
                if self.unmarked(slot.get()).is_some() {
                    slot.clear();
                }
            }
            for node in table.nodes() {
                if self.unmarked(node.value()).is_some() {
                    node.slot().clear();
                    node.release_key();
                }
            }
        }
    }

    pub(super) fn clear_dead_keys(&mut self) {
        let Some(weak) = &mut self.weak else { return };
        for table in std::mem::take(&mut weak.with_weak_keys) {
            for node in table.nodes() {
                if self.unmarked(node.key()).is_some() {
                    node.slot().clear();
                    node.release_key();
                }
            }
        }
    }
}
