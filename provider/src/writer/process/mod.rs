//! One process of the VM, as the thread that runs it reports on it.
//!
//! Each file here adds the methods for one kind of event to [`Process`].

mod calls;
mod coroutines;
mod gc;
mod hosting;
mod messages;
mod scheduling;
mod status;

use std::collections::BTreeMap;

pub use coroutines::Switch;
pub use hosting::HostCall;
pub use messages::Stamp;
pub use scheduling::{Exit, Unscheduled};
pub use status::{Status, Words};

use super::clock::now;
use super::timeline::{Moment, Timeline};

/// One heap with its coroutines. An interpreter without processes has one for each thread.
///
/// Coroutines are known by ids of the VM's choosing, above 0. The outermost call of a coroutine
/// has depth 1.
pub struct Process {
    status: Status,
    clocks: Clocks,
    /// The timeline that was used last. Only coroutines that were seen while tracing have one.
    last_timeline: Option<Box<Timeline>>,
    /// The other timelines, by the id of the coroutine.
    other_timelines: BTreeMap<u64, Box<Timeline>>,
    /// When the process left its worker, if it is on none and that was timed.
    unscheduled_at: Option<u64>,
    /// When the collector's pause began, and the size of the heap then.
    pause: Option<(u64, usize)>,
}

/// The run clock and the self clock of a process, as the time for which each has stood still.
#[derive(Clone, Copy, Default)]
struct Clocks {
    unscheduled_ns: u64,
    gc_ns: u64,
}

impl Clocks {
    #[inline(always)]
    fn now(self) -> Moment {
        let wall = now();
        let run = wall.wrapping_sub(self.unscheduled_ns);
        Moment { wall, run, own: run.wrapping_sub(self.gc_ns) }
    }
}

impl Process {
    /// A process that waits for its first [`schedule`](Self::schedule). The id is above 0.
    pub fn new(id: u64) -> Self {
        Self {
            status: Status::new(id),
            clocks: Clocks::default(),
            last_timeline: None,
            other_timelines: BTreeMap::new(),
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
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end_timelines();
        self.status.withdraw();
    }
}
