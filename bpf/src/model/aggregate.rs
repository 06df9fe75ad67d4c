//! Statistics of timed events, with one row for each subject.

use std::collections::HashMap;

use vmtrace_provider::layout::{Record, RecordKind};
use vmtrace_provider::points::Tally;

use super::histogram::Histogram;
use super::{Group, Identity};
use crate::wire::aggregate::{FIRM_NS, SHORT_NS};

/// Which time of a call or a resume goes in its histogram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// From entry to exit
    Wall,
    /// Less the time for which the coroutine had yielded or the process was unscheduled
    Run,
    /// Run time, less callees and GC pauses
    #[value(name = "self")]
    #[serde(rename = "self")]
    Own,
}

/// Which bound of a histogram's bucket belongs to it.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    Lower = 0,
    /// As in Prometheus. Each value is put in the histogram as if it were a nanosecond less.
    Upper = 1,
}

/// What a row is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub os_pid: i32,
    /// The code of a [`RecordKind`].
    pub kind: u32,
    pub identity: Identity,
    pub group: Group,
}

impl Key {
    /// The key of all of a subject's events.
    pub fn new(os_pid: i32, kind: u32, identity: Identity) -> Self {
        Self { os_pid, kind, identity, group: Group::All }
    }

    /// What a row of a trace point counts.
    pub fn tally(&self) -> Option<Tally> {
        let id = self.identity.name.to_string().parse().ok();
        id.filter(|_| self.kind == RecordKind::Custom as u32).and_then(Tally::from_id)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// The sum of each of the records' values.
    pub sums: [u64; 3],
    /// The sum of the histogram's values, without those inside another call of the same function.
    pub outermost: u64,
    /// The largest third value.
    pub peak: u64,
    /// Records that began before the attach, and are in none of the other fields.
    pub before_attach: u64,
    pub histogram: Histogram,
    pub sampling: Sampling,
}

/// What a row keeps because only a sample of its calls may have been timed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// How many of the histogram's values stand for calls that were not timed.
    pub others: u64,
    /// Calls that were counted and are in no other field, until [`Statistics::fill_in`] takes them.
    /// It is negative if the histogram stands for too many.
    pub untimed: i64,
    /// The parts of `sums` and `outermost` that come from values that are not short.
    pub long_sums: [u64; 3],
    pub long_outermost: u64,
    /// The sum of the self times that are firm, and include no untimed callee.
    pub firm_self_ns: u64,
    /// Every flag that a timed record had.
    pub flags: u32,
}

/// The calls of one function that began untimed and have not ended.
#[derive(Debug)]
pub struct OpenUntimed {
    pub key: Key,
    pub count: u64,
    /// The age of the oldest, to within a checkpoint.
    pub age_ns: u64,
}

/// Everything recorded in one period.
#[derive(Debug, Default)]
pub struct Aggregates {
    pub rows: HashMap<Key, Statistics>,
    /// Events that are in no row.
    pub lost: u64,
    pub open: Vec<OpenUntimed>,
    /// The time that tracing took from the VMs' threads, by their own measurements.
    pub overhead_ns: u64,
}

impl Statistics {
    /// The statistics of one record, as the BPF program computes them.
    pub fn of(record: &Record, clock: Clock, edge: Edge) -> Self {
        if record.flags & Record::BEFORE_ATTACH != 0 {
            return Self { before_attach: 1, ..Self::default() };
        }
        if record.flags & Record::UNTIMED != 0 {
            return Self::untimed(record.values[0] as i64);
        }
        let kind = RecordKind::from_code(record.kind);
        let has_clocks = matches!(kind, Some(RecordKind::Call | RecordKind::Resume));
        let value = record.values[if has_clocks { clock as usize } else { 0 }];
        let (others, flags, own) = (u64::from(record.others()), record.flags, record.values[2]);
        let weighted = |value: u64| value.saturating_mul(others + 1);
        let outermost = if flags & Record::OUTERMOST != 0 { weighted(value) } else { 0 };
        if flags & Record::TOTAL_ONLY != 0 {
            return Self { outermost, ..Self::default() };
        }
        let (sums, mut histogram) = (record.values.map(weighted), Histogram::default());
        histogram.add_many(value.saturating_sub(edge as u64), others + 1);
        let mut sampling = Sampling { others, flags, ..Sampling::default() };
        if own >= FIRM_NS && flags & Record::PARTIAL_SELF == 0 {
            sampling.firm_self_ns = sums[2];
        }
        if value >= SHORT_NS {
            (sampling.long_sums, sampling.long_outermost) = (sums, outermost);
        }
        Self { sums, outermost, peak: own, before_attach: 0, histogram, sampling }
    }

    /// The statistics of calls that were only counted.
    pub fn untimed(calls: i64) -> Self {
        Self { sampling: Sampling { untimed: calls, ..Sampling::default() }, ..Self::default() }
    }

