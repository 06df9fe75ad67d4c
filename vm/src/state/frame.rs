//! Frames: one for each call under way, Lua or native, in one array per coroutine.
//!
//! The first frame of a coroutine stands for no function. The function of any other is in the slot
//! just below its `base`. The interpreter continues a frame by running the instruction at its `pc`,
//! which in a native frame is a static instruction that calls the native or its continuation.

use std::cell::Cell;
use std::mem::offset_of;
use std::sync::atomic::{Ordering, compiler_fence};

use vmtrace_provider::layout;

use super::{Lua, Place, Result, Status, Wanted};
use crate::interpreter::{Code, Word};
use crate::object::{Gc, Header, Kind, Native, NativeFn, Value};
use crate::trace;

/// The flags of a frame. A return is a few instructions when none of the low eight is set.
pub struct Flags;

impl Flags {
    /// The caller needs exactly `wanted` results, and the top just after them.
    pub const EXACT: u64 = 1 << 0;
    /// The function and its parameters were copied above the extra arguments.
    pub const VARARG: u64 = 1 << 1;
    /// Returning ends an interpreter loop.
    pub const BOUNDARY: u64 = 1 << 2;
    /// A metamethod: returning finishes the caller's instruction.
    pub const FINISH: u64 = 1 << 3;
    /// The tracer saw it start, and must see it end.
    pub const TRACED: u64 = 1 << 4;
    /// A hook was set while this native ran.
    pub const HOOKED: u64 = 1 << 5;
    /// A metamethod that a handler called: its result goes to that instruction's register `a`.
    pub const STORE: u64 = 1 << 6;
    /// A metamethod that a handler called: if its result is true, the caller goes on at `foreign`.
    pub const BRANCH: u64 = 1 << 7;
    pub const UNUSUAL_RETURN: u64 = 0xff;

    /// It was entered by a tail call.
    pub const TAIL: u64 = 1 << 56;
    /// `limit` is set.
    pub const RESERVED: u64 = 1 << 57;
    /// It catches errors; `level` and `handler` are set.
    pub const PROTECTED: u64 = 1 << 58;
    /// What it calls now is a hook.
    pub const IN_HOOK: u64 = 1 << 59;
    /// What it calls now is a finalizer.
    pub const IN_FINALIZER: u64 = 1 << 60;
    /// The hooks of its next instruction have run, and yielded.
    pub const HOOK_YIELDED: u64 = 1 << 61;
    /// A comparison's metamethod whose result counts negated.
    pub const NEGATED: u64 = 1 << 62;
    /// Its call hook has yet to run.
    pub const FRESH: u64 = 1 << 63;
}

/// A call's flags, wanted results and argument count, in one word so that one store sets them.
/// From the low end: 8 flags, 16 bits of results, 32 of arguments and 8 more flags. All that a call
/// instruction says thus fits in 32 bits.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Shape(pub u64);

impl Shape {
    #[inline(always)]
    pub const fn new(flags: u64, wanted: Wanted, arguments: usize) -> Self {
        let wanted = match wanted {
            Wanted::All => u16::MAX,
            Wanted::Exactly(count) => count,
        };
        Self(flags | (wanted as u64) << 8 | (arguments as u64) << 24)
    }

    #[inline(always)]
    pub const fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    #[inline(always)]
    pub const fn wanted(self) -> Wanted {
        match (self.0 >> 8) as u16 {
            u16::MAX => Wanted::All,
            count => Wanted::Exactly(count),
        }
    }

    #[inline(always)]
    pub const fn arguments(self) -> usize {
        (self.0 >> 24) as u32 as usize
    }

    #[inline(always)]
    pub const fn with_arguments(self, arguments: usize) -> Self {
        Self(self.0 & !((u32::MAX as u64) << 24) | (arguments as u64) << 24)
    }

    #[inline(always)]
    pub const fn with(self, flags: u64) -> Self {
        Self(self.0 | flags)
    }

    #[inline(always)]
    pub const fn without(self, flags: u64) -> Self {
        Self(self.0 & !flags)
    }
}

/// A call sets the first four fields. The others mean something only where they are said to.
#[repr(C)]
pub struct Frame {
    /// A [`Code`], a [`Native`], or null.
    pub(crate) code: Cell<*const Header>,
    /// The next instruction. The interpreter stores it before anything can look.
    pub(crate) pc: Cell<*const Word>,
    pub(crate) base: Cell<Place>,
    pub(crate) shape: Cell<Shape>,
    /// Native: what runs when its callee returns, or when it is resumed.
    pub(crate) continuation: Cell<Option<NativeFn>>,
    /// Native: a word that the function keeps for its continuation. Lua, under a hook: the position
    /// of the instruction that ran last.
    pub context: Cell<usize>,
    /// Native: a second such word. Lua, in a comparison's metamethod: the target of the jump.
    pub foreign: Cell<usize>,
    /// Protected: the stack offset to unwind to. Lua, in a metamethod: how many values are pending.
    pub(crate) level: Cell<u32>,
    /// Protected: the stack offset of the message handler, or 0. Lua, with trace points: the
    /// position of the last trap that it passed.
    pub(crate) handler: Cell<u32>,
    /// The stack offset up to which the native was promised room.
    pub(super) limit: Cell<u32>,
    /// Protected: how the callee ended.
    pub(super) status: Cell<Status>,
}

const _: () = assert!(offset_of!(Frame, code) == offset_of!(layout::Frame, code));
const _: () = assert!(offset_of!(Frame, pc) == offset_of!(layout::Frame, pc));

impl Frame {
    #[inline(always)]
    pub fn has(&self, flags: u64) -> bool {
        self.shape.get().has(flags)
    }

    #[inline(always)]
    pub fn set(&self, flags: u64) {
        self.reshape(self.shape.get().with(flags));
    }

