//! Samples, and the adoption of untimed calls that turn out to be long.
//!
//! At a checkpoint, each frame that has begun untimed since the last one gets an open call, with a
//! start that is estimated from the time between the two. Most of those calls end at once, and are
//! dropped. Those that go on for [`LONG_CALL_NS`] are recorded, and their start is then right to
//! within a fifth or so.
//!
//! A call that has made a tail call has no frame any more. The VM remembers the first call of such a
//! chain, which is adopted with the frame. The calls in the middle of a chain are only sampled.

use std::cell::Ref;

use super::Timeline;
use super::call::{Call, Instant, Tail, flag};
use super::clocks::{Clocks, Moment};
use crate::layout::{LONG_CALL_NS, OpenCall};
use crate::writer::sampling::{CallCounter, Frames};

/// Of more new frames than twice this, only so many are adopted at each end. Otherwise a deep
/// recursion would be timed at every call.
const FRAMES_AT_EACH_END: u32 = 12;
/// How many untimed frames are searched for an outer call of a sample's function.
const MOST_FRAMES_SEARCHED: u32 = 64;

impl Timeline {
    /// Whether the coroutine's untimed frames have been counted, for the present tracers.
    pub fn is_counted(&self) -> bool {
        self.counted_from != 0
    }

    fn set_counted_from(&mut self, depth: u32) {
        self.counted_from = depth;
        field!(self.shared, Timeline.counted_from).set(depth as usize);
    }

    fn set_checked_at(&mut self, time: u64) {
        self.checked_at = time;
        field!(self.shared, Timeline.checked_at).set(time);
    }

    /// The frame at `depth` ends, so its place is now for calls that are counted.
    #[inline(always)]
    pub(super) fn uncount(&mut self, depth: u32) {
        if depth < self.counted_from {
            self.set_counted_from(depth.max(1));
        }
    }

    /// Starts counting. The present frames began earlier, and must not be taken for counted calls.
    pub fn start_counting(&mut self, frames: &impl Frames, now: Moment) {
        (1..=frames.depth()).for_each(|depth| frames.trace(depth));
        self.calls.iter_mut().for_each(|call| call.open.audience |= flag::CHECKED);
        self.set_counted_from(frames.depth() + 1);
        self.set_checked_at(now.wall);
    }

    /// Adopts every untimed frame, as the counters that know of them are about to be dropped.
    pub fn stop_counting(&mut self, frames: &impl Frames, clocks: &Clocks) {
        if self.is_counted() {
            let is_running = self.charged_until.is_some();
            self.adopt(frames, if is_running { clocks.last() } else { self.paused_at }, clocks);
            self.set_counted_from(0);
        }
    }

    /// Adopts the frames that were on the stack all through the pause that has just ended.
    pub fn adopt_after_pause(&mut self, frames: &impl Frames, clocks: &Clocks) {
        if !self.is_counted() {
            return self.start_counting(frames, clocks.last());
        }
        // A yield has moved the offsets from the process's clocks to the coroutine's.
        let (now, then) = (clocks.last(), self.paused_at);
        let net = then.net.wrapping_sub(self.last_yield.net);
        let at =
            Moment { net, run: then.run.wrapping_add(self.last_yield.run), own: now.own, ..then };
        self.adopt(frames, at, clocks);
    }

    /// The least depth at which a frame may have begun since the last checkpoint.
    fn first_unchecked_depth(&self) -> u32 {
        let checked = self.calls.iter().rev().find(|call| call.has(flag::CHECKED));
        let after =
            checked.map_or(1, |call| call.open.depth + u32::from(!call.has(flag::TAIL_CALLED)));
        after.max(self.counted_from)
    }

    /// Whether an untimed call of a function is open below `depth`.
    pub fn has_untimed_call(&self, function: usize, frames: &impl Frames, depth: u32) -> bool {
        let first = self.first_unchecked_depth().max(depth.saturating_sub(MOST_FRAMES_SEARCHED));
        let is_it = |caller: Ref<'_, CallCounter>| caller.function().address() == function;
        (first..depth).rev().any(|outer| {
            frames.function(outer) == function || frames.tail_caller(outer).is_some_and(is_it)
        })
    }