    /// How many of the histogram's values were measured.
    pub fn timed(&self) -> u64 {
        self.histogram.count().saturating_sub(self.sampling.others)
    }

    /// The variance that the choice of samples gives the sum of the times.
    pub fn sampling_variance(&self) -> f64 {
        let short = self.histogram.below(SHORT_NS);
        let (calls, others) = (short.count() as f64, self.sampling.others as f64);
        let moment = |power| -> f64 {
            short.buckets().map(|it| it.count as f64 * (it.low_ns as f64).powi(power)).sum()
        };
        let squares = moment(2) - moment(1).powi(2) / calls.max(1.0);
        squares.max(0.0) * others / (calls - others).max(1.0)
    }

    pub fn merge(&mut self, other: &Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        let (ours, theirs) = (&mut self.sampling, &other.sampling);
        for clock in 0..self.sums.len() {
            add(&mut self.sums[clock], other.sums[clock]);
            add(&mut ours.long_sums[clock], theirs.long_sums[clock]);
        }
        add(&mut self.outermost, other.outermost);
        add(&mut ours.long_outermost, theirs.long_outermost);
        add(&mut ours.firm_self_ns, theirs.firm_self_ns);
        add(&mut ours.others, theirs.others);
        ours.untimed = ours.untimed.saturating_add(theirs.untimed);
        ours.flags |= theirs.flags;
        self.peak = self.peak.max(other.peak);
        self.before_attach += other.before_attach;
        self.histogram.merge(&other.histogram);
    }

    /// The short calls alone. An untimed call is like them, as a long one would have been timed.
    pub fn short_calls(&self) -> Self {
        let Sampling { long_sums, long_outermost, flags, .. } = self.sampling;
        Self {
            sums: std::array::from_fn(|clock| self.sums[clock].saturating_sub(long_sums[clock])),
            outermost: self.outermost.saturating_sub(long_outermost),
            histogram: self.histogram.below(SHORT_NS),
            sampling: Sampling { flags, ..Sampling::default() },
            ..Self::default()
        }
    }

    /// So many untimed calls that are like these. With nothing to go by, they take no time.
    fn resized(&self, calls: u64) -> Self {
        let whole = u128::from(self.histogram.count());
        let scale = |sum: u64| {
            let scaled = (u128::from(sum) * u128::from(calls)).checked_div(whole).unwrap_or(0);
            u64::try_from(scaled).unwrap_or(u64::MAX)
        };
        let mut histogram = self.histogram.resized(calls);
        if whole == 0 && calls > 0 {
            histogram.add_many(0, calls);
        }
        let sampling = Sampling { others: calls, ..self.sampling };
        let (sums, outermost) = (self.sums.map(scale), scale(self.outermost));
        Self { sums, outermost, histogram, sampling, ..Self::default() }
    }

    /// Brings the untimed calls into the histogram and the sums, with the times of `like`, which are
    /// [short calls](Self::short_calls). Returns how many calls too many it could not take out.
    pub fn fill_in(&mut self, like: &Self) -> u64 {
        let untimed = std::mem::take(&mut self.sampling.untimed);
        if untimed >= 0 {
            self.merge(&like.resized(untimed as u64));
            return 0;
        }
        let (short, excess) = (self.short_calls(), untimed.unsigned_abs());
        let calls = excess.min(self.sampling.others).min(short.histogram.count());
        let removed = short.resized(calls);
        self.sums.iter_mut().zip(removed.sums).for_each(|(sum, less)| *sum -= less);
        self.outermost -= removed.outermost;
        self.sampling.others -= calls;
        self.histogram.remove(&removed.histogram);
        excess - calls
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn call(ns: u64, others: u32) -> Statistics {
        let flags = Record::OUTERMOST | Record::standing_for(others);
        Statistics::of(
            &Record { values: [ns; 3], flags, ..Record::default() },
            Clock::Wall,
            Edge::Lower,
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn untimed_calls_change_the_count_exactly_and_copy_no_long_call(
            samples in prop::collection::vec((0..SHORT_NS, 0..2000u32), 0..20),
            untimed in -3000..3000i64,
        ) {
            const LONG: u64 = 1 << 40;
            let mut row = call(LONG, 0);
            samples.iter().for_each(|(ns, others)| row.merge(&call(*ns, *others)));
            let before = row.histogram.count();
            row.merge(&Statistics::untimed(untimed));
            let excess = row.fill_in(&row.short_calls());
            prop_assert_eq!(row.histogram.count() as i64 - excess as i64, before as i64 + untimed);
            prop_assert_eq!(row.timed(), samples.len() as u64 + 1);
            prop_assert_eq!(row.histogram.buckets().last().map(|last| last.count), Some(1));
            prop_assert!((LONG..LONG + row.histogram.count() * SHORT_NS).contains(&row.sums[0]));
        }
    }
}
