//! What `slow`, `--by`, `errors` and `timeline` cost the traced program, in its own CPU time.

use std::process::Command;

use harness::{Need, Run, Scratch, lua_command, paths, vmlua, vmtrace};

use crate::Bench;
use crate::measure::{Sample, interleaved_by, program, sample};
use crate::report::Goal;

pub fn run(bench: &mut Bench) {
    if !bench.report.has("events", &[Need::Bpf]) {
        return;
    }
    if bench.wants("calls") {
        calls(bench);
    }
    if bench.wants("rate") {
        rate(bench);
    }
    if bench.wants("service") {
        service(bench);
    }
}

/// `events.lua` under a command of `vmtrace`, or under none.
fn workload(tracer: &[&str], arguments: [&str; 2]) -> Command {
    let mut command = if tracer.is_empty() { vmlua() } else { vmtrace() };
    if !tracer.is_empty() {
        command.args(tracer).args(["-o", "/dev/null", "--"]).arg(paths::binary("vmlua"));
    }
    command.arg(program("events.lua")).args(arguments);
    command
}

fn ns_each(sample: &Sample) -> f64 {
    let [seconds, count] = *sample.numbers().last_chunk().expect("the program prints two numbers");
    seconds * 1e9 / count
}

fn calls(bench: &mut Bench) {
    let tracers: [&[&str]; 6] = [
        &[],
        &["slow", "-f", "handle", "--over", "10ms"],
        &["latency", "-f", "handle"],
        &["latency", "-f", "handle", "--by", "name"],
        &["latency", "-f", "handle", "--by", "request.method"],
        &["latency", "-f", "handle", "--by", "#name"],
    ];
    let commands = tracers.map(|tracer| workload(tracer, ["calls", "2000000"]));
    let [plain, slow, timed, by, field, computed] =
        interleaved_by(bench.runs, commands, ns_each).map(|run| ns_each(&run));
    let (field, computed) = (field - timed, computed - timed);
    println!("a call takes {plain:.0} ns untraced, and {timed:.0} ns under latency -f");
    println!("a key adds {field:.0} ns if it is a field, and {computed:.0} ns if it is computed");
    bench.report.target("slow: added to a fast call", slow - plain, " ns", Goal::AtMost(150.0));
    bench.report.target("--by: added by a plain argument", by - timed, " ns", Goal::AtMost(150.0));

    let commands = [&[][..], &["errors"]].map(|tracer| workload(tracer, ["errors", "2000000"]));
    let [plain, counted] = interleaved_by(bench.runs, commands, ns_each).map(|run| ns_each(&run));
    println!(
        "an error and its pcall take {plain:.0} ns untraced, and {counted:.0} ns under errors"
    );
}

/// The rate is the program's, in wall time. It counts only if no event is lost in the whole trace.
fn rate(bench: &mut Bench) {
    const EVENTS: usize = 2_900_000;
    let scratch = Scratch::new();
    let mut command = vmtrace();
    command.current_dir(scratch.path()).args(["timeline", "-f", "handle", "-o", "trace", "--"]);
    command
        .arg(paths::binary("vmlua"))
        .arg(program("events.lua"))
        .args(["paced", &EVENTS.to_string()]);
    command.run().success();
    let trace = scratch.read("trace");
    let heading = trace.split(r#","traceEvents""#).next().expect("a split has a first part");
    let heading: serde_json::Value =
        serde_json::from_str(&format!("{heading}}}")).expect("a heading");
    let (kept, seconds) = (
        trace.matches(r#""cat":"call""#).count(),
        heading["duration_ns"].as_f64().expect("a time") / 1e9,
    );
    println!("{kept} of {EVENTS} calls over {seconds:.2} s, in {} MB", trace.len() >> 20);
    let rate = if kept == EVENTS { kept as f64 / seconds / 1e6 } else { 0.0 };
    bench.report.target("timeline: events a second, with none lost", rate, "M", Goal::AtLeast(1.0));
}

/// The program's life, from its start to its exit. It mostly sleeps, so its CPU time is shown too.
fn service(bench: &mut Bench) {
    const TIMED: &str = r#"TIMEFORMAT='%R %U %S'; { time "$@" >/dev/null; } 2>&1"#;
    let mut commands = [lua_command("bash"), vmtrace()];
    commands[1].args(["timeline", "-o", "/dev/null", "--", "bash"]);
    for command in &mut commands {
        command.env("LC_NUMERIC", "C").args(["-c", TIMED, "bash"]).arg(paths::binary("vmlua"));
        command.arg(paths::root().join("examples/service.lua"));
    }
    let mut best = [[f64::INFINITY; 2]; 2];
    for _ in 0..bench.runs {
        for (best, command) in best.iter_mut().zip(&mut commands) {
            let [wall, user, system] =
                *sample(command).numbers().last_chunk().expect("bash gives three times");
            *best = [best[0].min(wall), best[1].min(user + system)];
        }
    }
    let [[plain, plain_cpu], [traced, traced_cpu]] = best;
    println!(
        "service.lua takes {traced:.3} s against {plain:.3} s, and {traced_cpu:.3} s of CPU against {plain_cpu:.3} s"
    );
    let slowdown = (traced / plain - 1.0) * 100.0;
    bench.report.target("timeline: slowdown of service.lua", slowdown, "%", Goal::AtMost(10.0));
}
