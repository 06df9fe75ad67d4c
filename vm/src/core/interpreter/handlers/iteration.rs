//! The generic `for`, with `next` and the iterator of `ipairs` run inline.
//!
//! `R[a]` is the first variable of the loop. The four registers below it hold the function, the
//! state, the control value and the closing value. The last is nil in an inline loop, and its
//! payload keeps the position in the table, which saves looking the key up again.

use std::hint::black_box;

use super::calls;
use super::indexing::inherits_nothing;
use crate::core::interpreter::machine::{Dispatch, Machine};
use crate::core::object::{Native, Tag, Value};
use crate::core::state::{Lua, Result, StackPtr, Unwind};
use crate::core::{probes, sandbox};

pub static NEXT: Native = Native::new("next", next).costs(next_cost).quick(|_, arguments| {
    // `next(t)` tests for emptiness, and has one result only if the table is empty.
    let [table] = arguments else { return None };
    let table = table.as_table().filter(|table| table.capacity() <= 8)?;
    table.entry_from(0).is_none().then_some(Value::NIL)
});

pub static IPAIRS_STEP: Native = Native::new("ipairs.next", ipairs_step).pure();

fn next(lua: &Lua) -> Result<usize> {
    let Some((key, value)) = lua.next_entry(lua.check_table(1)?, lua.arg(2))? else {
        return lua.give(Value::NIL);
    };
    lua.push(key);
    lua.push(value);
    Ok(2)
}

/// A table that has been emptied has a long way from one entry to the next.
fn next_cost(lua: &Lua) -> Result<()> {
    let Some(table) = lua.arg(1).as_table() else { return Ok(()) };
    sandbox::spend_on_text([lua.arg(2)])?;
    sandbox::spend_on_items(
        table.gap_after(lua.arg(2), sandbox::items_left() + sandbox::ITEMS_PER_STEP),
    )
}

fn ipairs_step(lua: &Lua) -> Result<usize> {
    let index = lua.check_integer(2)?.wrapping_add(1);
    let value = lua.get(lua.arg(1), index)?;
    lua.push(index);
    lua.push(value);
    Ok(if value.is_nil() { 1 } else { 2 })
}

#[inline(always)]
fn keep_position(m: Machine, position: usize) {
    // SAFETY: a nil takes any payload.
    (m.a() - 1).set(unsafe { Value::from_parts(Tag::Nil, position as u64) });
}

/// Here `R[a]` is the function, and `k` the address of the loop's call.
#[inline(always)]
pub fn prepare(m: Machine) -> Unwind {
    if !(m.a() + 3).is_nil() {
        return m.generic();
    }
    (m.a() + 3).set(Value::NIL);
    m.at(m.target()).dispatch()
}

/// The call and the step of a loop with one or two variables.
#[inline(always)]
pub fn iterate<const OBSERVED: bool>(m: Machine) -> Unwind {
    let (function, control) = ((m.a() - 4).get(), (m.a() - 2).get());
    let is = |native: &'static Native| {
        function.bits() == Value::from(native).bits() && function.tag() == Tag::Native
    };
    let Some(table) = (m.a() - 3).get().as_table() else { return m.outlined(call) };
    if is(&IPAIRS_STEP)
        && let Some(index) = control.as_integer().map(|index| index.wrapping_add(1))
    {
        if OBSERVED && !probes::pass_native(m.lua, &IPAIRS_STEP) {
            return m.outlined(iterate_timed);
        }
        return match table.array_slot(index).filter(|slot| !slot.is_nil()) {
            Some(slot) => enter_body(m, index.into(), slot.get()),
            None => m.outlined(leave_array::<OBSERVED>),
        };
    }
    if !(is(&NEXT) && (m.a() - 1).is_nil()) {
        return m.outlined(call);
    }
    if OBSERVED && !probes::pass_native(m.lua, &NEXT) {
        return m.outlined(iterate_timed);
    }
    m.outlined(traverse::<OBSERVED>)
}

/// A step of `next` or `ipairs` that a tracer wants timed.
#[inline(always)]
fn iterate_timed(m: Machine) -> Unwind {
    if time_step(m.lua, m.a()) { m.outlined(iterate::<false>) } else { m.outlined(call) }
}

/// Times the search of a sampled step, without taking the step. Tells whether it can run inline.
#[inline(never)]
fn time_step(lua: &Lua, first: StackPtr) -> bool {
    let (control, position) = ((first - 2).get(), (first - 1).get().bits() as usize);
    let Some(table) = (first - 3).get().as_table() else { return false };
    let timed = if (first - 4).get().bits() == Value::from(&NEXT).bits() {
        probes::time_inline(lua, &NEXT, || {
            table
                .is_position_after(position, control)
                .then(|| _ = black_box(table.entry_from(position)))
        })
    } else {
        probes::time_inline(lua, &IPAIRS_STEP, || {
            let item = table.get_integer(control.as_integer()?.wrapping_add(1));
            (!item.is_nil() || inherits_nothing(table)).then_some(())
        })
    };
    timed.is_some()
}

/// Calls a native that was to run inline, and that an observed coroutine has counted already.
#[inline(always)]
fn call_after_all<const OBSERVED: bool>(m: Machine, native: &Native) -> Unwind {
    if OBSERVED {
        probes::unpass_native(m.lua, native);
    }
    m.outlined(call)
}

/// `ipairs` has come to an index that the array part lacks, which is usually the end.
#[inline(always)]
fn leave_array<const OBSERVED: bool>(m: Machine) -> Unwind {
    let Some(table) = (m.a() - 3).get().as_table() else { return m.generic() };
    let index = ((m.a() - 2).get().bits() as i64).wrapping_add(1);
    let value = table.get_integer(index);
    if !value.is_nil() {
        enter_body(m, index.into(), value)
    } else if inherits_nothing(table) {
        m.advanced(2).dispatch()
    } else {
        call_after_all::<OBSERVED>(m, &IPAIRS_STEP)
    }
}

#[inline(always)]
fn traverse<const OBSERVED: bool>(m: Machine) -> Unwind {
    // SAFETY: `iterate` has just seen that it is one.
    let table = unsafe { (m.a() - 3).get().as_table().unwrap_unchecked() };
    let position = (m.a() - 1).get().bits() as usize;
    if !table.is_position_after(position, (m.a() - 2).get()) {
        return call_after_all::<OBSERVED>(m, &NEXT);
    }
    let Some((key, value, position)) = table.entry_from(position) else {
        return m.advanced(2).dispatch();
    };
    keep_position(m, position);
    enter_body(m, key, value)
}

#[inline(always)]
fn enter_body(m: Machine, key: Value, value: Value) -> Unwind {
    let first = m.a();
    (first - 2).set(key);
    first.set(key);
    (first + 1).set(value);
    m.advanced(1).repeat()
}

/// Calls the function. The word is also that of a call.
#[inline(always)]
pub fn call(m: Machine) -> Unwind {
    let function = m.a();
    (0..3).for_each(|index| (function + index).set((function - 4 + index).get()));
    calls::call::<false>(m)
}

#[inline(always)]
pub fn step(m: Machine) -> Unwind {
    if m.a().is_nil() {
        return m.next::<Dispatch>();
    }
    (m.a() - 2).set(m.a().get());
    m.repeat()
}
