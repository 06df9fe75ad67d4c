//! The table of descriptors. They are interned, and recycled only after a quarantine.
//!
//! Equal definitions share a descriptor, so code that is loaded again and again is one row in a
//! report. A descriptor that loses its last handle stays as it is until many others have followed
//! it, which gives tracers time to read the names in records that they have not yet seen.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use foldhash::fast::FixedState;

use super::{Definition, Descriptor, Function};
use crate::writer::memory::{ROOT, Table, lock};
use crate::writer::tracers::{Interest, enabled};

/// The memory that unused descriptors may hold while no tracer is attached.
const QUARANTINE_BYTES: usize = 128 << 10;
/// The memory that unused descriptors may hold while a tracer is attached.
const TRACED_QUARANTINE_BYTES: usize = 16 << 20;

pub struct Registry {
    table: Table<Descriptor>,
    interned: HashMap<Arc<Definition>, &'static Descriptor, FixedState>,
    /// The descriptors that lost their last handle, oldest first.
    quarantine: VecDeque<&'static Descriptor>,
    quarantine_bytes: usize,
    last_id: u64,
}

pub static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    table: Table::new(),
    interned: HashMap::with_hasher(FixedState::with_seed(0)),
    quarantine: VecDeque::new(),
    quarantine_bytes: 0,
    last_id: 0,
});

impl Registry {
    /// A handle on the descriptor of this definition, which is made if there is none.
    pub fn intern(&mut self, definition: Definition) -> Function {
        let descriptor = *self.interned.entry(Arc::new(definition)).or_insert_with_key(|key| {
            let descriptor = self.table.take(field!(ROOT, Root.functions));
            self.last_id += 1;
            descriptor.publish(key, self.last_id);
            descriptor
        });
        descriptor.handles.fetch_add(1, Ordering::Relaxed);
        Function(descriptor)
    }

    /// Quarantines a descriptor that has lost its last handle, and recycles the oldest ones.
    pub fn retire(&mut self, descriptor: &'static Descriptor) {
        let mut state = lock(&descriptor.state);
        if !std::mem::replace(&mut state.is_quarantined, true) {
            self.quarantine_bytes += state.definition.as_deref().map_or(0, footprint);
            self.quarantine.push_back(descriptor);
        }
        drop(state);
        let is_traced = enabled(Interest::ANYTHING);
        let limit = if is_traced { TRACED_QUARANTINE_BYTES } else { QUARANTINE_BYTES };
        while self.quarantine_bytes > limit
            && let Some(oldest) = self.quarantine.pop_front()
        {
            let mut state = lock(&oldest.state);
            self.quarantine_bytes -= state.definition.as_deref().map_or(0, footprint);
            state.is_quarantined = false;
            // It may have been defined again while it waited.
            if oldest.handles.load(Ordering::Acquire) == 0 {
                field!(oldest.shared, Function.id).set(0);
                state.definition.take().map(|definition| self.interned.remove(&definition));
                self.table.give_back(oldest);
            }
        }
    }
}

/// The memory that a descriptor holds.
fn footprint(definition: &Definition) -> usize {
    size_of::<Descriptor>() + definition.bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_definitions_share_a_descriptor() {
        let define = |line| Function::new(b"f", b"shared.lua", line, [line].into());
        let (first, second, other) = (define(1), define(1), define(2));
        assert_eq!(first.address(), second.address());
        assert_ne!(first.address(), other.address());
    }

    #[test]
    fn endless_definitions_use_bounded_memory_and_spare_the_living() {
        let kept = Function::native(b"kept");
        drop(Function::native(b"revived"));
        let revived = Function::native(b"revived");
        let mut last_id = 0;
        for number in 0..50_000 {
            let function = Function::native(format!("f{number}").as_bytes());
            assert!(function.0.id() > last_id);
            last_id = function.0.id();
        }
        assert!(lock(&REGISTRY).table.entries().count() < 10_000);
        assert_eq!(format!("{kept:?}, {revived:?}"), "kept at [C]:0, revived at [C]:0");
    }
}
