//! The numeric `for`, whose state is at `R[a]` and whose jump's target is in `k`.

use crate::core::interpreter::machine::{Dispatch, Machine};
use crate::core::interpreter::numeric_for;
use crate::core::state::Unwind;

#[inline(always)]
pub fn prepare(m: Machine) -> Unwind {
    let state = m.a();
    let (Some(start), Some(limit), Some(step @ (1 | -1))) =
        (state.get().as_integer(), (state + 1).get().as_integer(), (state + 2).get().as_integer())
    else {
        return m.outlined(|m| {
            m.save();
            match numeric_for::prepare(m.lua, m.a()) {
                Ok(runs) => m.branch::<Dispatch>(runs == 0, || m.target()),
                Err(unwind) => unwind,
            }
        });
    };
    (state + 3).set(start.into());
    m.branch::<Dispatch>(if step == 1 { start > limit } else { start < limit }, || m.target())
}

#[inline(always)]
pub fn step(m: Machine) -> Unwind {
    if m.a().get().as_integer().is_none() {
        return m.cold(|m| {
            if numeric_for::step_float(m.a()) { m.repeat() } else { m.next::<Dispatch>() }
        });
    }
    if numeric_for::step_integer(m.a()) { m.repeat() } else { m.next::<Dispatch>() }
}
