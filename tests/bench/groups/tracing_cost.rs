//! What tracing costs the traced program. The program measures its own CPU time, which includes
//! the kernel's time in probes and leaves out the tracer's start.

use std::process::Command;

use harness::{Need, Scratch, Tracer, paths, row, vmlua, vmtrace};

use crate::Bench;
use crate::measure::{Sample, interleaved_by, program};
use crate::report::Goal;

/// How a bpftrace user times calls with an entry and a return probe.
const PAIR: &str = "usdt:VM:vm:function-entry { @start[arg3, arg4] = nsecs; }
    usdt:VM:vm:function-return /@start[arg3, arg4]/ {
        @ns[arg1] = hist(nsecs - @start[arg3, arg4]);
        delete(@start[arg3, arg4]);
    }
    END { clear(@start); clear(@ns); }";

pub fn run(bench: &mut Bench) {
    if !bench.report.has("tracing-cost", &[Need::Bpf]) {
        return;
    }
    if bench.wants("every-call") {
        every_call(bench);
    }
    if bench.wants("one-function") {
        one_function(bench);
    }
}

fn workload(mut lua: Command, arguments: [&str; 2]) -> Command {
    lua.arg(program("tracing_cost.lua")).args(arguments);
    lua
}

fn traced(options: &[&str]) -> Command {
    let mut command = vmtrace();
    command.arg("latency").args(options).arg("--").arg(paths::binary("vmlua"));
    command
}

/// The seconds and the number of calls, which are the last numbers printed.
fn figures(sample: &Sample) -> [f64; 2] {
    *sample.numbers().last_chunk().expect("the program prints two numbers")
}

fn seconds(sample: &Sample) -> f64 {
    figures(sample)[0]
}

fn ns_per_call(sample: &Sample) -> f64 {
    seconds(sample) * 1e9 / figures(sample)[1]
}

fn every_call(bench: &mut Bench) {
    let commands =
        [vmlua(), traced(&["--exact", "-o", "/dev/null"])].map(|lua| workload(lua, ["fib", "32"]));
    let [plain, timed] = interleaved_by(bench.runs, commands, seconds).map(|run| ns_per_call(&run));
    println!("a call takes {plain:.1} ns untraced, and {timed:.1} ns under vmtrace");
    bench.report.target(
        "timing every call: added to each",
        timed - plain,
        " ns",
        Goal::AtMost(50.0),
    );

    if !bench.report.has("tracing-cost/every-call", &[Need::Tracer(Tracer::Bpftrace)]) {
        return;
    }
    let lua = paths::binary("vmlua").display().to_string();
    let mut bpftrace = Tracer::Bpftrace.command();
    let command = format!("{lua} {} fib 26", program("tracing_cost.lua").display());
    bpftrace.args(["-q", "-e", &PAIR.replace("VM", &lua), "-c", &command]);
    let [paired] = interleaved_by(bench.runs, [bpftrace], seconds).map(|run| ns_per_call(&run));
    println!("a call takes {paired:.0} ns under a bpftrace entry/return pair");
    let ratio = (paired - plain) / (timed - plain);
    bench.report.target(
        "timing every call: cheaper than that pair by",
        ratio,
        "x",
        Goal::AtLeast(10.0),
    );
}

fn one_function(bench: &mut Bench) {
    let scratch = Scratch::new();
    let file = scratch.path().join("reports");
    let options = ["-f", "request", "--format", "json", "-o", file.to_str().expect("a UTF-8 path")];
    let mut best = [f64::MAX; 4];
    for _ in 0..bench.runs {
        let commands = [vmlua(), traced(&options)].map(|lua| workload(lua, ["requests", "1000"]));
        let [untraced, selected] = interleaved_by(1, commands, seconds);
        let report = serde_json::from_str(&scratch.read("reports")).expect("a JSON report");
        let reported = row(&report, "request")["wall_ns"].as_f64().expect("a time") / 1e9;
        // Untraced, the function's wall time is the program's, as it does nothing else.
        let run = [seconds(&untraced), seconds(&selected), untraced.wall_seconds, reported];
        best.iter_mut().zip(run).for_each(|(best, figure)| *best = best.min(figure));
    }
    let [plain, timed, wall, reported] = best;
    println!("20 million helper calls: {plain:.3} s of CPU untraced, and {timed:.3} s traced");
    println!("the function takes {wall:.3} s untraced, and is reported as {reported:.3} s");
    bench.report.target("timing one function: slowdown", timed / plain, "x", Goal::AtMost(1.15));
    let error = (reported / wall - 1.0).abs() * 100.0;
    bench.report.target("timing one function: error of its time", error, "%", Goal::AtMost(15.0));
}
