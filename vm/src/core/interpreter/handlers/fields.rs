//! Table access by a constant short string, which is in `k`.
//!
//! `c` is a hint: the node that held the key last time. Tables that were built alike keep their
//! keys in the same nodes, so one comparison usually finds the field.

use super::metamethods::{self, SHORT_CHAIN};
use super::operands::{A, B, Operand};
use crate::core::interpreter::machine::{Dispatch, Machine, Next};
use crate::core::object::{Gc, Node, Str, Table, Value};
use crate::core::state::{Event, Global, Unwind};

#[inline(always)]
fn hinted<'a>(m: Machine, table: Gc<Table>) -> &'a Node {
    table.borrow().node_at(m.word().c.get().into())
}

/// Looks `key` up along its chain, and keeps the node as the hint.
#[inline(always)]
fn find<'a>(m: Machine, table: Gc<Table>, key: Str) -> Option<&'a Node> {
    let node = table.borrow().find_short(key)?;
    m.word().c.set(table.hint_for(node, key) as u16);
    Some(node)
}

/// The `__index` of `metatable`.
#[inline(always)]
fn index_of(global: &Global, metatable: Gc<Table>) -> Value {
    if let Some(parent) = metatable.cached_parent() {
        return parent.into();
    }
    let index = global.event_of(metatable, Event::Index);
    if let Some(parent) = index.as_table() {
        metatable.cache_parent(parent);
    }
    index
}

/// The field `key` of an object that lacks it, and has `metatable`. `None` if that takes a call.
#[inline(always)]
fn inherited(global: &Global, mut metatable: Gc<Table>, key: Str) -> Option<Value> {
    for _ in 0..SHORT_CHAIN {
        let index = index_of(global, metatable);
        let Some(parent) = index.as_table() else { return index.is_nil().then_some(Value::NIL) };
        let value = if parent.surely_lacks(key) { Value::NIL } else { parent.get_short(key) };
        match parent.metatable() {
            Some(next) if value.is_nil() => metatable = next,
            _ => return Some(value),
        }
    }
    None
}

/// A quick test that an object with `metatable` inherits no field `key`. It may give a false no.
#[inline(always)]
fn surely_gives_nil(metatable: Gc<Table>, key: Str) -> bool {
    match metatable.cached_parent() {
        Some(parent) => parent.metatable().is_none() && parent.surely_lacks(key),
        None => metatable.is_known_to_lack(Event::Index.bit()),
    }
}

/// `R[a] = T[k]`
#[inline(always)]
pub fn get<T: Operand, N: Next>(m: Machine) -> Unwind {
    if let Some(table) = T::get(m).as_table()
        && let Some(value) = hinted(m, table).value_of(m.key())
    {
        m.a().set(value);
        return m.next::<N>();
    }
    m.cold(get_unhinted::<T>)
}

#[inline(always)]
fn get_unhinted<T: Operand>(m: Machine) -> Unwind {
    let Some(table) = T::get(m).as_table() else { return m.cold(get_inherited::<T>) };
    let node = if table.surely_lacks(m.key()) { None } else { find(m, table, m.key()) };
    match node {
        Some(node) if !node.slot().is_nil() => m.a().set(node.value()),
        _ if table.metatable().is_none_or(|meta| surely_gives_nil(meta, m.key())) => m.a().clear(),
        _ => return m.outlined(get_inherited::<T>),
    }
    m.next::<Dispatch>()
}

/// The object itself has no such field.
#[inline(always)]
fn get_inherited<T: Operand>(m: Machine) -> Unwind {
    let object = T::get(m);
    let value = m.lua.metatable(object).and_then(|meta| inherited(m.lua.global(), meta, m.key()));
    match value {
        Some(value) if !value.is_nil() || object.as_table().is_some() => m.a().set(value),
        _ => return metamethods::index(m, object, m.key_value()),
    }
    m.next::<Dispatch>()
}

/// `R[a + 1] = R[b]; R[a] = R[b][k]`. The hint is for the table that has the method: the object
/// itself or, more often, the `__index` table of its metatable, or that table's own.
#[inline(always)]
pub fn method<N: Next>(m: Machine) -> Unwind {
    let key = m.key();
    let Some(object) = m.b().get().as_table() else { return m.cold(method_of_other) };
    let mut holder = object;
    if object.surely_lacks(key) {
        let Some(class) = class_of(object.metatable()) else { return m.cold(method_unhinted) };
        holder = class;
    }
    let method = match hinted(m, holder).value_of(key) {
        Some(method) => Some(method),
        None => method_of_base(m, holder),
    };
    let Some(method) = method else { return m.cold(method_unhinted) };
    let to = m.a();
    to.set(method);
    (to + 1).set(object.into());
    m.next::<N>()
}

