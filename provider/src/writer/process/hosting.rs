//! A process that no scheduler runs: its host calls into it, on whichever thread it likes.
//!
//! Between two calls its state reads as [`ProcessState::Sleep`], and its thread's as
//! [`IN_HOST`](crate::layout::Worker::IN_HOST).

use super::Process;
use crate::layout::{self, ProcessState};
use crate::writer::clock::now;
use crate::writer::tracers::{Interest, enabled};
use crate::writer::worker::{self, Entry};

/// The `why` of `process-unscheduled` for a return to the host.
const RETURNED_TO_HOST: u64 = 5;

/// A host's call into a process, with what its thread was doing before.
pub struct HostCall {
    worker: &'static Entry,
    outer_process: usize,
}

impl Process {
    /// Says that a host runs this process, and that it is not running now.
    pub fn give_to_host(&self) {
        field!(self.status.shared, Process.is_hosted).set(1);
        self.status.set_state(ProcessState::Sleep);
    }

    /// This thread starts to run `coroutine`. It may be inside another process, which then waits.
    #[inline(always)]
    pub fn enter_from_host(&mut self, coroutine: u64) -> HostCall {
        let worker = worker::current();
        let outer_process = field!(worker, Worker.process).get();
        if enabled(Interest::PROCESSES) {
            self.report_entry(coroutine);
        }
        self.status.set_state(ProcessState::Running);
        worker::change_state_of(worker, self.status.shared.address(), 0);
        HostCall { worker, outer_process }
    }

    /// Ends a call. Another thread may do this for one that waits outside the process.
    #[inline(always)]
    pub fn return_to_host(&mut self, call: HostCall) {
        let idleness = if call.outer_process == 0 { layout::Worker::IN_HOST } else { 0 };
        worker::change_state_of(call.worker, call.outer_process, idleness);
        if enabled(Interest::PROCESSES) {
            self.report_return();
        }
        self.status.set_state(ProcessState::Sleep);
    }

    #[cold]
    fn report_entry(&mut self, coroutine: u64) {
        let now = now();
        self.status.change_state(ProcessState::Sleep, ProcessState::Running, now);
        self.report_scheduled(now, 0, coroutine);
    }

    #[cold]
    fn report_return(&mut self) {
        let now = now();
        self.status.change_state(ProcessState::Running, ProcessState::Sleep, now);
        self.report_unscheduled(now, RETURNED_TO_HOST);
    }
}
