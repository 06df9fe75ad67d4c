//! The clocks of a process.
//!
//! The *wall* clock never stops. The *net* clock leaves out the time that tracing takes. The *run*
//! clock also stops while the process is off its worker, and the *self* clock also stops for the
//! collector. The cost of tracing is an estimate, so it is *owed* until enough time has passed to pay
//! it, and no clock ever goes back.

use crate::writer::clock::now;
use crate::writer::overhead::{self, CountingCost};

/// The most that stays owed after a reading. It evens out the coarse ticks of the cycle counter, and
/// an estimate that is too high cannot eat into later calls by more than this.
const MOST_OWED_NS: u64 = 64;

/// One moment, on each clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub wall: u64,
    pub net: u64,
    pub run: u64,
    pub own: u64,
}

#[derive(Default)]
pub struct Clocks {
    /// The last reading of the wall clock.
    wall: u64,
    owed_ns: u64,
    /// Whether all the time that passes is tracing's.
    is_stopped: bool,
    /// How far each clock is behind the one before it.
    overhead_ns: u64,
    pub unscheduled_ns: u64,
    pub gc_ns: u64,
    /// The part of `unscheduled_ns` that was spent in the run queue.
    pub queued_ns: u64,
    /// How many calls the process has made without timing them. It wraps around.
    pub untimed_calls: u32,
    /// What those calls cost, and is not yet in the total that reports show.
    unreported_ns: u64,
    /// What one of them costs, and how many there had been when that was estimated.
    pub counting_cost: CountingCost,
    estimated_at_call: u32,
    /// The time that tests give in place of the real one.
    #[cfg(test)]
    pub fixed: Option<u64>,
}

impl Clocks {
    #[inline(always)]
    pub fn read(&mut self) -> Moment {
        #[cfg(test)]
        let now = || self.fixed.unwrap_or_else(now);
        let elapsed = now().saturating_sub(self.wall);
        let paid = if self.is_stopped { elapsed } else { self.owed_ns.min(elapsed) };
        self.wall += elapsed;
        self.overhead_ns += paid;
        self.owed_ns = self.owed_ns.saturating_sub(paid).min(MOST_OWED_NS);
        self.last()
    }

    /// The moment of the last reading.
    #[inline(always)]
    pub fn last(&self) -> Moment {
        let net = self.wall.wrapping_sub(self.overhead_ns);
        let run = net.wrapping_sub(self.unscheduled_ns);
        Moment { wall: self.wall, net, run, own: run.wrapping_sub(self.gc_ns) }
    }

    /// Takes time that tracing has used out of the next reading.
    #[inline(always)]
    pub fn owe(&mut self, ns: u64) {
        #[cfg(test)]
        let ns = if self.fixed.is_some() { 0 } else { ns };
        self.owed_ns += ns;
    }

    /// Stops every clock but the wall clock, which is read, or starts them again.
    #[inline(always)]
    pub fn set_stopped(&mut self, is_stopped: bool) -> u64 {
        let now = self.read().wall;
        self.is_stopped = is_stopped;
        now
    }

    /// Notes calls that were only counted.
    #[inline]
    pub fn count_untimed(&mut self, calls: u64) {
        let ns = self.counting_cost.of(calls);
        self.untimed_calls = self.untimed_calls.wrapping_add(calls as u32);
        self.unreported_ns += ns;
        self.owe(ns);
    }

    /// Estimates the cost of the coming untimed calls, from the rate of those of the last `busy_ns`.
    pub fn estimate_counting(&mut self, busy_ns: u64) {
        let earlier = std::mem::replace(&mut self.estimated_at_call, self.untimed_calls);
        let calls = self.untimed_calls.wrapping_sub(earlier);
        self.counting_cost = CountingCost::at_rate(calls.into(), busy_ns);
    }

    /// Adds the cost of the untimed calls to the total that reports show.
    pub fn report_counting(&mut self) {
        if self.unreported_ns > 0 {
            overhead::add_to_total(std::mem::take(&mut self.unreported_ns));
        }
    }
}
