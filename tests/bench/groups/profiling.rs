//! What `profile` and `account` cost the target, and how long `stacks` takes.

use std::process::Command;

use harness::{Need, Run, Scratch, Stock, Target, vmlua, vmtrace};
use serde_json::Value;

use crate::Bench;
use crate::measure::{Sample, interleaved_by, program};
use crate::report::Goal;

pub fn run(bench: &mut Bench) {
    if !bench.report.has("profiling", &[Need::Bpf]) {
        return;
    }
    if bench.wants("cpu") {
        ["2", "100"].into_iter().for_each(|depth| cpu(bench, depth));
    }
    if bench.wants("wall") {
        wall(bench, ["calls", "100"]);
        wall(bench, ["messages", "2000000"]);
    }
    if bench.wants("views") && bench.report.has("views", &[Need::LuaModule("luasql.sqlite3")]) {
        for (name, lua) in [("vmlua", vmlua as fn() -> _), ("lua5.4", || Stock::Lua54.command())] {
            view(bench, (name, lua), "--lines", ["calls", "100"], 1.0);
            view(bench, (name, lua), "--native", ["calls", "100"], 2.0);
            view(bench, (name, lua), "--native", ["sqlite", "200"], 2.0);
            view(bench, (name, lua), "--coroutines", ["coroutines", "10000"], 3.0);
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

fn seconds(sample: &Sample) -> f64 {
    *sample.numbers().last().expect("the program prints its time")
}

fn slowdown(traced: f64, plain: f64) -> f64 {
    (traced / plain - 1.0) * 100.0
}

fn cpu(bench: &mut Bench, depth: &str) {
    let what = format!("profile at 99 Hz, depth {depth}");
    cost(bench, &what, &[], [vmlua(), vmlua()].map(|lua| workload(lua, ["calls", depth])), 1.0);
}

fn view(
    bench: &mut Bench,
    (name, lua): (&str, fn() -> Command),
    flag: &str,
    work: [&str; 2],
    most: f64,
) {
    let what = format!("{name}, profile {flag}, {}", work.join(" "));
    cost(bench, &what, &[flag], [lua(), lua()].map(|lua| workload(lua, work)), most);
}

/// The slowdown is near the noise, so the program's own measure of its walks is shown beside it.
fn cost(bench: &mut Bench, what: &str, flags: &[&str], [plain, lua]: [Command; 2], most: f64) {
    let scratch = Scratch::new();
    let file = scratch.path().join("report");
    let options = ["profile", "--format", "json", "-o", file.to_str().expect("a UTF-8 path")];
    let commands = [plain, traced(&[&options, flags].concat(), &lua)];
    let [plain, sampled] =
        interleaved_by(bench.runs * 2, commands, seconds).map(|run| seconds(&run));
    let report: Value = serde_json::from_str(&scratch.read("report")).expect("a JSON report");
    let figure = |field: &str| report[field].as_f64().expect("a number");
    let walks = figure("kernel_ns") / figure("cpu_ns");
    println!(
        "{what}: {plain:.3} s alone, {sampled:.3} s sampled; walks take {:.1} us a period, {:.3}% in all",
        walks * 1e6 / figure("hz"),
        walks * 100.0
    );
    let what = format!("{what}: slowdown");
    bench.report.target(&what, slowdown(sampled, plain), "%", Goal::AtMost(most));
}

fn wall(bench: &mut Bench, arguments: [&str; 2]) {
    let commands = [
        vmlua(),
        traced(&["profile", "--wall", "-o", "/dev/null"], &vmlua()),
        traced(&["account", "-o", "/dev/null"], &vmlua()),
    ];
    let commands = commands.map(|lua| workload(lua, arguments));
    let [plain, wall, account] =
        interleaved_by(bench.runs, commands, seconds).map(|run| seconds(&run));
    println!(
        "{}: {plain:.3} s alone, {:+.1}% under profile --wall, {:+.1}% under account",
        arguments.join(" "),
        slowdown(wall, plain),
        slowdown(account, plain)
    );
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
