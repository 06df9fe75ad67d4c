//! How many of a function's calls are timed.
//!
//! All functions share one allowance: a timed call for each [`BUSY_NS_PER_CALL`] that the VM runs.
//! It is shared fairly, in *rounds*. Each round lets every function have one more timed call, and a
//! new round begins whenever the allowance is not overspent. A function that stays within its rounds
//! is timed at every call. One that runs into *debt* gets gaps between its samples, which double as
//! the debt grows. A call that is long enough to hide the cost of its timing is free. And a function
//! earns further samples by the time that it takes, so the rows that matter most are the most precise.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use super::random_gap;
use crate::writer::memory::Shared;

/// A sample costs 100 to 400 ns, as the caches are warm or cold, so this spends at most 3% on them.
const BUSY_NS_PER_CALL: u64 = 15_000;
/// The unspent allowance, in calls, that can be saved up for a burst.
const MOST_SAVED_CALLS: i64 = 256;
/// The most overspending, in calls, that must be made up for.
const MOST_OWED_CALLS: i64 = 4096;
/// The first calls of a trace are all timed. They cost a millisecond or two.
const FREE_CALLS: i64 = 16_384;
/// A function with at most one call in this time is always timed.
const LONGEST_ROUND_NS: u64 = 10_000_000;
/// A function whose calls run for this long on average is always timed.
const FREE_DURATION_NS: u64 = 20_000;
/// How many short calls the long ones can pay for in advance.
const MOST_CREDIT: u64 = 1024;
/// A function earns a sample for each time that its untimed calls have run for this long.
const EARNING_NS: u64 = 80_000;
/// The most samples that one can earn.
const MOST_EARNED: u64 = 4;
/// The debt, in calls, up to which every call is timed, and the debt that doubles the gap.
const FREE_DEBT: u64 = 40;
const DEBT_PER_DOUBLING: u64 = 3;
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
        random_gap(1 << ((debt / CALL).saturating_sub(FREE_DEBT) / DEBT_PER_DOUBLING)) - 1
    }

    /// Rewards a timed call that ran for so long, and stands for `others`.
    pub fn refund(&self, run_ns: u64, others: u32) {
        let time = run_ns.min(MOST_CREDIT * FREE_DURATION_NS) * CALL;
        let (own, earned) = (time / FREE_DURATION_NS, time * u64::from(others) / EARNING_NS);
        if own + earned > 0 {
            self.credit.set((self.credit.get() + own).min(MOST_CREDIT * CALL));
            self.paid_by.set(self.paid_by.get().saturating_sub(earned.min(MOST_EARNED * CALL)));
        }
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