    /// The innermost frame's call is a sample, and stands for `others` untimed calls too.
    #[inline]
    pub fn enter_sample(
        &mut self,
        counter: CallCounter,
        subscribers: u32,
        others: u32,
        frames: &impl Frames,
        clocks: &mut Clocks,
    ) {
        let (depth, function) = (frames.depth(), counter.function().address());
        let is_nested =
            self.outermost_of(function) == 0 && self.has_untimed_call(function, frames, depth);
        let call = self.enter(counter.function(), subscribers, depth, clocks);
        if is_nested {
            call.open.audience |= flag::NESTED;
            call.open.outermost = 0;
        }
        (call.others, call.counter) = (others, Some(counter));
    }

    /// Opens a call for each untimed frame. They were all on the stack at the moment `at`, which is
    /// no earlier than the timeline's last event.
    pub fn adopt(&mut self, frames: &impl Frames, at: Moment, clocks: &Clocks) {
        self.check_generation();
        if self.charged_until.is_some_and(|until| until <= at.own) {
            self.charge(at);
        }
        let (first, last) = (self.first_unchecked_depth(), frames.depth());
        // On average a frame began halfway between the two checkpoints.
        let lead = (at.wall.saturating_sub(self.checked_at) / 2).min(LONG_CALL_NS / 2);
        self.set_checked_at(clocks.last().wall);

        let mut timed = self.pop_while(|call| !call.has(flag::CHECKED)).into_iter().peekable();
        let outer_end = last.min(first + FRAMES_AT_EACH_END - 1);
        let inner_start = (last + 1).saturating_sub(FRAMES_AT_EACH_END).max(outer_end + 1);
        for depth in (first..=outer_end).chain(inner_start.max(first)..=last) {
            // A frame is older than the timed calls inside it.
            let lead = |inner: Option<&Call>| {
                lead.max(inner.map_or(0, |call| at.wall.saturating_sub(call.open.started)))
            };
            while let Some(call) = timed.next_if(|call| call.open.depth < depth) {
                self.push_checked(call, flag::SKIPPED);
            }
            if let Some(caller) = frames.tail_caller(depth).map(|it| it.clone()) {
                self.adopt_tail_caller(caller, depth, at, lead(timed.peek()), clocks);
                frames.trace(depth);
            }
            while let Some(call) = timed.next_if(|call| call.open.depth == depth) {
                self.push_checked(call, 0);
            }
            let is_timed = |call: &Call| call.open.depth == depth && !call.has(flag::TAIL_CALLED);
            if !self.calls.last().is_some_and(is_timed)
                && let Some(counter) = frames.counter(depth)
            {
                self.adopt_frame(counter, depth, at, lead(timed.peek()), clocks);
                frames.trace(depth);
            }
        }
        timed.for_each(|call| self.push_again(call));
    }

    fn push_checked(&mut self, mut call: Call, flags: u32) {
        call.open.audience |= flag::CHECKED | flags;
        self.push_again(call);
    }

    /// As [`adopt_frame`](Self::adopt_frame), for a call that has made a tail call since.
    fn adopt_tail_caller(
        &mut self,
        counter: CallCounter,
        depth: u32,
        at: Moment,
        lead: u64,
        clocks: &Clocks,
    ) {
        self.adopt_frame(counter, depth, at, lead, clocks);
        let left_at = self.instant(at);
        if let Some(call) = self.calls.last_mut() {
            call.open.audience |= flag::TAIL_CALLED;
            call.tail = Some(Box::new(Tail { left_at, left_at_wall: at.wall, ..Tail::default() }));
        }
    }

    /// Opens a call that began `lead` before `at`.
    fn adopt_frame(
        &mut self,
        counter: CallCounter,
        depth: u32,
        at: Moment,
        lead: u64,
        clocks: &Clocks,
    ) {
        counter.add_pending(-1);
        let Instant { net, run } = self.instant(at);
        let open = OpenCall {
            function: counter.function().address(),
            started: at.wall.saturating_sub(lead).max(counter.since()),
            run_started: run.wrapping_sub(lead),
            self_ns: 0,
            depth,
            link: 0,
            audience: counter.subscribers() | flag::ADOPTED | flag::CHECKED,
            outermost: 0,
        };
        self.push_again(Call {
            open,
            net_started: net.wrapping_sub(lead),
            untimed_before: clocks.untimed_calls,
            others: 0,
            counter: Some(counter),
            tail: self.next_in_chain(depth),
            keys: Default::default(),
        });
    }
}
