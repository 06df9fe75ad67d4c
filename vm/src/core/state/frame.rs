//! Frames: one for each call under way, Lua or native, in one array per coroutine.
//!
//! The first frame of a coroutine stands for no function. The function of any other is in the slot
//! just below its `base`. The interpreter continues a frame by running the instruction at its `pc`,
//! which in a native frame is a static instruction that calls the native or its continuation.

use std::cell::Cell;
use std::mem::{ManuallyDrop, offset_of};
use std::sync::atomic::{Ordering, compiler_fence};

use vmtrace_provider::layout;

use super::continuation::StoredContinuation;
use super::{Lua, Result, StackPtr, Status, Wanted};
use crate::core::heap::sampler::Part;
use crate::core::hint::keep_branch;
use crate::core::interpreter::{Code, Word};
use crate::core::object::{Gc, Header, Kind, Native, Value};
use crate::core::probes;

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
    /// A tracer saw the call start, and must see it end.
    pub const TRACED: u64 = 1 << 4;
    /// A hook was set while this native ran.
    pub const HOOKED: u64 = 1 << 5;
    /// A metamethod that a handler called: its result goes to that instruction's register `a`.
    pub const STORE: u64 = 1 << 6;
    /// A metamethod that a handler called: if its result is true, the caller takes its branch.
    pub const BRANCH: u64 = 1 << 7;
    pub const UNUSUAL_RETURN: u64 = 0xff;

    /// The frame was entered by a tail call.
    pub const TAIL: u64 = 1 << 56;
    /// The frame has reserved stack room, up to its `limit`.
    pub const RESERVED: u64 = 1 << 57;
    /// The frame catches errors; see [`NativeExtra`].
    pub const PROTECTED: u64 = 1 << 58;
    /// The frame's callee is a hook.
    pub const IN_HOOK: u64 = 1 << 59;
    /// The frame's callee is a finalizer.
    pub const IN_FINALIZER: u64 = 1 << 60;
    /// The hooks of its next instruction have run, and yielded.
    pub const HOOK_YIELDED: u64 = 1 << 61;
    /// A comparison's metamethod whose result counts negated.
    pub const NEGATED: u64 = 1 << 62;
    /// The call hook has yet to run.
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

/// One call that is under way. A call sets the first four fields, and leaves the others as they are.
#[repr(C)]
pub struct Frame {
    /// A [`Code`], a [`Native`], or null.
    pub code: Cell<*const Header>,
    /// The next instruction. The interpreter stores it before anything can look.
    pub pc: Cell<*const Word>,
    pub base: Cell<StackPtr>,
    pub shape: Cell<Shape>,
    extra: Extra,
    /// With [`Flags::RESERVED`]: the stack offset up to which the frame was promised room.
    pub(super) limit: Cell<u32>,
    /// With [`Flags::PROTECTED`]: how the callee ended.
    pub(super) status: Cell<Status>,
}

/// What only one kind of frame needs. [`Frame::code`] tells which kind it is.
#[repr(C)]
union Extra {
    lua: ManuallyDrop<LuaExtra>,
    native: ManuallyDrop<NativeExtra>,
}

#[repr(C)]
pub struct LuaExtra {
    /// While a callee with [`Flags::BRANCH`] runs: where a true result jumps to.
    pub branch_target: Cell<*const Word>,
    /// Under a hook: the position of the instruction that ran last.
    pub last_position: Cell<u32>,
    /// While calls are sampled: the numbers of the untimed call that began in the frame, or 0, and of its
    /// latest tail call. Nothing reads the second, but storing it saves a branch that mispredicts.
    call_numbers: [Cell<u16>; 2],
    /// While a `__concat` or `__close` runs: how many values wait for it.
    pub pending: Cell<u32>,
    /// With trace points: the position of the last trap that the call passed.
    pub last_trap: Cell<u32>,
}

#[repr(C)]
pub struct NativeExtra {
    /// What runs when the native's callee returns, or when its coroutine is resumed.
    pub continuation: StoredContinuation,
    /// With [`Flags::PROTECTED`]: the stack offset to unwind to.
    pub catch_level: Cell<u32>,
    /// With [`Flags::PROTECTED`]: the stack offset of the message handler, or 0.
    pub message_handler: Cell<u32>,
}

const _: () = assert!(offset_of!(Frame, code) == offset_of!(layout::Frame, code));
const _: () = assert!(offset_of!(Frame, pc) == offset_of!(layout::Frame, pc));

impl Frame {
    #[inline(always)]
    pub fn lua_extra(&self) -> &LuaExtra {
        debug_assert!(self.code().is_some(), "not the frame of a Lua function");
        // SAFETY: the fields are cells of numbers and raw pointers.
        unsafe { &self.extra.lua }
    }

