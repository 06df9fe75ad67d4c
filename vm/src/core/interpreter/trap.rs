//! Traps: the opcode that stands in for a watched instruction, and tells a [`TrapHandler`] of it.
//!
//! Only a word's opcode is swapped, so the original handler finds its operands in place.

use std::cell::Cell;
use std::rc::Rc;

use super::machine::Machine;
use super::opcodes::{self, Op};
use super::{Code, Stopped, Word};
use crate::core::object::{Gc, Header};
use crate::core::probes;
use crate::core::state::{Flags, Global, Lua, Result, Unwind};

/// What a debugger does at the traps of one function. A site is an index into the positions that it
/// gave to [`Code::set_traps`].
pub trait TrapHandler {
    /// The instruction of `site` is about to run. `last` is the position of the trap that the call
    /// passed before. Returns whether the trap is still needed.
    fn hit(&self, site: usize, call: Stopped, last: usize) -> bool;

    /// Whether the handler relies on `last` at this site.
    fn asks_for_last(&self, site: usize) -> bool;

    /// Visits the objects that the handler keeps alive.
    fn each_reference(&self, visit: &mut dyn FnMut(Gc<Header>));
}

pub struct Traps {
    /// In order of position.
    sites: Vec<Site>,
    handler: Box<dyn TrapHandler>,
}

struct Site {
    position: u32,
    /// The opcode that the trap has replaced.
    displaced: Op,
    is_armed: Cell<bool>,
}

impl Traps {
    fn find(&self, position: usize) -> Option<usize> {
        self.sites.binary_search_by_key(&(position as u32), |site| site.position).ok()
    }

    pub fn each_reference(&self, visit: &mut dyn FnMut(Gc<Header>)) {
        self.handler.each_reference(visit);
    }
}

impl Code {
    /// The words of lowered code's instructions.
    fn words(&self) -> &[Word] {
        assert!(self.is_lowered());
        // SAFETY: lowered code has a word for each instruction, for as long as it lives.
        unsafe { std::slice::from_raw_parts(self.word(0), self.prototype.code.len()) }
    }

    /// Gives lowered code traps at `positions`, which ascend, in place of any that it has. An
    /// `IterateLoop` needs a trap on the `IterateCall` before it too.
    pub fn set_traps(&self, positions: &[u32], handler: Box<dyn TrapHandler>) {
        assert!(positions.is_sorted_by(|low, high| low < high));
        self.clear_traps();
        let arm = |&position: &u32| {
            let words = &self.words()[..=position as usize];
            let displaced = words[position as usize].op.replace(Op::Trap).unfused();
            fuse_again(words);
            Site { position, displaced, is_armed: Cell::new(true) }
        };
        let sites = positions.iter().map(arm).collect();
        self.traps.replace(Some(Rc::new(Traps { sites, handler })));
    }

    /// Leaves the code exactly as it was before it had traps.
    pub fn clear_traps(&self) {
        if let Some(traps) = self.traps.take() {
            traps.sites.iter().for_each(|site| self.disarm(site));
        }
    }

    fn disarm(&self, site: &Site) {
        if site.is_armed.replace(false) {
            let (words, position) = (self.words(), site.position as usize);
            words[position].op.set(site.displaced);
            opcodes::fuse(&words[position..words.len().min(position + 2)]);
            fuse_again(&words[..=position]);
        }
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

impl Global {
    /// Records where every Lua call stands. It must precede a change of traps, as a new trap may
    /// ask what ran last.
    pub fn note_positions(&self) {
        for frame in self.coroutines().flat_map(|coroutine| coroutine.borrow().frames()) {
            let Some(code) = frame.code() else { continue };
            let (position, traps) = (code.position(frame), code.traps.borrow());
            // A trap knows better than the frame, which cannot tell if it was preempted at a jump.
            let is_known = traps.as_ref().is_some_and(|traps| {
                traps.find(position + 1).is_some_and(|site| traps.handler.asks_for_last(site))
            });
            if !is_known {
                frame.lua_extra().last_trap.set(position as u32);
            }
        }
    }
}

/// The innermost frame has reached a trap. Returns the opcode to run in its place.
#[inline(never)]
fn hit(lua: &Lua) -> Result<Op> {
    let (call, frame) = (Stopped::innermost(lua), lua.frame());
    let traps = call.code.traps.borrow().clone().expect("a trap has a handler");
    let index = traps.find(call.position).expect("a trap has a site");
    let site = &traps.sites[index];
    // After a hook has yielded, the instruction starts for a second time.
    if frame.has(Flags::HOOK_YIELDED) {
        return Ok(site.displaced);
    }
    let (last, size) = (frame.lua_extra().last_trap.replace(site.position), lua.heap().size());
    if !traps.handler.hit(index, call, last as usize) {
        call.code.disarm(site);
    }
    // The program may never reach a safepoint of its own, and collect what the handler has left.
    if lua.heap().size() != size {
        lua.above_frame(|| lua.safepoint())?;
    }
    Ok(site.displaced)
}

#[inline(never)]
fn metered_hit(lua: &Lua) -> Result<Op> {
    probes::overhead(|| hit(lua))
}

#[inline(always)]
pub fn trap(m: Machine) -> Unwind {
    m.save();
    let op = match metered_hit(m.lua) {
        Ok(op) => op,
        Err(unwind) => return unwind,
    };
    // The stack may have moved.
    let m = Machine::at_innermost(m.lua).at(m.pc);
    // `Iterate` does the next word's work too, which would pass over a trap there.
    let is_split = op == Op::Iterate && m.advanced(1).word().op.get() == Op::Trap;
    m.run_as(if is_split { Op::IterateCall } else { op })
}
