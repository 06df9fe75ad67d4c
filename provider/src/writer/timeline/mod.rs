//! The traced calls of one coroutine, on a stack beside the VM's own.
//!
//! Each call keeps its own start, so recursion, errors and coroutines need no pairing in a tracer.
//! Three clocks run at once. The wall clock never stops. The run clock stops while the process is
//! off its worker or the coroutine has yielded. The self clock also stops for the collector, and
//! whatever it advances by between two events is charged to the innermost open call.

use std::sync::Mutex;

use super::function::{Descriptor, Function};
use super::memory::{ROOT, Shared, Table, lock};
use super::tracers::{self, subscribers};
use super::{probes, records};
use crate::layout::{self, OpenCall, Record, RecordKind};

/// How many calls may wait for the end of one chain of tail calls. A server loop is such a chain.
const LONGEST_CHAIN: usize = 32;
/// A flag among the subscribers: the call has made a tail call, and has an entry in `tail_callers`.
const TAIL_CALLED: u32 = 1 << 31;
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

const ENDED_IN_TAIL_CALL: u64 = 2;

/// One moment, on the three clocks of a process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub wall: u64,
    pub run: u64,
    pub own: u64,
}

pub struct Timeline {
    pub coroutine: u64,
    process: u64,
    shared: &'static Shared<layout::Timeline>,
    calls: Vec<OpenCall>,
    /// A hash table of the outermost calls, chained through `OpenCall::link`. Links count from 1.
    /// It answers "is this function further up?" in constant time at any depth.
    buckets: [u32; BUCKETS],
    /// Keeps the names of calls that have no frame any more.
    tail_callers: Vec<Option<Function>>,
    /// The generation for which the subscribers were last checked.
    generation: u32,
    /// The self clock at the last event, or `None` while another coroutine runs.
    charged_until: Option<u64>,
    /// Self time that passed while no call was open, since the last resume.
    uncharged_ns: u64,
    /// Whether the outermost call was seen to begin, so that no untimed frame explains that time.
    saw_outermost_call: bool,
    /// How far this coroutine's run clock is behind that of its process.
    yielded_ns: u64,
    pub yielded_at: Option<Moment>,
    pub resumed_at: Option<Moment>,
    /// The coroutine that last resumed it.
    pub resumer: u64,
    pub body: Option<Function>,
}

#[inline(always)]
fn bucket(function: usize) -> usize {
    function / size_of::<Descriptor>() % BUCKETS
}

#[inline(always)]
fn descriptor(call: &OpenCall) -> &'static Descriptor {
    // SAFETY: every open call in this module was made by `enter`, from a function's address.
    unsafe { Descriptor::from_address(call.function) }
}

