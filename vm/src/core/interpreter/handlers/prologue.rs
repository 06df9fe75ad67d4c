//! What runs before a function's first instruction, and before each one under a hook.

use crate::core::interpreter::machine::{self, Dispatch, Machine};
use crate::core::interpreter::opcodes::{Op, PLAIN};
use crate::core::interpreter::{cold, generic};
use crate::core::probes;
use crate::core::state::{Flags, Lua, Result, Unwind};

/// The entry of a function that has never run, or is resting.
#[inline(always)]
pub fn lower(m: Machine) -> Unwind {
    let (lua, code) = (m.lua, m.closure().code);
    if let Err(error) = cold::enter(lua, code) {
        return error.into();
    }
    lua.frame().pc.set(code.entry());
    Unwind::Transfer
}

/// The entry of a function that a tracer has asked for.
#[inline(always)]
pub fn enter(m: Machine) -> Unwind {
    m.save();
    probes::enter(m.lua);
    if m.heap().is_due() {
        return collect_on_entry(m.lua);
    }
    Machine::at_innermost(m.lua).dispatch()
}

/// The program may never reach a safepoint of its own, and collect what tracers' expressions leave.
#[cold]
#[inline(never)]
fn collect_on_entry(lua: &Lua) -> Unwind {
    lua.keep_registers();
    machine::collect(lua)
}

/// The entry of a function whose calls are sampled. `k` is the address of its countdown, and `c` the
/// number by which its frame remembers the call after a tail call.
#[inline(always)]
pub fn count(m: Machine) -> Unwind {
    m.lua.frame().number_call(m.word().c.get());
    // SAFETY: a word gets this opcode and that address together.
    if unsafe { probes::pass_code(m.lua, m.k() as usize) } {
        m.next::<Dispatch>()
    } else {
        m.cold(enter)
    }
}

/// Copies the function and its parameters above the extra arguments, which stay below the frame.
#[inline(always)]
pub fn prepare_varargs(m: Machine) -> Unwind {
    let (code, frame) = (m.code(), m.lua.frame());
    let arguments = frame.shape.get().arguments().max(code.parameters());
    let base = m.base + arguments + 1;
    if base.add_bytes(code.frame_bytes()) > m.lua.stack_end.get() {
        m.lua.top.set(base - 1);
        frame.pc.set(m.pc);
        return grow(m.lua, usize::from(code.prototype.frame_size) + 1)
            .err()
            .unwrap_or(Unwind::Transfer);
    }
    (base - 1).copy_from(m.base - 1, code.parameters() + 1);
    m.base.clear_to(m.base + code.parameters());
    frame.base.set(base);
    frame.shape.set(frame.shape.get().with_arguments(arguments).with(Flags::VARARG));
    Machine { base, ..m }.next::<Dispatch>()
}

#[cold]
fn grow(lua: &Lua, slots: usize) -> Result<()> {
    lua.ensure_room(slots)
}

#[inline(always)]
pub fn hooked(m: Machine) -> Unwind {
    let op = m.word().op.get().unfused();
    let has_handler =
        Op::Generic <= op && op < Op::Iterate || Op::Call <= op && m.lua.only_counts();
    if has_handler && m.lua.passes_hooks(m.code(), m.pc) {
        return m.run_from(&PLAIN, op);
    }
    m.save();
    generic::execute_hooked(m.lua)
}
