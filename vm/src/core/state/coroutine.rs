//! Coroutines: making them, and switching between them.
//!
//! A switch moves values from one stack to the other and changes the current coroutine. The
//! interpreter then continues that coroutine's innermost frame, which belongs to the native that
//! resumed or yielded. Nothing recurses, unless it is C code that resumes.

use std::cell::{Cell, RefCell};
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};

use vmtrace_provider::objects;

use super::protect::Checkpoint;
use super::stack::SPARE_SLOTS;
use super::{
    Continuation, CoroutineStatus, Frame, Global, Lua, Result, StackPtr, Status, Unwind, Wanted,
};
use crate::core::heap::sampler::{Part, Resize};
use crate::core::heap::{Heap, OutOfMemory};
use crate::core::interpreter;
use crate::core::object::{Gc, Header, Kind, Slot, Value};
use crate::core::probes;
use crate::front::limits::{MAX_NATIVE_NESTING, MAX_RESUME_NESTING, NATIVE_SLOTS};

/// The bytes in front of a coroutine. The last 8 are the C API's extra space.
const PREFIX: usize = 16;

/// The size of a new stack: enough for a small function that calls a native.
const FIRST_SLOTS: usize = NATIVE_SLOTS + 14;
const FIRST_FRAMES: usize = 4;

/// The same for a main coroutine, which nearly always loads a module.
const MAIN_SLOTS: usize = FIRST_SLOTS + 14;
const MAIN_FRAMES: usize = FIRST_FRAMES + 2;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// How a resume came back. The values are at the top of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumed {
    Yielded(usize),
    Returned(usize),
    /// With one value, the error.
    Failed(Status),
}

/// What the first frame of a coroutine does when it is resumed: calls its function.
fn start(lua: &Lua) -> Result<usize> {
    let arguments = lua.transferred.get();
    let below = lua.count() - arguments - 1;
    lua.call_then(arguments, Wanted::All, move |lua| {
        lua.continue_with(start);
        Err(lua.switch_back(lua.count() - below, CoroutineStatus::Dead))
    })
}

impl Lua {
    /// The bytes of a new coroutine's stack and frames.
    pub(in crate::core) const FIRST_PARTS_BYTES: usize =
        (FIRST_SLOTS + SPARE_SLOTS) * size_of::<Slot>() + FIRST_FRAMES * size_of::<Frame>();

    pub(super) fn resize_of(&self, part: Part, old_bytes: usize) -> Resize {
        Resize { owner: self.as_gc().erase(), part, old_bytes }
    }

    pub(super) fn allocate(global: &Global) -> Result<Gc<Self>, OutOfMemory> {
        let heap = &global.heap;
        let (slots, frame_count) = match global.first_coroutine.get() {
            Some(_) => (FIRST_SLOTS, FIRST_FRAMES),
            None => (MAIN_SLOTS, MAIN_FRAMES),
        };
        let stack_bytes = (slots + SPARE_SLOTS) * size_of::<Slot>();
        let stack = heap.allocate_block(stack_bytes)?.cast::<Slot>();
        // SAFETY: the stack is a block of that size, and nothing uses it.
        let free_stack = |_: &OutOfMemory| unsafe { heap.free_block(stack.cast(), stack_bytes) };
        let frames = heap
            .allocate_block(frame_count * size_of::<Frame>())
            .inspect_err(free_stack)?
            .cast::<Frame>();
        // SAFETY: both blocks have room for this; zeros are nils, and a valid frame.
        unsafe {
            stack.write_bytes(0, slots + SPARE_SLOTS);
            frames.write_bytes(0, 1);
        }
        let lua = Self {
            header: Header::new(Kind::Coroutine),
            recursions: Cell::new(0),
            frame: Cell::new(frames),
            frames: Cell::new(frames),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            resumer: Cell::new(None),
            next: Cell::new(global.first_coroutine.get()),
            previous: Cell::new(None),
            status: Cell::new(CoroutineStatus::Suspended),
            moves: Cell::new(0),
            top: Cell::new(StackPtr(stack) + 1),
            stack_end: Cell::new(StackPtr(stack) + slots),
            last_frame: Cell::new(frames.wrapping_add(frame_count - 1)),
            global,
            handlers: Cell::new(&interpreter::PLAIN),
            budget: Cell::new(0),
            event_mask: Cell::new(0),
            failure: Cell::new(Status::Ok),
            is_resumed_natively: Cell::new(false),
            resume_depth: Cell::new(0),
            protections: Cell::new(0),
            stack: Cell::new(StackPtr(stack)),
            open_upvalues: Cell::new(None),
            last_to_close: Cell::new(0),
            earlier_to_close: RefCell::default(),
            transferred: Cell::new(0),
            hooks: Default::default(),
            trace: Default::default(),
        };
        let lua =
            heap.allocate_large(PREFIX, PREFIX + size_of::<Self>(), lua).inspect_err(|error| {
                free_stack(error);
                // SAFETY: the frames are a block of that size, and nothing uses it.
                unsafe { heap.free_block(frames.cast(), frame_count * size_of::<Frame>()) };
            })?;
        let inherited =
            global.first_coroutine.get().map_or(0, |_| global.main().extra_space().get());
        lua.extra_space().set(inherited);
        lua.frame().base.set(lua.top.get());
        lua.continue_with(start);
        compiler_fence(Ordering::Release);
        if let Some(next) = global.first_coroutine.replace(Some(lua)) {
            next.previous.set(Some(lua));
        }
        Ok(lua)
    }

