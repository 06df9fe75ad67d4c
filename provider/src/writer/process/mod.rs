//! One process of the VM, as the thread that runs it reports on it.
//!
//! Each file here adds the methods for one kind of event to [`Process`].

mod calls;
mod coroutines;
mod gc;
mod hosting;
mod messages;
mod sampling;
mod scheduling;
mod status;
mod timelines;

pub use coroutines::Switch;
pub use hosting::HostCall;
pub use messages::Stamp;
pub use sampling::{CHECKPOINT_INTERVAL_NS, InlineStart};
pub use scheduling::{Exit, Unscheduled};
pub use status::{Status, Words};
use timelines::Timelines;

use super::overhead::Hook;
use super::sampling::policy::Spending;
use super::timeline::{Clocks, Moment};

/// One heap with its coroutines. An interpreter without processes has one for each thread.
///
/// Coroutines are known by ids of the VM's choosing, above 0. The outermost call of a coroutine
/// has depth 1.
pub struct Process {
    status: Status,
    clocks: Clocks,
    timelines: Timelines,
    spending: Spending,
    /// The wall clock at the last checkpoint.
    checked_at: u64,
    /// The net clock when the process left its worker, if it is on none and that was timed.
    unscheduled_at: Option<u64>,
    /// When the collector's pause began, and the size of the heap then.
    pause: Option<(Moment, usize)>,
}

impl Process {
    /// A process that waits for its first [`schedule`](Self::schedule). The id is above 0.
    pub fn new(id: u64) -> Self {
        Self {
            status: Status::new(id),
            clocks: Clocks::default(),
            timelines: Timelines::default(),
            spending: Spending::default(),
            checked_at: 0,
            unscheduled_at: None,
            pause: None,
        }
    }

    /// Leaves the process out of stacks, profiles and accounts. It is for a heap that native code
    /// runs, and that is never scheduled. Its calls and pauses are still reported.
    pub fn unlist(&self) {
        self.status.unlist();
    }

    /// Shows the VM's own words to tracers. They should stay in place until this is dropped.
    pub fn show(&self, words: Words) {
        self.status.show(words);
    }

    /// The handle that other threads may clone.
    #[inline]
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// The process's clocks at its last report. They are those of a coroutine that never yields.
    #[cfg(feature = "points")]
    #[doc(hidden)]
    #[inline(always)]
    pub fn times(&self) -> crate::points::Times {
        let Clocks { gc_ns, unscheduled_ns, queued_ns, .. } = self.clocks;
        let (wall_ns, waiting_ns) = (self.clocks.last().wall, unscheduled_ns - queued_ns);
        crate::points::Times { wall_ns, gc_ns, yielded_ns: 0, sched_ns: queued_ns, waiting_ns }
    }

    /// Runs a hook, and takes its cost out of the process's clocks.
    #[inline(always)]
    fn metered<T>(&mut self, hook: Hook, work: impl FnOnce(&mut Self) -> T) -> T {
        let result = hook.run(|| work(self));
        self.clocks.owe(hook.cost());
        result
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end_timelines();
        self.status.withdraw();
    }
}
