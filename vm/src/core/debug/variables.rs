//! Local variables and upvalues, by number. Names borrow from their function.

use std::ffi::c_void;

use crate::core::object::{Slot, Value};
use crate::core::state::{Flags, Lua};

/// The name of a Lua function's parameter.
pub fn parameter_name<'a>(function: Value, number: i64) -> Option<&'a [u8]> {
    function.as_closure()?.code.borrow().prototype.local_name(index_of(number)?.try_into().ok()?, 0)
}

fn index_of(number: i64) -> Option<usize> {
    usize::try_from(number).ok()?.checked_sub(1)
}

/// The name and value of an upvalue. Those of natives have an empty name.
pub fn upvalue<'a>(function: Value, number: i64) -> Option<(&'a [u8], Value)> {
    let index = index_of(number)?;
    let Some(closure) = function.as_closure() else {
        return Some((b"", function.as_native_closure()?.values().get(index)?.get()));
    };
    let name = closure.code.borrow().prototype.upvalues.get(index)?.name.as_deref();
    Some((name.unwrap_or(b"(no name)"), closure.upvalues()[index].get().get()))
}

/// An address that is the same for closures that share the upvalue.
pub fn upvalue_id(function: Value, number: i64) -> Option<*mut c_void> {
    let index = index_of(number)?;
    Some(match function.as_closure() {
        Some(closure) => closure.upvalues().get(index)?.get().as_ptr().cast(),
        None => {
            std::ptr::from_ref(function.as_native_closure()?.values().get(index)?).cast_mut().cast()
        }
    })
}

impl Lua {
    /// The name and value of a local of the call at `level`; negative numbers are its extra arguments.
    pub fn local(&self, level: usize, number: i64) -> Option<(&[u8], Value)> {
        self.local_slot(level, number).map(|(name, slot)| (name, slot.get()))
    }

    /// Returns the local's name, if there is such a local.
    pub fn set_local(&self, level: usize, number: i64, value: Value) -> Option<&[u8]> {
        self.local_slot(level, number).map(|(name, slot)| {
            slot.set(value);
            name
        })
    }

    /// Whether the call at `level` is a native that is part of the way through its work. It borrows
    /// from its values, and trusts their types, so replacing one could break memory.
    pub fn is_busy_native(&self, level: usize) -> bool {
        self.level(level).is_some_and(|frame| frame.code().is_none() && !frame.has(Flags::IN_HOOK))
    }

    fn local_slot(&self, level: usize, number: i64) -> Option<(&[u8], &Slot)> {
        let frame = self.level(level)?;
        if number < 0 {
            let (first, count) = frame.varargs();
            return Some((b"(vararg)", first.slots(count).get(index_of(number.checked_neg()?)?)?));
        }
        let (index, base) = (index_of(number)?, frame.base.get());
        let name = frame.code().and_then(|code| {
            code.borrow().prototype.local_name(index.try_into().ok()?, code.position(frame))
        });
        let name = match name {
            Some(name) => name,
            None => {
                let end = level
                    .checked_sub(1)
                    .and_then(|inner| self.level(inner))
                    .map_or(self.top.get(), |callee| callee.destination());
                if index >= end.max(base) - base {
                    return None;
                }
                if frame.code().is_some() { &b"(temporary)"[..] } else { b"(C temporary)" }
            }
        };
        Some((name, &base.slots(index + 1)[index]))
    }

    /// Returns the upvalue's name, if there is such an upvalue.
    pub fn set_upvalue(&self, function: Value, number: i64, value: Value) -> Option<&[u8]> {
        let ((name, _), index) = (upvalue(function, number)?, index_of(number)?);
        match function.as_closure() {
            Some(closure) => closure.upvalues()[index].get().set(self.heap(), value),
            None => function.as_native_closure()?.set_value(self.heap(), index, value),
        }
        Some(name)
    }

    /// Makes an upvalue of one Lua function be that of another. `None` if either does not exist.
    pub fn join_upvalue(
        &self,
        target: Value,
        target_number: i64,
        source: Value,
        source_number: i64,
    ) -> Option<()> {
        let shared = source.as_closure()?.upvalues().get(index_of(source_number)?)?.get();
        let (target, index) = (target.as_closure()?, index_of(target_number)?);
        (index < target.upvalues().len()).then(|| target.join(self.heap(), index, shared))
    }
}
