//! Open upvalues and to-be-closed variables: what must be dealt with when a scope ends.

use super::{Event, Lua, Result, StackPtr, Wanted};
use crate::core::heap::OutOfMemory;
use crate::core::object::{Gc, Upvalue, Value};

impl Lua {
    pub(in crate::core) fn open_upvalues(&self) -> impl Iterator<Item = Gc<Upvalue>> + use<> {
        std::iter::successors(self.open_upvalues.get(), |upvalue| upvalue.next_open())
    }

    /// The upvalue that is open on `place`; a new one if there is none.
    #[inline(always)]
    pub(in crate::core) fn capture(&self, place: StackPtr) -> Result<Gc<Upvalue>, OutOfMemory> {
        let (mut above, mut next) = (None::<Gc<Upvalue>>, self.open_upvalues.get());
        while let Some(upvalue) = next.filter(|upvalue| upvalue.location() >= place.as_ptr()) {
            if upvalue.location() == place.as_ptr() {
                return Ok(upvalue);
            }
            (above, next) = (next, upvalue.next_open());
        }
        let upvalue = Upvalue::open(self.heap(), place.as_ptr(), next)?;
        match above {
            Some(above) => above.set_next_open(Some(upvalue)),
            None => self.open_upvalues.set(Some(upvalue)),
        }
        Ok(upvalue)
    }

    #[inline(always)]
    pub(in crate::core) fn has_upvalues_from(&self, level: StackPtr) -> bool {
        self.open_upvalues.get().is_some_and(|upvalue| upvalue.location() >= level.as_ptr())
    }

    #[inline(always)]
    pub(in crate::core) fn close_upvalues(&self, level: StackPtr) {
        while let Some(upvalue) =
            self.open_upvalues.get().filter(|upvalue| upvalue.location() >= level.as_ptr())
        {
            self.open_upvalues.set(upvalue.next_open());
            upvalue.close_without_barrier();
            self.heap().barrier(upvalue, upvalue.get());
        }
    }

    /// Makes `place` a to-be-closed variable. It lies above all others.
    pub(in crate::core) fn mark_to_close(&self, place: StackPtr) -> Result<()> {
        if !place.get().is_truthy() {
            return Ok(());
        }
        if self.metamethod(place.get(), Event::Close).is_nil() {
            let frame = self.frame();
            let name = frame.code().and_then(|code| {
                code.borrow()
                    .prototype
                    .local_name((place - frame.base.get()) as u8, code.position(frame))
            });
            let name = name.unwrap_or(if frame.code().is_some() { b"?" } else { b"(C temporary)" });
            return Err(
                self.runtime_error([b"variable '", name, b"' got a non-closable value"].concat())
            );
        }
        self.list_to_close(place);
        Ok(())
    }

    #[inline(always)]
    pub(in crate::core) fn list_to_close(&self, place: StackPtr) {
        let earlier = self.last_to_close.replace(self.offset_of(place) as u32);
        if earlier != 0 {
            self.earlier_to_close.borrow_mut().push(earlier);
        }
    }

    /// Takes the last to-be-closed variable off the list. There must be one.
    #[inline(always)]
    pub(in crate::core) fn unlist_to_close(&self) -> StackPtr {
        let earlier = self.earlier_to_close.borrow_mut().pop().unwrap_or(0);
        self.place_at(self.last_to_close.replace(earlier) as usize)
    }

    /// The value of the last to-be-closed variable, unless another lies at `level` or above.
    #[inline(always)]
    pub(in crate::core) fn only_to_close_from(&self, level: StackPtr) -> Option<Value> {
        let earlier = self.earlier_to_close.borrow().last().copied();
        let is_alone = earlier.is_none_or(|offset| self.place_at(offset as usize) < level);
        is_alone.then(|| self.place_at(self.last_to_close.get() as usize).get())
    }

    #[inline(always)]
    pub(in crate::core) fn must_close_from(&self, level: StackPtr) -> bool {
        self.last_to_close.get() != 0 && self.place_at(self.last_to_close.get() as usize) >= level
    }

    /// Unlists the last to-be-closed variable, if it is at stack offset `level` or above.
    pub(in crate::core) fn take_to_close(&self, level: usize) -> Option<StackPtr> {
        self.must_close_from(self.place_at(level)).then(|| self.unlist_to_close())
    }

    /// Pushes the `__close` of `value` and its two arguments.
    pub(in crate::core) fn push_close_call(&self, value: Value, error: Value) {
        self.push(self.metamethod(value, Event::Close));
        self.push(value);
        self.push(error);
    }

    /// Makes the value at `position` of the current native's frame a to-be-closed variable. The
    /// native must call [`close_from`](Self::close_from) before it drops it, or returns.
    pub fn close_later(&self, position: usize) -> Result<()> {
        self.mark_to_close(self.frame().base.get() + (position - 1))
    }

    /// Closes the variables at `position` of the current native's frame and above.
    #[inline]
    pub fn close_from(&self, position: usize) -> Result<()> {
        if self.last_to_close.get() == 0 {
            return Ok(());
        }
        let level = self.offset_of(self.frame().base.get()) + position - 1;
        while let Some(variable) = self.take_to_close(level) {
            self.push_close_call(variable.get(), Value::NIL);
            self.call(2, Wanted::NONE)?;
        }
        Ok(())
    }
}
