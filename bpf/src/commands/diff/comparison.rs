//! The change of each function between two reports, in the shape of its JSON.
//!
//! A profile is compared by shares of its total, and `latency` by mean times, so neither depends on
//! how long a run was. A change is noise if chance would often make one as large.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::matching;
use super::stored::{Report, Sums};
use crate::model::{Identity, Labels, Text};
use crate::render::SCHEMA;

/// A change of more standard errors than this is not noise. A table has many rows, and at the usual
/// two, one row in twenty would stand out by chance.
const STANDARD_ERRORS: f64 = 3.0;
/// Mean times differ by this part from run to run, however many calls there are.
const DRIFT: f64 = 0.05;
/// Fewer events than this say nothing about their own spread.
const FEWEST_EVENTS: f64 = 5.0;

#[derive(Serialize)]
pub struct Comparison<'a> {
    schema: u32,
    /// The command that wrote both reports.
    kind: String,
    unit: &'static str,
    before: Run,
    after: Run,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub reports: [&'a Report; 2],
    /// The label of each function of either report. Those of the new one come first, in its order.
    #[serde(skip)]
    pub labels: Vec<String>,
    /// The index in `labels` of each function of the old report.
    #[serde(skip)]
    pub renumbered: Vec<usize>,
}

#[derive(Serialize)]
struct Run {
    duration_ns: u64,
    observations: u64,
}

