//! How many of a function's calls are timed.
//!
//! All functions share one allowance: a timed call for each [`BUSY_NS_PER_CALL`] that the VM runs.
//! It is shared fairly, in *rounds*. Each round lets every function have one more timed call, and a
//! new round begins whenever the allowance is not overspent. A function that stays within its rounds
//! is timed at every call. One that runs into *debt* gets gaps between its samples, which double as
//! the debt grows. A call that is long enough to hide the cost of its timing is free. And a function
//! earns further samples by the time that it takes, so the rows that matter most are the most precise.
//! Every function on the stack takes the same time, so what one can earn in a second is bounded.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use super::random_gap;
use crate::layout::LONG_CALL_NS;
use crate::writer::memory::Shared;

/// A sample costs 100 to 600 ns, as the caches are warm or cold, so this spends about 1% on them.
const BUSY_NS_PER_CALL: u64 = 50_000;
/// The unspent allowance, in calls, that can be saved up for a burst.
const MOST_SAVED_CALLS: i64 = 256;
/// The most overspending, in calls, that must be made up for.
const MOST_OWED_CALLS: i64 = 4096;
/// The first calls of a trace are all timed. They cost about a millisecond.
const FREE_CALLS: i64 = 4096;
/// A function with at most one call in this time is always timed.
const LONGEST_ROUND_NS: u64 = 10_000_000;
/// A function whose calls run for this long on average is always timed.
const FREE_DURATION_NS: u64 = 100_000;
/// How many short calls the long ones can pay for in advance.
const MOST_CREDIT: u64 = 1024;
/// A function earns a sample for each time that its untimed calls have run for this long.
const EARNING_NS: u64 = 80_000;
/// A function earns at most one sample in this time, as one with a twenty-fifth of all the time does.
const EARNING_PERIOD_NS: u64 = 25 * EARNING_NS;
/// How many such periods a function can save up, for a short trace or a program with phases.
const MOST_SAVED_PERIODS: u64 = 256;
/// The most samples that one sample can earn.
const MOST_EARNED: u64 = 4;
/// The debt, in calls, up to which every call is timed, and the debt that doubles the gap.
const FREE_DEBT: u64 = 24;
const DEBT_PER_DOUBLING: u64 = 2;
/// The mean gap is at most 2 to the power of this.
const MOST_DOUBLINGS: u64 = 10;
/// Debts and rounds are kept in fractions of a call.
const CALL: u64 = 64;

static ROUND: AtomicU64 = AtomicU64::new(0);
static ROUND_BEGAN: AtomicU64 = AtomicU64::new(0);
/// The unspent allowance, in nanoseconds of running.
static BALANCE: AtomicI64 = AtomicI64::new(0);
static FREE_CALLS_LEFT: AtomicI64 = AtomicI64::new(0);

/// A function's share of the allowance. Threads may race on it, which only changes a gap.
#[derive(Default)]
pub struct Share {
    /// The round by which its timed calls are paid for.
    paid_by: Shared<u64>,
    /// The timed calls that its long calls have paid for in advance.
    credit: Shared<u64>,
    /// The running mean of the times of its outermost samples.
    mean_ns: Shared<u64>,
    /// The time up to which it has used its right to earn samples.
    earned_until: Shared<u64>,
}

/// What one process has spent since it last [settled](Self::settle).
#[derive(Default)]
pub struct Spending(u64);

/// A tracer has come or gone.
pub fn reset() {
    FREE_CALLS_LEFT.store(FREE_CALLS, Relaxed);
    BALANCE.store(0, Relaxed);
    ROUND.fetch_add(2 * FREE_DEBT * CALL, Relaxed);
}

impl Share {
    /// Charges for a timed call, and returns how many calls may pass untimed before the next.
    pub fn charge(&self, spending: &mut Spending) -> u64 {
        if FREE_CALLS_LEFT.load(Relaxed) > 0 {
            FREE_CALLS_LEFT.fetch_sub(1, Relaxed);
            return 0;
        }
        if let Some(credit) = self.credit.get().checked_sub(CALL) {
            self.credit.set(credit);
            return 0;
        }
        spending.0 += CALL;
        let round = ROUND.load(Relaxed);
        let most = (FREE_DEBT + DEBT_PER_DOUBLING * MOST_DOUBLINGS) * CALL;
        let debt = (self.paid_by.get().saturating_sub(round) + CALL).min(most);
        self.paid_by.set(round + debt);
        // The gap grows in a straight line from each power of two to the next.
        let doublings = debt.saturating_sub(FREE_DEBT * CALL) / DEBT_PER_DOUBLING;
        random_gap(((CALL + doublings % CALL) << (doublings / CALL)) / CALL) - 1
    }

    /// Rewards a timed call that ran for so long, stands for `others`, and has ended `now`.
    pub fn refund(&self, run_ns: u64, others: u32, now: u64) {
        let time = run_ns.min(MOST_CREDIT * FREE_DURATION_NS) * CALL;
        let credit = self.credit.get() + time / FREE_DURATION_NS;
        self.credit.set(credit.min(MOST_CREDIT * CALL));

        let saved = now.saturating_sub(MOST_SAVED_PERIODS * EARNING_PERIOD_NS);
        let since = self.earned_until.get().max(saved);
        let allowed = now.saturating_sub(since) * CALL / EARNING_PERIOD_NS;
        // One sample's own time would make the gaps, and so the weights, vary far more.
        let mean_ns = (self.mean_ns.get() * 15 + run_ns.min(LONG_CALL_NS)).div_ceil(16);
        self.mean_ns.set(mean_ns);
        let earned = mean_ns * u64::from(others) * CALL / EARNING_NS;
        let earned = earned.min(MOST_EARNED * CALL).min(allowed);
        self.earned_until.set(since + earned * EARNING_PERIOD_NS / CALL);
        self.paid_by.set(self.paid_by.get().saturating_sub(earned));
    }
}

impl Spending {
    /// Adds what a process has earned by running for `busy_ns`, and starts the rounds that are due.
    pub fn settle(&mut self, busy_ns: u64, now: u64) {
        let spent = std::mem::take(&mut self.0) * BUSY_NS_PER_CALL / CALL;
        let balance = (BALANCE.load(Relaxed) + busy_ns as i64 - spent as i64).clamp(
            -MOST_OWED_CALLS * BUSY_NS_PER_CALL as i64,
            MOST_SAVED_CALLS * BUSY_NS_PER_CALL as i64,
        );
        BALANCE.store(balance, Relaxed);
        let overdue = now.saturating_sub(ROUND_BEGAN.load(Relaxed)) / LONGEST_ROUND_NS;
        let rounds = overdue.min(2 * FREE_DEBT).max((balance > 0).into());
        if rounds > 0 {
            ROUND.fetch_add(rounds * CALL, Relaxed);
            ROUND_BEGAN.store(now, Relaxed);
        }
    }
}
