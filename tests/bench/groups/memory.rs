//! What allocation profiles cost, off and on, and what `heap` takes on a large heap.

use std::process::Command;

use harness::paths::Build;
use harness::{Need, Run, Scratch, instructions, lua_command, paths, vmlua, vmtrace};
use serde_json::Value;

use crate::Bench;
use crate::measure::{Sample, median_ratio, pinned, program, sample, together};
use crate::report::Goal;

const WORKLOADS: [&str; 5] = ["tables", "closures", "strings", "growth", "trees"];

pub fn run(bench: &mut Bench) {
    let counting = [Need::Build(Build::Control), Need::Program("valgrind")];
    if bench.wants("off") && bench.report.has("memory/off", &counting) {
        WORKLOADS.into_iter().for_each(|workload| off(bench, workload));
    }
    if bench.wants("on") && bench.report.has("memory/on", &[Need::Bpf]) {
        WORKLOADS.into_iter().for_each(|workload| on(bench, workload));
    }
    if bench.wants("heap") && bench.report.has("memory/heap", &[Need::LuaModule("socket")]) {
        heap(bench);
    }
}

fn allocating(mut lua: Command, workload: &str, count: u64) -> Command {
    lua.arg(program("allocating.lua")).args([workload, &count.to_string()]);
    lua
}

/// One instruction on a fast path would show as 1 or more. What is left is in slow paths and polls.
/// The collector is stopped, as its pace differs a little between the builds.
fn off(bench: &mut Bench, workload: &str) {
    const COUNT: u64 = 200_000;
    let [without, with] = [Build::Control.path(), paths::binary("vmlua")].map(|build| {
        let [once, twice] = [COUNT, 2 * COUNT].map(|count| {
            instructions(allocating(lua_command(&build), workload, count).arg("stop"))
        });
        (twice - once) as f64 / COUNT as f64
    });
    println!(
        "{workload}: {with:.2} instructions an allocation, against {without:.2} without probes"
    );
    let what = format!("{workload}: instructions added when off");
    bench.report.target(&what, with - without, "", Goal::AtMost(0.5));
}

/// The times are the program's own, so they leave out the look at its heap as it ends.
fn on(bench: &mut Bench, workload: &str) {
    let program = || pinned(&allocating(vmlua(), workload, 10_000_000));
    for flag in ["--alloc", "--live"] {
        let (mut traced, lua) = (vmtrace(), program());
        traced.args(["profile", flag, "-o", "/dev/null", "--"]);
        traced.arg(lua.get_program()).args(lua.get_args());
        let [plain, traced] = together(3 * bench.runs, [program(), traced]);
        let ratio = median_ratio(&traced, &plain, |run| run.numbers()[0]);
        let what = format!("{workload}: slowdown under {flag}");
        bench.report.target(&what, (ratio - 1.0) * 100.0, "%", Goal::AtMost(3.0));
    }
}

/// The best of a few looks at a running program, and what they did to it.
struct Look {
    tracer: Sample,
    longest_pause_seconds: f64,
    memory_ratio: f64,
}

fn look(objects: u64, runs: usize) -> Look {
    let (scratch, mut lua) = (Scratch::new(), vmlua());
    lua.current_dir(scratch.path()).arg(program("large_heap.lua")).arg(objects.to_string());
    let mut target = lua.start();
    target.wait_for_stdout("ready");
    let (before, mut command) = (target.resident_kilobytes(), vmtrace());
    command.args(["heap", "--format", "json", "-p", &target.pid().to_string()]);
    let looks = (0..runs).map(|_| sample(&mut command));
    let tracer = looks.min_by(|left, right| left.wall_seconds.total_cmp(&right.wall_seconds));
    let (tracer, after) = (tracer.expect("there is a run"), target.resident_kilobytes());
    scratch.write("stop", "");
    let output = target.finish().success().stdout;
    let printed = Vec::from_iter(output.split_whitespace().flat_map(str::parse::<f64>));

    let report: Value = serde_json::from_str(&tracer.stdout).expect("a JSON report");
    let found = report["total_bytes"].as_f64().expect("a total");
    assert!((found / printed[0] - 1.0).abs() < 0.05, "{found} bytes were found of {}", printed[0]);
    println!(
        "{objects} objects, {:.0} MB: read in {:.2} s and {:.0} MB",
        found / 1e6,
        tracer.wall_seconds,
        tracer.peak_bytes / 1e6
    );
    Look { tracer, longest_pause_seconds: printed[1], memory_ratio: after as f64 / before as f64 }
}

fn heap(bench: &mut Bench) {
    let [small, large] = [1_000_000, 10_000_000].map(|objects| look(objects, bench.runs.min(3)));
    let Look { tracer, longest_pause_seconds, memory_ratio } = large;
    for (what, figure, unit, limit) in [
        ("longest pause of the target", longest_pause_seconds * 1e3, " ms", 50.0),
        ("more memory in the target", (memory_ratio - 1.0) * 100.0, "%", 10.0),
        ("time", tracer.wall_seconds, " s", 20.0),
        ("memory of vmtrace", tracer.peak_bytes / 1e9, " GB", 2.0),
        ("time against a tenth of it", tracer.wall_seconds / small.tracer.wall_seconds, "x", 12.0),
    ] {
        bench.report.target(&format!("heap of 1 GB: {what}"), figure, unit, Goal::AtMost(limit));
    }
}