    fn extra_space(&self) -> &Cell<usize> {
        // SAFETY: the prefix lies in front of every coroutine.
        unsafe { &*self.as_gc().as_ptr().cast::<Cell<usize>>().sub(1) }
    }

    /// # Safety
    /// The coroutine is retired, and no longer used.
    pub(in crate::core) unsafe fn free(lua: Gc<Self>, heap: &Heap) {
        // SAFETY: these are the sizes that its three parts were allocated with.
        unsafe {
            heap.free_block(
                lua.stack.get().0.cast_mut().cast(),
                (lua.stack_size() + SPARE_SLOTS) * size_of::<Slot>(),
            );
            heap.free_block(
                lua.frames.get().cast_mut().cast(),
                lua.frame_capacity() * size_of::<Frame>(),
            );
            lua.as_ptr().drop_in_place();
            heap.free_large_memory(
                lua.as_ptr().cast::<u8>().sub(PREFIX),
                PREFIX + size_of::<Self>(),
            );
        }
    }

    /// A new coroutine that will run `function`, or one with an empty stack. It inherits the hook.
    pub fn new_coroutine(&self, function: Option<Value>) -> Result<Gc<Self>> {
        let coroutine = Self::allocate(self.global())?;
        if let Some(function) = function {
            coroutine.push(function);
        }
        if self.event_mask.get() != 0 || self.hook().is_some() {
            self.pass_on_observers(&coroutine);
        }
        Ok(coroutine)
    }

    /// Gives a new coroutine the hook and the tracing of this one.
    #[inline(never)]
    fn pass_on_observers(&self, coroutine: &Self) {
        coroutine.set_traced(self.is_traced());
        coroutine.set_hook(self.hook());
        probes::coroutine_created(self, coroutine);
    }

    /// The status that Lua reports. A coroutine that has not started, and has no function, is dead.
    #[inline]
    pub fn status(&self) -> CoroutineStatus {
        match self.status.get() {
            CoroutineStatus::Suspended | CoroutineStatus::Dead
                if self.depth() == 0 && self.failure() == Status::Ok =>
            {
                if self.count() == 0 {
                    CoroutineStatus::Dead
                } else {
                    CoroutineStatus::Suspended
                }
            }
            status => status,
        }
    }

    /// The status as the last switch left it.
    #[inline]
    pub fn raw_status(&self) -> CoroutineStatus {
        self.status.get()
    }

    /// The kind of error that the coroutine died of, until it is closed.
    #[inline]
    pub fn failure(&self) -> Status {
        self.failure.get()
    }

