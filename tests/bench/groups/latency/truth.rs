//! The times of the default mode, against other ways to learn them.

use harness::{items, row};
use serde_json::Value;

use super::{best_trials, error, number, workload};
use crate::Bench;
use crate::contest::Case;
use crate::report::Goal;

/// The share of the time from which a function's total is judged.
const LEAST_SHARE: f64 = 0.05;

fn rows(report: &Value) -> &[Value] {
    items(&report["rows"])
}

/// A field of the same function in another report, or 0 if that has no row for it.
fn counterpart(row: &Value, report: &Value, field: &str) -> f64 {
    let is_same =
        |other: &&Value| ["name", "file", "line"].iter().all(|key| other[key] == row[key]);
    rows(report).iter().find(is_same).map_or(0.0, |other| number(&other[field]))
}

/// Reports the worst of some errors, and the row that has it.
fn worst<'a>(
    bench: &mut Bench,
    what: &str,
    errors: impl Iterator<Item = (f64, &'a Value)>,
    (most, unit): (f64, &str),
) {
    let (figure, row) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are rows");
    let what = format!("{what} ({})", row["name"].as_str().unwrap_or_default());
    bench.report.target(&what, figure, unit, Goal::AtMost(most));
}

/// A profile hardly slows the program. Its totals leave out tail calls and yields, so they are
/// compared only for a program that `is_plain`, and has none.
pub fn against_a_profile(bench: &mut Bench, case: &Case<'_>, is_plain: bool) {
    let tracers: [&[&str]; 3] = [&[], &["profile", "--hz", "9973"], &["latency"]];
    let [plain, profiled, traced] = best_trials(bench, case, tracers);
    let (profile, latency) = (&profiled.report, &traced.report);
    // Self time leaves out the collector, and a profile has a row for it.
    let is_function = |row: &&Value| !row["name"].as_str().is_some_and(|it| it.starts_with('['));
    let functions = |report| rows(report).iter().filter(is_function);
    let whole = |report| functions(report).map(|row| number(&row["self_ns"])).sum::<f64>();
    let points = |row| {
        let [ours, theirs] =
            [latency, profile].map(|it| counterpart(row, it, "self_ns") / whole(it));
        ((ours - theirs).abs() * 100.0, row)
    };
    let is_large = |row: &&Value| number(&row["self_ns"]) > 1e6;
    let errors = functions(profile).chain(functions(latency)).filter(is_large).map(points);
    worst(bench, &format!("{}: self time", case.name), errors, (3.0, " points"));

    if is_plain {
        let share = |row: &Value| number(&row["total_ns"]) / number(&profile["total_ns"]);
        let large = Vec::from_iter(functions(profile).filter(|row| share(row) >= LEAST_SHARE));
        let truths = large.iter().map(|row| (share(row) * plain.cpu_seconds * 1e9, *row));
        judge_totals(bench, case.name, truths.collect(), latency);
    }
}

/// `-f` costs little if it selects only functions that are long.
pub fn against_a_selection(bench: &mut Bench, case: &Case<'_>) {
    let [first] = best_trials(bench, case, [&["latency"]]);
    let least_ns = first.cpu_seconds * 1e9 * LEAST_SHARE;
    let is_large = |row: &&Value| {
        number(&row["total_ns"]) >= least_ns
            && number(&row["mean_ns"]) >= 2000.0
            && row["line"] != 0
    };
    let place =
        |row: &Value| format!("-f{}:{}", row["file"].as_str().unwrap_or_default(), row["line"]);
    let globs = Vec::from_iter(rows(&first.report).iter().filter(is_large).map(place));
    let selective = Vec::from_iter(["latency"].into_iter().chain(globs.iter().map(String::as_str)));
    let [selected, traced] = best_trials(bench, case, [&selective, &["latency"]]);
    let truths = rows(&selected.report).iter().filter(is_large);
    let truths = truths.map(|row| (number(&row["total_ns"]), row)).collect();
    judge_totals(bench, case.name, truths, &traced.report);
}

/// Counts are exact, so a mean is as true as its total.
fn judge_totals(bench: &mut Bench, name: &str, truths: Vec<(f64, &Value)>, latency: &Value) {
    let total = |row| counterpart(row, latency, "total_ns");
    let errors = truths.iter().map(|(truth, row)| (error(total(row), *truth), *row));
    worst(bench, &format!("{name}: {} totals", truths.len()), errors, (20.0, "%"));
    // Two runs cannot settle the order of totals that are nearly equal.
    let pairs = truths.iter().flat_map(|a| truths.iter().map(move |b| (a, b)));
    let swapped = pairs.filter(|(a, b)| a.0 > 1.2 * b.0 && total(a.1) < total(b.1)).count();
    let what = format!("{name}: totals in the wrong order");
    bench.report.target(&what, swapped as f64, " pairs", Goal::AtMost(0.0));
}

pub fn percentiles(bench: &mut Bench) {
    let tracers: [&[&str]; 2] = [&["latency", "--exact"], &["latency"]];
    let trials = best_trials(bench, &workload("spread"), tracers);
    let [exact, sampled] = trials.each_ref().map(|trial| row(&trial.report, "varied"));
    println!("spread: {} of {} calls were timed", sampled["timed"], sampled["count"]);
    for field in ["p50_ns", "p90_ns", "p99_ns"] {
        let (found, truth) = (number(&sampled[field]), number(&exact[field]));
        let what = format!("spread: {field} is {found}, and {truth} with --exact");
        match (found - truth).abs() {
            ns if truth * 0.15 < 20.0 => bench.report.target(&what, ns, " ns", Goal::AtMost(20.0)),
            _ => bench.report.target(&what, error(found, truth), "%", Goal::AtMost(15.0)),
        }
    }
}

pub fn needles(bench: &mut Bench) {
    let [traced] = best_trials(bench, &workload("needles"), [&["latency"]]);
    for name in ["computes", "blocks"] {
        let row = row(&traced.report, name);
        let last = items(&row["buckets"]).last().expect("a bucket");
        println!("{name}: {} calls were timed, and the last bucket is {last}", row["timed"]);
        let what = format!("{name}: MAX, for one call of about 5 ms");
        bench.report.target(&what, number(&row["max_ns"]) / 1e6, " ms", Goal::AtLeast(2.5));
    }
}
