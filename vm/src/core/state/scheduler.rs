//! The interface through which a scheduler of processes sees a running one.

use std::any::Any;

use super::{Global, Lua, Result};

/// The id of the process that runs the command line. No scheduler starts it, and Ctrl-C goes to it.
pub const MAIN_PROCESS: u64 = 1;

/// What a scheduler keeps for one process. A process that has none simply runs to its end.
pub trait Scheduler: Any {
    /// The budget has run out. The process may be killed or suspended here.
    fn poll(&self, lua: &Lua) -> Result<()>;

    /// The process is about to make a call that may block its thread.
    fn before_blocking(&self);

    /// That call has returned.
    fn after_blocking(&self, lua: &Lua);

    /// Tracers have come or gone.
    fn tracers_changed(&self);
}

impl Global {
    #[inline(always)]
    pub fn scheduler(&self) -> Option<&dyn Scheduler> {
        self.scheduler.get().map(|scheduler| &**scheduler)
    }

    /// Gives the process a scheduler, unless it has one.
    pub fn enrol(&self, scheduler: impl FnOnce() -> Box<dyn Scheduler>) {
        self.scheduler.get_or_init(scheduler);
    }
}
