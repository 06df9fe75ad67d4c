//! The interface through which a debugger above the core follows a process. Trace points are one.

use std::cell::OnceCell;
use std::sync::OnceLock;

use vmtrace_provider::layout::SLOTS;

use super::{Entered, SlowCall, StoppedError, Watching};
use crate::core::interpreter::Code;
use crate::core::object::Value;
use crate::core::state::{Global, Lua};
use crate::front::bytecode::Prototype;

/// What a debugger keeps for one process.
pub trait Debugger {
    /// Tracers may have come or gone. Returns what they now want, unless it is as before.
    fn follow_tracers(&self, global: &Global) -> Option<Watching>;

    /// The process has a new chunk, or a function from another process.
    fn loaded(&self, prototype: &Prototype);

    /// The code is about to run for the first time.
    fn lowered(&self, code: &Code);

    /// The key of a call that is about to begin, for each of these slots.
    fn keys(&self, call: Entered, slots: u32) -> [u16; SLOTS];

    fn slow_call(&self, call: &SlowCall);

    fn error_stopped(&self, error: &StoppedError);

    /// The text of a value, made without running the program's code or touching its heap.
    fn describe(&self, lua: &Lua, value: Value) -> Vec<u8>;

    /// Visits the values that the debugger keeps alive.
    fn each_root(&self, visit: &mut dyn FnMut(Value));
}

static NEW_DEBUGGER: OnceLock<fn() -> Box<dyn Debugger>> = OnceLock::new();

/// Registers the debugger, before any process is made. A process calls `new` when it first meets a
/// tracer.
pub fn install_debugger(new: fn() -> Box<dyn Debugger>) {
    NEW_DEBUGGER.get_or_init(|| new);
}

#[derive(Default)]
pub(super) struct LazyDebugger(OnceCell<Box<dyn Debugger>>);

impl LazyDebugger {
    #[inline]
    pub fn get(&self) -> Option<&dyn Debugger> {
        self.0.get().map(|debugger| &**debugger)
    }

    pub fn follow_tracers(&self, global: &Global) {
        let debugger = NEW_DEBUGGER.get().map(|new| self.0.get_or_init(new));
        if let Some(watching) = debugger.and_then(|debugger| debugger.follow_tracers(global)) {
            global.trace.errors.turn(watching.wants_errors);
            super::watch::follow_tracers(global, watching);
        }
    }
}

/// Visits the values that tracing keeps alive for the whole process.
#[inline]
pub fn each_root(global: &Global, mut visit: impl FnMut(Value)) {
    if let Some(debugger) = global.trace.debugger.get() {
        debugger.each_root(&mut visit);
    }
}

/// The process is making a closure of a new chunk, or of a function from another process.
#[inline]
pub fn instantiating(global: &Global, prototype: &Prototype) {
    super::hosting::name_state(global, prototype);
    if let Some(debugger) = global.trace.debugger.get() {
        debugger.loaded(prototype);
    }
}
