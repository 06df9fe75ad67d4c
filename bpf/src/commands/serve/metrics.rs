//! The counts since the start, and their page in Prometheus's text format.
//!
//! Every event is counted once: in a named series, in `other`, or by a counter that says why not.
//! A histogram's series keeps its place for ever and sums all VMs, so no count falls, and neither new
//! code nor new pids can make the histograms grow past their bound.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Write};

use vmtrace_provider::layout::{GcKind, RecordKind};

use super::errors::Errors;
use super::fleet::VmCounts;
use super::heaps::Heaps;
use super::labels;
use crate::model::{Aggregates, Identity, Statistics, Text};
use crate::os::Glob;

/// Buckets end at the powers of two from 256 ns to 69 s, each of which ends a bucket of the kernel's.
const FIRST_POWER: usize = 8;
const BOUNDS: usize = 29;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Of {
    /// Calls of each function, in wall time
    Calls,
    /// Pauses of the collector
    Gc,
    /// From send to receive, for each receiver
    Messages,
    /// Waits in the run queue
    Sched,
    /// Errors, which are counted for each line that raises them
    Errors,
}

impl Of {
    pub fn kind(self) -> RecordKind {
        match self {
            Self::Calls => RecordKind::Call,
            Self::Gc => RecordKind::Gc,
            Self::Messages => RecordKind::Message,
            Self::Sched => RecordKind::Schedule,
            Self::Errors => RecordKind::Custom,
        }
    }

    pub fn name_and_help(self) -> (&'static str, &'static str) {
        match self {
            Self::Calls => ("vmtrace_call_duration_seconds", "Wall time of calls, by function."),
            Self::Gc => ("vmtrace_gc_pause_seconds", "Pauses of the collector, by kind."),
            Self::Messages => {
                ("vmtrace_message_latency_seconds", "Time from send to receive, by receiver.")
            }
            Self::Sched => ("vmtrace_sched_wait_seconds", "Waits in the run queue, by process."),
            Self::Errors => ("vmtrace_errors_total", "Errors, by the line that raised them."),
        }
    }
}

pub struct Metrics {
    pub heaps: Heaps,
    families: BTreeMap<Of, Family>,
    errors: Option<Errors>,
    /// Whether each glob of `-f` has matched a call.
    globs: BTreeMap<Glob, bool>,
    lost: u64,
    before_attach: u64,
    undelivered: u64,
}

/// The histograms of one metric.
struct Family {
    of: Of,
    /// The series that have a name, by their labels.
    named: BTreeMap<String, Series>,
    most_named: usize,
    other: Series,
}

#[derive(Default)]
struct Series {
    /// The count in each bucket alone. The last is for values past every bound.
    counts: [u64; BOUNDS + 1],
    sum_ns: u128,
}

impl Metrics {
    pub fn new(wanted: &[Of], globs: &[Glob], most_series: usize) -> Self {
        let family = |&of: &Of| {
            let most_named = if of == Of::Gc { GcKind::ALL.len() } else { most_series };
            (of, Family { of, named: BTreeMap::new(), most_named, other: Series::default() })
        };
        Self {
            heaps: Heaps::default(),
            families: wanted.iter().filter(|of| **of != Of::Errors).map(family).collect(),
            errors: wanted.contains(&Of::Errors).then(|| Errors::new(most_series)),
            globs: globs.iter().map(|glob| (glob.clone(), false)).collect(),
            lost: 0,
            before_attach: 0,
            undelivered: 0,
        }
    }

    /// Adds new rows to their series. If few series are left, the busiest subjects get them.
    pub fn add(&mut self, aggregates: Aggregates) {
        self.lost = self.lost.saturating_add(aggregates.lost);
        let mut rows = Vec::from_iter(aggregates.rows);
        rows.sort_by_cached_key(|(_, statistics)| Reverse(statistics.histogram.count()));
        for (key, statistics) in rows {
            self.before_attach += statistics.before_attach;
            let count = statistics.histogram.count();
            if key.kind == RecordKind::Call as u32 {
                for (glob, has_matched) in &mut self.globs {
                    *has_matched = *has_matched || glob.selects(&key.identity);
                }
            }
            match self.families.values_mut().find(|family| family.of.kind() as u32 == key.kind) {
                _ if count == 0 => {}
                // A series has no label for the path, so that it outlasts a move to a new release.
                Some(family) => family
                    .series(&Identity { path: Text::default(), ..key.identity })
                    .add(&statistics),
                None if key.kind == RecordKind::Undelivered as u32 => {
                    self.undelivered = self.undelivered.saturating_add(statistics.sums[0]);
                }
                None => match self.errors.as_mut().filter(|_| key.tally().is_some()) {
                    Some(errors) => errors.add(&key, count),
                    None => self.lost = self.lost.saturating_add(count),
                },
            }
        }
    }

    pub fn page(&self, vms: &VmCounts) -> String {
        let mut page = String::new();
        // Writing to a string cannot fail.
        let _ = self.write(&mut page, vms);
        page
    }

