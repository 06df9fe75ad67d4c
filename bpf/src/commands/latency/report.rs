//! The report of `latency`, in the shape of its JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, Serializer};
use vmtrace_provider::layout::{Record, RecordKind};

use super::{Of, Options, Sort, estimates};
use crate::model::histogram::Histogram;
use crate::model::{Aggregates, Clock, Group, Identity, Key, OpenUntimed, Statistics};
use crate::render::SCHEMA;
use crate::session::Period;

#[derive(Serialize)]
pub struct Report {
    schema: u32,
    of: Of,
    clock: Clock,
    pub duration_ns: u64,
    pub lost: u64,
    pub before_attach: u64,
    /// The time that tracing took from the VMs.
    pub overhead_ns: u64,
    pub notes: Vec<String>,
    pub open: Vec<Open>,
    pub rows: Vec<Row>,
}

/// The calls of one function that are still running, or the messages queued for one receiver.
#[derive(Serialize)]
pub struct Open {
    pub os_pid: i32,
    #[serde(flatten)]
    pub identity: Identity,
    pub count: u64,
    /// The age of the oldest call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wall_ns: Option<u64>,
    /// The sum of the ages of the calls that are inside no other call of the function.
    #[serde(skip)]
    pub outermost_ns: u64,
}

/// For each recursive function, how much of its open calls earlier reports have counted.
#[derive(Default)]
pub struct CountedEarly(HashMap<(i32, Identity), u64>);

impl CountedEarly {
    /// Corrects each total, which is made of outermost calls. Those that ended inside one that is still open would be
    /// in no total, so the open one counts for its time so far, and for the rest once it ends.
    fn correct(&mut self, rows: &mut [Row], open: &[Open]) {
        let age = |open: &Open| ((open.os_pid, open.identity.clone()), open.outermost_ns);
        let ages: HashMap<_, _> = open.iter().map(age).collect();
        for row in rows {
            let key = (row.os_pid, row.identity.clone());
            let due = row.total_ns.saturating_add(ages.get(&key).copied().unwrap_or(0));
            let earlier = self.0.remove(&key).unwrap_or(0);
            let total_ns = due.saturating_sub(earlier).min(row.sum_ns);
            if ages.contains_key(&key) {
                self.0.insert(key, earlier.saturating_add(total_ns).saturating_sub(row.total_ns));
            }
            row.total_ns = total_ns;
        }
    }
}

#[derive(Serialize)]
pub struct Row {
    pub os_pid: i32,
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(flatten)]
    pub group: Group,
    pub count: u64,
    /// How many of those were timed. If not all, the times are estimates.
    pub timed: u64,
    pub wall_ns: u64,
    run_ns: Option<u64>,
    pub self_ns: Option<u64>,
    pub self_is_estimate: bool,
    /// Whether it is a builtin that ran without a frame, in the self time of its caller.
    #[serde(skip)]
    pub is_frameless: bool,
    /// The sum on the chosen clock, without calls inside another call of the same function.
    pub total_ns: u64,
    /// The sum on the chosen clock, with the nested calls.
    #[serde(skip)]
    sum_ns: u64,
    #[serde(flatten)]
    pub detail: Detail,
    pub mean_ns: u64,
    pub p50_ns: u64,
    p90_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    #[serde(rename = "buckets", serialize_with = "buckets")]
    pub histogram: Histogram,
}

/// The fields that only one kind of row has.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Detail {
    None {},
    Gc { freed_bytes: u64 },
    Coroutine { state: &'static str },
    Message { sched_ns: u64, max_queue: u64 },
}

fn buckets<S: Serializer>(histogram: &Histogram, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(histogram.buckets())
}