#[derive(Serialize)]
pub struct Row {
    /// The function as the new report has it, if that has it.
    #[serde(flatten)]
    function: Identity,
    /// Its line in the old report, if that has it.
    before_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    pub before: f64,
    pub after: f64,
    #[serde(rename = "noise")]
    pub is_noise: bool,
    #[serde(flatten)]
    pub detail: Detail,
    /// The function's index in [`Comparison::labels`].
    #[serde(skip)]
    pub index: usize,
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub sums: [Sums; 2],
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Detail {
    /// The shares with the function's callees.
    Profile {
        total_before: f64,
        total_after: f64,
    },
    Latency {
        per_second_before: f64,
        per_second_after: f64,
    },
}

/// A weight as a part of its profile, from 0 to 1.
pub fn share(weight: f64, report: &Report) -> f64 {
    if report.total > 0.0 { weight / report.total } else { 0.0 }
}

/// Whether two profiles may well have these shares by chance.
pub fn is_sampling_noise(shares: [f64; 2], reports: [&Report; 2]) -> bool {
    let [old, new] = reports.map(|report| report.observations as f64);
    if old == 0.0 || new == 0.0 {
        return true;
    }
    let pooled = ((shares[0] * old + shares[1] * new) / (old + new)).min(1.0);
    let spread = 1.0 / old + 1.0 / new;
    // Counts are whole, so half a sample on each side is always in doubt.
    let change = (shares[1] - shares[0]).abs() - spread / 2.0;
    change <= STANDARD_ERRORS * (pooled * (1.0 - pooled) * spread).sqrt()
}

/// Whether there are too few events to judge a change by. Many against none is a change.
fn is_sparse(sums: &[Sums; 2]) -> bool {
    sums.iter().any(|side| side.count > 0.0 && side.timed < FEWEST_EVENTS)
}

/// Whether two runs may well have these mean times by chance.
fn is_timing_noise(sums: &[Sums; 2]) -> bool {
    let variance = |side: &Sums| side.squares / (side.count - 1.0).max(1.0) / side.timed.max(1.0);
    let error = sums.iter().map(variance).sum::<f64>().sqrt();
    let [before, after] = sums.map(|side| side.mean());
    is_sparse(sums) || (after - before).abs() <= (STANDARD_ERRORS * error).max(DRIFT * before)
}

impl<'a> Comparison<'a> {
    pub fn new(old: &'a Report, new: &'a Report) -> Self {
        let (reports, mut functions) = ([old, new], new.functions.clone());
        let (mut renumbered, mut old_lines) = (Vec::new(), BTreeMap::new());
        for (function, pair) in old.functions.iter().zip(matching::pair(&old.functions, &functions))
        {
            let index = pair.unwrap_or(functions.len());
            functions.extend(pair.is_none().then(|| function.clone()));
            old_lines.insert(index, function.line);
            renumbered.push(index);
        }
        let labels = Labels::new(&functions);
        let labels = Vec::from_iter(functions.iter().map(|function| labels.of(function)));

        let mut paired = BTreeMap::<_, [Sums; 2]>::new();
        for (side, report) in reports.into_iter().enumerate() {
            for ((function, key), sums) in &report.rows {
                let index = if side == 0 { renumbered[*function] } else { *function };
                paired.entry((index, key)).or_default()[side] = *sums;
            }
        }
        let row = |((index, key), sums): ((usize, &Option<String>), [Sums; 2])| {
            let ([before, after], is_noise, detail) = measure(&sums, reports);
            let suffix = key.as_ref().map(|key| format!(" ({})", Text::from(key)));
            Row {
                function: functions[index].clone(),
                before_line: old_lines.get(&index).copied(),
                key: key.clone(),
                before,
                after,
                is_noise,
                detail,
                index,
                label: labels[index].clone() + &suffix.unwrap_or_default(),
                sums,
            }
        };
        let mut rows = Vec::from_iter(paired.into_iter().map(row));
        // A call that lasts as long as its run would otherwise lead the table.
        let size = |row: &Row| (row.after - row.before).abs();
        rows.sort_by(|left, right| {
            (is_sparse(&left.sums).cmp(&is_sparse(&right.sums)))
                .then(size(right).total_cmp(&size(left)))
                .then_with(|| left.label.cmp(&right.label))
        });
        let [before, after] = reports.map(|report| Run {
            duration_ns: report.duration_ns,
            observations: report.observations,
        });
        Self {
            schema: SCHEMA,
            kind: new.kind.command(),
            unit: if new.kind.is_latency() { "ns" } else { "percent" },
            before,
            after,
            rows,
            notes: reports.into_iter().flat_map(notes).collect(),
            reports,
            labels,
            renumbered,
        }
    }
}

/// Returns a row's values before and after, whether their difference is noise, and the rest.
fn measure(sums: &[Sums; 2], reports: [&Report; 2]) -> ([f64; 2], bool, Detail) {
    let each =
        |value: &dyn Fn(&Sums, &Report) -> f64| [0, 1].map(|at| value(&sums[at], reports[at]));
    if reports[0].kind.is_latency() {
        let [per_second_before, per_second_after] =
            each(&|sums, report| sums.count * 1e9 / report.duration_ns.max(1) as f64);
        let detail = Detail::Latency { per_second_before, per_second_after };
        return (sums.map(|side| side.mean()), is_timing_noise(sums), detail);
    }
    let shares = each(&|sums, report| share(sums.own, report));
    let [total_before, total_after] = each(&|sums, report| 100.0 * share(sums.total, report));
    let detail = Detail::Profile { total_before, total_after };
    (shares.map(|share| 100.0 * share), is_sampling_noise(shares, reports), detail)
}

/// Repeats what a report says of its own gaps, as those can look like changes.
fn notes(report: &Report) -> Vec<String> {
    let file = &report.file;
    let empty = (report.observations == 0)
        .then(|| format!("{file} recorded nothing, so there is nothing to compare with."));
    let own = BTreeSet::from_iter(&report.notes).into_iter();
    empty.into_iter().chain(own.map(|note| format!("{file}: {}", Text::from(note)))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// A profile at 1 Hz in which each function has this many samples.
    fn profile(samples: &[u64]) -> Report {
        let row = |(index, samples)| json!({ "name": format!("f{index}"), "file": "a", "line": 1, "self_ns": samples });
        let document = json!({
            "schema": 1, "duration_ns": 1, "samples": samples.iter().sum::<u64>(), "frames": [],
            "rows": Vec::from_iter(samples.iter().enumerate().map(row)), "stacks": [], "notes": [],
        });
        Report::parse("a.json".into(), &document.to_string()).unwrap()
    }

    #[test]
    fn chance_alone_seldom_makes_a_change() {
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let mut sampled = |samples| {
            let mut counts = [0; 10];
            (0..samples).for_each(|_| {
                counts[runner.rng().next_u32().trailing_zeros().min(9) as usize] += 1
            });
            profile(&counts)
        };
        let mut changes = 0;
        for _ in 0..100 {
            let (old, new) = (sampled(300), sampled(3000));
            changes += Comparison::new(&old, &new).rows.iter().filter(|row| !row.is_noise).count();
        }
        assert!(changes <= 5, "{changes} of 1,000 rows");
    }

    #[test]
    fn a_change_stands_out_once_there_are_samples_enough() {
        for (scale, is_noise) in [(1, true), (10, false)] {
            let (old, new) =
                (profile(&[50 * scale, 50 * scale]), profile(&[180 * scale, 120 * scale]));
            let row = &Comparison::new(&old, &new).rows[0];
            assert_eq!((row.before, row.is_noise), (50.0, is_noise));
        }
    }
}
