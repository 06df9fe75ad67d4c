//! What reports are made of: functions, stacks, histograms and profiles, as plain data.
//!
//! Collectors and runtimes produce these values and renderers consume them, so neither side knows
//! the other.

mod aggregate;
pub mod allocations;
pub mod chart;
pub mod heap;
pub mod histogram;
mod keys;
mod labels;
pub mod profile;
mod sample;
mod source;
pub mod timeline;
mod times;
pub mod units;

pub use aggregate::{Aggregates, Clock, Edge, Key, OpenUntimed, Sampling, Statistics};
pub use keys::{Group, identity_of};
pub use labels::Labels;
pub use sample::{
    Activity, Location, MAX_DEPTH, Sample, Stack, StackFrame, ThreadStack, View, frames_of,
    pseudo_frame, stack_of,
};
pub use source::Source;
pub use times::{Observations, ProcessTimes, Summary, Wait, WorkerTimes, share};
// The provider defines these, because a VM also prints its own stacks on a signal.
pub use vmtrace_provider::reader::{Call, CoroutineView, Identity, ProcessView, Snapshot, Text};