    #[inline(always)]
    pub fn clear(&self, flags: u64) {
        self.reshape(self.shape.get().without(flags));
    }

    #[inline(always)]
    fn reshape(&self, shape: Shape) {
        // SAFETY: it is this frame's own cell. Being volatile keeps the store whole: after a store
        // of one byte, the next load of the word would stall.
        unsafe { self.shape.as_ptr().write_volatile(shape) }
    }

    /// The code, in the frame of a Lua function.
    #[inline(always)]
    pub fn code(&self) -> Option<Gc<Code>> {
        // SAFETY: a native starts with zeros where code has its header.
        unsafe {
            (self.code.get().as_ref()?.kind == Kind::Code)
                .then(|| Gc::from_raw(self.code.get().cast()))
        }
    }

    /// The native, in the frame of one.
    #[inline(always)]
    pub fn native(&self) -> Option<&'static Native> {
        if self.code().is_some() {
            None
        } else {
            // SAFETY: what is not code is a native.
            unsafe { self.code.get().cast::<Native>().as_ref() }
        }
    }

    #[inline(always)]
    pub fn function(&self) -> Value {
        (self.base.get() - 1).get()
    }

    /// Where the function was when it was called, and where its results go.
    #[inline(always)]
    pub(crate) fn destination(&self) -> Place {
        let shape = self.shape.get();
        self.base.get() - if shape.has(Flags::VARARG) { shape.arguments() + 2 } else { 1 }
    }

    /// Makes this the frame of a tail call of `code`, whose closure is at `function`. Returns its base.
    #[inline(always)]
    pub(crate) fn reuse(&self, code: Gc<Code>, function: Place, arguments: usize) -> Place {
        let destination = self.destination();
        destination.copy_from(function, arguments + 1);
        self.code.set(code.erase().as_ptr());
        self.base.set(destination + 1);
        self.shape.set(
            self.shape
                .get()
                .without(Flags::VARARG | Flags::RESERVED)
                .with(Flags::TAIL)
                .with_arguments(arguments),
        );
        destination + 1
    }

    /// The extra arguments of a vararg function: the first, and their number.
    #[inline(always)]
    pub(crate) fn varargs(&self) -> (Place, usize) {
        let count = match self.code() {
            Some(code) if self.has(Flags::VARARG) => {
                self.shape.get().arguments() - code.parameters()
            }
            _ => 0,
        };
        (self.base.get() - 1 - count, count)
    }
}

impl Lua {
    /// The innermost frame. It moves when the array of frames grows.
    #[inline(always)]
    pub fn frame(&self) -> &Frame {
        // SAFETY: there is always one.
        unsafe { &*self.frame.get() }
    }

    /// All frames, outermost first. The first stands for no function.
    #[inline]
    pub fn frames(&self) -> &[Frame] {
        // SAFETY: they are one array.
        unsafe { std::slice::from_raw_parts(self.frames.get(), self.depth() + 1) }
    }

    /// How many calls are under way.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        // SAFETY: both point into one array.
        unsafe { self.frame.get().offset_from_unsigned(self.frames.get()) }
    }

    pub(super) fn frame_capacity(&self) -> usize {
        // SAFETY: both point into one array.
        unsafe { self.last_frame.get().offset_from_unsigned(self.frames.get()) + 1 }
    }

    #[inline(always)]
    pub(crate) fn has_room_for_frame(&self) -> bool {
        self.frame.get() != self.last_frame.get()
    }

    /// Pushes a frame above `caller`, the innermost. There must be room for it.
    #[inline(always)]
    pub(crate) fn push_frame(
        &self,
        caller: &Frame,
        code: *const Header,
        base: Place,
        shape: Shape,
    ) -> &Frame {
        // SAFETY: there is room, and any bytes make a valid frame once these fields are written.
        let frame = unsafe { &*std::ptr::from_ref(caller).add(1) };
        frame.code.set(code);
        frame.base.set(base);
        frame.shape.set(shape);
        // A sampler that interrupts this thread must not see a frame that is half written.
        compiler_fence(Ordering::Release);
        self.frame.set(frame);
        frame
    }

    /// Pops `frame`, the innermost, and returns its caller.
    #[inline(always)]
    pub(crate) fn pop_frame(&self, frame: &Frame) -> &Frame {
        // SAFETY: the first frame is never popped.
        let caller = unsafe { &*std::ptr::from_ref(frame).sub(1) };
        self.frame.set(caller);
        caller
    }

    /// Abandons the calls beyond `depth`.
    pub(crate) fn pop_frames(&self, depth: usize, ending: trace::Ending) {
        for _ in depth..self.depth() {
            if self.frame().has(Flags::TRACED) {
                trace::leave(self, ending);
            }
            self.unprotect(self.frame());
            self.pop_frame(self.frame());
        }
    }

    #[cold]
    pub(super) fn resize_frames(&self, capacity: usize) -> Result<()> {
        let (old, old_capacity, depth) = (self.frames.get(), self.frame_capacity(), self.depth());
        let new = self.heap().allocate_block(capacity * size_of::<Frame>())?.cast::<Frame>();
        // SAFETY: both arrays hold the frames in use, and the old one is a block of that size.
        unsafe {
            new.copy_from_nonoverlapping(old, depth + 1);
            self.moves.set(self.moves.get().wrapping_add(1));
            compiler_fence(Ordering::SeqCst);
            self.frames.set(new);
            self.frame.set(new.add(depth));
            self.last_frame.set(new.add(capacity - 1));
            compiler_fence(Ordering::SeqCst);
            self.moves.set(self.moves.get().wrapping_add(1));
            self.heap().free_block(old.cast_mut().cast(), old_capacity * size_of::<Frame>());
        }
        Ok(())
    }
}