    #[inline]
    pub fn resumer(&self) -> Option<Gc<Self>> {
        self.resumer.get()
    }

    #[inline]
    pub fn is_main(&self) -> bool {
        self.global().main() == self.as_gc()
    }

    #[inline]
    pub fn is_yieldable(&self) -> bool {
        self.recursions.get() == 0
    }

    /// How many values the resume that is continuing this coroutine has passed.
    #[inline]
    pub fn transferred(&self) -> usize {
        self.transferred.get()
    }

    /// Why `coroutine`, which holds `held` arguments already, cannot be resumed from here.
    #[inline(always)]
    pub fn resume_error(&self, coroutine: &Lua, held: usize) -> Option<&'static str> {
        let is_unstarted = coroutine.frame.get() == coroutine.frames.get();
        let is_busy =
            matches!(coroutine.status.get(), CoroutineStatus::Running | CoroutineStatus::Normal);
        if is_busy || coroutine.recursions.get() > 0 {
            Some("cannot resume non-suspended coroutine")
        } else if coroutine.failure() != Status::Ok || is_unstarted && coroutine.count() <= held {
            Some("cannot resume dead coroutine")
        } else if self.resume_depth.get() >= MAX_RESUME_NESTING {
            Some("C stack overflow")
        } else {
            None
        }
    }

    /// Makes `coroutine`, whose stack has the arguments, the running one.
    #[inline(always)]
    fn switch_to(&self, coroutine: &Lua, arguments: usize) {
        coroutine.transferred.set(arguments);
        coroutine.resumer.set(Some(self.as_gc()));
        coroutine.resume_depth.set(self.resume_depth.get() + 1);
        coroutine.budget.set(self.budget.get());
        coroutine.status.set(CoroutineStatus::Running);
        self.status.set(CoroutineStatus::Normal);
        compiler_fence(Ordering::Release);
        self.global().set_current(coroutine);
        if coroutine.frame().code().is_some() {
            // A hook yielded, and takes no values.
            std::hint::cold_path();
            coroutine.top.set(coroutine.top.get() - arguments);
        }
    }

    /// Resumes `coroutine`, which has no [`resume_error`](Self::resume_error), with the top `arguments`
    /// values. The native must return what this returns; `then` takes its place afterwards, and
    /// finds the outcome in [`resumed`](Self::resumed).
    #[inline(always)]
    pub fn resume_then(
        &self,
        coroutine: &Lua,
        arguments: usize,
        then: impl Continuation,
    ) -> Result<usize> {
        self.assert_holds(arguments);
        if coroutine.top.get() + arguments > coroutine.stack_end.get() {
            return self.resume_after_growing(coroutine, arguments, then);
        }
        self.resume_with_room(coroutine, arguments, then)
    }

    #[inline(always)]
    fn resume_with_room(
        &self,
        coroutine: &Lua,
        arguments: usize,
        then: impl Continuation,
    ) -> Result<usize> {
        self.move_to(coroutine, arguments);
        self.continue_with(then);
        self.switch_to(coroutine, arguments);
        Err(Unwind::Transfer)
    }

    /// The rare case of `resume_then`. It is out of line, so that the usual resume makes no call
    /// and saves no registers.
    #[cold]
    #[inline(never)]
    fn resume_after_growing(
        &self,
        coroutine: &Lua,
        arguments: usize,
        then: impl Continuation,
    ) -> Result<usize> {
        match coroutine.try_reserve(arguments)? {
            true => self.resume_with_room(coroutine, arguments, then),
            false => self.refuse_resume("too many arguments to resume"),
        }
    }

    /// Ends a resume that cannot go on. A wrapped coroutine, which is the only closure that
    /// resumes, raises the problem; `coroutine.resume` returns it.
    #[cold]
    #[inline(never)]
    pub fn refuse_resume(&self, problem: &str) -> Result<usize> {
        if self.frame().function().as_native_closure().is_some() {
            return Err(self.error(problem));
        }
        self.set_count(0);
        self.push(false);
        self.push(self.string(problem)?);
        Ok(2)
    }

    /// How this coroutine's last resume came back.
    #[inline(always)]
    pub fn resumed(&self) -> Resumed {
        match (self.status.get(), self.failure()) {
            (CoroutineStatus::Suspended, _) => Resumed::Yielded(self.transferred.get()),
            (_, Status::Ok) => Resumed::Returned(self.transferred.get()),
            (_, status) => Resumed::Failed(status),
        }
    }

    /// Resumes this coroutine, which has no [`resume_error`](Self::resume_error), and waits for it on
    /// the Rust stack. The arguments are on its own stack, and the values that it gives stay there.
    pub(in crate::core) fn resume_natively(&self, arguments: usize) -> Result<Resumed> {
        self.assert_holds(arguments);
        let resumer = self.global().current();
        if self.global().loops.get() >= MAX_NATIVE_NESTING {
            self.top.set(self.top.get() - arguments);
            self.push(self.string("C stack overflow")?);
            return Ok(Resumed::Failed(Status::Error));
        }
        self.is_resumed_natively.set(true);
        resumer.switch_to(self, arguments);
        probes::switched(&resumer, self);
        let unwind = interpreter::run(self, 0).err().map(|unwind| self.die(unwind));
        self.is_resumed_natively.set(false);
        probes::switched(self, &resumer);
        match unwind {
            None | Some(Unwind::Returned) => Ok(self.resumed()),
            Some(unwind) => Err(unwind),
        }
    }

    /// Yields the top `count` values. The native must return what this returns; `then` takes its
    /// place when the coroutine is resumed.
    #[inline(always)]
    pub fn yield_then(&self, count: usize, then: impl Continuation) -> Result<usize> {
        self.assert_holds(count);
        if !self.is_yieldable() {
            std::hint::cold_path();
            return Err(self.runtime_error(match self.is_main() {
                true => "attempt to yield from outside a coroutine",
                false => "attempt to yield across a C-call boundary",
            }));
        }
        self.continue_with(then);
        Err(self.switch_back(count, CoroutineStatus::Suspended))
    }

    /// Hands the top `count` values, and control, to the resumer.
    #[inline(always)]
    pub(super) fn switch_back(&self, count: usize, status: CoroutineStatus) -> Unwind {
        // The resumer may put a status in front of the values.
        if let Some(resumer) = self.resumer.get()
            && !self.is_resumed_natively.get()
            && resumer.top.get() + count < resumer.stack_end.get()
        {
            self.move_to(&resumer, count);
            self.hand_over(&resumer, count, status);
            return Unwind::Transfer;
        }
        self.switch_back_otherwise(count, status)
    }

    #[cold]
    #[inline(never)]
    fn switch_back_otherwise(&self, count: usize, status: CoroutineStatus) -> Unwind {
        let Some(resumer) = self.resumer.get() else {
            return self.runtime_error("attempt to yield from outside a coroutine");
        };
        if self.is_resumed_natively.get() {
            self.hand_over(&resumer, count, status);
            return Unwind::Returned;
        }
        let has_room = resumer.try_reserve(count + 1);
        match has_room {
            Ok(true) => self.move_to(&resumer, count),
            Ok(false) => resumer.continue_with(|it| it.refuse_resume("too many results to resume")),
            Err(_) => resumer.continue_with(|_| Err(Unwind::Memory)),
        }
        if has_room != Ok(true) {
            self.top.set(self.top.get() - count);
        }
        self.hand_over(&resumer, count, status);
        Unwind::Transfer
    }

    #[inline(always)]
    fn hand_over(&self, resumer: &Lua, count: usize, status: CoroutineStatus) {
        self.transferred.set(count);
        resumer.budget.set(self.budget.get());
        resumer.status.set(CoroutineStatus::Running);
        self.global().set_current(resumer);
        compiler_fence(Ordering::Release);
        self.status.set(status);
        self.resumer.set(None);
    }

    /// Ends the coroutine with an error that it did not catch. Its frames stay, for a traceback.
    pub(in crate::core) fn die(&self, unwind: Unwind) -> Unwind {
        let stop = probes::Stop::Resumer { is_native: self.is_resumed_natively.get() };
        let (status, error) = match self.stop_error(unwind, stop) {
            Ok(error) => error,
            Err(unwind) => return unwind,
        };
        probes::abandon(self, probes::Ending::Error);
        self.failure.set(status);
        // One copy goes to the resumer, and one stays for `close`.
        self.top.set(self.top.get().min(self.stack_end.get() + SPARE_SLOTS - 2));
        self.push(error);
        self.push(error);
        self.switch_back(1, CoroutineStatus::Dead)
    }

    /// Abandons the calls of a coroutine that is not running, and closes its variables. Its stack
    /// is left empty, or with the error that it died of or that a `__close` raised.
    pub fn close(&self) -> Result<Status> {
        let status = self.failure.replace(Status::Ok);
        self.close_with(status, if status == Status::Ok { Value::NIL } else { self.peek() })
    }

    /// After a kill: closes the coroutine that ran and those that waited for it, innermost first.
    /// Their variables see `reason` as an error. This is the main coroutine.
    pub fn close_running(&self, reason: &[u8]) -> Result<()> {
        let global = self.global();
        // The coroutine that ran is no longer the current one if the kill has passed through a
        // native's callback.
        let ran = global.coroutines().find(|lua| lua.status.get() == CoroutineStatus::Running);
        let mut lua = ran.unwrap_or(self.as_gc());
        loop {
            global.set_current(&lua);
            lua.keep_registers();
            let error = lua.string(reason).map_or(Value::NIL, Value::from);
            // This stands on the Rust stack, so a handler that waits must not suspend the process.
            self.without_yields(|| lua.close_with(Status::Error, error))?;
            if lua.peek().as_string().is_none_or(|last| last.bytes() != reason) {
                lua.warn_of_error("__close", lua.peek());
            }
            lua.set_count(0);
            let Some(resumer) = lua.resumer.take() else { return Ok(()) };
            lua.status.set(CoroutineStatus::Dead);
            resumer.status.set(CoroutineStatus::Running);
            probes::closing(&lua, &resumer);
            lua = resumer;
        }
    }

    /// Empties a coroutine whose error nothing has caught, so that a host whose panic function
    /// jumps away can use it again.
    pub(in crate::core) fn reset_after_panic(&self) {
        self.pop_frames(0, probes::Ending::Error);
        self.continue_with(start);
        self.leave_hook();
        self.close_upvalues(self.place_at(1));
        while self.take_to_close(0).is_some() {}
        self.set_count(0);
    }

    fn close_with(&self, status: Status, error: Value) -> Result<Status> {
        let closer = self.global().current();
        let is_other = closer != self.as_gc();
        if is_other {
            self.resume_depth.set(closer.resume_depth.get());
            self.resumer.set(Some(closer));
            closer.status.set(CoroutineStatus::Normal);
            self.status.set(CoroutineStatus::Running);
            probes::closing(&closer, self);
        }
        self.pop_frames(0, probes::Ending::Closed);
        self.continue_with(start);
        self.leave_hook();
        let status =
            self.close_after(Checkpoint { depth: 0, level: 1, handler: 0 }, status, error)?;
        if status == Status::Ok {
            self.pop();
        }
        if is_other {
            self.status.set(CoroutineStatus::Dead);
            closer.status.set(CoroutineStatus::Running);
            self.resumer.set(None);
            probes::closing(self, &closer);
        }
        Ok(status)
    }
}

impl Lua {
    pub(in crate::core) const LAYOUT: objects::Coroutine = objects::Coroutine {
        size: size_of::<Self>(),
        extra_bytes: PREFIX + SPARE_SLOTS * size_of::<Slot>() + size_of::<Frame>(),
        stack: offset_of!(Self, stack),
        top: offset_of!(Self, top),
        stack_end: offset_of!(Self, stack_end),
        last_frame: offset_of!(Self, last_frame),
        frame_base: offset_of!(Frame, base),
    };
}
