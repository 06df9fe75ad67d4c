//! The creation of coroutines, and the switches between them.

use super::Process;
use crate::layout::{Event, EventKind, Record, RecordKind};
use crate::writer::function::Function;
use crate::writer::overhead::Hook;
use crate::writer::records::{self, Subject};
use crate::writer::timeline::{Ending, Moment};
use crate::writer::{event_log, probes, tracers};

/// Why control passes from one coroutine to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// To a coroutine that is new or has yielded.
    Resume = 0,
    /// Back to the resumer, to be continued.
    Yield = 1,
    /// Back to the resumer, because the body returned.
    Finished = 2,
    /// Back to the resumer, because of an error.
    Error = 3,
    /// To a coroutine that is to be closed.
    Close = 4,
    /// Back to the closer. The probe shows it as a close too.
    Closed,
}

impl Process {
    /// Coroutine `parent` creates another.
    ///
    /// Needed while [`Interest::COROUTINES`](crate::Interest::COROUTINES) is enabled.
    pub fn coroutine_create(&mut self, coroutine: u64, parent: u64, body: &Function) {
        let (file, name, line) = body.descriptor().probe_arguments();
        probes::coroutine_create(coroutine, parent, file, name, line, self.status.id());
        event_log::log(|| {
            let event = Event::now(EventKind::Create, self.status.id(), coroutine);
            event.about(Function::subject(Some(body)))
        });
    }

    /// Control passes between coroutines.
    ///
    /// Needed while [`Interest::COROUTINES`](crate::Interest::COROUTINES) is enabled.
    ///
    /// `body` names the one that is resumed or returns to its resumer, if that is still known.
    pub fn coroutine_switch(&mut self, from: u64, to: u64, why: Switch, body: Option<&Function>) {
        self.metered(Hook::Switch, |process| process.time_switch(from, to, why, body));
    }

    #[inline(always)]
    fn time_switch(&mut self, from: u64, to: u64, why: Switch, body: Option<&Function>) {
        probes::coroutine_switch(from, to, (why as u64).min(Switch::Close as u64));
        let now = self.clocks.read();
        self.log_switch(now, from, to, why, body);
        let (left, _) = self.timeline(from);
        left.pause(now);
        let returns = !matches!(why, Switch::Resume | Switch::Close);
        let uncharged_ns = if returns { left.take_uncharged() } else { 0 };
        if matches!(why, Switch::Yield | Switch::Finished | Switch::Error) {
            left.has_yielded = true;
            let began = left.resumed_at.take().unwrap_or_default();
            if tracers::subscribers_of(RecordKind::Resume) != 0 {
                let values =
                    [now.net.saturating_sub(began.net), now.run.saturating_sub(began.run), 0];
                let subject = Function::subject(left.body.as_ref().or(body));
                let flags = if self.runs_within(to, subject) { 0 } else { Record::OUTERMOST };
                records::publish_flagged(RecordKind::Resume, subject, began.wall, values, flags);
            }
        }
        if matches!(why, Switch::Finished | Switch::Error | Switch::Closed) {
            let how = if why == Switch::Error { Ending::Error } else { Ending::Closed };
            self.end_timeline(from, how);
        }

        let (entered, _) = self.timeline(to);
        entered.add_self_time(uncharged_ns);
        let yielded_at = entered.resume(now);
        if why == Switch::Resume {
            (entered.resumed_at, entered.resumer) = (Some(now), from);
            if entered.body.is_none() {
                entered.body = body.cloned();
            }
            if let Some(Moment { wall, .. }) = yielded_at
                && tracers::subscribers_of(RecordKind::Suspension) != 0
            {
                let subject = Function::subject(entered.body.as_ref());
                let values = [now.wall.saturating_sub(wall), 0, 0];
                records::publish(RecordKind::Suspension, subject, wall, values);
            }
        }
    }

    #[inline(always)]
    fn log_switch(&self, now: Moment, from: u64, to: u64, why: Switch, body: Option<&Function>) {
        event_log::log(|| {
            let event = Event::at(now.wall, EventKind::Switch, self.status.id(), to);
            Event { value: from, detail: why as u8, ..event }.about(Function::subject(body))
        });
    }

    /// Native code calls a function on the stack of another coroutine, or that call ends. Neither
    /// is resumed or yields.
    ///
    /// Needed while [`Interest::COROUTINES`](crate::Interest::COROUTINES) is enabled.
    pub fn coroutine_call(&mut self, from: u64, to: u64) {
        let now = self.clocks.read();
        self.timeline(from).0.pause(now);
        self.timeline(to).0.charge_from(now);
    }

    /// Whether `coroutine`, or one that waits for it, is in a timed resume of this body.
    fn runs_within(&self, coroutine: u64, body: Subject) -> bool {
        let resumed = |id| self.timelines.get(id).filter(|timeline| timeline.resumed_at.is_some());
        let chain = std::iter::successors(resumed(coroutine), |inner| resumed(inner.resumer));
        // Switches that were missed between two tracers can leave a cycle.
        chain.take(self.timelines.len()).any(|outer| Function::subject(outer.body.as_ref()) == body)
    }
}
