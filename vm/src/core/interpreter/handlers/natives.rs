//! Running native functions and their continuations.
//!
//! The forms with `OBSERVED` are for a coroutine that is traced or has a hook.

use super::{calls, metamethods, returns};
use crate::core::interpreter::machine::{self, Dispatch, Machine};
use crate::core::object::{Native, Value};
use crate::core::state::{Flags, Lua, Result, Shape, StackPtr, Unwind, Wanted};
use crate::core::{interpreter, probes};
use crate::front::limits::NATIVE_SLOTS;

/// The call in `for ... in f(x) do`.
const LOOP_HEAD: Shape = Shape::new(Flags::EXACT, Wanted::Exactly(4), 1);

#[inline(always)]
pub fn has_room(lua: &Lua, top: StackPtr) -> bool {
    top + NATIVE_SLOTS <= lua.stack_end.get() && lua.has_room_for_frame()
}

/// Calls `native`, which is just below `base`, for an instruction that does not name it.
#[inline(always)]
pub fn start(m: Machine, native: &'static Native, base: StackPtr, shape: Shape) -> Unwind {
    push_frame(m, native, base, shape);
    Machine { base, ..m }.at(interpreter::invoke_word()).dispatch()
}

#[inline(always)]
fn push_frame(m: Machine, native: &'static Native, base: StackPtr, shape: Shape) {
    m.lua.top.set(base + shape.arguments());
    m.save();
    m.lua.push_frame(m.lua.frame(), std::ptr::from_ref(native).cast(), base, shape);
}

/// A call instruction whose function is not a Lua function.
#[inline(always)]
pub fn call<const OBSERVED: bool, const ALL: bool>(m: Machine) -> Unwind {
    let Some(native) = m.a().get().native() else {
        return m.cold(|m| metamethods::call_object(m, calls::shape::<ALL>(m)));
    };
    if OBSERVED && !probes::pass_native_at(m.lua, native, &m.word().k) {
        return m.outlined(call_timed::<ALL>);
    }
    let shape = calls::shape::<ALL>(m);
    if shape.has(Flags::EXACT) {
        if shape.0 == LOOP_HEAD.0 && start_loop(m.lua, native, m.a()) {
            return m.next::<Dispatch>();
        }
        return call_framed::<OBSERVED, ALL>(m, native);
    }
    // SAFETY: a `Frameless` gives no way to store into a stack.
    let arguments = unsafe { (m.a() + 1).values(shape.arguments()) };
    let Some(result) = native.quick.and_then(|quick| quick(m.lua.frameless(), arguments)) else {
        return call_framed::<OBSERVED, ALL>(m, native);
    };
    finish_quick(m, native, result)
}

/// Replaces the call at `first` with the four values of a generic `for`, if that takes no frame.
/// Inlined, it would give the native a place among the handler's locals for its result.
#[inline(never)]
fn start_loop(lua: &Lua, native: &Native, first: StackPtr) -> bool {
    let start = native.quick_loop.and_then(|quick| quick(lua.frameless(), (first + 1).get()));
    if let Some((iterator, control)) = start {
        first.set(iterator.into());
        (first + 2).set(control);
        (first + 3).clear();
    }
    start.is_some()
}

#[inline(always)]
fn finish_quick(m: Machine, native: &Native, result: Value) -> Unwind {
    m.a().set(result);
    m.lua.top.set(m.a() + native.quick_results);
    if m.heap().is_due() {
        std::hint::cold_path();
        m.save();
        return machine::collect(m.lua);
    }
    m.next::<Dispatch>()
}

#[inline(always)]
fn call_framed<const OBSERVED: bool, const ALL: bool>(
    m: Machine,
    native: &'static Native,
) -> Unwind {
    let (lua, shape, base) = (m.lua, calls::shape::<ALL>(m), m.a() + 1);
    if !has_room(lua, base + shape.arguments()) {
        if OBSERVED {
            probes::unpass_native(lua, native);
        }
        return m.generic();
    }
    push_frame(m, native, base, shape);
    if OBSERVED && probes::is_check_due(lua) {
        probes::before_native(lua);
    }
    finish::<OBSERVED>(lua, (native.function)(lua))
}

