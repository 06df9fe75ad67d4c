//! Calls, which each go to the timeline of their coroutine.

use super::Process;
use crate::layout::SLOTS;
use crate::writer::function::Function;
use crate::writer::overhead::Hook;
use crate::writer::timeline::{Clocks, Ending, Timeline};
use crate::writer::tracers::{Interest, enabled, subscribers};

impl Process {
    /// The coroutine's timeline, which is made if it has none, and the clocks to use with it.
    #[inline(always)]
    pub(super) fn timeline(&mut self, coroutine: u64) -> (&mut Timeline, &mut Clocks) {
        (self.timelines.of(coroutine, || self.status.id()), &mut self.clocks)
    }

    /// A call begins. Returns whether it is traced. If so, the end of its frame must be reported
    /// with [`leave`](Self::leave), whatever is enabled by then.
    #[inline]
    pub fn enter(&mut self, coroutine: u64, depth: u32, function: &Function) -> bool {
        self.begin_call(coroutine, depth, function, None)
    }

    /// As [`enter`](Self::enter), with the key that the call's record has for each slot. The keys were
    /// worked out inside [`overhead`](crate::overhead).
    #[doc(hidden)]
    pub fn enter_with_keys(
        &mut self,
        coroutine: u64,
        depth: u32,
        function: &Function,
        keys: [u16; SLOTS],
    ) -> bool {
        self.clocks.owe(Hook::Custom.cost());
        self.begin_call(coroutine, depth, function, Some(keys))
    }

    #[inline(always)]
    fn begin_call(
        &mut self,
        coroutine: u64,
        depth: u32,
        function: &Function,
        keys: Option<[u16; SLOTS]>,
    ) -> bool {
        let subscribers = function.subscribers() & !subscribers::SAMPLED;
        if subscribers != 0 {
            Hook::Enter.run(
                #[inline(always)]
                || {
                    self.owe_before_reading(Hook::Enter);
                    let (timeline, clocks) = self.timeline(coroutine);
                    let call = timeline.enter(function, subscribers, depth, clocks);
                    keys.inspect(|keys| call.keys = *keys);
                },
            );
        }
        subscribers != 0
    }

    /// Owes the cost of a hook that starts a call, less the part that falls inside the call.
    #[inline(always)]
    pub(super) fn owe_before_reading(&mut self, hook: Hook) {
        self.clocks.owe(hook.cost().saturating_sub(hook.inner_cost() / 2));
    }

    /// A traced frame is about to be reused by a tail call. Returns whether its end must still be
    /// reported, even if the callee is not traced.
    pub fn tail_call(&mut self, coroutine: u64, depth: u32) -> bool {
        self.metered(Hook::TailCall, |process| {
            let (timeline, clocks) = process.timeline(coroutine);
            timeline.tail_call(depth, clocks)
        })
    }

    /// The frames at `depth` and deeper end.
    #[inline]
    pub fn leave(&mut self, coroutine: u64, depth: u32, how: Ending) {
        let Self { timelines, clocks, status, .. } = self;
        let timeline = timelines.of(coroutine, || status.id());
        let hook = if timeline.is_counted() { Hook::SampledLeave } else { Hook::Leave };
        hook.run(
            #[inline(always)]
            || {
                let inner_ns = hook.inner_cost();
                clocks.owe(inner_ns);
                timeline.leave(depth, how, clocks);
                clocks.owe(hook.cost().saturating_sub(inner_ns / 2));
            },
        );
    }

    /// Whether any coroutine needs [`coroutine_drop`](Self::coroutine_drop). False until traced.
    #[inline]
    pub fn tracks_coroutines(&self) -> bool {
        self.timelines.len() != 0
    }

    /// Frees what was kept for tracers that have gone. Call it when [`poll`](crate::poll) changes.
    pub fn tidy(&mut self) {
        self.clocks.report_counting();
        self.clocks.counting_cost = Default::default();
        if !enabled(Interest::ANYTHING) {
            self.timelines.remove_empty();
        }
    }

    /// A coroutine is freed or reset. Its open calls end as [`Ending::Closed`].
    pub fn coroutine_drop(&mut self, coroutine: u64) {
        self.end_timeline(coroutine, Ending::Closed);
    }

    pub(super) fn end_timeline(&mut self, coroutine: u64, how: Ending) {
        if let Some(mut timeline) = self.timelines.remove(coroutine).filter(|it| !it.is_empty()) {
            timeline.leave(0, how, &mut self.clocks);
        }
    }

    pub(super) fn end_timelines(&mut self) {
        for mut timeline in self.timelines.remove_all() {
            // A process that is killed while it waits was not running meanwhile.
            if let Some(since) = &mut self.unscheduled_at {
                let now = self.clocks.read().net;
                self.clocks.unscheduled_ns += now.saturating_sub(std::mem::replace(since, now));
            }
            timeline.leave(0, Ending::Closed, &mut self.clocks);
        }
        self.clocks.report_counting();
    }
}
