//! The handlers of a coroutine in the [`sandbox`], which judges each step before it is taken.

use crate::core::interpreter::generic;
use crate::core::interpreter::machine::{Dispatch, Machine};
use crate::core::sandbox;
use crate::core::state::{Lua, Unwind};

/// Any instruction of an expression, or of a function that it calls.
#[inline(always)]
pub fn step(m: Machine) -> Unwind {
    #[inline(never)]
    fn judge_and_execute(lua: &Lua) -> Unwind {
        sandbox::step(lua, generic::execute)
    }
    m.save();
    judge_and_execute(m.lua)
}

#[inline(always)]
pub fn invoke(m: Machine) -> Unwind {
    sandbox::invoke(m.lua)
}

/// A call that an expression makes is not the program's, so no tracer hears of it.
#[inline(always)]
pub fn enter(m: Machine) -> Unwind {
    m.next::<Dispatch>()
}
