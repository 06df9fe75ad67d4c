//! What a VM calls in order to time only a sample of calls. A VM that calls none of this has every
//! call timed.

use std::sync::atomic::{Ordering, fence};

use super::Process;
use crate::layout::{LONG_CALL_NS, Record, RecordKind};
use crate::writer::clock::now;
use crate::writer::function::Function;
use crate::writer::overhead::{self, Hook};
use crate::writer::records;
use crate::writer::sampling::{CallCounter, Frames};
use crate::writer::timeline::{Chain, Moment};
use crate::writer::tracers::{self, Interest, enabled, subscribers};

/// How much running there should be between two checkpoints. It bounds the error in the start of an
/// adopted call.
pub const CHECKPOINT_INTERVAL_NS: u64 = LONG_CALL_NS * 2 / 5;

/// The start of a sample that has no frame.
#[derive(Clone, Copy, Debug)]
pub struct InlineStart(u64);

impl InlineStart {
    /// The builtin has returned. Returns its time, for [`Process::record_inline`].
    #[inline(always)]
    pub fn elapsed_ns(self) -> u64 {
        now().saturating_sub(self.0).saturating_sub(overhead::reading_cost())
    }
}

impl Process {
    /// Makes a counter for a function that [is sampled](Function::is_sampled).
    pub fn counter(&self, function: &Function) -> CallCounter {
        CallCounter::new(function, self.status.id())
    }

    /// Says how many calls have passed untimed since this was last called, so that the cost of counting
    /// them is taken out of the times. Call it before any other report.
    #[inline(always)]
    pub fn count_untimed(&mut self, calls: u64) {
        if calls != 0 {
            self.clocks.count_untimed(calls);
        }
    }

    /// The call in the innermost frame has found its countdown at 0. The end of its frame must be
    /// reported with [`leave`](Self::leave).
    pub fn enter_sample(&mut self, coroutine: u64, counter: &CallCounter, frames: &impl Frames) {
        Hook::SampledEnter.run(|| {
            let others = self.begin_sample(counter);
            self.owe_before_reading(Hook::SampledEnter);
            let (timeline, clocks) = self.timeline(coroutine);
            let subscribers = counter.subscribers() | subscribers::SAMPLED;
            timeline.enter_sample(counter.clone(), subscribers, others, frames, clocks);
        });
    }

    fn begin_sample(&mut self, counter: &CallCounter) -> u32 {
        counter.begin_sample(counter.function().descriptor().share().charge(&mut self.spending))
    }

    /// A builtin that runs without a frame has found its countdown at 0, and is about to run.
    #[inline(always)]
    pub fn begin_inline(&mut self) -> InlineStart {
        // A sample starts from cold caches. This reading and the fence keep their misses out of it.
        self.clocks.read();
        fence(Ordering::SeqCst);
        InlineStart(now())
    }

    /// Records a sample without a frame. Its time stays in its caller's self time, as in a profile.
    #[inline(never)]
    pub fn record_inline(&mut self, counter: &CallCounter, ns: u64) {
        Hook::Inline.run(|| {
            let reserved = self.begin_sample(counter);
            let others = if ns < LONG_CALL_NS { reserved } else { 0 };
            counter.release(reserved);
            counter.add_pending(-i64::from(others));
            let records::Subject { function, id } = Function::subject(Some(counter.function()));
            let flags = Record::OUTERMOST | Record::INLINE | Record::standing_for(others);
            for slot in tracers::slots_in(counter.subscribers()) {
                let (values, kind) = ([ns, ns, 0], RecordKind::Call as u32);
                let sending_ns =
                    records::record(slot, Record { function, id, values, kind, flags });
                self.clocks.owe(sending_ns.unwrap_or(0));
            }
        });
        self.clocks.owe(Hook::Inline.cost());
    }

