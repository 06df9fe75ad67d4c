//! Weak tables and ephemerons.
//!
//! They are scanned in the atomic step, when it is known what else is alive. In a table with weak
//! keys, a value is reachable only through a reachable key. Strings count as values, not objects,
//! and so are never removed.

use std::collections::HashMap;

use super::mark::Marker;
use crate::core::object::{Gc, Header, Table, Value};
use crate::core::state::{Event, Global};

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
    pub(super) fn scan_weak(&mut self, table: Gc<Table>, weakness: Weakness) {
        let Some(mut weak) = self.weak.take() else {
            return self.defer(table.erase());
        };
        if weakness.keys {
            weak.with_weak_keys.push(table);
        }
        if weakness.values {
            weak.with_weak_values.push(table);
        } else {
            table.array().iter().for_each(|slot| self.mark_value(slot.get()));
        }
        for node in table.nodes() {
            if node.slot().is_nil() {
                node.release_key();
            } else if !weakness.keys {
                self.mark_value(node.key());
            } else if !weakness.values {
                match self.unmarked(node.key()) {
                    None => self.mark_value(node.value()),
                    Some(key) if self.unmarked(node.value()).is_some() => {
                        weak.waiting.push((key, node.value()))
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
            self.propagate(usize::MAX);
            let Some(weak) = &mut self.weak else { return };
            let mut waiting = std::mem::take(&mut weak.waiting);
            let mut ready: Vec<Value> = waiting
                .extract_if(.., |(key, _)| self.is_marked(*key))
                .map(|(_, value)| value)
                .collect();
            let is_done = ready.is_empty();
            // A chain of entries, each value the next key, would take a round for every link.
            let mut by_key: HashMap<*mut Header, Vec<Value>> = HashMap::new();
            if round >= 2 && !is_done {
                waiting
                    .iter()
                    .for_each(|(key, value)| by_key.entry(key.as_ptr()).or_default().push(*value));
            }
            while let Some(value) = ready.pop() {
                self.mark_value(value);
                ready.extend(
                    value
                        .as_object()
                        .and_then(|key| by_key.remove(&key.as_ptr()))
                        .unwrap_or_default(),
                );
            }
            if let Some(weak) = &mut self.weak {
                weak.waiting = waiting;
            }
            if is_done {
                return;
            }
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
