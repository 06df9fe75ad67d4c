//! One open call, and the records and probes that report its end.

use super::clocks::Clocks;
use super::tail_calls::ENDED_IN_TAIL_CALL;
use crate::layout::{Event, EventKind, LONG_CALL_NS, OpenCall, Record, RecordKind, SLOTS};
use crate::writer::function::{Descriptor, Function};
use crate::writer::records::Subject;
use crate::writer::sampling::CallCounter;
use crate::writer::tracers::{self, subscribers};
use crate::writer::{event_log, probes, records};

/// The flags of a call, which share a word with its subscribers.
pub mod flag {
    use crate::layout::OpenCall;

    pub const TAIL_CALLED: u32 = OpenCall::TAIL_CALLED;
    pub const RECURS: u32 = OpenCall::RECURS;
    /// It began untimed, and was found at a checkpoint.
    pub const ADOPTED: u32 = 1 << 29;
    /// A checkpoint has passed over it.
    pub const CHECKED: u32 = 1 << 28;
    /// That checkpoint left out the frames around it, as there were too many.
    pub const SKIPPED: u32 = 1 << 27;
    /// An untimed call of the same function is further up the stack.
    pub const NESTED: u32 = 1 << 26;
}

/// An entry of a timeline: what tracers read, and then the provider's own fields.
#[repr(C)]
pub struct Call {
    pub open: OpenCall,
    /// The coroutine's net clock when the call began.
    pub net_started: u64,
    /// [`Clocks::untimed_calls`] when the call began.
    pub untimed_before: u32,
    /// How many untimed calls a sample stands for.
    pub others: u32,
    /// The counter of a sample or an adopted call.
    pub counter: Option<CallCounter>,
    /// Set once the call is part of a chain of tail calls.
    pub tail: Option<Box<Tail>>,
    /// The key that its record has for each slot, or 0.
    pub keys: [u16; SLOTS],
}

/// A call's place in a chain of tail calls.
#[derive(Default)]
pub struct Tail {
    /// How many traced tail calls the chain had made before this call, and has made while this was
    /// its latest open call.
    pub first_hop: u32,
    pub last_hop: u32,
    /// When it made its own tail call.
    pub left_at: Instant,
    pub left_at_wall: u64,
    /// Keeps the name of a call that has no frame any more.
    pub _function: Option<Function>,
}

/// A moment on the two clocks of a coroutine, which also stop for its yields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Instant {
    /// It leaves out only the time that tracing took while the coroutine ran.
    pub net: u64,
    pub run: u64,
}

impl Call {
    #[inline(always)]
    pub fn has(&self, bits: u32) -> bool {
        self.open.audience & bits != 0
    }

