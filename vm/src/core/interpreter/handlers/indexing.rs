//! Table access by a register or an integer constant, and the length operator.

use super::fields::takes_new_keys;
use super::metamethods;
use super::operands::Operand;
use crate::core::interpreter::machine::{Dispatch, Machine, Next};
use crate::core::object::Value;
use crate::core::state::{Event, Unwind};

/// `R[a] = R[b][K]`
#[inline(always)]
pub fn get<K: Operand, N: Next>(m: Machine) -> Unwind {
    let Some(table) = m.b().get().as_table() else { return m.cold(get_hashed::<K>) };
    if let Some(slot) = K::get(m).as_integer().and_then(|index| table.array_slot(index))
        && (!slot.is_nil() || table.metatable().is_none())
    {
        m.a().set(slot.get());
        return m.next::<N>();
    }
    m.cold(get_hashed::<K>)
}

#[inline(always)]
fn get_hashed<K: Operand>(m: Machine) -> Unwind {
    let (object, key) = (m.b().get(), K::get(m));
    let Some(table) = object.as_table() else { return metamethods::index(m, object, key) };
    let value = match (key.as_short_string(), key.as_integer()) {
        (Some(key), _) => table.get_short(key),
        (_, Some(key)) => table.get_integer(key),
        _ => {
            return m.outlined(|m| {
                let value = m.b().get().as_table().map_or(Value::NIL, |table| table.get(K::get(m)));
                give::<K>(m, value)
            });
        }
    };
    give::<K>(m, value)
}

/// Ends a lookup in `R[b]` that found `value`.
#[inline(always)]
fn give<K: Operand>(m: Machine, value: Value) -> Unwind {
    let metatable = || m.b().get().as_table()?.metatable();
    if value.is_nil()
        && metatable().is_some_and(|metatable| !metatable.is_known_to_lack(Event::Index.bit()))
    {
        return metamethods::index(m, m.b().get(), K::get(m));
    }
    m.a().set(value);
    m.next::<Dispatch>()
}

/// `R[a][K] = V`
#[inline(always)]
pub fn set<K: Operand, V: Operand, N: Next>(m: Machine) -> Unwind {
    let Some(table) = m.a().get().as_table() else { return m.cold(set_existing::<K, V>) };
    let value = V::get(m);
    if let Some(slot) = K::get(m).as_integer().and_then(|index| table.array_slot(index))
        && (table.metatable().is_none() || !slot.is_nil())
        && !m.heap().needs_barrier(table, value)
    {
        slot.set(value);
        return m.next::<N>();
    }
    m.cold(set_existing::<K, V>)
}

/// A short string or an integer that already has a value in the hash part.
#[inline(always)]
fn set_existing<K: Operand, V: Operand>(m: Machine) -> Unwind {
    let (object, key, value) = (m.a().get(), K::get(m), V::get(m));
    let Some(table) = object.as_table() else {
        return metamethods::new_index(m, object, key, value);
    };
    let node = match key.as_short_string() {
        Some(key) => table.find_short(key),
        None => {
            key.as_integer().filter(|_| table.has_nodes()).and_then(|key| table.find_integer(key))
        }
    };
    match node {
        Some(node) if !node.slot().is_nil() && !m.heap().needs_barrier(table, value) => {
            node.slot().set(value);
            m.next::<Dispatch>()
        }
        _ => m.outlined(set_anywhere::<K, V>),
    }
}

#[inline(always)]
fn set_anywhere<K: Operand, V: Operand>(m: Machine) -> Unwind {
    let (Some(table), key) = (m.a().get().as_table(), K::get(m)) else { return m.generic() };
    if !takes_new_keys(table) && table.get(key).is_nil() {
        return metamethods::new_index(m, table.into(), key, V::get(m));
    }
    if table.set(m.heap(), key, V::get(m)).is_ok() { m.next::<Dispatch>() } else { m.generic() }
}

/// `R[a] = #R[b]`
#[inline(always)]
pub fn length<N: Next>(m: Machine) -> Unwind {
    let value = m.b().get();
    let length = match value.as_table() {
        Some(table)
            if table
                .metatable()
                .is_none_or(|metatable| metatable.is_known_to_lack(Event::Length.bit())) =>
        {
            table.nearby_border()
        }
        Some(_) => {
            return m.cold(|m| metamethods::operator(m, Event::Length, m.b().get(), m.b().get()));
        }
        None => value.as_string().map(|string| string.len() as i64),
    };
    let Some(length) = length else {
        return m.cold(|m| {
            let value = m.b().get();
            let Some(table) = value.as_table() else {
                return metamethods::operator(m, Event::Length, value, value);
            };
            m.a().set(table.length().into());
            m.next::<Dispatch>()
        });
    };
    m.a().set(length.into());
    m.next::<N>()
}
