//! The interpreter.
//!
//! It has two layers. [`generic`] gives every portable instruction its whole meaning, metamethods
//! and errors included. The [`handlers`] are shortcuts for the usual cases: a function's code is
//! [lowered](lower) to [`Word`]s, each naming the handler for its instruction and operand kinds. A
//! handler that meets anything unusual changes nothing, and passes the instruction to `generic`.
//!
//! Handlers jump straight to one another, with the machine's state in four registers. The loop in
//! [`run`] starts them, and gets control back only after a slow path.

mod code;
mod cold;
mod generic;
mod handlers;
mod lower;
mod machine;
mod numeric_for;
mod opcodes;
mod site;
mod stopped;
mod trap;
mod word;

pub use code::Code;
pub use generic::finish_instruction;
pub use handlers::iteration::{IPAIRS_STEP, NEXT};
pub use handlers::metamethods::complete as complete_metamethod;
pub use opcodes::{HOOKED, Handlers, PLAIN, SANDBOXED, TRACED};
pub use stopped::Stopped;
pub use trap::TrapHandler;
pub use word::{Word, continue_word, invoke_word, lower_word, recover_word};

use crate::core::state::{Lua, Result, Unwind};
use crate::core::{foreign, probes};
use machine::Machine;

/// Runs the current coroutine, which is `entry` or one that it resumed, until a boundary frame
/// returns. Errors are caught only by the frames of `entry` that lie beyond depth `floor`.
#[inline]
pub fn run(entry: &Lua, floor: usize) -> Result<()> {
    if entry.global().is_in_host() {
        return run_for_host(entry, floor);
    }
    run_loop(entry, floor)
}

#[inline(always)]
fn run_loop(entry: &Lua, floor: usize) -> Result<()> {
    let global = entry.global();
    global.loops.set(global.loops.get() + 1);
    let result = loop {
        match Machine::at_innermost(&global.current()).enter() {
            Unwind::Transfer => {}
            Unwind::Returned => break Ok(()),
            unwind => match unwind_to_catcher(entry, floor, unwind) {
                Unwind::Transfer => {}
                Unwind::Returned => break Ok(()),
                unwind => break Err(unwind),
            },
        }
    };
    global.loops.set(global.loops.get() - 1);
    result
}

#[inline(never)]
fn run_for_host(entry: &Lua, floor: usize) -> Result<()> {
    entry.global().enter_from_host(|| {
        foreign::names::search_if_asked(entry);
        run_loop(entry, floor)
    })
}

/// Takes an error to a protected frame, or out of its coroutine. Returns what the loop does next.
#[inline(never)]
fn unwind_to_catcher(entry: &Lua, floor: usize, mut unwind: Unwind) -> Unwind {
    while matches!(unwind, Unwind::Error | Unwind::Memory | Unwind::Handler) {
        let lua = entry.global().current();
        let is_entry = lua == entry.as_gc();
        match lua.catch(is_entry.then_some(floor), unwind) {
            Some(next) => unwind = next,
            None if is_entry => break,
            None => {
                unwind = lua.die(unwind);
                probes::switched(&lua, &entry.global().current());
            }
        }
    }
    unwind
}
