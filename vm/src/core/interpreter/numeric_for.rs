//! The state of a numeric `for`: four registers with the index, the last index, the step, and the
//! variable that the body sees.
//!
//! An integer loop works out its exact last index beforehand, so a step is a test for equality and
//! cannot overflow. A float loop keeps its limit there instead.

use crate::core::object::Value;
use crate::core::state::{Lua, Result, StackPtr, Unwind};
use crate::front::number::{self, Number};

/// The handler that prepares a loop does not set the top, which an error must find above the registers.
#[cold]
fn fail(lua: &Lua, message: impl AsRef<[u8]>) -> Unwind {
    lua.keep_registers();
    lua.runtime_error(message)
}

#[cold]
fn not_a_number(lua: &Lua, value: Value, what: &str) -> Unwind {
    fail(
        lua,
        [b"bad 'for' ", what.as_bytes(), b" (number expected, got ", lua.type_name_of(value), b")"]
            .concat(),
    )
}

/// The furthest integer that a loop with this limit may reach; `None` if there is none.
fn integer_limit(limit: Number, step: i64) -> Option<i64> {
    let float = match limit {
        Number::Integer(integer) => return Some(integer),
        Number::Float(float) => float,
    };
    number::float_to_integer(if step > 0 { float.floor() } else { float.ceil() }).or(
        match float > 0.0 {
            true => (step > 0).then_some(i64::MAX),
            false => (step < 0).then_some(i64::MIN),
        },
    )
}

/// Turns start, limit and step into the state. Returns 1 if the body runs at all, else 0.
#[inline(never)]
pub fn prepare(lua: &Lua, state: StackPtr) -> Result<usize> {
    let (start, limit, step) = (state.get(), (state + 1).get(), (state + 2).get());
    let zero_step = || fail(lua, "'for' step is zero");
    if let (Some(start), Some(step)) = (start.as_integer(), step.as_integer()) {
        if step == 0 {
            return Err(zero_step());
        }
        let limit = limit.to_number().ok_or_else(|| not_a_number(lua, limit, "limit"))?;
        let limit = integer_limit(limit, step)
            .filter(|&limit| if step > 0 { start <= limit } else { start >= limit });
        let Some(limit) = limit else { return Ok(0) };
        let steps = limit.abs_diff(start) / step.unsigned_abs();
        (state + 1).set(start.wrapping_add((steps as i64).wrapping_mul(step)).into());
        (state + 3).set(start.into());
        return Ok(1);
    }
    let float =
        |value: Value, what: &str| value.to_float().ok_or_else(|| not_a_number(lua, value, what));
    let (limit, step, start) =
        (float(limit, "limit")?, float(step, "step")?, float(start, "initial value")?);
    if step == 0.0 {
        return Err(zero_step());
    }
    for (index, value) in [start, limit, step, start].into_iter().enumerate() {
        (state + index).set(value.into());
    }
    Ok(usize::from(!if step > 0.0 { limit < start } else { start < limit }))
}

/// Steps a loop whose index is an integer, and tells whether the body runs again.
#[inline(always)]
pub fn step_integer(state: StackPtr) -> bool {
    let index = state.get().bits();
    if index == (state + 1).get().bits() {
        return false;
    }
    let next = Value::from(index.wrapping_add((state + 2).get().bits()) as i64);
    state.set(next);
    (state + 3).set(next);
    true
}

/// Steps any other loop. Whatever the debug library has put in the state is taken for floats.
#[inline(always)]
pub fn step_float(state: StackPtr) -> bool {
    let [index, limit, step] = [0, 1, 2].map(|index| f64::from_bits((state + index).get().bits()));
    let next = index + step;
    if !if step > 0.0 { next <= limit } else { limit <= next } {
        return false;
    }
    state.set(next.into());
    (state + 3).set(next.into());
    true
}

pub fn step(state: StackPtr) -> bool {
    if state.get().as_integer().is_some() { step_integer(state) } else { step_float(state) }
}
