//! The timed calls of one coroutine, on a stack beside the VM's own.
//!
//! Each call keeps its own start, so recursion, errors and coroutines need no pairing in a tracer.
//! A coroutine's clocks are those of its process, except that its run clock stops while it has
//! yielded. Whatever the self clock advances by between two events goes to the innermost open call.

mod adoption;
mod call;
mod clocks;
mod tail_calls;

use std::sync::Mutex;

use call::{Call, Instant, flag};
pub use clocks::{Clocks, Moment};
pub use tail_calls::Chain;

use super::function::Function;
use super::memory::{ROOT, Shared, Table, lock};
use super::probes;
use super::tracers::{self, subscribers};
use crate::layout::{self, OpenCall};

/// The distance in bytes from one open call to the next.
pub const CALL_SIZE: usize = size_of::<Call>();
const BUCKETS: usize = 32;

static TIMELINES: Mutex<Table<Shared<layout::Timeline>>> = Mutex::new(Table::new());

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It returned.
    Return = 0,
    /// An error unwound it.
    Error = 1,
    /// Its coroutine was closed or collected, or its process was killed.
    Closed = 3,
}

pub struct Timeline {
    pub coroutine: u64,
    process: u64,
    shared: &'static Shared<layout::Timeline>,
    calls: Vec<Call>,
    /// A hash table of the outermost calls, chained through `OpenCall::link`. Links count from 1.
    /// It answers "is this function further up?" in constant time at any depth.
    buckets: [u32; BUCKETS],
    /// The generation for which the subscribers were last checked.
    generation: u32,
    /// A copy of [`layout::Timeline::counted_from`].
    counted_from: u32,
    /// The self clock at the last event, or `None` while another coroutine runs.
    charged_until: Option<u64>,
    /// Self time that passed while no call was open, since the last resume.
    uncharged_ns: u64,
    /// Whether the outermost call was seen to begin, so that no untimed frame explains that time.
    saw_outermost_call: bool,
    /// How far this coroutine's run clock is behind that of its process.
    yielded_ns: u64,
    /// How far its net clock is ahead of that of its process. A wait for something outside the VM
    /// is no shorter for the time that tracing took from other coroutines meanwhile.
    others_overhead_ns: u64,
    /// What the last pause added to those two offsets.
    last_yield: Instant,
    /// The wall clock when untimed frames were last looked for.
    checked_at: u64,
    /// When another coroutine last took over from it.
    pub paused_at: Moment,
    pub has_yielded: bool,
    pub resumed_at: Option<Moment>,
    /// The coroutine that last resumed it.
    pub resumer: u64,
    pub body: Option<Function>,
}

#[inline(always)]
fn bucket(function: usize) -> usize {
    (function as u32).wrapping_mul(0x9e37_79b9) as usize >> (u32::BITS - BUCKETS.ilog2())
}