impl Timeline {
    pub fn new(coroutine: u64, process: u64) -> Self {
        let shared = lock(&TIMELINES).take(field!(ROOT, Root.timelines));
        field!(shared, Timeline.process).set(process);
        field!(shared, Timeline.id).set(coroutine);
        Self {
            coroutine,
            process,
            shared,
            calls: Vec::new(),
            buckets: [0; BUCKETS],
            tail_callers: Vec::new(),
            generation: tracers::generation(),
            charged_until: None,
            uncharged_ns: 0,
            saw_outermost_call: false,
            yielded_ns: 0,
            yielded_at: None,
            resumed_at: None,
            resumer: 0,
            body: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Stops the self clock, because another coroutine runs.
    pub fn pause(&mut self, now: Moment) {
        self.charge(now);
        self.charged_until = None;
    }

    /// Starts the self clock again.
    pub fn charge_from(&mut self, now: Moment) {
        self.charged_until = Some(now.own);
    }

    /// Starts the clocks again. Returns the moment of the yield that this ends, if it saw one.
    pub fn resume(&mut self, now: Moment) -> Option<Moment> {
        self.charge_from(now);
        let yielded_at = self.yielded_at.take()?;
        self.yielded_ns += now.run.saturating_sub(yielded_at.run);
        Some(yielded_at)
    }

    #[inline(always)]
    fn charge(&mut self, now: Moment) {
        if let Some(since) = self.charged_until.replace(now.own) {
            self.add_self_time(now.own.saturating_sub(since));
        }
    }

    #[inline(always)]
    pub fn add_self_time(&mut self, ns: u64) {
        *self.calls.last_mut().map_or(&mut self.uncharged_ns, |call| &mut call.self_ns) += ns;
    }

    /// The time that it took to start and end the coroutine, which is its resumer's.
    pub fn take_uncharged(&mut self) -> u64 {
        let uncharged_ns = std::mem::take(&mut self.uncharged_ns);
        if self.saw_outermost_call { uncharged_ns } else { 0 }
    }

    #[inline(always)]
    pub fn enter(
        &mut self,
        function: &Function,
        subscribers: u32,
        depth: u32,
        now: impl Fn() -> Moment,
    ) {
        self.check_generation();
        if subscribers & subscribers::PAIR_PROBES != 0 {
            let (file, name, line) = function.descriptor().probe_arguments();
            probes::function_entry(file, name, line, self.coroutine, depth.into(), self.process);
        }
        let function = function.address();
        let link = self.buckets[bucket(function)];
        let mut outermost = subscribers;
        let mut next = link;
        while let Some(outer) = self.calls.get((next as usize).wrapping_sub(1)) {
            if outer.function == function {
                outermost &= !outer.audience;
            }
            next = outer.link;
        }
        if outermost != 0 {
            self.buckets[bucket(function)] = self.calls.len() as u32 + 1;
        }
        if self.calls.len() == self.calls.capacity() {
            self.grow();
        }
        // The clock is read last here and first in `leave`, to keep this work out of the call.
        let mut moment = Moment::default();
        if subscribers & subscribers::TIMED != 0 {
            moment = now();
            self.charge(moment);
        }
        self.saw_outermost_call |= depth == 1;
        self.calls.push(OpenCall {
            function,
            started: moment.wall,
            run_started: moment.run.wrapping_sub(self.yielded_ns),
            self_ns: 0,
            depth,
            link,
            audience: subscribers,
            outermost,
        });
        field!(self.shared, Timeline.length).set(self.calls.len());
    }

    #[cold]
    fn grow(&mut self) {
        self.calls.reserve(1);
        field!(self.shared, Timeline.calls).set(self.calls.as_ptr().expose_provenance());
    }

    /// The frame at `depth` passes to another function. Returns whether calls still wait on it.
    pub fn tail_call(&mut self, depth: u32, now: impl Fn() -> Moment) -> bool {
        let chain = self.calls.iter().rev().take_while(|call| call.depth == depth).count();
        let Some(call) = self.calls.last_mut().filter(|_| chain > 0) else { return false };
        if call.audience & TAIL_CALLED != 0 {
            return true;
        }
        if chain > LONGEST_CHAIN || call.audience & subscribers::TIMED == 0 {
            self.end(
                |call| call.audience & TAIL_CALLED == 0 && call.depth == depth,
                ENDED_IN_TAIL_CALL,
                now,
            );
            return chain > 1;
        }
        call.audience |= TAIL_CALLED;
        self.tail_callers.push(descriptor(call).upgrade());
        let call = *call;
        self.fire_return(&call, ENDED_IN_TAIL_CALL);
        true
    }

    /// Ends the calls at `depth` and deeper.
    #[inline(always)]
    pub fn leave(&mut self, depth: u32, how: Ending, now: impl Fn() -> Moment) {
        self.end(|call| call.depth >= depth, how as u64, now);
    }

    #[inline(always)]
    fn end(&mut self, is_over: impl Fn(&OpenCall) -> bool, how: u64, now: impl Fn() -> Moment) {
        self.check_generation();
        let mut moment = None;
        while let Some(call) = self.calls.last().filter(|call| is_over(call)) {
            if moment.is_none() && call.audience & subscribers::TIMED != 0 {
                let now = *moment.insert(now());
                self.resume_if_yielded(now);
                self.charge(now);
            }
            let Some(call) = self.calls.pop() else { break };
            field!(self.shared, Timeline.length).set(self.calls.len());
            self.buckets[bucket(call.function)] = call.link;
            if call.audience & TAIL_CALLED == 0 {
                self.fire_return(&call, how);
            }
            if let Some(now) = moment {
                self.report(&call, now);
            }
            if call.audience & TAIL_CALLED != 0 {
                self.tail_callers.pop();
            }
        }
    }

    /// The calls of a coroutine that is closed or collected end while it is still suspended.
    #[inline(always)]
    fn resume_if_yielded(&mut self, now: Moment) {
        if self.yielded_at.is_some() {
            self.resume(now);
        }
    }

    #[inline(always)]
    fn fire_return(&self, call: &OpenCall, how: u64) {
        if call.audience & subscribers::PAIR_PROBES != 0 {
            let (file, name, line) = descriptor(call).probe_arguments();
            probes::function_return(file, name, line, self.coroutine, call.depth.into(), how);
        }
    }

    #[inline(always)]
    fn report(&self, call: &OpenCall, now: Moment) {
        let wall = now.wall.saturating_sub(call.started);
        let run = now.run.wrapping_sub(self.yielded_ns).wrapping_sub(call.run_started).min(wall);
        let values = [wall, run, call.self_ns.min(run)];
        for slot in tracers::slots_in(call.audience) {
            let flags = if call.outermost & 1 << slot != 0 { Record::OUTERMOST } else { 0 };
            let (id, kind) = (descriptor(call).id(), RecordKind::Call as u32);
            records::record(slot, Record { function: call.function, id, values, kind, flags });
        }
        if call.audience & subscribers::TIME_PROBES != 0 {
            let (file, name, line) = descriptor(call).probe_arguments();
            let outermost = u64::from(call.outermost & subscribers::TIME_PROBES != 0);
            probes::function_context(self.coroutine, self.process, call.depth.into(), outermost);
            probes::function_time(file, name, line, values[0], values[1], values[2]);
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
        for call in &mut self.calls {
            call.audience &= !subscribers::newer_than(call.started, call.audience);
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
