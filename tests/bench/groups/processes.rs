//! Processes and messages, beside Erlang. Times are wall times, as both use every core. Erlang
//! times itself, which leaves out its slow start; `vmlua`'s whole run counts.

use std::process::Command;

use harness::paths::Build;
use harness::{Need, Run, Scratch, instructions, lua_command, paths, vmlua};

use crate::Bench;
use crate::measure::{Sample, interleaved_by, program, rounds, sample};
use crate::report::Goal;

/// A workload, what it counts, and how many of them.
const MESSAGES: [(&str, &str, u32); 4] = [
    ("ping_pong", "round trip", 1_000_000),
    ("array", "round trip", 400_000),
    ("record", "round trip", 400_000),
    ("fan_in", "message", 2_000_000),
];

pub fn run(bench: &mut Bench) {
    let parts: [(_, fn(&mut Bench)); _] =
        [("erlang", erlang), ("probes-off", probes_off), ("idle", idle), ("cores", cores)];
    for (name, part) in parts {
        if bench.wants(name) {
            part(bench);
        }
    }
}

fn workload(mut lua: Command, name: &str, count: u32) -> Command {
    lua.arg(program("processes.lua")).args([name, &count.to_string()]).env_remove("VMLUA_WORKERS");
    lua
}

fn with_workers(mut lua: Command, workers: &str) -> Command {
    lua.env("VMLUA_WORKERS", workers);
    lua
}

fn seconds(sample: &Sample) -> f64 {
    sample.numbers().first().copied().unwrap_or(sample.wall_seconds)
}

fn erlang(bench: &mut Bench) {
    if !bench.report.has("processes/erlang", &[Need::Program("erl"), Need::Program("erlc")]) {
        return;
    }
    let scratch = Scratch::new();
    Command::new("erlc")
        .arg("-o")
        .arg(scratch.path())
        .arg(program("processes.erl"))
        .run()
        .success();
    for (name, unit, count) in MESSAGES {
        let mut erlang = Command::new("erl");
        erlang.current_dir(scratch.path());
        erlang.args(["-noshell", "-run", "processes", "main", name, &count.to_string()]);
        let [theirs, ours] =
            interleaved_by(bench.runs, [erlang, workload(vmlua(), name, count)], seconds)
                .map(|sample| seconds(&sample) * 1e9 / f64::from(count));
        println!("{name}: {ours:.0} ns a {unit} against Erlang's {theirs:.0} ns");
        let what = format!("{name}: speed against Erlang");
        bench.report.target(&what, theirs / ours, "x", Goal::AtLeast(1.0));
    }
}

/// One worker makes the counts repeatable.
fn probes_off(bench: &mut Bench) {
    const COUNT: u32 = 200_000;
    let needs = [Need::Build(Build::Control), Need::Program("valgrind")];
    if !bench.report.has("processes/probes-off", &needs) {
        return;
    }
    for (name, unit, _) in MESSAGES {
        let [without, with] = [Build::Control.path(), paths::binary("vmlua")].map(|build| {
            let lua = with_workers(workload(lua_command(build), name, COUNT), "1");
            instructions(&lua) as f64 / f64::from(COUNT)
        });
        println!("{name}: {with:.1} instructions a {unit} against {without:.1}");
        let what = format!("{name}: extra instructions, probes off");
        bench.report.target(&what, (with / without - 1.0) * 100.0, "%", Goal::AtMost(0.5));
    }
}

fn idle(bench: &mut Bench) {
    const FEW: u32 = 25_000;
    const MANY: u32 = 100_000;
    let commands = [FEW, MANY].map(|count| workload(vmlua(), "idle", count));
    let [few, many] = interleaved_by(bench.runs, commands, seconds);
    let each = |sample: &Sample, count| sample.wall_seconds * 1e6 / f64::from(count);
    let (small, large) = (each(&few, FEW), each(&many, MANY));
    println!("a process takes {small:.1} us to start among {FEW}, and {large:.1} us among {MANY}");
    // The rest is the kernel's, mostly for fresh pages, whose price varies in a virtual machine.
    let [own_few, own_many] =
        [(&few, FEW), (&many, MANY)].map(|(run, count)| run.user_seconds * 1e6 / f64::from(count));
    println!("of CPU time outside the kernel, it takes {own_few:.1} us and {own_many:.1} us");
    let kilobytes = many.peak_bytes / 1e3 / f64::from(MANY);
    bench.report.target("memory of an idle process", kilobytes, " KB", Goal::AtMost(12.0));
    let what = "time for each spawn, with 4 times as many";
    bench.report.target(what, large / small, "x", Goal::AtMost(1.25));

    let resident = sample(&mut workload(vmlua(), "burst", 20_000)).numbers();
    let returned = (resident[1] - resident[2]) / (resident[1] - resident[0]) * 100.0;
    bench.report.target(
        "memory that 20,000 ended processes give back",
        returned,
        "%",
        Goal::AtLeast(90.0),
    );

    let busy = sample(&mut workload(vmlua(), "rest", 1000)).numbers()[0] * 100.0;
    bench.report.target("CPU use while every process waits", busy, "%", Goal::AtMost(0.1));
}

/// Two separate VMs with half the work each show what the machine's two cores can give. The runs
/// are many and short, so that each command meets a spell in which the machine is at its best.
fn cores(bench: &mut Bench) {
    if std::thread::available_parallelism().map_or(1, usize::from) < 2 {
        return bench.report.skipped("processes/cores", "this machine has one core");
    }
    const TURNS: u32 = 100_000_000;
    let [one, two] = ["1", "2"].map(|count| with_workers(workload(vmlua(), "spin", TURNS), count));
    let mut twice = lua_command("sh");
    twice.args(["-c", r#""$0" "$@" & "$0" "$@" && wait $!"#]).arg(paths::binary("vmlua"));
    let apart = with_workers(workload(twice, "spin", TURNS / 2), "1");
    let [ones, twos, aparts] = rounds(5 * bench.runs, [one, two, apart]);
    let [one, two, apart] =
        [&ones, &twos, &aparts].map(|runs| runs.iter().map(seconds).fold(f64::MAX, f64::min));
    // Where each core's speed drifts, one core is at its best more often than both are.
    let [usual_two, usual_apart] = [twos, aparts].map(|runs| {
        let ratio = |(one, other): (&Sample, &Sample)| seconds(one) / seconds(other);
        let mut ratios: Vec<_> = ones.iter().zip(&runs).map(ratio).collect();
        ratios.sort_by(f64::total_cmp);
        ratios[ratios.len() / 2]
    });
    println!("CPU-bound processes: {one:.3} s with one worker, {two:.3} s with two");
    println!("two separate VMs take {apart:.3} s, which is {:.2} times as fast", one / apart);
    println!("in the median round, two workers give {usual_two:.2}x and two VMs {usual_apart:.2}x");
    bench.report.target("speed on two cores against one", one / two, "x", Goal::AtLeast(1.8));
}
