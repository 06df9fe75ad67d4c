//! What `profile` and `account` cost the target, and how long `stacks` takes.

use std::process::Command;

use harness::{Need, Run, Scratch, Stock, Target, vmlua, vmtrace};
use serde_json::Value;

use crate::Bench;
use crate::measure::{Sample, interleaved_by, median_ratio, pinned, program, rounds, together};
use crate::report::Goal;

pub fn run(bench: &mut Bench) {
    if !bench.report.has("profiling", &[Need::Bpf]) {
        return;
    }
    if bench.wants("cpu") {
        cpu(bench, "vmlua", vmlua);
    }
    if bench.wants("wall") {
        wall(bench, ["calls", "100"]);
        wall(bench, ["messages", "10"]);
    }
    if bench.wants("views") && bench.report.has("views", &[Need::LuaModule("luasql.sqlite3")]) {
        for (name, lua) in [("vmlua", vmlua as fn() -> _), ("lua5.4", || Stock::Lua54.command())] {
            cost(bench, name, lua, &["--lines"], ["calls", "100"], 1.0);
            cost(bench, name, lua, &["--native"], ["calls", "100"], 2.0);
            cost(bench, name, lua, &["--native"], ["sqlite", "500"], 2.0);
            cost(bench, name, lua, &["--coroutines"], ["coroutines", "10000"], 3.0);
        }
    }
    if bench.wants("stacks") {
        stacks(bench);
    }
}

fn workload(mut lua: Command, arguments: [&str; 2]) -> Command {
    lua.arg(program("sampled.lua")).args(arguments);
    lua
}

fn traced(options: &[&str], lua: &Command) -> Command {
    let mut command = vmtrace();
    command.args(options).arg("--").arg(lua.get_program()).args(lua.get_args());
    command
}

fn disturbance(sample: &Sample) -> f64 {
    sample.numbers()[0]
}

fn seconds(sample: &Sample) -> f64 {
    sample.numbers()[1]
}

fn percent_more(ratio: f64) -> f64 {
    (ratio - 1.0) * 100.0
}

/// What a plain profile costs an interpreter, with a shallow stack and with a deep one.
pub fn cpu(bench: &mut Bench, name: &str, lua: impl Fn() -> Command) {
    for depth in ["2", "100"] {
        cost(bench, name, &lua, &[], ["calls", depth], 1.0);
    }
}

/// A whole run is too noisy to show 1%, so the cost is measured in two ways, and the larger counts.
/// The program's disturbance shows the timer's ticks and what they do to the caches, but not a steady
/// loss. Two programs on one core show any loss but the bare interrupts, which reach them both.
fn cost(
    bench: &mut Bench,
    name: &str,
    lua: impl Fn() -> Command,
    flags: &[&str],
    work: [&str; 2],
    most: f64,
) {
    let scratch = Scratch::new();
    let file = scratch.path().join("report");
    let options = ["profile", "--format", "json", "-o", file.to_str().expect("a UTF-8 path")];
    let pair = |lua: &dyn Fn() -> Command| [lua(), traced(&[&options, flags].concat(), &lua())];
    let [plain, sampled] = together(2 * bench.runs, pair(&|| pinned(&workload(lua(), work))));
    let beside = percent_more(median_ratio(&sampled, &plain, seconds));
    let [plain, sampled] = rounds(3 * bench.runs, pair(&|| workload(lua(), work)));
    let ticks = percent_more(median_ratio(&sampled, &plain, disturbance));

    let report: Value = serde_json::from_str(&scratch.read("report")).expect("a JSON report");
    let figure = |field: &str| report[field].as_f64().expect("a number");
    let walks = 100.0 * figure("kernel_ns") / figure("cpu_ns");
    let what = format!("{name}: {}", [&["profile"], flags, &work].concat().join(" "));
    println!("{what}: {ticks:.2}% by its ticks, {beside:.2}% on one core; walks take {walks:.2}%");
    bench.report.target(&what, ticks.max(beside), "%", Goal::AtMost(most));
}

fn wall(bench: &mut Bench, arguments: [&str; 2]) {
    let commands = [
        vmlua(),
        traced(&["profile", "--wall", "-o", "/dev/null"], &vmlua()),
        traced(&["account", "-o", "/dev/null"], &vmlua()),
    ];
    let [plain, wall, account] = rounds(bench.runs, commands.map(|lua| workload(lua, arguments)));
    let [wall, account] =
        [wall, account].map(|it| percent_more(median_ratio(&it, &plain, seconds)));
    println!("{}: {wall:+.1}% under profile --wall, {account:+.1}% under account", arguments[0]);
}

fn stacks(bench: &mut Bench) {
    let mut target = Target::start(
        "local process = require 'process'
        local function serve(depth) if depth > 1 then serve(depth - 1) else process.receive() end end
        for i = 1, 1000 do process.spawn(serve, i % 10 + 1) end
        gate()",
    );
    let pid = target.pid().to_string();
    let command = || {
        let mut command = vmtrace();
        command.args(["stacks", "-p", &pid]);
        command
    };
    target.wait_until("every process to wait", |_| {
        !command().run().success().stdout.contains("runnable")
    });
    let [run] = interleaved_by(bench.runs, [command()], |run| run.wall_seconds);
    assert!(run.stdout.contains("1001 processes"), "{}", run.stdout);
    bench.report.target(
        "stacks of 1,000 processes",
        run.wall_seconds * 1e3,
        " ms",
        Goal::AtMost(100.0),
    );
}