    fn write(&self, page: &mut String, vms: &VmCounts) -> fmt::Result {
        let VmCounts { traced, untraced, attaches, lost_tails } = *vms;
        let totals = [
            ("vms", traced, "VMs that are traced now."),
            ("untraced_vms", untraced, "VMs that cannot be traced; the log says why."),
            ("attaches_total", attaches, "VMs that have been traced."),
            ("lost_events_total", self.lost, "Events for which there was no room."),
            ("lost_tails_total", lost_tails, "VMs that were killed before a last handover."),
            ("before_attach_events_total", self.before_attach, "Events with an unknown start."),
            ("undelivered_messages_total", self.undelivered, "Messages whose receiver ended."),
        ];
        for (name, value, help) in totals {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            write_header(page, &format!("vmtrace_{name}"), kind, help)?;
            writeln!(page, "vmtrace_{name} {value}")?;
        }
        if !self.globs.is_empty() {
            let name = "vmtrace_glob_matched";
            write_header(page, name, "gauge", "Whether a glob of -f has matched a call.")?;
            for (glob, has_matched) in &self.globs {
                let glob = labels::quoted(&Text::from(&glob.text));
                writeln!(page, "{name}{{glob={glob}}} {}", u8::from(*has_matched))?;
            }
        }
        self.heaps.write(page)?;
        self.errors.iter().try_for_each(|errors| errors.write(page))?;
        self.families.values().try_for_each(|family| family.write(page))
    }
}

pub fn write_header(page: &mut String, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(page, "# HELP {name} {help}\n# TYPE {name} {kind}")
}

impl Family {
    fn series(&mut self, identity: &Identity) -> &mut Series {
        let labels = match self.of {
            Of::Gc => format!("kind={}", labels::quoted(&identity.name)),
            _ => labels::of_identity(identity),
        };
        let has_room = self.named.len() < self.most_named || self.named.contains_key(&labels);
        if has_room && labels != self.other_labels() {
            self.named.entry(labels).or_default()
        } else {
            &mut self.other
        }
    }

    fn other_labels(&self) -> &'static str {
        if self.of == Of::Gc { r#"kind="other""# } else { r#"name="other""# }
    }

    /// Writes every series. `other` is there from the start, so that a query sees its first increase.
    fn write(&self, page: &mut String) -> fmt::Result {
        let (name, help) = self.of.name_and_help();
        write_header(page, name, "histogram", help)?;
        let bounds = (0..BOUNDS).map(|index| seconds(1 << (FIRST_POWER + index)).to_string());
        let bounds: Vec<String> = bounds.chain(["+Inf".into()]).collect();
        let named = self.named.iter().map(|(labels, series)| (labels.as_str(), series));
        for (labels, series) in named.chain([(self.other_labels(), &self.other)]) {
            let mut total = 0;
            for (bound, count) in bounds.iter().zip(series.counts) {
                total += count;
                writeln!(page, "{name}_bucket{{{labels},le=\"{bound}\"}} {total}")?;
            }
            writeln!(page, "{name}_sum{{{labels}}} {}", seconds(series.sum_ns))?;
            writeln!(page, "{name}_count{{{labels}}} {total}")?;
        }
        Ok(())
    }
}

fn seconds(nanoseconds: u128) -> f64 {
    nanoseconds as f64 / 1e9
}

impl Series {
    fn add(&mut self, statistics: &Statistics) {
        self.sum_ns += u128::from(statistics.sums[0]);
        for bucket in statistics.histogram.buckets() {
            let power_above = (u64::BITS - bucket.low_ns.leading_zeros()) as usize;
            self.counts[power_above.saturating_sub(FIRST_POWER).min(BOUNDS)] += bucket.count;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use vmtrace_provider::layout::Record;

    use super::*;
    use crate::model::{Clock, Edge, Key};

    fn aggregates_of(calls: &[(u8, u64)]) -> Aggregates {
        let mut aggregates = Aggregates::default();
        for &(subject, nanoseconds) in calls {
            let identity = Identity::named(&(subject / 2).to_string());
            let key = Key::new(subject.into(), RecordKind::Call as u32, identity);
            let record = Record { values: [nanoseconds; 3], ..Record::default() };
            let statistics = Statistics::of(&record, Clock::Wall, Edge::Upper);
            aggregates.rows.entry(key).or_default().merge(&statistics);
        }
        aggregates
    }

    fn values<'a>(page: &'a str, part: &'a str) -> impl Iterator<Item = usize> + 'a {
        let lines = page.lines().filter(move |line| line.contains(part));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
    }

    #[test]
    fn the_busiest_subject_gets_the_last_name() {
        let mut metrics = Metrics::new(&[Of::Calls], &[], 1);
        metrics.add(aggregates_of(&[(0, 1), (2, 1), (2, 1), (2, 1), (4, 1)]));
        let page = metrics.page(&VmCounts::default());
        assert!(page.contains("_count{name=\"1\",file=\"\",line=\"0\"} 3\n"), "{page}");
        assert!(page.contains("_count{name=\"other\"} 2\n"), "{page}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]
        #[test]
        fn series_are_bounded_and_each_bucket_counts_what_is_not_above_it(
            calls in prop::collection::vec(
                (0..20u8, (prop_oneof![any::<u64>(), Just(1 << 63)], 20..64).prop_map(|(bits, shift)| bits >> shift)),
                0..100,
            ),
            most_series in 0..12usize,
        ) {
            let mut metrics = Metrics::new(&[Of::Calls], &[], most_series);
            calls.chunks(7).for_each(|calls| metrics.add(aggregates_of(calls)));
            let page = metrics.page(&VmCounts::default());
            let counts = Vec::from_iter(values(&page, "_seconds_count"));
            prop_assert!(counts.len() <= most_series + 1);
            prop_assert_eq!(counts.iter().sum::<usize>(), calls.len());
            prop_assert_eq!(values(&page, "le=\"+Inf\"").sum::<usize>(), calls.len());
            for power in 8..=36 {
                let below = calls.iter().filter(|(_, value)| *value <= 1 << power).count();
                let bound = format!("le=\"{}\"", seconds(1 << power));
                prop_assert_eq!(values(&page, &bound).sum::<usize>(), below);
            }
        }
    }
}
