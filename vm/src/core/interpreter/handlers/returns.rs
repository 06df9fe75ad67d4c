//! Returns from Lua functions. The first result is in `R[a]`.

use super::metamethods;
use crate::core::interpreter::machine::{Machine, Next};
use crate::core::probes;
use crate::core::state::{Flags, Frame, Lua, Shape, StackPtr, Unwind, Wanted};

/// Goes on in the caller of `frame`, which is the innermost.
#[inline(always)]
fn leave(m: Machine, frame: &Frame) -> Unwind {
    let caller = m.lua.pop_frame(frame);
    Machine { base: caller.base.get(), ..m }.at(caller.pc.get()).dispatch()
}

#[inline(always)]
pub fn none(m: Machine) -> Unwind {
    let frame = m.lua.frame();
    if frame.has(Flags::UNUSUAL_RETURN) {
        return m.cold(many);
    }
    (m.base - 1).clear();
    m.lua.top.set(m.base - 1);
    leave(m, frame)
}

#[inline(always)]
pub fn one(m: Machine) -> Unwind {
    let frame = m.lua.frame();
    if frame.has(Flags::UNUSUAL_RETURN) {
        return m.cold(one_unusually);
    }
    (m.base - 1).set(m.a().get());
    m.lua.top.set(m.base);
    leave(m, frame)
}

/// Most of these returns are to a native or a host that wants the one value.
#[inline(always)]
fn one_unusually(m: Machine) -> Unwind {
    let frame = m.lua.frame();
    let shape = frame.shape.get();
    if shape.has(Flags::UNUSUAL_RETURN & !(Flags::EXACT | Flags::BOUNDARY))
        || !shape.has(Flags::BOUNDARY)
        || shape.wanted() != Wanted::ONE
    {
        return m.outlined(many);
    }
    (m.base - 1).set(m.a().get());
    m.lua.top.set(m.base);
    m.lua.pop_frame(frame);
    Unwind::Returned
}

/// Returns `b` values.
#[inline(always)]
pub fn many(m: Machine) -> Unwind {
    m.save();
    values(m.lua, m.a(), m.word().b.into())
}

#[inline(always)]
pub fn all(m: Machine) -> Unwind {
    m.save();
    values(m.lua, m.a(), m.lua.top.get() - m.a())
}

/// Returns from the innermost frame, Lua or native.
#[inline(always)]
pub fn values(lua: &Lua, first: StackPtr, count: usize) -> Unwind {
    let frame = lua.frame();
    if count <= 1 && !frame.has(Flags::UNUSUAL_RETURN) {
        return usual(lua, frame, first, count);
    }
    let shape = frame.shape.get();
    let takes_all = !shape.has(Flags::EXACT) || shape.wanted() == Wanted::Exactly(count as u16);
    let is_plain = !shape.has(Flags::UNUSUAL_RETURN & !(Flags::EXACT | Flags::BOUNDARY));
    if takes_all && count < u16::MAX.into() && is_plain {
        let destination = frame.base.get() - 1;
        destination.copy_from(first, count);
        lua.top.set(destination + count);
        lua.pop_frame(frame);
        return go_on(lua, shape);
    }
    if shape.has(Flags::FINISH | Flags::TRACED | Flags::HOOKED) {
        std::hint::cold_path();
        return observed(lua, first, count);
    }
    if shape.has(Flags::STORE | Flags::BRANCH) {
        metamethods::complete(lua, shape, first.first_of(count));
        return Machine::at_innermost(lua).dispatch();
    }
    lua.deliver_results(first, count);
    go_on(lua, shape)
}

/// Goes on in the caller of a frame that had this shape.
#[inline(always)]
fn go_on(lua: &Lua, shape: Shape) -> Unwind {
    if shape.has(Flags::BOUNDARY) {
        Unwind::Returned
    } else {
        Machine::at_innermost(lua).dispatch()
    }
}

/// Returns at most one value to an ordinary call.
#[inline(always)]
fn usual(lua: &Lua, frame: &Frame, first: StackPtr, count: usize) -> Unwind {
    let destination = frame.base.get() - 1;
    destination.set(first.first_of(count));
    lua.top.set(destination + count);
    lua.pop_frame(frame);
    Machine::at_innermost(lua).dispatch()
}

/// A return that a tracer, a hook or the caller's instruction must see. One that only a tracer sees
/// stays among the handlers.
#[inline(never)]
fn observed(lua: &Lua, first: StackPtr, count: usize) -> Unwind {
    let frame = lua.frame();
    if count <= 1 && !frame.has(Flags::UNUSUAL_RETURN & !Flags::TRACED) {
        let first = lua.offset_of(first);
        probes::leave(lua, probes::Ending::Returned);
        return usual(lua, lua.frame(), lua.place_at(first), count);
    }
    lua.top.set(first + count);
    lua.end_call(count)
}

/// Closes the frame's upvalues, and then does the return `R`.
#[inline(always)]
pub fn closing<R: Next>(m: Machine) -> Unwind {
    if m.lua.must_close_from(m.base) {
        return m.generic();
    }
    if !m.lua.has_upvalues_from(m.base) {
        return R::go(m);
    }
    m.outlined(|m| {
        m.lua.close_upvalues(m.base);
        R::go(m)
    })
}
