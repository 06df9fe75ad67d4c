//! Table access by a constant short string, which is in `k`.
//!
//! `c` is a hint: the node that held the key last time. Tables that were built alike keep their
//! keys in the same nodes, so one comparison usually finds the field.

use super::operands::Operand;
use crate::interpreter::machine::{Dispatch, Machine, Next};
use crate::object::{Gc, Node, Str, Table, Value};
use crate::state::{Event, Global, Unwind};

/// How many `__index` tables a handler follows, before it suspects a loop.
const SHORT_CHAIN: usize = 16;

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
        let index = metatable.get_short(global.event_name(Event::Index));
        let Some(parent) = index.as_table() else { return index.is_nil().then_some(Value::NIL) };
        let value = parent.get_short(key);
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
    let value = find(m, table, key).map_or(Value::NIL, Node::value);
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
    m.rarely(get_unhinted::<T>)
}

#[inline(always)]
fn get_unhinted<T: Operand>(m: Machine) -> Unwind {
    let Some(value) = lookup(m, T::get(m)) else { return m.generic() };
    m.a().set(value);
    m.next::<Dispatch>()
}

/// `R[a + 1] = R[b]; R[a] = R[b][k]`. The usual method is in the `__index` table of the object's
/// metatable, and the hint is for that table.
#[inline(always)]
pub fn method<N: Next>(m: Machine) -> Unwind {
    let (object, key) = (m.b().get(), m.key());
    if let Some(table) = object.as_table() {
        let holder = match table.find_short(key) {
            Some(node) => Some(node),
            None => table
                .metatable()
                .and_then(|metatable| {
                    metatable.get_short(m.lua.global().event_name(Event::Index)).as_table()
                })
                .map(|class| hinted(m, class)),
        };
        if let Some(method) = holder.and_then(|node| node.value_of(key)) {
            m.a().set(method);
            (m.a() + 1).set(table.into());
            return m.next::<N>();
        }
    }
    m.rarely(method_unhinted)
}

#[inline(always)]
fn method_unhinted(m: Machine) -> Unwind {
    let (object, key, global) = (m.b().get(), m.key(), m.lua.global());
    let method = (|| {
        if object.as_table().is_some_and(|table| !table.get_short(key).is_nil()) {
            return None;
        }
        let class =
            m.lua.metatable(object)?.get_short(global.event_name(Event::Index)).as_table()?;
        match find(m, class, key).and_then(|node| node.value_of(key)) {
            Some(method) => Some(method),
            None => inherited(global, class.metatable()?, key),
        }
    })();
    let Some(method) = method else { return m.generic() };
    m.a().set(method);
    (m.a() + 1).set(object);
    m.next::<Dispatch>()
}

/// Whether a new key can be stored in `table` with no thought of `__newindex`.
#[inline(always)]
pub fn takes_new_keys(table: Gc<Table>) -> bool {
    table.metatable().is_none_or(|metatable| metatable.is_known_to_lack(Event::NewIndex.bit()))
}

/// `T[k] = V`
#[inline(always)]
pub fn set<T: Operand, V: Operand, N: Next>(m: Machine) -> Unwind {
    let Some(table) = T::get(m).as_table() else { return m.generic() };
    let node = hinted(m, table);
    if !node.has_key(m.key()) {
        return m.rarely(set_unhinted::<T, V>);
    }
    if node.slot().is_nil() {
        if !takes_new_keys(table) {
            return m.generic();
        }
        table.forget_absent_events();
    }
    let value = V::get(m);
    if m.heap().needs_barrier(table, value) {
        return m.rarely(set_unhinted::<T, V>);
    }
    node.slot().set(value);
    m.next::<N>()
}

#[inline(always)]
fn set_unhinted<T: Operand, V: Operand>(m: Machine) -> Unwind {
    let (Some(table), key, value) = (T::get(m).as_table(), m.key(), V::get(m)) else {
        return m.generic();
    };
    match find(m, table, key) {
        Some(node) if !node.slot().is_nil() || takes_new_keys(table) => {
            node.slot().set(value);
            table.forget_absent_events();
            m.heap().barrier(table, value);
        }
        None if takes_new_keys(table) && table.insert_short(m.heap(), key, value).is_ok() => {}
        _ => return m.generic(),
    }
    m.next::<Dispatch>()
}
