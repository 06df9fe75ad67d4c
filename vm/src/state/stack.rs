//! The stack of values: its growth, and a native function's view of its own part.
//!
//! No slot ever holds a freed object, even above the top: when marking ends, the collector has
//! marked the slots below the top, and clears the rest.

use std::ops::{Add, Deref, Sub};

use super::{Flags, Frame, Lua, Result, Unwind};
use crate::limits::{ERROR_STACK_SLOTS, MAX_STACK_SLOTS, NATIVE_SLOTS};
use crate::object::{Slot, Value};

/// Slots past the end of the stack, where the VM may put a metamethod and its arguments unasked.
pub(super) const SPARE_SLOTS: usize = 6;

/// A slot of a stack. It is valid until that stack grows or the collector runs; only `state`,
/// `interpreter` and the C API may hold one, and they keep an offset across such moments.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub(super) *const Slot);

impl Place {
    #[inline(always)]
    pub fn add_bytes(self, bytes: usize) -> Self {
        Self(self.0.wrapping_byte_add(bytes))
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *const Slot {
        self.0
    }

    #[inline(always)]
    pub fn slots<'a>(self, count: usize) -> &'a [Slot] {
        // SAFETY: callers name slots of the stack, which are all initialised.
        unsafe { std::slice::from_raw_parts(self.0, count) }
    }

    /// The first of the `count` values that start here; nil if there are none.
    #[inline(always)]
    pub fn first_of(self, count: usize) -> Value {
        if count == 0 { Value::NIL } else { self.get() }
    }

    /// Copies `count` values from `from`, in ascending order.
    #[inline(always)]
    pub fn copy_from(self, from: Self, count: usize) {
        for index in 0..count {
            (self + index).set((from + index).get());
            // The usual count is 0 to 3, for which an unrolled or vector loop is slower.
            std::hint::black_box(());
        }
    }

    /// Sets the slots from here up to `end` to nil.
    #[inline(always)]
    pub fn clear_to(mut self, end: Self) {
        while self < end {
            self.clear();
            self = self + 1;
            std::hint::black_box(());
        }
    }
}

impl Deref for Place {
    type Target = Slot;

    #[inline(always)]
    fn deref(&self) -> &Slot {
        // SAFETY: see the type's comment.
        unsafe { &*self.0 }
    }
}

impl Add<usize> for Place {
    type Output = Self;

    #[inline(always)]
    fn add(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count))
    }
}

impl Sub<usize> for Place {
    type Output = Self;

    #[inline(always)]
    fn sub(self, count: usize) -> Self {
        Self(self.0.wrapping_sub(count))
    }
}

impl Sub for Place {
    type Output = usize;

    #[inline(always)]
    fn sub(self, lower: Self) -> usize {
        (self.0 as usize - lower.0 as usize) / size_of::<Slot>()
    }
}

impl Lua {
    #[inline(always)]
    pub(crate) fn offset_of(&self, place: Place) -> usize {
        place - self.stack.get()
    }

    #[inline(always)]
    pub(crate) fn place_at(&self, offset: usize) -> Place {
        self.stack.get() + offset
    }

    pub(super) fn stack_size(&self) -> usize {
        self.offset_of(self.stack_end.get())
    }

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

    /// The values of the current frame. They move when the stack grows, and at safepoints.
    #[inline(always)]
    pub fn slots(&self) -> &[Slot] {
        self.frame().base.get().slots(self.count())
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
        let top = self.top.get() - 1;
        debug_assert!(top >= self.frame().base.get());
        self.top.set(top);
        top.get()
    }

