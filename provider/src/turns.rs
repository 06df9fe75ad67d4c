//! The cheapest way to show who runs what, for a scheduler that already knows when nobody listens.

use std::marker::PhantomData;

use crate::Status;
use crate::layout;
use crate::shared::Shared;

/// The calling thread's entry.
///
/// While [`Interest::ANYTHING`](crate::Interest::ANYTHING) is not enabled, a scheduler that shows
/// [`Words::parked`](crate::Words::parked) may call [`take`](Self::take) in place of
/// [`Process::schedule`](crate::Process::schedule), and say nothing when a process parks or wakes.
#[derive(Clone, Copy)]
pub struct Worker(&'static Shared<layout::Worker>, PhantomData<*const ()>);

impl Worker {
    /// The entry stays this thread's until it ends.
    pub fn current() -> Self {
        Self(crate::worker::current(), PhantomData)
    }

    /// This thread takes the process. One store.
    #[inline(always)]
    pub fn take(self, process: &Status) {
        field!(self.0, Worker.process).set(process.shared.address());
    }

    /// This thread's last process has parked, and it has no next one yet.
    #[inline(always)]
    pub fn release(self) {
        field!(self.0, Worker.process).set(0);
    }
}
