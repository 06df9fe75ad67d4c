//! Statistics of timed events, with one row for each subject.

use std::collections::HashMap;

use vmtrace_provider::layout::{Record, RecordKind};

use super::Identity;
use super::histogram::Histogram;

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

/// What a row is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub os_pid: i32,
    /// The code of a [`RecordKind`].
    pub kind: u32,
    pub identity: Identity,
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
}

/// Everything recorded in one period.
#[derive(Debug, Default)]
pub struct Aggregates {
    pub rows: HashMap<Key, Statistics>,
    /// Records that are in no row.
    pub lost: u64,
    /// How long the BPF program ran, on the VMs' threads.
    pub kernel_ns: u64,
}

impl Statistics {
    /// The statistics of one record, as the BPF program computes them.
    pub fn of(record: &Record, clock: Clock) -> Self {
        if record.flags & Record::BEFORE_ATTACH != 0 {
            return Self { before_attach: 1, ..Self::default() };
        }
        let kind = RecordKind::from_code(record.kind);
        let has_clocks = matches!(kind, Some(RecordKind::Call | RecordKind::Resume));
        let value = record.values[if has_clocks { clock as usize } else { 0 }];
        let outermost = if record.flags & Record::OUTERMOST != 0 { value } else { 0 };
        if record.flags & Record::TOTAL_ONLY != 0 {
            return Self { outermost, ..Self::default() };
        }
        let mut histogram = Histogram::default();
        histogram.add(value);
        Self { sums: record.values, outermost, peak: record.values[2], before_attach: 0, histogram }
    }

    pub fn merge(&mut self, other: &Self) {
        for (sum, more) in self.sums.iter_mut().zip(other.sums) {
            *sum = sum.saturating_add(more);
        }
        self.outermost = self.outermost.saturating_add(other.outermost);
        self.peak = self.peak.max(other.peak);
        self.before_attach += other.before_attach;
        self.histogram.merge(&other.histogram);
    }
}
