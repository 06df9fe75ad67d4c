//! Moving values: between registers, constants, upvalues and the extra arguments.

use super::metamethods;
use super::operands::{Embedded, Operand};
use crate::core::interpreter::machine::{Dispatch, Machine, Next};
use crate::core::state::{Event, StackPtr, Unwind};

/// `R[a] = R[b]`
#[inline(always)]
pub fn copy<N: Next>(m: Machine) -> Unwind {
    m.a().set(m.b().get());
    m.next::<N>()
}

#[inline(always)]
pub fn load_constant<N: Next>(m: Machine) -> Unwind {
    m.a().set(Embedded::get(m));
    m.next::<N>()
}

/// Clears the registers from `a` up to `b`.
#[inline(always)]
pub fn load_nil(m: Machine) -> Unwind {
    m.a().clear_to(m.b());
    m.next::<Dispatch>()
}

#[inline(always)]
pub fn load_false_skip(m: Machine) -> Unwind {
    m.a().set(false.into());
    m.advanced(2).dispatch()
}

/// `R[a] = U[b]`
#[inline(always)]
pub fn get_upvalue<N: Next>(m: Machine) -> Unwind {
    m.a().set(m.upvalue(m.word().b).get());
    m.next::<N>()
}

/// `U[b] = R[a]`
#[inline(always)]
pub fn set_upvalue<N: Next>(m: Machine) -> Unwind {
    let (upvalue, value) = (m.upvalue(m.word().b), m.a().get());
    upvalue.slot().set(value);
    if m.heap().needs_barrier(upvalue, value) {
        return m.cold(|m| {
            m.heap().barrier(m.upvalue(m.word().b), m.a().get());
            m.next::<Dispatch>()
        });
    }
    m.next::<N>()
}

#[inline(always)]
fn varargs(m: Machine) -> (StackPtr, usize) {
    let count = m.lua.frame().shape.get().arguments() - m.code().parameters();
    (m.base - 1 - count, count)
}

/// Copies `b` extra arguments to `R[a]` and on.
#[inline(always)]
pub fn vararg(m: Machine) -> Unwind {
    let ((first, count), wanted) = (varargs(m), usize::from(m.word().b));
    m.a().copy_from(first, count.min(wanted));
    (m.a() + count).clear_to(m.a() + wanted);
    m.next::<Dispatch>()
}

#[inline(always)]
pub fn vararg_all(m: Machine) -> Unwind {
    let (first, count) = varargs(m);
    if m.a() + count > m.lua.stack_end.get() {
        return m.generic();
    }
    m.lua.top.set(m.a() + count);
    m.a().copy_from(first, count);
    m.next::<Dispatch>()
}

/// Makes `R[a]` a to-be-closed variable.
#[inline(always)]
pub fn mark_to_close(m: Machine) -> Unwind {
    if m.lua.metamethod(m.a().get(), Event::Close).is_nil() || !m.a().get().is_truthy() {
        return m.generic();
    }
    m.lua.list_to_close(m.a());
    m.next::<Dispatch>()
}

/// Closes the upvalues from `R[a]` on.
#[inline(always)]
pub fn close(m: Machine) -> Unwind {
    if m.lua.must_close_from(m.a()) {
        return m.cold(metamethods::close);
    }
    if !m.lua.has_upvalues_from(m.a()) {
        return m.next::<Dispatch>();
    }
    m.outlined(|m| {
        m.lua.close_upvalues(m.a());
        m.next::<Dispatch>()
    })
}
