//! A native's view of its own part of the stack. Positions count from 1, and every one is checked.

use std::ops::Range;

use crate::core::object::{Gc, NativeClosure, Value};
use crate::core::state::{Lua, Result, SPARE_SLOTS};

impl Lua {
    /// How many values the current frame holds: its arguments, and what was pushed since.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.top.get() - self.frame().base.get()
    }

    /// The value at `position` of the current frame, from 1; `None` past the top.
    #[inline(always)]
    pub fn try_arg(&self, position: usize) -> Option<Value> {
        let place = self.frame().base.get() + position - 1;
        (place < self.top.get()).then(|| place.get())
    }

    /// The value at `position` of the current frame, from 1; nil past the top.
    #[inline(always)]
    pub fn arg(&self, position: usize) -> Value {
        self.try_arg(position).unwrap_or(Value::NIL)
    }

    #[inline(always)]
    pub fn set_arg(&self, position: usize, value: impl Into<Value>) {
        self.slots()[position - 1].set(value.into());
    }

    #[inline(always)]
    pub fn push(&self, value: impl Into<Value>) {
        let top = self.top.get();
        assert!(top < self.stack_end.get() + SPARE_SLOTS, "a native pushed more than it reserved");
        top.set(value.into());
        self.top.set(top + 1);
    }

    /// Pushes a native's only result.
    #[inline(always)]
    pub fn give(&self, value: impl Into<Value>) -> Result<usize> {
        self.push(value);
        Ok(1)
    }

    #[inline(always)]
    pub fn pop(&self) -> Value {
        self.assert_holds(1);
        self.pop_pushed()
    }

    /// The value at the top.
    #[inline(always)]
    pub fn peek(&self) -> Value {
        // The slot below the first value holds the function, so this never leaves the stack.
        (self.top.get() - 1).get()
    }

    /// Drops values or adds nils, so that the current frame holds `count`.
    #[inline]
    pub fn set_count(&self, count: usize) {
        let top = self.frame().base.get() + count;
        assert!(top <= self.stack_end.get() + SPARE_SLOTS, "a native took more than it reserved");
        self.top.replace(top).clear_to(top);
    }

    /// Puts `value` at `position`, and moves the values from there up by one.
    pub fn insert(&self, position: usize, value: impl Into<Value>) {
        let mut carried = value.into();
        self.push(Value::NIL);
        for slot in &self.slots()[position - 1..] {
            let displaced = slot.get();
            slot.set(carried);
            carried = displaced;
        }
    }

    /// Takes out the value at `position`, and moves those above it down.
    pub fn remove(&self, position: usize) -> Value {
        let (value, place) =
            (self.slots()[position - 1].get(), self.frame().base.get() + (position - 1));
        place.copy_from(place + 1, self.count() - position);
        self.top.set(self.top.get() - 1);
        value
    }

    /// As [`try_reserve`](Self::try_reserve), but raises "stack overflow (`purpose`)".
    #[inline]
    pub fn reserve(&self, count: usize, purpose: &str) -> Result<()> {
        if self.try_reserve(count)? {
            Ok(())
        } else {
            Err(self.error(format!("stack overflow ({purpose})")))
        }
    }

    /// The values at `positions` of the current frame.
    #[inline(always)]
    pub fn args(&self, positions: Range<usize>) -> impl ExactSizeIterator<Item = Value> + Clone {
        positions.map(|position| self.arg(position))
    }

    /// The values from position `first` to the top.
    #[inline(always)]
    pub fn args_from(&self, first: usize) -> impl ExactSizeIterator<Item = Value> + Clone {
        self.args(first..self.count() + 1)
    }

    /// Panics unless the current frame holds `count` values.
    #[inline(always)]
    pub(in crate::core) fn assert_holds(&self, count: usize) {
        assert!(count <= self.count(), "a native took more values than it had");
    }

    /// As [`pop`](Self::pop), for a caller in the core that knows of the value.
    #[inline(always)]
    pub(in crate::core) fn pop_pushed(&self) -> Value {
        let top = self.top.get() - 1;
        debug_assert!(top >= self.frame().base.get());
        self.top.set(top);
        top.get()
    }

    /// The native closure that is running, if the native is one.
    #[inline(always)]
    pub fn running_closure(&self) -> Option<Gc<NativeClosure>> {
        self.frame().function().as_native_closure()
    }

    /// The value at `index`, from 0, of the native closure that is running.
    #[inline]
    pub fn closure_value(&self, index: usize) -> Value {
        self.running_closure().map_or(Value::NIL, |closure| closure.values()[index].get())
    }

    #[inline]
    pub fn set_closure_value(&self, index: usize, value: impl Into<Value>) {
        if let Some(closure) = self.running_closure() {
            closure.set_value(self.heap(), index, value.into());
        }
    }
}
