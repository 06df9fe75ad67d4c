//! The core: objects, the heap, coroutines, the interpreter, and the probe hooks beneath them.
//!
//! These parts need each other, as they do in PUC Lua, and they share raw pointers to stack slots
//! and frames. None of that leaves the core. The layers above see only the names that this file
//! exports, and the methods of those that are `pub`. What could break memory if misused is `unsafe`
//! there. Inside the core it is `pub(in crate::core)`, and states its rule as a debug assertion.
//!
//! One rule is left that the types do not hold: the rooting rule, which [`object`] explains.
//!
//! The core calls upwards only through interfaces that it owns: a [`Native`], a [`Scheduler`], a
//! [`TrapHandler`], and the debugger of [`probes`].

mod api;
pub mod debug;
pub mod foreign;
mod heap;
mod hint;
mod interpreter;
pub mod locale;
mod object;
pub mod probes;
pub mod sandbox;
mod state;

pub use api::Frameless;
pub use heap::room::{self, quoting};
pub use heap::{Mode, Pause, Tuning, release};
pub use interpreter::{Code, IPAIRS_STEP, NEXT, Stopped, TrapHandler};
pub use object::{
    Closure, Gc, Header, LuaString, Native, NativeFn, SharedFields, Slot, Str, Table, Tag, Type,
    Upvalue, Value, View,
};
pub use state::{
    Continuation, CoroutineStatus, Event, Global, Hook, HookEvent, HookFunction, HookMask,
    INTERRUPT, Lua, MAIN_PROCESS, Origin, Process, Result, Resumed, Scheduler, Status, Unwind,
    Wanted, WarningFn,
};
pub use vmtrace_provider::lock::{Guard, lock};
