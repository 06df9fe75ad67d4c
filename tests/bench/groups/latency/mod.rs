//! What plain `vmtrace latency` costs a program, and how true its figures are.

mod cost;
mod truth;

use harness::{Need, Scratch, lua_command, paths, vmtrace};
use serde_json::Value;

use super::real;
use crate::Bench;
use crate::contest::Case;
use crate::measure::{program, try_sample};

pub fn run(bench: &mut Bench) {
    let needs = [&real::NEEDS[..], &[Need::Bpf, Need::LuaModule("socket")]].concat();
    if !bench.report.has("latency", &needs) {
        return;
    }
    let scratch = Scratch::new();
    let [luacheck, dkjson, busted] = real::cases(&scratch);
    let long_luacheck = longer(&luacheck, "luacheck-long", &[real::PENLIGHT; 7]);
    let long_busted = longer(&busted, "busted-long", &["--repeat=8"]);
    for case in [&luacheck, &dkjson, &busted, &long_luacheck, &long_busted] {
        cost::slowdown(bench, case, 1.2);
    }
    for case in ["fib", "builtins"].map(workload) {
        cost::slowdown(bench, &case, 1.5);
    }
    if bench.wants("footers") {
        cost::footers(bench, &luacheck);
    }
    if bench.wants("truth") {
        truth::against_a_profile(bench, &workload("uneven"), true);
        truth::against_a_profile(bench, &workload("nested"), true);
        truth::against_a_profile(bench, &luacheck, false);
        truth::against_a_profile(bench, &busted, false);
        truth::against_a_selection(bench, &luacheck);
        truth::against_a_selection(bench, &busted);
        truth::percentiles(bench);
        truth::needles(bench);
    }
    if bench.wants("truth-long") {
        for case in [&long_luacheck, &long_busted] {
            truth::against_a_profile(bench, case, false);
            truth::against_a_selection(bench, case);
        }
    }
}

/// A program with more arguments, which give it eight times the work. The start of a trace is costly
/// and has few samples, and a run of a third of a second shows little else.
fn longer<'a>(case: &'a Case<'_>, name: &'a str, more: &'a [&str]) -> Case<'a> {
    Case::new(name, move |lua| {
        (case.configure)(lua);
        lua.args(more);
    })
    .exit_code(case.exit_code)
}

fn workload(name: &'static str) -> Case<'static> {
    Case::new(name, move |lua| _ = lua.arg(program("latency.lua")).arg(name))
}

/// One run of a program, by itself or under a command of `vmtrace`.
struct Trial {
    /// The program's own CPU time, with the kernel's time in probes and timers.
    cpu_seconds: f64,
    /// The wall time of the whole command, with the tracer's start and its report.
    whole_seconds: f64,
    report: Value,
}

/// Runs a program under each command in turn, for many rounds, and returns the trials of each. An empty
/// command stands for no tracer. A core changes its speed within seconds, so only trials of one round
/// are compared, and the median round counts.
fn trials<const N: usize>(
    bench: &Bench,
    case: &Case<'_>,
    tracers: [&[&str]; N],
) -> [Vec<Trial>; N] {
    let mut trials = [const { Vec::new() }; N];
    for _ in 0..5 * bench.runs {
        trials.iter_mut().zip(tracers).for_each(|(all, tracer)| all.push(trial(case, tracer)));
    }
    trials
}

fn trial(case: &Case<'_>, tracer: &[&str]) -> Trial {
    const TIMED: &str = r#"TIMEFORMAT='%U %S'; { time "$@" 2>&3; } 3>&2 2>"$0""#;
    let scratch = Scratch::new();
    let mut command = if tracer.is_empty() { lua_command("bash") } else { vmtrace() };
    if !tracer.is_empty() {
        command.args(tracer).args(["--format", "json", "-o"]).arg(scratch.path().join("report"));
        command.args(["--", "bash"]);
    }
    command.env("LC_NUMERIC", "C").args(["-c", TIMED]).arg(scratch.path().join("seconds"));
    (case.configure)(command.arg(paths::binary("vmlua")));
    let run = try_sample(&mut command, case.exit_code).unwrap_or_else(|why| panic!("{why}"));
    let seconds = |word: &str| word.parse::<f64>().expect("bash gives times");
    // The summary of a log is its last line.
    let text = if tracer.is_empty() { "null".into() } else { scratch.read("report") };
    Trial {
        cpu_seconds: scratch.read("seconds").split_whitespace().map(seconds).sum(),
        whole_seconds: run.wall_seconds,
        report: serde_json::from_str(text.lines().last().unwrap_or_default()).expect("a report"),
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// How far `found` is from `truth`, in percent of the truth.
fn error(found: f64, truth: f64) -> f64 {
    (found / truth - 1.0).abs() * 100.0
}
