//! `vmtrace heap` and allocation profiles, on programs whose heaps are known.

mod allocations;
mod harm;
mod leaks;
mod paths;
mod readers;
mod targets;

use harness::{Output, Run, Target, items, vmtrace};
use serde_json::Value;

#[track_caller]
fn heap_of(pid: u32, arguments: &[&str]) -> Output {
    vmtrace().args(["heap", "-p", &pid.to_string()]).args(arguments).run().success()
}

#[track_caller]
fn look(pid: u32) -> Value {
    heap_of(pid, &["--format", "json"]).json()
}

/// The report on a program that has run `source`, and waits.
#[track_caller]
fn look_after(source: &str) -> Value {
    look(Target::start(&format!("{source}\ngate()")).pid())
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
fn assert_within(percent: f64, found: f64, expected: f64) {
    assert!((found - expected).abs() <= expected * percent / 100.0, "{found} is not {expected}");
}

/// The paths of the holders of at least `bytes`.
fn paths_over(report: &Value, bytes: f64) -> Vec<&str> {
    let large =
        items(&report["holders"]).iter().filter(|it| number(&it["retained_bytes"]) >= bytes);
    large.map(|holder| holder["path"].as_str().unwrap()).collect()
}
