//! Cold code: functions that ran when they were new, and not since, give back their words.
//!
//! A program may keep a great many such functions, and their words and their names for tracers take
//! more memory than all the rest of them. So after every so many first calls, the process looks over
//! its code. New code is put to *rest*, which sends its next call through [`enter`]. What is still
//! resting at the next look is made as if it had never run. Code that is called after a rest, or after
//! that, is *warm*, and is left alone from then on.

use super::Code;
use crate::core::heap::OutOfMemory;
use crate::core::object::Gc;
use crate::core::probes;
use crate::core::state::{Global, Lua};

/// The fewest first calls between two looks. Most programs have fewer functions than this in all.
const LEAST_PERIOD: usize = 1024;

/// A look goes through all code, and so comes after a first call of one function in this many.
const SHARE: usize = 16;

/// Readies code that is being called, and has never run or has rested.
#[inline(never)]
pub fn enter(lua: &Lua, code: Gc<Code>) -> Result<(), OutOfMemory> {
    let heap = lua.heap();
    if code.is_resting() {
        wake(&code);
    }
    if !code.is_lowered() && heap.count_first_call(|all| (all / SHARE).max(LEAST_PERIOD)) {
        look_over(lua.global());
    }
    if code.lower(heap)? {
        probes::describe_code(lua, &code);
    }
    Ok(())
}

fn wake(code: &Code) {
    code.is_warm.set(true);
    // A tracer's arrival would have ended the rest.
    code.set_traced(false);
}

fn look_over(global: &Global) {
    let frames = global.coroutines().flat_map(|coroutine| coroutine.borrow().frames());
    frames
        .filter_map(|frame| frame.code())
        .filter(|code| code.is_resting())
        .for_each(|code| wake(&code));
    global.heap.each_code(|code| {
        if code.is_warm.get() || !code.is_unwatched() {
            return;
        }
        if !code.is_resting() {
            return code.rest();
        }
        code.is_warm.set(true);
        // SAFETY: code that a frame runs has just been woken, and this has no traps.
        unsafe { code.discard_block(&global.heap) };
    });
}