    /// The value at the top.
    #[inline(always)]
    pub fn peek(&self) -> Value {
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

    /// Moves the top `count` values to `other`, which has room for them.
    #[inline]
    pub fn move_to(&self, other: &Lua, count: usize) {
        let from = self.top.get() - count;
        self.top.set(from);
        other.top.get().copy_from(from, count);
        other.top.set(other.top.get() + count);
    }

    /// Makes room for the current native to push `count` more values. Tells whether it could.
    #[inline]
    pub fn try_reserve(&self, count: usize) -> bool {
        let needed = self.offset_of(self.top.get()).saturating_add(count);
        if needed > self.stack_size()
            && (needed > MAX_STACK_SLOTS || self.grow_stack_to(needed).is_err())
        {
            return false;
        }
        let frame = self.frame();
        if !frame.has(Flags::RESERVED) || (frame.limit.get() as usize) < needed {
            frame.limit.set(needed as u32);
            frame.set(Flags::RESERVED);
        }
        true
    }

    /// As [`try_reserve`](Self::try_reserve), but raises "stack overflow (`purpose`)".
    #[inline]
    pub fn reserve(&self, count: usize, purpose: &str) -> Result<()> {
        if self.try_reserve(count) {
            Ok(())
        } else {
            Err(self.error(format!("stack overflow ({purpose})")))
        }
    }

    /// Makes room for `count` values above the top, until the next safepoint.
    #[inline(always)]
    pub(crate) fn ensure_room(&self, count: usize) -> Result<()> {
        if self.top.get() + count <= self.stack_end.get() {
            Ok(())
        } else {
            self.grow_or_overflow(count)
        }
    }

    #[cold]
    fn grow_or_overflow(&self, count: usize) -> Result<()> {
        let needed = self.offset_of(self.top.get()) + count;
        if self.stack_size() > MAX_STACK_SLOTS {
            return Err(Unwind::Handler);
        }
        if needed <= MAX_STACK_SLOTS {
            return self.grow_stack_to(needed);
        }
        self.resize_stack(MAX_STACK_SLOTS + ERROR_STACK_SLOTS)?;
        Err(self.runtime_error("stack overflow"))
    }

    #[cold]
    fn grow_stack_to(&self, needed: usize) -> Result<()> {
        self.resize_stack((self.stack_size() * 2).min(MAX_STACK_SLOTS).max(needed))
    }

    fn resize_stack(&self, size: usize) -> Result<()> {
        let (old, old_size) = (self.stack.get(), self.stack_size());
        let bytes = |size: usize| (size + SPARE_SLOTS) * size_of::<Slot>();
        let new = self.heap().allocate_block(bytes(size))?.cast::<Slot>();
        let kept = old_size.min(size) + SPARE_SLOTS;
        // SAFETY: both blocks have the slots that are kept, and the new one has the rest.
        unsafe {
            new.copy_from_nonoverlapping(old.0, kept);
            (kept..size + SPARE_SLOTS)
                .for_each(|index| new.add(index).write(Slot::new(Value::NIL)));
        }
        let moved = |place: Place| Place(new) + (place - old);
        self.frames().iter().for_each(|frame| frame.base.set(moved(frame.base.get())));
        self.open_upvalues()
            .for_each(|upvalue| upvalue.relocate(moved(Place(upvalue.location())).0));
        self.top.set(moved(self.top.get()));
        self.stack.set(Place(new));
        self.stack_end.set(Place(new) + size);
        // SAFETY: the old stack is a block of this size, and nothing points into it now.
        unsafe { self.heap().free_block(old.0.cast_mut().cast(), bytes(old_size)) };
        Ok(())
    }

    /// The end of the slots that `frame` may use.
    pub(crate) fn frame_end(&self, frame: &Frame) -> Place {
        if let Some(code) = frame.code() {
            return frame.base.get().add_bytes(code.frame_bytes());
        }
        let promised = if frame.has(Flags::RESERVED) { frame.limit.get() as usize } else { 0 };
        (frame.base.get() + frame.shape.get().arguments() + NATIVE_SLOTS)
            .max(self.place_at(promised))
    }

    /// Runs `body`, which may push and collect, between two instructions of a Lua function.
    #[cfg(feature = "probes")]
    pub(crate) fn above_frame<T>(&self, body: impl FnOnce() -> T) -> T {
        let top = self.offset_of(self.top.get());
        self.top.set(self.top.get().max(self.frame_end(self.frame())));
        let result = body();
        self.top.set(self.place_at(top));
        result
    }

    /// Gives back room that is far from being used. That also ends a stack overflow.
    pub(super) fn shrink(&self) {
        let end = self
            .frames()
            .iter()
            .map(|frame| self.frame_end(frame))
            .fold(self.top.get(), Place::max);
        // A hook in C uses the frame of the function that it is about, with room of its own.
        let is_in_hook = self.frames().iter().any(|frame| frame.has(Flags::IN_HOOK));
        let used = match is_in_hook && self.stack_size() <= MAX_STACK_SLOTS {
            true => self.stack_size(),
            false => self.offset_of(end),
        };
        // A failure only leaves the room as it is.
        if used <= MAX_STACK_SLOTS && self.stack_size() > (used * 3).min(MAX_STACK_SLOTS) {
            let _ = self.resize_stack((used * 2).min(MAX_STACK_SLOTS));
        }
        if self.frame_capacity() > (self.depth() + 8) * 4 {
            let _ = self.resize_frames((self.depth() + 8) * 2);
        }
    }

    /// The slots that the collector marks.
    pub fn live_slots(&self) -> &[Slot] {
        self.stack.get().slots(self.offset_of(self.top.get()))
    }

    /// Clears the slots that the collector does not mark.
    pub fn clear_dead_slots(&self, may_shrink: bool) {
        if may_shrink {
            self.shrink();
        }
        let top = self.top.get();
        top.slots(self.stack_end.get() + SPARE_SLOTS - top).iter().for_each(Slot::clear);
    }
}
