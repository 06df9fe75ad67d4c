//! Calls of Lua functions. The function is in `R[a]`, and the call's shape in `b` and `c`.
//!
//! `k` is the entry of the function that was called here last. Going on from `k`, once a predictable
//! branch has confirmed it, lets the processor start on the callee without waiting for the chain
//! of loads that finds it. A traced call of a native keeps another such guess there.

use crate::core::interpreter::Code;
use crate::core::interpreter::machine::Machine;
use crate::core::interpreter::opcodes::Op;
use crate::core::object::Gc;
use crate::core::probes;
use crate::core::state::{Flags, Shape, StackPtr, Unwind};

/// `ALL` says that the arguments reach to the top.
#[inline(always)]
pub fn shape<const ALL: bool>(m: Machine) -> Shape {
    let shape = Shape(m.word().wide().into());
    if ALL { shape.with_arguments(m.lua.top.get() - (m.a() + 1)) } else { shape }
}

#[inline(always)]
fn call_native<const ALL: bool>(m: Machine) -> Unwind {
    m.run_as(if ALL { Op::CallNativeAll } else { Op::CallNative })
}

#[inline(always)]
pub fn call<const ALL: bool>(m: Machine) -> Unwind {
    let Some(closure) = m.a().get().as_closure() else { return call_native::<ALL>(m) };
    let (code, base) = (closure.code, m.a() + 1);
    if !has_room(m, &code, base) {
        return m.generic();
    }
    let shape = shape::<ALL>(m);
    push_frame(m, code, base, shape);
    start(predicted(m, &code), &code, base, shape.arguments())
}

#[inline(always)]
pub fn has_room(m: Machine, code: &Code, base: StackPtr) -> bool {
    base.add_bytes(code.frame_bytes()) <= m.lua.stack_end.get() && m.lua.has_room_for_frame()
}

#[inline(always)]
pub fn push_frame(m: Machine, code: Gc<Code>, base: StackPtr, shape: Shape) {
    let caller = m.lua.frame();
    caller.pc.set(m.advanced(1).pc);
    m.lua.push_frame(caller, code.erase().as_ptr(), base, shape);
}

#[inline(always)]
pub fn tail_call<const ALL: bool>(m: Machine) -> Unwind {
    let Some(closure) = m.a().get().as_closure() else {
        // A native is called as usual, and the next instruction returns its results.
        return if m.a().get().is_function() { call_native::<ALL>(m) } else { m.generic() };
    };
    let (lua, code, frame) = (m.lua, closure.code, m.lua.frame());
    if m.base.add_bytes(code.frame_bytes()) > lua.stack_end.get() {
        return m.generic();
    }
    if lua.has_upvalues_from(m.base) {
        return m.cold(|m| {
            m.lua.close_upvalues(m.base);
            m.run_as(if ALL { Op::TailCallAll } else { Op::TailCall })
        });
    }
    if frame.has(Flags::TRACED | Flags::VARARG) {
        return m.cold(|m| {
            // SAFETY: it was found to be a closure above.
            let code = unsafe { m.a().get().as_closure().unwrap_unchecked() }.code;
            if m.lua.frame().has(Flags::TRACED) {
                probes::tail_call(m.lua, &code);
            }
            reuse_frame::<ALL>(m, code, m.lua.frame().destination())
        });
    }
    reuse_frame::<ALL>(m, code, m.base - 1)
}

#[inline(always)]
fn reuse_frame<const ALL: bool>(m: Machine, code: Gc<Code>, destination: StackPtr) -> Unwind {
    let arguments = shape::<ALL>(m).arguments();
    let base = m.lua.frame().reuse(code, [m.a(), destination], arguments);
    start(predicted(m, &code), &code, base, arguments)
}

/// The machine at the entry of `code`, by way of `k`.
#[inline(always)]
fn predicted<'a>(m: Machine<'a>, code: &Code) -> Machine<'a> {
    if m.target() != code.entry() {
        std::hint::cold_path();
        m.word().k.set(code.entry() as u64);
    }
    // SAFETY: it is the word's own cell. A volatile read is one that the compiler cannot replace
    // with the value that it was just compared with.
    m.at(unsafe { m.word().k.as_ptr().read_volatile() } as *const _)
}

/// Starts `code`, whose frame is the innermost, and at whose entry `m` is.
#[inline(always)]
pub fn start(m: Machine, code: &Code, base: StackPtr, arguments: usize) -> Unwind {
    if arguments < code.parameters() {
        std::hint::cold_path();
        (base + arguments).clear_to(base + code.parameters());
    }
    let m = Machine { base, ..m };
    if !m.lua.tick() {
        return m.dispatch();
    }
    m.cold(|m| {
        m.lua.frame().pc.set(m.pc);
        let outcome = m.lua.poll();
        // The poll may have found a tracer that wants this very call.
        m.lua.frame().pc.set(m.code().entry());
        outcome.err().unwrap_or(Unwind::Transfer)
    })
}