    /// The fields of a native's frame, or of the first frame of a coroutine.
    #[inline(always)]
    pub fn native_extra(&self) -> &NativeExtra {
        debug_assert!(self.code().is_none(), "not the frame of a native");
        // SAFETY: the fields are cells of numbers, and of bytes that may be uninitialised.
        unsafe { &self.extra.native }
    }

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
    pub(in crate::core) fn destination(&self) -> StackPtr {
        let shape = self.shape.get();
        if shape.has(Flags::VARARG) {
            keep_branch();
            return self.base.get() - (shape.arguments() + 2);
        }
        self.base.get() - 1
    }

    /// Makes this the frame of a tail call of `code`, whose closure moves from `function` to the frame's
    /// [`destination`](Self::destination). Returns its base.
    #[inline(always)]
    pub(in crate::core) fn reuse(
        &self,
        code: Gc<Code>,
        [function, destination]: [StackPtr; 2],
        arguments: usize,
    ) -> StackPtr {
        debug_assert!(destination == self.destination());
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

    /// Gives a number to the call of a Lua function that is beginning.
    #[inline(always)]
    pub(in crate::core) fn number_call(&self, number: u16) {
        self.lua_extra().call_numbers[usize::from(self.has(Flags::TAIL))].set(number);
    }

    /// The number of the call that began in a Lua function's frame. Tail calls leave it as it is.
    #[cfg(feature = "probes")]
    #[inline(always)]
    pub(in crate::core) fn first_call(&self) -> &Cell<u16> {
        &self.lua_extra().call_numbers[0]
    }

    /// The extra arguments of a vararg function: the first, and their number.
    #[inline(always)]
    pub(in crate::core) fn varargs(&self) -> (StackPtr, usize) {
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
    /// The innermost frame. The reference must not be kept across a call or a safepoint, where the
    /// array of frames may move.
    #[inline(always)]
    pub(in crate::core) fn frame(&self) -> &Frame {
        debug_assert!((self.frames.get()..=self.last_frame.get()).contains(&self.frame.get()));
        // SAFETY: there is always one.
        unsafe { &*self.frame.get() }
    }

    /// All frames, outermost first. The first stands for no function.
    #[inline]
    pub(in crate::core) fn frames(&self) -> &[Frame] {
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
    pub(in crate::core) fn has_room_for_frame(&self) -> bool {
        self.frame.get() != self.last_frame.get()
    }

    /// Pushes a frame above `caller`, the innermost. There must be room for it.
    #[inline(always)]
    pub(in crate::core) fn push_frame(
        &self,
        caller: &Frame,
        code: *const Header,
        base: StackPtr,
        shape: Shape,
    ) -> &Frame {
        debug_assert!(std::ptr::eq(caller, self.frame()) && self.has_room_for_frame());
        debug_assert!(self.is_on_stack(base - 1));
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
    pub(in crate::core) fn pop_frame(&self, frame: &Frame) -> &Frame {
        debug_assert!(std::ptr::eq(frame, self.frame()) && self.depth() > 0);
        // SAFETY: the first frame is never popped.
        let caller = unsafe { &*std::ptr::from_ref(frame).sub(1) };
        self.frame.set(caller);
        caller
    }

    /// Runs `look` with the frame of the call that has just returned put back, for a tracer to read.
    /// Nothing may have been called or collected since, and `look` must not use the coroutine.
    pub(in crate::core) fn with_returned_frame(&self, look: impl FnOnce()) {
        let caller = self.frame.get();
        if self.has_room_for_frame() {
            self.frame.set(caller.wrapping_add(1));
        }
        compiler_fence(Ordering::SeqCst);
        look();
        compiler_fence(Ordering::SeqCst);
        self.frame.set(caller);
    }

    /// Abandons the calls beyond `depth`.
    pub(in crate::core) fn pop_frames(&self, depth: usize, ending: probes::Ending) {
        for _ in depth..self.depth() {
            if self.frame().has(Flags::TRACED) {
                probes::leave(self, ending);
            }
            self.unprotect(self.frame());
            self.pop_frame(self.frame());
        }
    }

    #[cold]
    pub(super) fn resize_frames(&self, capacity: usize) -> Result<()> {
        let (old, old_capacity, depth) = (self.frames.get(), self.frame_capacity(), self.depth());
        let [old_bytes, bytes] = [old_capacity, capacity].map(|count| count * size_of::<Frame>());
        self.moves.set(self.moves.get().wrapping_add(1));
        compiler_fence(Ordering::SeqCst);
        // SAFETY: the array is a block of that size.
        let new = unsafe { self.heap().resize_block(old.cast_mut().cast(), old_bytes, bytes) };
        if let Ok(new) = new.map(<*mut u8>::cast::<Frame>) {
            self.frames.set(new);
            self.frame.set(new.wrapping_add(depth));
            self.last_frame.set(new.wrapping_add(capacity - 1));
        }
        compiler_fence(Ordering::SeqCst);
        self.moves.set(self.moves.get().wrapping_add(1));
        new?;
        self.heap().offer_part(self.resize_of(Part::Frames, old_bytes), bytes);
        Ok(())
    }
}