impl Timeline {
    pub fn new(coroutine: u64, process: u64) -> Self {
        let shared = lock(&TIMELINES).take(field!(ROOT, Root.timelines));
        field!(shared, Timeline.process).set(process);
        field!(shared, Timeline.counted_from).set(0);
        field!(shared, Timeline.id).set(coroutine);
        Self {
            coroutine,
            process,
            shared,
            calls: Vec::new(),
            buckets: [0; BUCKETS],
            generation: tracers::generation(),
            counted_from: 0,
            charged_until: None,
            uncharged_ns: 0,
            saw_outermost_call: false,
            yielded_ns: 0,
            others_overhead_ns: 0,
            last_yield: Instant::default(),
            checked_at: 0,
            paused_at: Moment::default(),
            has_yielded: false,
            resumed_at: None,
            resumer: 0,
            body: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Stops the self clock, because another coroutine runs.
    #[inline]
    pub fn pause(&mut self, now: Moment) {
        self.charge(now);
        (self.charged_until, self.paused_at) = (None, now);
        field!(self.shared, Timeline.checked_at).set(now.wall);
    }

    /// Starts the self clock again.
    #[inline]
    pub fn charge_from(&mut self, now: Moment) {
        (self.charged_until, self.last_yield) = (Some(now.own), Instant::default());
    }

    /// Starts the clocks again. Returns the moment of the yield that this ends, if it saw one.
    #[inline]
    pub fn resume(&mut self, now: Moment) -> Option<Moment> {
        self.charge_from(now);
        let then = std::mem::take(&mut self.has_yielded).then_some(self.paused_at)?;
        let net = (now.wall - now.net).saturating_sub(then.wall - then.net);
        self.last_yield = Instant { net, run: now.run.saturating_sub(then.run) };
        self.yielded_ns += self.last_yield.run;
        self.others_overhead_ns += net;
        Some(then)
    }

    #[inline(always)]
    fn charge(&mut self, now: Moment) {
        if let Some(since) = self.charged_until.replace(now.own) {
            self.add_self_time(now.own.saturating_sub(since));
        }
    }

    #[inline(always)]
    pub fn add_self_time(&mut self, ns: u64) {
        *self.calls.last_mut().map_or(&mut self.uncharged_ns, |call| &mut call.open.self_ns) += ns;
    }

    /// The time that it took to start and end the coroutine, which is its resumer's.
    pub fn take_uncharged(&mut self) -> u64 {
        let uncharged_ns = std::mem::take(&mut self.uncharged_ns);
        if self.saw_outermost_call { uncharged_ns } else { 0 }
    }

    #[inline(always)]
    fn instant(&self, moment: Moment) -> Instant {
        let net = moment.net.wrapping_add(self.others_overhead_ns);
        Instant { net, run: moment.run.wrapping_sub(self.yielded_ns) }
    }

    /// A call begins. Returns its entry, for a sample to add to.
    #[inline(always)]
    pub fn enter(
        &mut self,
        function: &Function,
        subscribers: u32,
        depth: u32,
        clocks: &mut Clocks,
    ) -> &mut Call {
        self.check_generation();
        if subscribers & subscribers::PAIR_PROBES != 0 {
            self.fire_entry(function, depth);
        }
        let is_in_chain = self.calls.last().is_some_and(|call| call.open.depth == depth);
        let tail =
            if is_in_chain { self.join_chain(function, subscribers, depth, clocks) } else { None };
        let function = function.address();
        let (link, outermost) = self.link(function, subscribers);
        self.saw_outermost_call |= depth == 1;
        // The clock is read last here and first in `leave`, to keep this work out of the call.
        let now = clocks.read();
        self.charge(now);
        let Instant { net: net_started, run: run_started } = self.instant(now);
        let (started, audience) = (now.wall, subscribers);
        self.push(Call {
            open: OpenCall {
                function,
                started,
                run_started,
                self_ns: 0,
                depth,
                link,
                audience,
                outermost,
            },
            net_started,
            untimed_before: clocks.untimed_calls,
            others: 0,
            counter: None,
            tail,
            keys: Default::default(),
        })
    }

    #[cold]
    fn fire_entry(&self, function: &Function, depth: u32) {
        let (file, name, line) = function.descriptor().probe_arguments();
        probes::function_entry(file, name, line, self.coroutine, depth.into(), self.process);
    }

    /// Makes room for the next call, and puts it in the hash table. Returns its link, and which of the
    /// subscribers see no outermost call of its function yet.
    #[inline(always)]
    fn link(&mut self, function: usize, subscribers: u32) -> (u32, u32) {
        if self.calls.len() == self.calls.capacity() {
            self.grow();
        }
        let link = self.buckets[bucket(function)];
        let outermost = subscribers & !self.outermost_of(function);
        if outermost != 0 {
            self.buckets[bucket(function)] = self.calls.len() as u32 + 1;
        }
        (link, outermost)
    }

    /// The subscribers for which an outermost call of a function is open.
    #[inline(always)]
    pub fn outermost_of(&self, function: usize) -> u32 {
        let (mut next, mut subscribers) = (self.buckets[bucket(function)], 0);
        while let Some(outer) = self.calls.get((next as usize).wrapping_sub(1)) {
            if outer.open.function == function {
                subscribers |= outer.open.outermost;
            }
            next = outer.open.link;
        }
        subscribers
    }

    #[cold]
    fn grow(&mut self) {
        self.calls.reserve(1);
        field!(self.shared, Timeline.calls).set(self.calls.as_ptr().expose_provenance());
    }

    /// Adds a call that has been [linked](Self::link).
    #[inline(always)]
    fn push(&mut self, call: Call) -> &mut Call {
        let index = self.calls.len();
        // Unlike `Vec::push`, this cannot grow, and so the call is built where it stays.
        self.calls.spare_capacity_mut()[0].write(call);
        // SAFETY: the new last entry has just been written.
        unsafe { self.calls.set_len(index + 1) };
        field!(self.shared, Timeline.length).set(index + 1);
        &mut self.calls[index]
    }

    /// Puts back a call that was popped, perhaps above other calls than before.
    fn push_again(&mut self, mut call: Call) {
        let mut eligible = call.open.audience & subscribers::TIMED;
        if call.has(flag::RECURS | flag::NESTED) {
            eligible &= !subscribers::ALL_SLOTS;
        }
        (call.open.link, call.open.outermost) = self.link(call.open.function, eligible);
        self.push(call);
    }

    #[inline(always)]
    fn pop_if(&mut self, is_wanted: impl FnOnce(&Call) -> bool) -> Option<Call> {
        self.calls.last().filter(|call| is_wanted(call))?;
        self.unlink_top();
        self.calls.pop()
    }

    /// Hides the innermost call from tracers and from the hash table. The caller must then remove it.
    /// Until then it can be read in place: a copy would wait for the stores that have just changed it.
    #[inline(always)]
    fn unlink_top(&mut self) -> Option<&Call> {
        let (call, outer) = self.calls.split_last()?;
        field!(self.shared, Timeline.length).set(outer.len());
        self.buckets[bucket(call.open.function)] = call.open.link;
        Some(call)
    }

    /// Pops the calls from the top for as long as they are wanted, and returns them outermost first.
    fn pop_while(&mut self, is_wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let mut calls = Vec::from_iter(std::iter::from_fn(|| self.pop_if(&is_wanted)));
        calls.reverse();
        calls
    }

    /// Ends the calls at `depth` and deeper.
    #[inline(always)]
    pub fn leave(&mut self, depth: u32, how: Ending, clocks: &mut Clocks) {
        let now = clocks.read();
        self.uncount(depth);
        let is_usual = self.generation == tracers::generation()
            && !self.has_yielded
            && matches!(&self.calls[..], [.., outer, call] if outer.open.depth < depth
                && call.open.depth == depth
                && call.tail.is_none()
                && call.counter.is_none()
                && !call.has(subscribers::PAIR_PROBES | subscribers::TIME_PROBES));
        if !is_usual {
            return self.leave_any(depth, how, clocks);
        }
        self.charge(now);
        let (end, coroutine, process) = (self.instant(now), self.coroutine, self.process);
        if let Some(call) = self.unlink_top() {
            call.record(call.times(end), call.self_time_flag(clocks), clocks);
            call.log(now.wall, how as u64, coroutine, process);
            // It owns nothing, and this saves testing that again.
            std::mem::forget(self.calls.pop());
        }
    }

    /// Every case of [`leave`](Self::leave), at the last reading of the clocks.
    #[inline(never)]
    fn leave_any(&mut self, depth: u32, how: Ending, clocks: &mut Clocks) {
        self.check_generation();
        if self.calls.last().is_none_or(|call| call.open.depth < depth) {
            return;
        }
        let now = clocks.last();
        // The calls of a coroutine that is closed or collected end while it is still suspended.
        if self.has_yielded {
            self.resume(now);
        }
        self.charge(now);
        let mut pruned_depth = u32::MAX;
        while let Some(top) = self.calls.last().filter(|call| call.open.depth >= depth) {
            if top.tail.is_some() && top.open.depth < pruned_depth {
                pruned_depth = top.open.depth;
                self.end_loop_turns(clocks);
                continue;
            }
            let (end, coroutine, process) = (self.instant(now), self.coroutine, self.process);
            let Some(call) = self.unlink_top() else { break };
            if !call.has(flag::TAIL_CALLED) {
                call.fire_return(coroutine, how as u64);
            }
            let times = call.times(end);
            call.report(times, coroutine, process, clocks);
            call.log(now.wall, how as u64, coroutine, process);
            if call.counter.is_some() && call.open.outermost != 0 && !call.has(flag::ADOPTED) {
                call.descriptor().share().refund(times[1], call.others, now.wall);
            }
            self.calls.truncate(self.calls.len() - 1);
        }
    }

    #[inline(always)]
    fn check_generation(&mut self) {
        if self.generation != tracers::generation() {
            self.drop_stale_subscribers();
        }
    }

    /// A tracer must not inherit the calls that an earlier one began to watch.
    #[cold]
    fn drop_stale_subscribers(&mut self) {
        self.generation = tracers::generation();
        self.saw_outermost_call &= !self.calls.is_empty();
        for Call { open, .. } in &mut self.calls {
            let stale = subscribers::newer_than(open.started, open.audience);
            open.audience &= !stale;
            open.outermost &= !stale;
        }
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        field!(self.shared, Timeline.id).set(0);
        field!(self.shared, Timeline.length).set(0);
        lock(&TIMELINES).give_back(self.shared);
    }
}

#[cfg(test)]
mod tests;