    #[inline(always)]
    pub fn descriptor(&self) -> &'static Descriptor {
        // SAFETY: timelines make every call from the address of a function.
        unsafe { Descriptor::from_address(self.open.function) }
    }

    /// The wall, run and self time of the call, if it ends at `end`.
    #[inline(always)]
    pub fn times(&self, end: Instant) -> [u64; 3] {
        let since = |end: u64, start: u64| (end.wrapping_sub(start) as i64).max(0) as u64;
        let wall = since(end.net, self.net_started);
        let run = since(end.run, self.open.run_started).min(wall);
        [wall, run, self.open.self_ns.min(run)]
    }

    #[inline(always)]
    pub fn fire_return(&self, coroutine: u64, how: u64) {
        if self.has(subscribers::PAIR_PROBES) {
            let (file, name, line) = self.descriptor().probe_arguments();
            probes::function_return(file, name, line, coroutine, self.open.depth.into(), how);
        }
    }

    /// [`Record::PARTIAL_SELF`] if there have been untimed calls since this one began, and else 0.
    #[inline(always)]
    pub fn self_time_flag(&self, clocks: &Clocks) -> u32 {
        if self.untimed_before != clocks.untimed_calls { Record::PARTIAL_SELF } else { 0 }
    }

    /// Reports that the call has ended, with these [`times`](Self::times).
    #[inline(always)]
    pub fn report(&self, times: [u64; 3], coroutine: u64, process: u64, clocks: &mut Clocks) {
        let mut flags = self.self_time_flag(clocks);
        if let Some(counter) = &self.counter {
            let Some(others) = self.settle(counter, times[0]) else { return };
            flags |= Record::standing_for(others);
            flags |= u32::from(self.has(flag::TAIL_CALLED)) * Record::TAIL_CALLED;
        }
        self.record(times, flags, clocks);
        if self.has(subscribers::TIME_PROBES) {
            self.fire_time(times[0], times[1], times[2], coroutine, process);
        }
    }

    /// Logs the call, which ends at `now`, for the tracers that draw a timeline. A past turn of a loop
    /// of tail calls is drawn up to its own tail call, so that the turns do not pile up.
    #[inline(always)]
    pub fn log(&self, now: u64, how: u64, coroutine: u64, process: u64) {
        let slots = self.open.audience & event_log::subscribers();
        if slots != 0 {
            let turn = self.tail.as_ref().filter(|_| self.has(flag::RECURS));
            let (at, how) = turn.map_or((now, how), |turn| (turn.left_at_wall, ENDED_IN_TAIL_CALL));
            let event = Event::at(at, EventKind::Call, process, coroutine);
            let subject = Subject { function: self.open.function, id: self.descriptor().id() };
            let event = Event { value: self.open.started, detail: how as u8, ..event };
            event_log::log_for(slots, event.about(subject));
        }
    }

    /// Adds the time of a call up to now to its function's total. The function is being called again
    /// in the same chain, and that call takes over as the outermost one.
    pub fn report_turn(&mut self, times: [u64; 3], clocks: &mut Clocks) {
        if let Some(others) = self.weight(times[0])
            && self.open.outermost & subscribers::ALL_SLOTS != 0
        {
            self.record(times, Record::TOTAL_ONLY | Record::standing_for(others), clocks);
        }
        self.open.outermost &= !subscribers::ALL_SLOTS;
    }

    /// Gives a record to each slot that wants the call.
    #[inline(always)]
    pub fn record(&self, values: [u64; 3], flags: u32, clocks: &mut Clocks) {
        let (function, id) = (self.open.function, self.descriptor().id());
        for slot in tracers::slots_in(self.open.audience & !event_log::subscribers()) {
            let id = id | u64::from(self.keys[slot]) << Record::KEY_SHIFT;
            let flags = flags | ((self.open.outermost >> slot & 1) * Record::OUTERMOST);
            let record = Record { function, id, values, kind: RecordKind::Call as u32, flags };
            if let Some(sending_ns) = records::record(slot, record) {
                clocks.owe(sending_ns);
            }
        }
    }

    #[cold]
    fn fire_time(&self, wall: u64, run: u64, own: u64, coroutine: u64, process: u64) {
        let (file, name, line) = self.descriptor().probe_arguments();
        let outermost = u64::from(self.open.outermost & subscribers::TIME_PROBES != 0);
        probes::function_context(coroutine, process, self.open.depth.into(), outermost);
        probes::function_time(file, name, line, wall, run, own);
    }

    /// How many other calls the record of this one stands for, or `None` if it gets no record.
    ///
    /// Long calls are all adopted, so a long sample stands for no others. Short calls are stood for
    /// by samples, so a short adopted call is not recorded.
    fn weight(&self, wall_ns: u64) -> Option<u32> {
        if wall_ns >= LONG_CALL_NS && !self.has(flag::SKIPPED) {
            Some(0)
        } else {
            (!self.has(flag::ADOPTED)).then_some(self.others)
        }
    }

    /// Returns the [`weight`](Self::weight), and leaves in the counter the calls that it leaves out.
    #[inline(never)]
    fn settle(&self, counter: &CallCounter, wall_ns: u64) -> Option<u32> {
        let others = self.weight(wall_ns);
        counter.release(self.others);
        counter.add_pending(others.map_or(1, |others| -i64::from(others)));
        others
    }
}
