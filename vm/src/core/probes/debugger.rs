//! The interface through which a debugger above the core follows a process. Trace points are one.

use std::cell::OnceCell;
use std::sync::OnceLock;

use crate::core::interpreter::Code;
use crate::core::state::Global;
use crate::front::bytecode::Prototype;

/// What a debugger keeps for one process.
pub trait Debugger {
    /// Tracers may have come or gone.
    fn follow_tracers(&self, global: &Global);

    /// The process has a new chunk, or a function from another process.
    fn loaded(&self, prototype: &Prototype);

    /// The code is about to run for the first time.
    fn lowered(&self, code: &Code);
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
        if let Some(new) = NEW_DEBUGGER.get() {
            self.0.get_or_init(new).follow_tracers(global);
        }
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
