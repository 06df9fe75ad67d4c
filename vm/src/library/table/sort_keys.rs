//! Sorting a list that is all integers, all floats or all strings by `<`. Equal items of these kinds
//! cannot be told apart, so any algorithm gives PUC Lua's result, and the quickest is used.

use crate::locale;
use crate::object::{Slot, Str, Tag, Value};

/// Sorts `slots`, with no barrier. If they are of no such kind, or memory is short, it changes
/// nothing and returns false.
pub fn sort(slots: &[Slot]) -> bool {
    match slots.first().map(|slot| slot.get().tag()) {
        Some(Tag::Integer) => {
            sort_as(slots, Value::as_integer, <[i64]>::sort_unstable, Value::from)
        }
        Some(Tag::Float) => sort_as(slots, float_key, <[i64]>::sort_unstable, |key| {
            f64::from_bits(flip(key) as u64).into()
        }),
        Some(Tag::ShortString | Tag::LongString) if !locale::may_collate() => {
            sort_as(slots, string_key, sort_strings, |(_, string)| string.into())
        }
        _ => false,
    }
}

fn sort_as<Key>(
    slots: &[Slot],
    to_key: impl Fn(Value) -> Option<Key>,
    sort: impl Fn(&mut [Key]),
    to_value: impl Fn(Key) -> Value,
) -> bool {
    let mut keys = Vec::new();
    if keys.try_reserve_exact(slots.len()).is_err() {
        return false;
    }
    keys.extend(slots.iter().map_while(|slot| to_key(slot.get())));
    if keys.len() < slots.len() {
        return false;
    }
    sort(&mut keys);
    slots.iter().zip(keys).for_each(|(slot, key)| slot.set(to_value(key)));
    true
}

/// Turns the bits of floats into integers in the same order, and back.
fn flip(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// NaN has no place in the order, and negative zero equals a float that looks different.
fn float_key(value: Value) -> Option<i64> {
    let float = value
        .as_float()
        .filter(|float| !float.is_nan() && float.to_bits() != (-0.0_f64).to_bits())?;
    Some(flip(float.to_bits() as i64))
}

/// The first eight bytes decide most comparisons, without a visit to the string.
fn string_key(value: Value) -> Option<(u64, Str)> {
    let (string, mut prefix) = (value.as_string()?, [0; 8]);
    prefix.iter_mut().zip(string.bytes()).for_each(|(place, &byte)| *place = byte);
    Some((u64::from_be_bytes(prefix), string))
}

fn sort_strings(keys: &mut [(u64, Str)]) {
    keys.sort_unstable_by(|left, right| {
        left.0.cmp(&right.0).then_with(|| left.1.bytes().cmp(right.1.bytes()))
    });
}