    /// As [`tail_call`](Self::tail_call), for a VM that samples: the provider does not otherwise hear
    /// of an untimed callee.
    pub fn tail_call_to(&mut self, coroutine: u64, depth: u32, callee: &Function) -> Chain {
        let follow = |process: &mut Self| {
            let (timeline, clocks) = process.timeline(coroutine);
            match timeline.tail_call(depth, clocks) {
                false => Chain::Ended,
                true if callee.is_sampled() => timeline.follow_chain(callee, depth, clocks),
                true => Chain::Settled,
            }
        };
        if !enabled(Interest::SAMPLING) {
            return self.metered(Hook::TailCall, follow);
        }
        // This hook lies inside every sample of a function that makes a tail call, and the error of a
        // mean would be as large as a small function. So it is measured each time.
        let detour_ns = Hook::SampledLeave.inner_cost();
        self.clocks.owe(detour_ns / 2);
        let chain = overhead::add_measured(|| {
            let started = self.clocks.set_stopped(true);
            (follow(self), self.clocks.set_stopped(false) - started + detour_ns)
        });
        self.clocks.owe(detour_ns / 2);
        chain
    }

    /// Looks for untimed calls that last. Call it about every [`CHECKPOINT_INTERVAL_NS`] of running,
    /// and before a pause of the collector. Returns the time.
    pub fn checkpoint(&mut self, coroutine: u64, frames: &impl Frames) -> u64 {
        self.metered(Hook::Checkpoint, |process| {
            let now = process.clocks.read();
            process.adopt(coroutine, frames, now);
            now.wall
        })
    }

    /// Notes the time, as the innermost frame is about to do something that may take long.
    pub fn before_wait(&mut self, coroutine: u64, frames: &impl Frames) {
        self.metered(Hook::Wait, |process| {
            let now = process.clocks.read();
            process.adopt_if_due(coroutine, frames, now);
        });
    }

    /// The innermost frame may have waited or worked ever since the process last reported anything.
    pub fn after_wait(&mut self, coroutine: u64, frames: &impl Frames) {
        self.metered(Hook::Wait, |process| {
            let (then, now) = (process.clocks.last(), process.clocks.read());
            if now.wall - then.wall >= CHECKPOINT_INTERVAL_NS {
                process.adopt(coroutine, frames, then);
            } else {
                process.adopt_if_due(coroutine, frames, now);
            }
        });
    }

    /// Follows a report that control has passed to `coroutine`.
    #[inline]
    pub fn after_switch(&mut self, coroutine: u64, frames: &impl Frames) {
        let (now, checked_at) = (self.clocks.last(), self.checked_at);
        let (timeline, _) = self.timeline(coroutine);
        let paused_at = timeline.paused_at.wall;
        if !timeline.is_counted()
            || paused_at < checked_at
            || now.wall.saturating_sub(paused_at) >= CHECKPOINT_INTERVAL_NS
        {
            self.metered(Hook::Checkpoint, |process| {
                let (timeline, clocks) = process.timeline(coroutine);
                timeline.adopt_after_pause(frames, clocks);
            });
        }
    }

    fn adopt_if_due(&mut self, coroutine: u64, frames: &impl Frames, now: Moment) {
        if now.wall - self.checked_at >= 2 * CHECKPOINT_INTERVAL_NS {
            self.adopt(coroutine, frames, now);
        }
    }

    /// Adopts the frames as of the moment `at`, and settles the allowance for timing.
    fn adopt(&mut self, coroutine: u64, frames: &impl Frames, at: Moment) {
        let (timeline, clocks) = self.timeline(coroutine);
        let now = clocks.last();
        if timeline.is_counted() {
            timeline.adopt(frames, at, clocks);
        } else {
            timeline.start_counting(frames, now);
        }
        let busy_ns = at.wall.saturating_sub(self.checked_at).min(LONG_CALL_NS);
        self.checked_at = now.wall;
        self.spending.settle(busy_ns, now.wall);
        self.clocks.report_counting();
        self.clocks.estimate_counting(busy_ns);
    }

    /// The tracers have changed. Call it for each coroutine before any counter is dropped, and then
    /// call [`checkpoint`](Self::checkpoint) if calls are still sampled.
    pub fn restart_sampling(&mut self, coroutine: u64, frames: &impl Frames) {
        if let Some(timeline) = self.timelines.get_mut(coroutine) {
            timeline.stop_counting(frames, &self.clocks);
        }
    }
}
