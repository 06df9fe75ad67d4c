//! The cheapest way to show who runs what, for a scheduler that already knows when nobody listens.

use std::marker::PhantomData;

use crate::Status;
use crate::layout::{self, ProcessState, WorkerState};
use crate::shared::Shared;

/// The calling thread's entry. Its methods may stand in for
/// [`Process::schedule`](crate::Process::schedule) and [`unschedule`](crate::Process::unschedule)
/// while [`Interest::ANYTHING`](crate::Interest::ANYTHING) is not enabled. Each is a few stores.
#[derive(Clone, Copy)]
pub struct Worker(&'static Shared<layout::Worker>, PhantomData<*const ()>);

impl Worker {
    /// The entry stays this thread's until it ends.
    pub fn current() -> Self {
        Self(crate::worker::current(), PhantomData)
    }

    /// This thread takes the process.
    #[inline(always)]
    pub fn take(self, process: &Status) {
        let shared = process.shared;
        field!(shared, Process.state).set(ProcessState::Running as u32);
        field!(self.0, Worker.process).set(shared.address());
        field!(self.0, Worker.state).set(WorkerState::Running as u32);
    }

    /// This thread gives the process up, in `state`.
    #[inline(always)]
    pub fn release(self, process: &Status, state: ProcessState) {
        process.set_state(state);
        field!(self.0, Worker.state).set(WorkerState::Scheduling as u32);
    }
}
