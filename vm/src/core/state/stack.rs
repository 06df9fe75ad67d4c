//! The stack of values: pointers into it, and its growth.
//!
//! No slot ever holds a freed object, even above the top: when marking ends, the collector has
//! marked the slots below the top, and clears the rest.

use std::ops::{Add, Deref, Range, Sub};

use super::{Flags, Frame, Lua, Result, Unwind};
use crate::core::heap::sampler::Part;
use crate::core::object::{Slot, Value};
use crate::front::limits::{ERROR_STACK_SLOTS, MAX_STACK_SLOTS, NATIVE_SLOTS};

/// Slots past the end of the stack, where the VM may put a metamethod and its arguments unasked.
pub const SPARE_SLOTS: usize = 6;

/// The sizes at which a stack is costly to grow again, and cheap to keep for one more collection.
const KEPT_SLOTS: Range<usize> = 1 << 10..1 << 17;

/// A pointer to a slot of a stack. It is valid until that stack grows or the collector runs, so the
/// core keeps an offset across such moments. No layer above the core can get one.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackPtr(pub(super) *const Slot);

impl StackPtr {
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

    /// The `count` values that start here.
    ///
    /// # Safety
    /// Nothing stores into these slots while the slice lives.
    #[inline(always)]
    pub unsafe fn values<'a>(self, count: usize) -> &'a [Value] {
        // SAFETY: a slot is laid out as a value, and the caller's promise.
        unsafe { std::slice::from_raw_parts(self.0.cast(), count) }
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

impl Deref for StackPtr {
    type Target = Slot;

    #[inline(always)]
    fn deref(&self) -> &Slot {
        // SAFETY: see the type's comment.
        unsafe { &*self.0 }
    }
}

impl Add<usize> for StackPtr {
    type Output = Self;

    #[inline(always)]
    fn add(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count))
    }
}

impl Sub<usize> for StackPtr {
    type Output = Self;

    #[inline(always)]
    fn sub(self, count: usize) -> Self {
        Self(self.0.wrapping_sub(count))
    }
}

impl Sub for StackPtr {
    type Output = usize;

    #[inline(always)]
    fn sub(self, lower: Self) -> usize {
        debug_assert!(lower <= self);
        (self.0 as usize - lower.0 as usize) / size_of::<Slot>()
    }
}

impl Lua {
    #[inline(always)]
    pub(in crate::core) fn offset_of(&self, place: StackPtr) -> usize {
        debug_assert!(place >= self.stack.get());
        place - self.stack.get()
    }

    /// Whether `place` points into this stack. Debug assertions use it.
    pub(in crate::core) fn is_on_stack(&self, place: StackPtr) -> bool {
        self.stack.get() <= place && place < self.stack_end.get() + SPARE_SLOTS
    }

    #[inline(always)]
    pub(in crate::core) fn place_at(&self, offset: usize) -> StackPtr {
        debug_assert!(offset <= self.stack_size() + SPARE_SLOTS);
        self.stack.get() + offset
    }

    pub(super) fn stack_size(&self) -> usize {
        self.offset_of(self.stack_end.get())
    }

    /// The values of the current frame. They move when the stack grows, and at safepoints.
    #[inline(always)]
    pub(in crate::core) fn slots(&self) -> &[Slot] {
        self.frame().base.get().slots(self.count())
    }

    /// Moves the top `count` values to `other`, which has room for them.
    #[inline]
    pub(in crate::core) fn move_to(&self, other: &Lua, count: usize) {
        debug_assert!(
            count <= self.count() && other.top.get() + count <= other.stack_end.get() + SPARE_SLOTS
        );
        let from = self.top.get() - count;
        self.top.set(from);
        other.top.get().copy_from(from, count);
        other.top.set(other.top.get() + count);
    }

    /// Makes room for the current native to push `count` more values. Tells whether the stack may be
    /// that large.
    #[inline]
    pub fn try_reserve(&self, count: usize) -> Result<bool> {
        let needed = self.offset_of(self.top.get()).saturating_add(count);
        if needed > self.stack_size() {
            if needed > MAX_STACK_SLOTS {
                return Ok(false);
            }
            self.grow_stack_to(needed)?;
        }
        let frame = self.frame();
        if !frame.has(Flags::RESERVED) || (frame.limit.get() as usize) < needed {
            frame.limit.set(needed as u32);
            frame.set(Flags::RESERVED);
        }
        Ok(true)
    }

    /// Makes room for `count` values above the top, until the next safepoint.
    #[inline(always)]
    pub fn ensure_room(&self, count: usize) -> Result<()> {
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
        // SAFETY: the stack is a block of that size, and all that points into it is moved below. The
        // new block has room for the slots that are added.
        let new = unsafe {
            let block =
                self.heap().resize_block(old.0.cast_mut().cast(), bytes(old_size), bytes(size))?;
            let added = old_size + SPARE_SLOTS..size + SPARE_SLOTS;
            added.for_each(|index| block.cast::<Slot>().add(index).write(Slot::new(Value::NIL)));
            block.cast::<Slot>()
        };
        let moved = |place: StackPtr| StackPtr(new) + (place - old);
        self.frames().iter().for_each(|frame| frame.base.set(moved(frame.base.get())));
        self.open_upvalues()
            .for_each(|upvalue| upvalue.relocate(moved(StackPtr(upvalue.location())).0));
        self.top.set(moved(self.top.get()));
        self.stack.set(StackPtr(new));
        self.stack_end.set(StackPtr(new) + size);
        self.heap().offer_part(self.resize_of(Part::Stack, bytes(old_size)), bytes(size));
        Ok(())
    }

    /// The end of the slots that `frame` may use.
    pub(in crate::core) fn frame_end(&self, frame: &Frame) -> StackPtr {
        if let Some(code) = frame.code() {
            return frame.base.get().add_bytes(code.frame_bytes());
        }
        let promised = if frame.has(Flags::RESERVED) { frame.limit.get() as usize } else { 0 };
        (frame.base.get() + frame.shape.get().arguments() + NATIVE_SLOTS)
            .max(self.place_at(promised))
    }

    /// Runs `body`, which may push and collect, between two instructions of a Lua function.
    pub(in crate::core) fn above_frame<T>(&self, body: impl FnOnce() -> T) -> T {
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
            .fold(self.top.get(), StackPtr::max);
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
    pub(in crate::core) fn live_slots(&self) -> &[Slot] {
        self.stack.get().slots(self.offset_of(self.top.get()))
    }

    /// Whether calls have reached the upper part of a stack of moderate size since the last
    /// collection, which cleared it. They would then probably make it grow again.
    fn was_deep_lately(&self) -> bool {
        let size = self.stack_size();
        let upper = || self.place_at(size / 3).slots(size - size / 3);
        KEPT_SLOTS.contains(&size) && upper().iter().any(|slot| !slot.is_nil())
    }

    /// Clears the slots that the collector does not mark.
    pub(in crate::core) fn clear_dead_slots(&self, may_shrink: bool) {
        if may_shrink && (self.heap().is_over_limit() || !self.was_deep_lately()) {
            self.shrink();
        }
        let top = self.top.get();
        top.slots(self.stack_end.get() + SPARE_SLOTS - top).iter().for_each(Slot::clear);
    }
}
