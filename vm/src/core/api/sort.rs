//! Sorting a list that is all integers, all floats or all strings by `<`. Equal items of these kinds
//! cannot be told apart, so any algorithm gives PUC Lua's result, and the quickest is used.

use crate::core::heap::Heap;
use crate::core::locale;
use crate::core::object::{Gc, Slot, Str, Table, Value};

impl Gc<Table> {
    /// Sorts the first `count` items. If they are of no such kind, or not all in the array
    /// part, it changes nothing and returns false.
    pub fn sort_uniform(self, heap: &Heap, count: usize) -> bool {
        let Some(slots) = self.array().get(..count) else { return false };
        let are_all = |test: fn(Value) -> bool| slots.iter().map(Slot::get).all(test);
        if are_all(|item| item.as_integer().is_some()) {
            self.sort_array(heap, count, |bits| bits as i64);
        } else if are_all(|item| item.as_float().is_some_and(is_ordinary)) {
            self.sort_array(heap, count, float_key);
        } else if !locale::collates()
            && are_all(|item| item.as_string().is_some())
            && sort_strings(slots)
        {
            self.barrier_back(heap);
        } else {
            return false;
        }
        true
    }
}

/// NaN has no place in the order, and negative zero equals a float that looks different.
fn is_ordinary(float: f64) -> bool {
    !float.is_nan() && float.to_bits() != (-0.0_f64).to_bits()
}

/// Integers in the same order as the floats with these bits.
fn float_key(bits: u64) -> i64 {
    let bits = bits as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// The first eight bytes decide most comparisons, without a visit to the string.
fn with_prefix(string: Str) -> (u64, Str) {
    let mut prefix = [0; 8];
    prefix.iter_mut().zip(string.bytes()).for_each(|(place, &byte)| *place = byte);
    (u64::from_be_bytes(prefix), string)
}

/// False if there is no memory for the prefixes.
fn sort_strings(slots: &[Slot]) -> bool {
    let mut keys = Vec::new();
    if keys.try_reserve_exact(slots.len()).is_err() {
        return false;
    }
    keys.extend(slots.iter().filter_map(|slot| slot.get().as_string()).map(with_prefix));
    keys.sort_unstable_by(|left, right| {
        left.0.cmp(&right.0).then_with(|| left.1.bytes().cmp(right.1.bytes()))
    });
    slots.iter().zip(keys).for_each(|(slot, (_, string))| slot.set(string.into()));
    true
}