/// A call of a native that a tracer wants timed.
#[inline(always)]
fn call_timed<const ALL: bool>(m: Machine) -> Unwind {
    // SAFETY: `call` has just found it.
    let native = unsafe { m.a().get().native().unwrap_unchecked() };
    let (lua, shape, base) = (m.lua, calls::shape::<ALL>(m), m.a() + 1);
    if native.quick.is_some() && !shape.has(Flags::EXACT) && time_quick(lua, native, base, shape) {
        return finish_quick(m, native, m.a().get());
    }
    if shape.0 == LOOP_HEAD.0 && native.quick_loop.is_some() && time_loop(lua, native, m.a()) {
        return m.next::<Dispatch>();
    }
    if !has_room(lua, base + shape.arguments()) {
        return m.generic();
    }
    push_frame(m, native, base, shape);
    probes::enter(lua);
    finish::<true>(lua, (native.function)(lua))
}

/// Times the frameless form of a sampled native. Tells whether its result has replaced it.
#[inline(never)]
fn time_quick(lua: &Lua, native: &Native, base: StackPtr, shape: Shape) -> bool {
    // SAFETY: a `Frameless` gives no way to store into a stack.
    let arguments = unsafe { base.values(shape.arguments()) };
    let result = probes::time_inline(lua, native, || native.quick?(lua.frameless(), arguments));
    result.inspect(|result| (base - 1).set(*result)).is_some()
}

/// As [`time_quick`], for the call at the head of a loop.
#[inline(never)]
fn time_loop(lua: &Lua, native: &Native, first: StackPtr) -> bool {
    probes::time_inline(lua, native, || start_loop(lua, native, first).then_some(())).is_some()
}

/// Goes on after a native, or its continuation, has run in the innermost frame of `lua`.
#[inline(always)]
fn finish<const OBSERVED: bool>(lua: &Lua, outcome: Result<usize>) -> Unwind {
    // A C function may give itself as one more result.
    debug_assert!(
        !outcome.is_ok_and(|count| count > lua.count() + 1),
        "a native gave too many results"
    );
    if OBSERVED && outcome.is_ok() && probes::is_check_due(lua) {
        probes::after_wait(lua);
    }
    match outcome {
        Ok(count) if lua.heap().is_due() || OBSERVED && lua.is_hooked() => {
            finish_slowly(lua, count)
        }
        Ok(count) => returns::values(lua, lua.top.get() - count, count),
        Err(Unwind::Transfer) => {
            let current = lua.global().current().borrow();
            if OBSERVED && !std::ptr::eq(current, lua) {
                probes::switched(lua, current);
            }
            Machine::at_innermost(current).dispatch()
        }
        Err(unwind) => unwind,
    }
}

#[cold]
#[inline(never)]
fn finish_slowly(lua: &Lua, count: usize) -> Unwind {
    lua.safepoint().err().unwrap_or_else(|| lua.end_call(count))
}

/// Starts the native whose frame was pushed by a slow path.
#[inline(always)]
pub fn invoke<const OBSERVED: bool>(m: Machine) -> Unwind {
    let lua = m.lua;
    // SAFETY: only a native's frame starts here.
    let native = unsafe { lua.frame().native().unwrap_unchecked() };
    if OBSERVED && let Err(unwind) = announce(lua, native) {
        return unwind;
    }
    finish::<OBSERVED>(lua, (native.function)(lua))
}

/// Tells the tracers and the hook of a native's call. Inlined, it would hand the hook a reference to
/// a local of the handler, whose last call would then not be a jump.
#[inline(never)]
fn announce(lua: &Lua, native: &Native) -> Result<()> {
    if lua.is_traced() && !probes::pass_native(lua, native) {
        probes::enter(lua);
    } else if probes::is_check_due(lua) {
        probes::before_native(lua);
    }
    lua.run_call_hook()
}

/// Runs the continuation of a native's frame.
#[inline(always)]
pub fn resume<const OBSERVED: bool>(m: Machine) -> Unwind {
    let frame = m.lua.frame();
    m.lua.unprotect(frame);
    // SAFETY: a frame is sent here only with its continuation.
    let continuation = unsafe { frame.native_extra().continuation.get() };
    finish::<OBSERVED>(m.lua, continuation(m.lua))
}

#[inline(always)]
pub fn recover(m: Machine) -> Unwind {
    m.lua.recover(m.lua.peek())
}
