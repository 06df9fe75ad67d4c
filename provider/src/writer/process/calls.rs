//! Calls, which each go to the timeline of their coroutine.

use super::Process;
use crate::writer::clock::now;
use crate::writer::function::Function;
use crate::writer::timeline::{Ending, Timeline};
use crate::writer::tracers::{Interest, enabled};

impl Process {
    /// The coroutine's timeline, which is made if it has none.
    #[inline(always)]
    pub(super) fn timeline(&mut self, coroutine: u64) -> &mut Timeline {
        if self.last_timeline.as_ref().is_none_or(|timeline| timeline.coroutine != coroutine) {
            self.change_timeline(coroutine);
        }
        self.last_timeline.as_mut().expect("there is a current timeline")
    }

    #[cold]
    fn change_timeline(&mut self, coroutine: u64) {
        let wanted = self.other_timelines.remove(&coroutine);
        let wanted = wanted.unwrap_or_else(|| Box::new(Timeline::new(coroutine, self.status.id())));
        // With only the entry and return probes on, no switch says when a coroutine has finished.
        if let Some(old) = self.last_timeline.replace(wanted)
            && (!old.is_empty() || enabled(Interest::COROUTINES))
        {
            self.other_timelines.insert(old.coroutine, old);
        }
    }

    /// A call begins. Returns whether it is traced. If so, the end of its frame must be reported
    /// with [`leave`](Self::leave), whatever is enabled by then.
    #[inline]
    pub fn enter(&mut self, coroutine: u64, depth: u32, function: &Function) -> bool {
        let (subscribers, clocks) = (function.subscribers(), self.clocks);
        if subscribers != 0 {
            self.timeline(coroutine).enter(function, subscribers, depth, || clocks.now());
        }
        subscribers != 0
    }

    /// A traced frame is about to be reused by a tail call. Returns whether its end must still be
    /// reported, even if the callee is not traced.
    pub fn tail_call(&mut self, coroutine: u64, depth: u32) -> bool {
        let clocks = self.clocks;
        self.timeline(coroutine).tail_call(depth, || clocks.now())
    }

    /// The frames at `depth` and deeper end.
    #[inline]
    pub fn leave(&mut self, coroutine: u64, depth: u32, how: Ending) {
        let clocks = self.clocks;
        self.timeline(coroutine).leave(depth, how, || clocks.now());
    }

    /// Whether any coroutine needs [`coroutine_drop`](Self::coroutine_drop). False until traced.
    #[inline]
    pub fn tracks_coroutines(&self) -> bool {
        self.last_timeline.is_some() || !self.other_timelines.is_empty()
    }

    /// Frees what was kept for tracers that have gone. Call it when [`poll`](crate::poll) changes.
    pub fn tidy(&mut self) {
        if !enabled(Interest::ANYTHING) {
            self.last_timeline.take_if(|timeline| timeline.is_empty());
            self.other_timelines.retain(|_, timeline| !timeline.is_empty());
        }
    }

    /// A coroutine is freed or reset. Its open calls end as [`Ending::Closed`].
    pub fn coroutine_drop(&mut self, coroutine: u64) {
        self.end_timeline(coroutine, Ending::Closed);
    }

    pub(super) fn end_timeline(&mut self, coroutine: u64, how: Ending) {
        let current = self.last_timeline.take_if(|timeline| timeline.coroutine == coroutine);
        if let Some(mut timeline) = current.or_else(|| self.other_timelines.remove(&coroutine)) {
            timeline.leave(0, how, || self.clocks.now());
        }
    }

    pub(super) fn end_timelines(&mut self) {
        let parked = std::mem::take(&mut self.other_timelines).into_values();
        for mut timeline in self.last_timeline.take().into_iter().chain(parked) {
            // A process that is killed while it waits was not running meanwhile.
            let mut clocks = self.clocks;
            clocks.unscheduled_ns += self.unscheduled_at.map_or(0, |at| now().saturating_sub(at));
            timeline.leave(0, Ending::Closed, || clocks.now());
        }
    }
}
