//! The state of a running process: its [`Global`], and a [`Lua`] for each coroutine.
//!
//! This is the machinery of stacks, frames, calls and errors. What a native may do with it is in
//! [`api`](super::api).

mod budget;
mod call;
mod close;
mod collect;
mod continuation;
mod coroutine;
mod errors;
mod frame;
mod global;
mod hooks;
mod inspect;
mod load;
mod metatable;
mod operators;
mod protect;
mod reentry;
mod scheduler;
mod stack;

use std::cell::{Cell, RefCell};
use std::mem::offset_of;

pub use budget::INTERRUPT;
pub use call::Wanted;
pub use continuation::Continuation;
pub use coroutine::Resumed;
pub use errors::{Origin, Result, Status, Unwind};
pub use frame::{Flags, Frame, Shape};
pub use global::{Global, Process, WarningFn};
pub use hooks::{Hook, HookEvent, HookFunction, HookMask};
pub use inspect::LOADED;
pub use metatable::Event;
pub use operators::Resolution;
pub use scheduler::{MAIN_PROCESS, Scheduler};
pub use stack::{SPARE_SLOTS, StackPtr};
use vmtrace_provider::layout;
pub use vmtrace_provider::layout::CoroutineStatus;

use crate::core::heap::Heap;
use crate::core::interpreter::Handlers;
use crate::core::object::{Gc, Header, Upvalue};
use crate::core::probes::CoroutineTrace;

/// A coroutine: a stack of values and an array of frames. It is C's `lua_State`.
#[repr(C)]
pub struct Lua {
    // The fields down to `moves` are a `layout::Coroutine`.
    header: Header,
    /// How many recursive calls are under way, which a yield could not cross.
    recursions: Cell<u32>,
    frame: Cell<*const Frame>,
    frames: Cell<*const Frame>,
    pub id: u64,
    resumer: Cell<Option<Gc<Lua>>>,
    next: Cell<Option<Gc<Lua>>>,
    previous: Cell<Option<Gc<Lua>>>,
    status: Cell<CoroutineStatus>,
    moves: Cell<u32>,

    /// The first free slot. In a Lua function it is set only where an instruction needs it.
    pub(in crate::core) top: Cell<StackPtr>,
    /// The end of the usable stack; a few spare slots follow.
    pub(in crate::core) stack_end: Cell<StackPtr>,
    last_frame: Cell<*const Frame>,
    global: *const Global,
    pub(in crate::core) handlers: Cell<&'static Handlers>,
    /// Calls and backward jumps left until the next poll. It moves with the running coroutine.
    pub(in crate::core) budget: Cell<i32>,
    /// The hook events in force, and [`Lua::TRACED`]. It is 0 without a hook or a tracer.
    pub(in crate::core) event_mask: Cell<u8>,
    /// How the coroutine died, if it failed and has not been closed.
    failure: Cell<Status>,
    /// Whether native code resumed it, and waits on the Rust stack.
    is_resumed_natively: Cell<bool>,
    /// How many coroutines wait for this one.
    resume_depth: Cell<u8>,
    /// How many of its frames are protected.
    protections: Cell<u16>,
    stack: Cell<StackPtr>,
    /// Highest on the stack first.
    open_upvalues: Cell<Option<Gc<Upvalue>>>,
    /// The offset of the last to-be-closed variable, or 0; and those of the ones before it.
    last_to_close: Cell<u32>,
    earlier_to_close: RefCell<Vec<u32>>,
    /// How many values the last switch to or from this coroutine carried.
    transferred: Cell<usize>,
    hooks: hooks::Hooks,
    pub(in crate::core) trace: CoroutineTrace,
}

const _: () = {
    assert!(offset_of!(Lua, frame) == offset_of!(layout::Coroutine, top));
    assert!(offset_of!(Lua, frames) == offset_of!(layout::Coroutine, frames));
    assert!(offset_of!(Lua, id) == offset_of!(layout::Coroutine, id));
    assert!(offset_of!(Lua, resumer) == offset_of!(layout::Coroutine, resumer));
    assert!(offset_of!(Lua, next) == offset_of!(layout::Coroutine, next));
    assert!(offset_of!(Lua, previous) == offset_of!(layout::Coroutine, previous));
    assert!(offset_of!(Lua, status) == offset_of!(layout::Coroutine, status));
    assert!(offset_of!(Lua, moves) == offset_of!(layout::Coroutine, moves));
};

impl Lua {
    #[inline(always)]
    pub fn global<'a>(&self) -> &'a Global {
        // SAFETY: a process outlives its coroutines.
        unsafe { &*self.global }
    }

    #[inline(always)]
    pub fn heap<'a>(&self) -> &'a Heap {
        &self.global().heap
    }

    #[inline(always)]
    pub fn as_gc(&self) -> Gc<Self> {
        // SAFETY: every coroutine is an object on the heap.
        unsafe { Gc::from_raw(self) }
    }
}
