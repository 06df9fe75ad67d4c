//! The interpreter's part in trace points: the opcode that stands in for a watched instruction, and
//! the handlers on which a tracer's expression runs.
//!
//! Only a word's opcode is swapped, so the original handler finds its operands in place.

use super::machine::{Dispatch, Machine};
use super::opcodes::{self, Op};
use super::{Code, Word, generic};
use crate::state::{Lua, Unwind};
use crate::trace::points;

/// The opcode that a trap has replaced.
#[derive(Clone, Copy)]
pub struct Displaced(Op);

impl Code {
    /// The words of lowered code's instructions.
    fn words(&self) -> &[Word] {
        assert!(self.is_lowered());
        // SAFETY: lowered code has a word for each instruction, for as long as it lives.
        unsafe { std::slice::from_raw_parts(self.word(0), self.prototype.code.len()) }
    }

    pub fn is_lowered(&self) -> bool {
        !self.word(0).is_null()
    }

    /// Sends the instruction at `position`, which has no trap, to [`points::hit`]. An `IterateLoop`
    /// needs a trap on the `IterateCall` before it too.
    pub fn set_trap(&self, position: usize) -> Displaced {
        let words = self.words();
        let displaced = words[position].op.replace(Op::Trap).unfused();
        fuse_again(&words[..=position]);
        Displaced(displaced)
    }

    /// With its last trap cleared, the code is exactly as it was.
    pub fn clear_trap(&self, position: usize, displaced: Displaced) {
        let words = self.words();
        words[position].op.set(displaced.0);
        let pair = &words[position..words.len().min(position + 2)];
        opcodes::fuse(pair);
        fuse_again(&words[..=position]);
    }
}

/// The last of `words` has a new opcode. A fused word runs the next with no dispatch, so those
/// before it are chosen again, back to the first that stays as it is.
fn fuse_again(words: &[Word]) {
    for pair in words.windows(2).rev() {
        let old = pair[0].op.get();
        pair[0].op.set(old.unfused());
        opcodes::fuse(pair);
        if pair[0].op.get() == old {
            break;
        }
    }
}

#[inline(always)]
pub fn trap(m: Machine) -> Unwind {
    m.save();
    let op = match points::hit(m.lua) {
        Ok(Displaced(op)) => op,
        Err(unwind) => return unwind,
    };
    // The stack may have moved.
    let m = Machine::at_innermost(m.lua).at(m.pc);
    // `Iterate` does the next word's work too, which would pass over a trap there.
    let is_split = op == Op::Iterate && m.advanced(1).word().op.get() == Op::Trap;
    m.run_as(if is_split { Op::IterateCall } else { op })
}

/// Any instruction of an expression, or of a function that it calls.
#[inline(always)]
pub fn guarded_step(m: Machine) -> Unwind {
    m.save();
    step(m.lua)
}

#[inline(never)]
fn step(lua: &Lua) -> Unwind {
    points::guard::step(lua, generic::execute)
}

#[inline(always)]
pub fn guarded_invoke(m: Machine) -> Unwind {
    points::guard::invoke(m.lua)
}

/// A call that an expression makes is not the program's, so no tracer hears of it.
#[inline(always)]
pub fn guarded_enter(m: Machine) -> Unwind {
    m.next::<Dispatch>()
}
