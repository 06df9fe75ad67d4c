//! Table access by a constant short string, which is in `k`.
//!
//! `c` is a hint: the node that held the key last time. Tables that were built alike keep their
//! keys in the same nodes, so one comparison usually finds the field.

use super::metamethods::{self, SHORT_CHAIN};
use super::operands::Operand;
use crate::core::interpreter::machine::{Dispatch, Machine, Next};
use crate::core::object::{Gc, Node, Str, Table, Value};
use crate::core::state::{Event, Global, Unwind};

/// The hint of a store that last gave nil to an absent key. A template has no node for that key.
pub const STORED_NOTHING: u16 = u16::MAX;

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

/// The field `key` of an object that lacks it, and has `metatable`. `None` if that takes a call.
#[inline(always)]
fn inherited(global: &Global, mut metatable: Gc<Table>, key: Str) -> Option<Value> {
    for _ in 0..SHORT_CHAIN {
        let index = metatable.index_field(global.event_name(Event::Index));
        let Some(parent) = index.as_table() else { return index.is_nil().then_some(Value::NIL) };
        let value = if parent.surely_lacks(key) { Value::NIL } else { parent.get_short(key) };
        match parent.metatable() {
            Some(next) if value.is_nil() => metatable = next,
            _ => return Some(value),
        }
    }
    None
}

/// The field of any value, by the full lookup. `None` if that takes a call or is an error.
#[inline(always)]
fn lookup(m: Machine, object: Value) -> Option<Value> {
    let key = m.key();
    let Some(table) = object.as_table() else {
        return inherited(m.lua.global(), m.lua.metatable(object)?, key)
            .filter(|value| !value.is_nil());
    };
    let value = if table.surely_lacks(key) {
        Value::NIL
    } else {
        find(m, table, key).map_or(Value::NIL, Node::value)
    };
    match table.metatable() {
        Some(metatable) if value.is_nil() => inherited(m.lua.global(), metatable, key),
        _ => Some(value),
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
    let Some(value) = lookup(m, T::get(m)) else {
        return metamethods::index(m, T::get(m), m.key_value());
    };
    m.a().set(value);
    m.next::<Dispatch>()
}

/// `R[a + 1] = R[b]; R[a] = R[b][k]`. The hint is for the table that has the method: the object
/// itself or, more often, the `__index` table of its metatable.
#[inline(always)]
pub fn method<N: Next>(m: Machine) -> Unwind {
    let key = m.key();
    let Some(object) = m.b().get().as_table() else { return m.cold(method_of_other) };
    let mut holder = object;
    if object.surely_lacks(key) {
        let Some(class) = class_of(m, object.metatable()) else { return m.cold(method_unhinted) };
        holder = class;
    }
    let Some(method) = hinted(m, holder).value_of(key) else { return m.cold(method_unhinted) };
    let to = m.a();
    to.set(method);
    (to + 1).set(object.into());
    m.next::<N>()
}

#[inline(always)]
fn class_of(m: Machine, metatable: Option<Gc<Table>>) -> Option<Gc<Table>> {
    metatable?.hinted_index(m.lua.global().event_name(Event::Index))?.as_table()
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
    let class = class_of(m, m.lua.metatable(m.b().get()));
    match class.and_then(|class| hinted(m, class).value_of(m.key())) {
        Some(method) => give_method(m, method),
        None => m.cold(method_unhinted),
    }
}

#[inline(always)]
fn method_unhinted(m: Machine) -> Unwind {
    let (object, key, name) = (m.b().get(), m.key(), m.lua.global().event_name(Event::Index));
    let parent = |metatable: Option<Gc<Table>>| metatable?.index_field(name).as_table();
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

/// `T[k] = V`
#[inline(always)]
pub fn set<T: Operand, V: Operand, N: Next>(m: Machine) -> Unwind {
    let Some(table) = T::get(m).as_table() else { return m.cold(set_unhinted::<T, V>) };
    let node = hinted(m, table);
    if !node.has_key(m.key()) {
        return m.cold(set_unhinted::<T, V>);
    }
    if node.slot().is_nil() {
        if !takes_new_keys(table) {
            return m.generic();
        }
        table.forget_absent_events();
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
        Some(node) if !node.slot().is_nil() || takes_new_keys(table) => {
            node.slot().set(value);
            table.forget_absent_events();
            m.heap().barrier(table, value);
        }
        _ if !takes_new_keys(table) => {
            return metamethods::new_index(m, table.into(), m.key_value(), value);
        }
        None if value.is_nil() && !V::IS_CONSTANT => m.word().c.set(STORED_NOTHING),
        None if table.insert_short(m.heap(), key, value).is_ok() => {}
        _ => return m.generic(),
    }
    m.next::<Dispatch>()
}