impl Report {
    pub fn new(
        options: &Options,
        aggregates: Aggregates,
        has_self_time: bool,
        period: &Period,
        mut open: Vec<Open>,
        counted_early: &mut CountedEarly,
    ) -> Self {
        let (mut rows, mut before_attach) = (Vec::new(), 0);
        for (key, statistics) in aggregates.rows {
            before_attach += statistics.before_attach;
            if key.kind == RecordKind::Undelivered as u32 {
                let Key { os_pid, identity, .. } = key;
                open.push(Open::new(os_pid, identity, statistics.sums[0]));
            } else if statistics.histogram.count() > 0 {
                rows.push(Row::new(options.clock, has_self_time, key, statistics));
            }
        }
        open.extend(aggregates.open.into_iter().map(|OpenUntimed { key, count, age_ns }| Open {
            wall_ns: Some(age_ns),
            ..Open::new(key.os_pid, key.identity, count)
        }));
        let open = Open::grouped(open);
        if options.of == Of::Calls && options.keys.by.is_none() {
            counted_early.correct(&mut rows, &open);
        }
        let sort = options.sort.unwrap_or(Sort::Own);
        rows.sort_by_cached_key(|row| {
            (
                Reverse((row.rank(sort), row.total_ns)),
                row.os_pid,
                row.identity.clone(),
                row.group.clone(),
            )
        });
        Self {
            schema: SCHEMA,
            of: options.of,
            clock: options.clock,
            duration_ns: period.duration.as_nanos() as u64,
            lost: aggregates.lost,
            before_attach,
            overhead_ns: aggregates.overhead_ns,
            notes: period.notes.clone(),
            open,
            rows,
        }
    }
}

impl Row {
    fn rank(&self, sort: Sort) -> u64 {
        match sort {
            Sort::Own => self.self_ns.unwrap_or(self.total_ns),
            Sort::Total => self.total_ns,
            Sort::Calls => self.count,
            Sort::P99 => self.p99_ns,
            Sort::Max => self.max_ns,
        }
    }

    fn new(clock: Clock, has_self_time: bool, key: Key, statistics: Statistics) -> Self {
        let (timed, is_frameless) =
            (statistics.timed(), statistics.sampling.flags & Record::INLINE != 0);
        let self_is_estimate = has_self_time && estimates::is_estimate(&statistics);
        let Statistics { sums: [wall_ns, second, third], outermost, peak, histogram, .. } =
            statistics;
        let (run_ns, detail) = match RecordKind::from_code(key.kind) {
            Some(RecordKind::Call) => (Some(second), Detail::None {}),
            Some(RecordKind::Gc) => (None, Detail::Gc { freed_bytes: third }),
            Some(RecordKind::Resume) => (Some(second), Detail::Coroutine { state: "running" }),
            Some(RecordKind::Suspension) => (None, Detail::Coroutine { state: "suspended" }),
            Some(RecordKind::Message) => {
                (None, Detail::Message { sched_ns: second, max_queue: peak })
            }
            _ => (None, Detail::None {}),
        };
        let sum = match clock {
            Clock::Wall => wall_ns,
            Clock::Run => run_ns.unwrap_or(wall_ns),
            Clock::Own => third,
        };
        // Self times never overlap, so recursion does not inflate their sum. A call inside one with
        // another key must count for its own.
        let total_ns = if clock == Clock::Own || key.group != Group::All { sum } else { outermost };
        Self {
            os_pid: key.os_pid,
            identity: key.identity,
            group: key.group,
            count: histogram.count(),
            timed,
            wall_ns,
            run_ns,
            self_ns: has_self_time.then_some(third),
            self_is_estimate,
            is_frameless,
            total_ns,
            sum_ns: sum,
            detail,
            mean_ns: sum / histogram.count(),
            p50_ns: histogram.percentile(50),
            p90_ns: histogram.percentile(90),
            p99_ns: histogram.percentile(99),
            max_ns: histogram.max(),
            histogram,
        }
    }
}

impl Open {
    pub fn new(os_pid: i32, identity: Identity, count: u64) -> Self {
        Self { os_pid, identity, count, wall_ns: None, outermost_ns: 0 }
    }

    /// Merges the entries of each function or receiver: the oldest first, then the most numerous.
    pub fn grouped(entries: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut groups = BTreeMap::new();
        for entry in entries {
            let group = groups.entry((entry.os_pid, entry.identity.clone()));
            let group = group.or_insert_with(|| Self::new(entry.os_pid, entry.identity, 0));
            group.count = group.count.saturating_add(entry.count);
            group.wall_ns = group.wall_ns.max(entry.wall_ns);
            group.outermost_ns = group.outermost_ns.saturating_add(entry.outermost_ns);
        }
        let mut entries: Vec<Self> = groups.into_values().collect();
        entries.sort_by_key(|entry| Reverse((entry.wall_ns, entry.count)));
        entries
    }
}
