//! The life of a process: its spawn, its turns on workers, and its end.

use super::{Process, Status};
use crate::layout::{Event, EventKind, ProcessState, RecordKind};
use crate::writer::clock::now;
use crate::writer::function::Function;
use crate::writer::overhead::Hook;
use crate::writer::timeline::Moment;
use crate::writer::tracers::{self, Interest, enabled};
use crate::writer::worker::{self, Worker};
use crate::writer::{event_log, probes, records};

/// Why a process gives up its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unscheduled {
    /// Its turn is over, and it joins the run queue.
    Preempted = 0,
    /// It waits for a message.
    Receive = 1,
    /// It waits for a time.
    Sleep = 2,
    /// It has ended.
    Exit = 3,
    /// It waits for another process to end.
    Join = 4,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Its function returned.
    Normal = 0,
    /// An error was not caught.
    Error = 1,
    /// Another process killed it.
    Killed = 2,
}

impl Worker {
    /// Says that this thread takes the process, in one store.
    #[inline(always)]
    pub fn take(self, process: &Status) {
        field!(self.0, Worker.process).set(process.shared.address());
    }
}

impl Process {
    /// Process `parent` has spawned this one to run `entry`.
    pub fn spawned(&self, parent: u64, entry: &Function) {
        self.status.set_entry(entry);
        let (file, name, line) = entry.descriptor().probe_arguments();
        probes::process_spawn(self.status.id(), parent, file, name, line);
        event_log::log(|| {
            let event =
                Event { value: self.status.id(), ..Event::now(EventKind::Spawn, parent, 0) };
            event.about(Function::subject(Some(entry)))
        });
    }

    /// This thread takes the process, and carries on with `coroutine`.
    #[inline]
    pub fn schedule(&mut self, coroutine: u64) {
        if enabled(Interest::PROCESSES) {
            self.metered(Hook::Turn, |process| process.time_schedule(coroutine));
        }
        self.status.set_state(ProcessState::Running);
        worker::run(self.status.shared.address());
    }

    #[cold]
    fn time_schedule(&mut self, coroutine: u64) {
        let Moment { wall: now, net, .. } = self.clocks.read();
        let waited = self.status.time_in_state(now);
        let since = self.status.change_state(ProcessState::Runnable, ProcessState::Running, now);
        let unscheduled_ns = self.unscheduled_at.take().map_or(0, |at| net.saturating_sub(at));
        self.clocks.unscheduled_ns += unscheduled_ns;
        self.clocks.queued_ns += waited.min(unscheduled_ns);
        if tracers::subscribers_of(RecordKind::Schedule) != 0 {
            records::publish(RecordKind::Schedule, self.status.subject(), since, [waited, 0, 0]);
        }
        self.report_scheduled(now, waited, coroutine);
    }

    pub(super) fn report_scheduled(&self, now: u64, waited: u64, coroutine: u64) {
        event_log::log(|| {
            let event = Event::at(now, EventKind::Scheduled, self.status.id(), coroutine);
            Event { value: waited, ..event }.about(self.status.subject())
        });
        probes::process_scheduled(self.status.id(), waited, coroutine);
    }

    pub(super) fn report_unscheduled(&self, now: u64, why: u64) {
        event_log::log(|| Event {
            detail: why as u8,
            ..Event::at(now, EventKind::Unscheduled, self.status.id(), 0)
        });
        probes::process_unscheduled(self.status.id(), why);
    }

    /// This thread gives the process up. Call it before any other thread can wake the process.
    #[inline]
    pub fn unschedule(&mut self, why: Unscheduled) {
        let state = match why {
            Unscheduled::Preempted => ProcessState::Runnable,
            Unscheduled::Receive => ProcessState::Receive,
            Unscheduled::Sleep => ProcessState::Sleep,
            Unscheduled::Exit => ProcessState::Exited,
            Unscheduled::Join => ProcessState::Join,
        };
        // The worker lets go first. A tracer charges the worker's time off its CPU to the process
        // that it names, which must not overlap the time of the next state.
        worker::run(0);
        if enabled(Interest::PROCESSES) {
            self.metered(Hook::Turn, |process| process.time_unschedule(why, state));
        }
        self.status.set_state(state);
    }

    #[cold]
    fn time_unschedule(&mut self, why: Unscheduled, state: ProcessState) {
        let Moment { wall: now, net, .. } = self.clocks.read();
        self.unscheduled_at = Some(net);
        self.status.change_state(ProcessState::Running, state, now);
        self.report_unscheduled(now, why as u64);
    }

    /// The process ends with `undelivered` messages in its mailbox. Its open calls end too.
    pub fn exit(&mut self, status: Exit, reason: &[u8], undelivered: usize) {
        self.end_timelines();
        if !enabled(Interest::PROCESSES) {
            return;
        }
        if undelivered > 0 {
            let values = [undelivered as u64, 0, 0];
            records::publish(RecordKind::Undelivered, self.status.subject(), now(), values);
        }
        let shown = if status == Exit::Normal { reason } else { event_log::disclosed(reason) };
        event_log::log_with_text(&[shown], || Event {
            detail: status as u8,
            ..Event::now(EventKind::Exit, self.status.id(), 0)
        });
        probes::with_text(reason, |reason| {
            probes::process_exit(self.status.id(), status as u64, reason);
        });
    }
}
