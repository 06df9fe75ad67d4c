//! The crossing into C: calling C functions, leaving them by a jump, and what a state keeps for them.
//!
//! The exports that C calls are a layer above, in [`capi`](crate::capi). They get their unchecked
//! access to the stack from [`stack`], where every function is `unsafe`.

mod abi;
mod builtins;
mod calls;
mod functions;
mod hooks;
mod host;
mod jump;
pub mod names;
pub mod stack;
pub mod texts;
mod turns;

use std::cell::{Cell, OnceCell};

pub use super::heap::{AllocatorFn, HostAllocator};
pub use abi::{CFunction, Text, state_of};
pub use calls::{CContinuation, call_k, protected_call_k, resume, yield_k};
pub use functions::{address_of, call, intern, opener};
pub(super) use hooks::call_hook;
pub use hooks::{CHook, DebugRecord};
pub use host::{close_state, new_state, set_panic_function};
pub use jump::{enter_callback, or_raise, raise};

/// What a process keeps for C code. It is small until a C module runs.
#[derive(Default)]
pub(super) struct ForeignState {
    jump: jump::JumpTarget,
    texts: OnceCell<Box<texts::Texts>>,
    host: Cell<Option<Box<host::Host>>>,
    turns: turns::Turns,
    search: names::Search,
}

impl ForeignState {
    /// The collector has run, and may have freed strings that are remembered here.
    #[inline]
    pub fn collected(&self) {
        if let Some(texts) = self.texts.get() {
            texts.forget_strings();
        }
    }
}
