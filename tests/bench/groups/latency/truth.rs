//! The times of the default mode, against other ways to learn them.
//!
//! Each round's report is judged by its worst row, against the median of all the other way's reports.
//! The median round counts.

use harness::{items, row};
use serde_json::Value;

use super::{Trial, error, number, trials, workload};
use crate::Bench;
use crate::contest::Case;
use crate::measure::{median, median_ratio};
use crate::report::Goal;

/// The share of the time from which a function's total is judged.
const LEAST_SHARE: f64 = 0.05;

fn rows(trial: &Trial) -> &[Value] {
    items(&trial.report["rows"])
}

/// A field of the same function in a trial's report, or 0 if that has no row for it.
fn counterpart(row: &Value, trial: &Trial, field: &str) -> f64 {
    let is_same =
        |other: &&Value| ["name", "file", "line"].iter().all(|key| other[key] == row[key]);
    rows(trial).iter().find(is_same).map_or(0.0, |other| number(&other[field]))
}

/// The program's time, less what the report says that tracing took.
fn whole_ns(trial: &Trial) -> f64 {
    trial.cpu_seconds * 1e9 - trial.report["overhead_ns"].as_f64().unwrap_or(0.0)
}

fn total_share(row: &Value, trial: &Trial) -> f64 {
    counterpart(row, trial, "total_ns") / whole_ns(trial)
}

/// Self time leaves out the collector, and a profile has a row for it.
fn functions(trial: &Trial) -> impl Iterator<Item = &Value> {
    rows(trial).iter().filter(|row| !row["name"].as_str().is_some_and(|it| it.starts_with('[')))
}

fn self_share(row: &Value, trial: &Trial) -> f64 {
    let whole: f64 = functions(trial).map(|row| number(&row["self_ns"])).sum();
    counterpart(row, trial, "self_ns") / whole
}

/// Reports the worst error of the median round, and the row that has it.
fn worst(
    bench: &mut Bench,
    what: &str,
    (traced, truths): (&[Trial], &[(f64, &Value)]),
    error: impl Fn(&Trial, f64, &Value) -> f64,
    (most, unit): (f64, &str),
) {
    let mut worst = Vec::from_iter(traced.iter().map(|trial| {
        let errors = truths.iter().map(|&(truth, row)| (error(trial, truth, row), row));
        errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are rows")
    }));
    worst.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (figure, row) = worst[worst.len() / 2];
    let what = format!("{what} ({})", row["name"].as_str().unwrap_or_default());
    bench.report.target(&what, figure, unit, Goal::AtMost(most));
}

/// A profile hardly slows the program. Its totals leave out tail calls and yields, so they are
/// compared only for a program that `is_plain`, and has none.
pub fn against_a_profile(bench: &mut Bench, case: &Case<'_>, is_plain: bool) {
    let tracers: [&[&str]; 3] = [&["profile", "--hz", "4999"], &[], &["latency"]];
    let [profiled, plain, traced] = trials(bench, case, tracers);
    let large = functions(&profiled[0]).chain(functions(&traced[0]));
    let large = large.filter(|row| number(&row["self_ns"]) > 1e6);
    let truth = |row| (median(profiled.iter().map(|trial| self_share(row, trial))), row);
    let truths = Vec::from_iter(large.map(truth));
    let points =
        |trial: &Trial, truth: f64, row: &Value| (self_share(row, trial) - truth).abs() * 100.0;
    let what = format!("{}: self time", case.name);
    worst(bench, &what, (&traced, &truths), points, (3.0, " points"));

    if is_plain {
        let rows = Vec::from_iter(functions(&profiled[0]));
        judge_totals(bench, case.name, &rows, [&profiled, &plain, &traced]);
    }
}

/// `-f` costs little if it selects only functions that are long.
pub fn against_a_selection(bench: &mut Bench, case: &Case<'_>) {
    let first = super::trial(case, &["latency"]);
    let is_large = |row: &&Value| {
        total_share(row, &first) >= LEAST_SHARE
            && number(&row["mean_ns"]) >= 2000.0
            && row["file"] != "[C]"
    };
    let large = Vec::from_iter(rows(&first).iter().filter(is_large));
    let place =
        |row: &&Value| format!("-f{}:{}", row["file"].as_str().unwrap_or_default(), row["line"]);
    let globs = Vec::from_iter(large.iter().map(place));
    let selective = Vec::from_iter(["latency"].into_iter().chain(globs.iter().map(String::as_str)));
    let [selected, plain, traced] = trials(bench, case, [&selective, &[], &["latency"]]);
    judge_totals(bench, case.name, &large, [&selected, &plain, &traced]);
}

/// A total's error has two parts: that of its share of the report, and that of the report's whole
/// time against the untraced program's. Counts are exact, so a mean is as true as its total.
fn judge_totals(bench: &mut Bench, name: &str, rows: &[&Value], all: [&[Trial]; 3]) {
    let [reference, plain, traced] = all;
    let truth = |&row| (median(reference.iter().map(|trial| total_share(row, trial))), row);
    let truths = Vec::from_iter(rows.iter().map(truth).filter(|(share, _)| *share >= LEAST_SHARE));
    let scale = median_ratio(traced, plain, whole_ns);
    println!("{name}: the reported whole is {scale:.2} times the untraced program's time");
    let wrong = |trial: &Trial, truth, row: &Value| error(total_share(row, trial) * scale, truth);
    let what = format!("{name}: {} totals", truths.len());
    worst(bench, &what, (traced, &truths), wrong, (20.0, "%"));

    // Two runs cannot settle the order of totals that are nearly equal.
    let swapped = |trial: &Trial| {
        let found = Vec::from_iter(truths.iter().map(|it| (it.0, total_share(it.1, trial))));
        let pairs = found.iter().flat_map(|a| found.iter().map(move |b| (a, b)));
        pairs.filter(|(a, b)| a.0 > 1.2 * b.0 && a.1 < b.1).count() as f64
    };
    let what = format!("{name}: totals in the wrong order");
    bench.report.target(&what, median(traced.iter().map(swapped)), " pairs", Goal::AtMost(0.0));
}

pub fn percentiles(bench: &mut Bench) {
    let tracers: [&[&str]; 2] = [&["latency", "--exact"], &["latency"]];
    let [exact, sampled] = trials(bench, &workload("spread"), tracers);
    let last = row(&sampled[0].report, "varied");
    println!("spread: {} of {} calls were timed", last["timed"], last["count"]);
    for field in ["p50_ns", "p90_ns", "p99_ns"] {
        let figure = |trial: &Trial| number(&row(&trial.report, "varied")[field]);
        let truth = median(exact.iter().map(figure));
        let found = truth * median_ratio(&sampled, &exact, figure);
        let what = format!("spread: {field} is {found:.0}, and {truth:.0} with --exact");
        match (found - truth).abs() {
            ns if truth * 0.15 < 20.0 => bench.report.target(&what, ns, " ns", Goal::AtMost(20.0)),
            _ => bench.report.target(&what, error(found, truth), "%", Goal::AtMost(15.0)),
        }
    }
}

pub fn needles(bench: &mut Bench) {
    let traced = super::trial(&workload("needles"), &["latency"]);
    for name in ["computes", "blocks"] {
        let row = row(&traced.report, name);
        let last = items(&row["buckets"]).last().expect("a bucket");
        println!("{name}: {} calls were timed, and the last bucket is {last}", row["timed"]);
        let what = format!("{name}: MAX, for one call of about 5 ms");
        bench.report.target(&what, number(&row["max_ns"]) / 1e6, " ms", Goal::AtLeast(2.5));
    }
}
