//! The VM's side: fires the probes, and writes the memory that [`layout`](crate::layout) defines.
//!
//! The table goes from the lowest layer to the highest.
//!
//! | Module | Job |
//! |---|---|
//! | `memory` | The root, atomic access to shared words, and tables that never move |
//! | `probes`, `clock` | The probe sites with their semaphores; the time |
//! | `tracers` | Which tracers are attached, and what each wants |
//! | `overhead` | The time that tracing takes |
//! | `worker`, `records`, `event_log` | Each thread's entry; its batches of records, or of events |
//! | `function` | The names and places of functions |
//! | `sampling` | Counters of calls, and the choice of which to time |
//! | `timeline` | The open calls of one coroutine, and their times |
//! | `process` | One heap with its coroutines: calls, switches, pauses, turns and messages |
//! | `events`, `stack` | Events that need no state; a ready-made call stack |
//! | `heaps`, `allocations` | What a tracer needs to read the heaps of `vmlua`; samples of what they allocate |
//! | `gate`, `fork`, `signal`, `lifecycle` | The OS process: its start, forks, SIGUSR1 and exit |

#[macro_use]
mod memory;

pub mod allocations;
mod clock;
mod event_log;
mod events;
mod fork;
mod function;
mod gate;
pub mod heaps;
mod lifecycle;
mod overhead;
mod probes;
mod process;
mod records;
mod sampling;
mod signal;
mod stack;
mod timeline;
mod tracers;
mod worker;

/// The items that the crate exports.
pub mod api {
    pub use super::clock::now;
    #[doc(hidden)]
    pub use super::event_log::withhold_values;
    #[doc(hidden)]
    pub use super::events::error_raise_described;
    pub use super::events::{code_load, error_raise, user_event};
    pub use super::fork::follow_forks;
    pub use super::function::Function;
    pub use super::lifecycle::{Runtime, init};
    pub use super::overhead::overhead;
    pub use super::process::{
        CHECKPOINT_INTERVAL_NS, Exit, HostCall, InlineStart, Process, Stamp, Status, Switch,
        Unscheduled, Words,
    };
    pub use super::sampling::{CallCounter, Countdown, Frames};
    pub use super::signal::{Allocator, stacks_on_signal};
    pub use super::stack::Stack;
    pub use super::timeline::{Chain, Ending};
    pub use super::tracers::{Interest, Request, enabled, generation, poll, requests};
    pub use super::worker::{Worker, set_idle};
    #[doc(hidden)]
    pub use super::{allocations, heaps};
}
