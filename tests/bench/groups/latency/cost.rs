//! The slowdown of a traced program, and whether the report's last line owns up to it.

use super::{Trial, error, number, trials, workload};
use crate::Bench;
use crate::contest::Case;
use crate::measure::{median, median_ratio, program};
use crate::report::Goal;

pub fn slowdown(bench: &mut Bench, case: &Case<'_>, most: f64) {
    if !bench.wants(case.name) {
        return;
    }
    let [plain, traced] = trials(bench, case, [&[], &["latency"]]);
    let whole = |trials: &[Trial]| median(trials.iter().map(|trial| trial.whole_seconds));
    let (alone, with_tracer) = (whole(&plain), whole(&traced));
    println!("{}: the whole command takes {with_tracer:.3} s against {alone:.3} s", case.name);
    let ratio = median_ratio(&traced, &plain, |trial| trial.cpu_seconds);
    bench.report.target(&format!("{}: slowdown", case.name), ratio, "x", Goal::AtMost(most));
    footer(bench, case.name, &plain, &traced);
}

/// The footers of the modes other than the default.
pub fn footers(bench: &mut Bench, luacheck: &Case<'_>) {
    let source = std::fs::read_to_string(program("latency.lua")).expect("the program is there");
    let line_of = |text| {
        let index = source.lines().position(|line| line.contains(text)).expect("a known line");
        format!("latency.lua:{}", index + 1)
    };
    let hot_line = line_of("return x + 1");
    let modes: [(&str, &[&str]); 6] = [
        ("--exact", &["latency", "--exact"]),
        ("-f a hot function", &["latency", "-f", "tiny"]),
        ("-f its caller", &["latency", "-f", "of_tiny_calls"]),
        ("--clock self", &["latency", "-f", "of_tiny_calls", "--clock", "self"]),
        ("span", &["span", &hot_line, &hot_line]),
        ("log", &["log", &hot_line, "x"]),
    ];
    for (name, tracer) in modes {
        let [plain, traced] = trials(bench, &workload("uneven"), [&[], tracer]);
        footer(bench, name, &plain, &traced);
    }
    let [plain, traced] = trials(bench, luacheck, [&[], &["latency", "--exact"]]);
    footer(bench, "luacheck --exact", &plain, &traced);
}

/// Compares the cost that is reported with the true one, both as shares of the traced run.
fn footer(bench: &mut Bench, name: &str, plain: &[Trial], traced: &[Trial]) {
    let truth = (1.0 - median_ratio(plain, traced, |trial| trial.cpu_seconds)) * 100.0;
    let share = |trial: &Trial| number(&trial.report["overhead_ns"]) / 1e9 / trial.cpu_seconds;
    let reported = median(traced.iter().map(share)) * 100.0;
    let what = format!("{name}: footer says {reported:.1}% for {truth:.1}%");
    match (reported - truth).abs() {
        points if truth < 8.0 => bench.report.target(&what, points, " points", Goal::AtMost(2.0)),
        _ => bench.report.target(&what, error(reported, truth), "%", Goal::AtMost(25.0)),
    }
}
