//! The groups of reports that can be turned on, and which tracers need each.

use std::sync::Arc;

use super::{
    ATTACHED, Request, TIMING_PROBES, is_attached, state_subscribers, subscribers, subscribers_of,
};
use crate::layout::RecordKind;
use crate::writer::probes::Probe;

/// A group of reports that an interpreter may skip while it is not [`enabled`](crate::enabled).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest(pub(super) u32);

impl Interest {
    /// Calls of the functions that are [traced](crate::Function::is_traced).
    pub const CALLS: Self = Self(1);
    /// The creation of coroutines, and switches between them.
    pub const COROUTINES: Self = Self(2);
    /// The lengths of the collector's pauses.
    pub const GC: Self = Self(4);
    /// [`error_raise`](crate::error_raise).
    pub const ERRORS: Self = Self(8);
    /// [`code_load`](crate::code_load).
    pub const LOADS: Self = Self(16);
    /// [`user_event`](crate::user_event).
    pub const USER_EVENTS: Self = Self(32);
    /// Sends and receives.
    pub const MESSAGES: Self = Self(64);
    /// The lives of processes, and the times of their changes of state.
    pub const PROCESSES: Self = Self(128);
    /// Any tracer at all.
    pub const ANYTHING: Self = Self(256);
    /// Checkpoints, for the functions that are [sampled](crate::Function::is_sampled).
    pub const SAMPLING: Self = Self(512);
}

/// The bits of the interests that the attached probes and the subscribed slots need.
pub(super) fn enabled_bits(accepted: &[Option<Arc<Request>>]) -> u32 {
    use {Probe::*, RecordKind as Kind};
    let asked = |probes: &[Probe], kinds: &[Kind]| {
        is_attached(probes) || kinds.iter().any(|kind| subscribers_of(*kind) != 0)
    };
    // A tracer of events wants everything but calls, which it asks for by name.
    let on = |probes: &[Probe], kinds: &[Kind]| asked(probes, kinds) || asked(&[], &[Kind::Event]);
    // Run time and self time leave out yields, pauses and time off a worker.
    let timing = asked(TIMING_PROBES, &[Kind::Call]);
    let resumes = on(&[], &[Kind::Resume, Kind::Suspension]);
    let messages = on(&[MessageSend, MessageReceive], &[Kind::Message, Kind::Undelivered]);
    let lives = [ProcessSpawn, ProcessExit, ProcessScheduled, ProcessUnscheduled];
    let states = state_subscribers() != 0;
    let processes = timing || resumes || messages || states || on(&lives, &[Kind::Schedule]);
    let interests = [
        (Interest::CALLS, timing || asked(&[FunctionEntry, FunctionReturn], &[])),
        (Interest::COROUTINES, timing || resumes || on(&[CoroutineCreate, CoroutineSwitch], &[])),
        (Interest::GC, processes || on(&[GcStart, GcDone], &[Kind::Gc])),
        (Interest::ERRORS, on(&[ErrorRaise], &[])),
        (Interest::LOADS, on(&[CodeLoad], &[])),
        (Interest::USER_EVENTS, on(&[UserEvent], &[])),
        (Interest::MESSAGES, messages),
        (Interest::PROCESSES, processes),
        (Interest::ANYTHING, ATTACHED.get() != 0 || accepted.iter().any(Option::is_some)),
        (Interest::SAMPLING, subscribers::can_sample(accepted)),
    ];
    interests.iter().filter(|(_, on)| *on).fold(0, |bits, (interest, _)| bits | interest.0)
}