/// The hinted method of the class that `class` inherits from, if `class` has no such key.
#[inline(always)]
fn method_of_base(m: Machine, class: Gc<Table>) -> Option<Value> {
    std::hint::cold_path();
    // This makes the compiler load again what it would otherwise keep, at a cost to the usual case.
    std::hint::black_box(());
    let base = class_of(class.metatable()).filter(|_| class.surely_lacks(m.key()))?;
    hinted(m, base).value_of(m.key())
}

#[inline(always)]
fn class_of(metatable: Option<Gc<Table>>) -> Option<Gc<Table>> {
    metatable?.cached_parent()
}

#[inline(always)]
fn give_method(m: Machine, method: Value) -> Unwind {
    let (to, object) = (m.a(), m.b().get());
    to.set(method);
    (to + 1).set(object);
    m.next::<Dispatch>()
}

/// A method of a string or a userdata.
#[inline(always)]
fn method_of_other(m: Machine) -> Unwind {
    let class = class_of(m.lua.metatable(m.b().get()));
    match class.and_then(|class| hinted(m, class).value_of(m.key())) {
        Some(method) => give_method(m, method),
        None => m.cold(method_unhinted),
    }
}

#[inline(always)]
fn method_unhinted(m: Machine) -> Unwind {
    let (object, key) = (m.b().get(), m.key());
    let parent = |metatable: Option<Gc<Table>>| index_of(m.lua.global(), metatable?).as_table();
    let mut holder = object.as_table().or_else(|| parent(m.lua.metatable(object)));
    for _ in 0..SHORT_CHAIN {
        let Some(table) = holder else { break };
        if !table.surely_lacks(key)
            && let Some(method) = find(m, table, key).and_then(|node| node.value_of(key))
        {
            return give_method(m, method);
        }
        holder = parent(table.metatable());
    }
    m.generic()
}

/// Whether a new key can be stored in `table` with no thought of `__newindex`.
#[inline(always)]
pub fn takes_new_keys(table: Gc<Table>) -> bool {
    table.metatable().is_none_or(|metatable| metatable.is_known_to_lack(Event::NewIndex.bit()))
}

/// `R[a].__index = R[b]`, which clears the table's cached parent unless it changes nothing. Many
/// programs do this for every new object.
#[inline(always)]
pub fn set_parent(m: Machine) -> Unwind {
    let parent = m.a().get().as_table().and_then(|table| table.cached_parent());
    if parent.is_some() && parent == m.b().get().as_table() {
        return m.next::<Dispatch>();
    }
    m.outlined(set_unhinted::<A, B>)
}

/// `T[k] = V`, where the key is not `__index`.
#[inline(always)]
pub fn set<T: Operand, V: Operand, N: Next>(m: Machine) -> Unwind {
    let Some(table) = T::get(m).as_table() else { return m.cold(set_unhinted::<T, V>) };
    let node = hinted(m, table);
    if !node.has_key(m.key()) || table.is_shared() {
        return m.cold(set_unhinted::<T, V>);
    }
    if node.slot().is_nil() {
        if !takes_new_keys(table) {
            return m.cold(set_unhinted::<T, V>);
        }
        table.forget_events();
    }
    let value = V::get(m);
    if m.heap().needs_barrier(table, value) {
        return m.cold(set_unhinted::<T, V>);
    }
    node.slot().set(value);
    m.next::<N>()
}

#[inline(always)]
fn set_unhinted<T: Operand, V: Operand>(m: Machine) -> Unwind {
    let (object, key, value) = (T::get(m), m.key(), V::get(m));
    let Some(table) = object.as_table() else {
        return metamethods::new_index(m, object, m.key_value(), value);
    };
    match find(m, table, key) {
        Some(_) if table.is_shared() => return m.generic(),
        Some(node) if !node.slot().is_nil() || takes_new_keys(table) => {
            node.slot().set(value);
            table.forget_events();
            m.heap().barrier(table, value);
        }
        _ if !takes_new_keys(table) => {
            return metamethods::new_index(m, table.into(), m.key_value(), value);
        }
        None if value.is_nil() => {}
        None => {
            m.save();
            if table.insert_short(m.heap(), key, value).is_err() {
                return m.generic();
            }
        }
        _ => return m.generic(),
    }
    m.next::<Dispatch>()
}
