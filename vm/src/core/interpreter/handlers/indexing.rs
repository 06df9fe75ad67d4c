//! Table access by a register, or by a constant other than a short string, and the length operator.

use super::fields::takes_new_keys;
use super::metamethods;
use super::operands::{A, B, EmbeddedC, Operand};
use crate::core::interpreter::machine::{Dispatch, Machine, Next};
use crate::core::object::{Gc, Node, Table, Value};
use crate::core::state::{Event, Unwind};

/// `R[a] = T[K]`
#[inline(always)]
pub fn get<T: Operand, K: Operand, N: Next>(m: Machine) -> Unwind {
    let Some(table) = T::get(m).as_table() else { return m.cold(get_otherwise::<T, K>) };
    let Some(index) = K::get(m).as_integer() else { return m.outlined(get_hashed::<T, K>) };
    if let Some(slot) = table.array_slot(index)
        && (!slot.is_nil() || table.metatable().is_none())
    {
        m.a().set(slot.get());
        return m.next::<N>();
    }
    m.cold(get_hashed::<T, K>)
}

/// Finds a short string, an integer or an object in the hash part. `Err` for any other key.
#[inline(always)]
fn find<'a>(table: Gc<Table>, key: Value) -> Result<Option<&'a Node>, ()> {
    let table = table.borrow();
    if let Some(key) = key.as_short_string() {
        Ok(table.find_short(key))
    } else if let Some(key) = key.as_integer() {
        Ok(table.find_integer(key))
    } else if key.is_hashed_by_address() {
        Ok(table.find_object(key))
    } else {
        Err(())
    }
}

/// The array part has no value for the key.
#[inline(always)]
fn get_hashed<T: Operand, K: Operand>(m: Machine) -> Unwind {
    let Some(table) = T::get(m).as_table() else { return m.generic() };
    match find(table, K::get(m)) {
        Ok(Some(node)) if !node.slot().is_nil() => m.a().set(node.value()),
        Ok(_) if inherits_nothing(table) => m.a().clear(),
        Ok(_) => return metamethods::index(m, table.into(), K::get(m)),
        Err(()) => return m.outlined(get_otherwise::<T, K>),
    }
    m.next::<Dispatch>()
}

#[inline(always)]
pub fn inherits_nothing(table: Gc<Table>) -> bool {
    table.metatable().is_none_or(|metatable| metatable.is_known_to_lack(Event::Index.bit()))
}

/// `R[a] = T[K]`, for any object and any key.
#[inline(always)]
pub fn get_otherwise<T: Operand, K: Operand>(m: Machine) -> Unwind {
    let (object, key) = (T::get(m), K::get(m));
    match object.as_table().map(|table| (table, table.get(key))) {
        Some((table, value)) if !value.is_nil() || inherits_nothing(table) => m.a().set(value),
        _ => return metamethods::index(m, object, key),
    }
    m.next::<Dispatch>()
}

/// `R[a + 1] = R[b]; R[a] = R[b][K]`, for a key that is a long string.
#[inline(always)]
pub fn method(m: Machine) -> Unwind {
    (m.a() + 1).set(m.b().get());
    get_otherwise::<B, EmbeddedC>(m)
}

/// `R[a][K] = V`
#[inline(always)]
pub fn set<K: Operand, V: Operand, N: Next>(m: Machine) -> Unwind {
    let Some(table) = m.a().get().as_table() else { return m.cold(set_otherwise::<A, K, V>) };
    if let Some(index) = K::get(m).as_integer()
        && let Some(slot) = table.array_slot(index)
    {
        if let Some(metatable) = table.metatable() {
            std::hint::cold_path();
            if slot.is_nil() && !metatable.is_known_to_lack(Event::NewIndex.bit()) {
                return m.cold(set_otherwise::<A, K, V>);
            }
            // The value is loaded only now, which leaves registers enough for a fused handler.
            std::hint::black_box(());
        }
        let value = V::get(m);
        if m.heap().needs_barrier(table, value) {
            return m.cold(set_otherwise::<A, K, V>);
        }
        slot.set(value);
        return m.next::<N>();
    }
    m.cold(set_hashed::<K, V>)
}

/// The array part has no slot for the key.
#[inline(always)]
fn set_hashed<K: Operand, V: Operand>(m: Machine) -> Unwind {
    let Some(table) = m.a().get().as_table() else { return m.generic() };
    match find(table, K::get(m)) {
        Ok(Some(node))
            if (!node.slot().is_nil() || takes_new_keys(table))
                && !table.is_shared()
                && !m.heap().needs_barrier(table, V::get(m)) =>
        {
            node.slot().set(V::get(m));
            table.forget_events();
            m.next::<Dispatch>()
        }
        Ok(None) if takes_new_keys(table) => m.outlined(insert::<K, V>),
        _ => m.outlined(set_otherwise::<A, K, V>),
    }
}

/// The key is valid, and new to the table.
#[inline(always)]
fn insert<K: Operand, V: Operand>(m: Machine) -> Unwind {
    let (Some(table), key) = (m.a().get().as_table(), K::get(m)) else { return m.generic() };
    m.save();
    let outcome = match key.as_short_string() {
        Some(key) => table.insert_short(m.heap(), key, V::get(m)),
        None => table.insert(m.heap(), key, V::get(m)),
    };
    if outcome.is_ok() { m.next::<Dispatch>() } else { m.generic() }
}

/// `T[K] = V`, for any object and any key.
#[inline(always)]
pub fn set_otherwise<T: Operand, K: Operand, V: Operand>(m: Machine) -> Unwind {
    let (object, key) = (T::get(m), K::get(m));
    let table =
        object.as_table().filter(|&table| takes_new_keys(table) || !table.get(key).is_nil());
    let Some(table) = table else { return metamethods::new_index(m, object, key, V::get(m)) };
    m.save();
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
