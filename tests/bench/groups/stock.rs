//! `profile` and `stacks` on stock PUC Lua and LuaJIT: their cost, and how many stacks are whole.

use std::process::Command;

use harness::{Need, Program, Run, Scratch, Stock, Target, Tracer, items, vmtrace};
use serde_json::Value;

use super::{profiling, real};
use crate::Bench;
use crate::contest::Case;
use crate::measure::{interleaved_by, program, try_sample};
use crate::report::Goal;

/// A heap of 100 MB in small objects, with 1,000 suspended coroutines, under a loop.
const LARGE_HEAP: &str = "local kept = {}
    local function wait(depth) if depth > 1 then wait(depth - 1) else coroutine.yield() end end
    local function add(count)
        for i = #kept + 1, #kept + count do kept[i] = { id = i, name = 'item ' .. i } end
    end
    for i = 1, 1000 do
        kept[#kept + 1] = coroutine.create(wait) coroutine.resume(kept[#kept], i % 10 + 1) add(300)
    end
    repeat add(5e4) collectgarbage() until collectgarbage 'count' * 1024 >= 100e6
    local function stuck() gate() while kept do end end
    stuck()";
const PAUSES: usize = 20;

/// A case is `cpu`, `whole` or `stacks`, or one of those on one interpreter, as in `whole-luajit`.
pub fn run(bench: &mut Bench) {
    let (scratch, mut programs) = (Scratch::new(), None);
    for lua in Stock::ALL {
        let wants = |case| bench.wants(case) || bench.wants(&format!("{case}-{lua:?}"));
        let [wants_cpu, wants_whole, wants_stacks] = ["cpu", "whole", "stacks"].map(wants);
        if !bench.report.has(&format!("stock on {lua:?}"), &[Need::Bpf, Need::Stock(lua)]) {
            continue;
        }
        if wants_cpu {
            profiling::cpu(bench, &format!("{lua:?}"), || lua.command());
        }
        if wants_whole && bench.report.has("stock/whole", &real::NEEDS) {
            whole(bench, lua, programs.get_or_insert_with(|| real_programs(&scratch)));
        }
        if wants_stacks {
            stacks(bench, lua);
        }
    }
}

fn real_programs(scratch: &Scratch) -> Vec<Case<'static>> {
    let coroutines = Case::new("coroutines", |lua| _ = lua.arg(program("coroutines.lua")));
    real::cases(scratch).into_iter().chain([coroutines]).collect()
}

/// Whether a sample has every frame: none is missing or unnamed, and the chunk is among them.
fn is_whole(names: &[&str]) -> bool {
    let is_flaw = |name: &&str| name.starts_with('[') && !["[gc]", "[compiler]"].contains(name);
    names.contains(&"<main>") && !names.iter().any(is_flaw)
}

/// The percentage of a profile's samples in Lua that are whole. The interpreter's own C function is
/// outside the chunk for a moment, while it loads that.
fn whole_share(report: &Value) -> f64 {
    let (mut whole, mut all) = (0.0, 0.0);
    for stack in items(&report["stacks"]) {
        let frames = items(&stack["frames"])
            .iter()
            .map(|index| &report["frames"][index.as_u64().expect("an index") as usize]);
        let names = Vec::from_iter(frames.map(|frame| frame["name"].as_str().expect("a name")));
        let samples = stack["samples"].as_f64().expect("a count");
        if names != ["[outside Lua]"] {
            all += samples;
            whole += if is_whole(&names) { samples } else { 0.0 };
        }
    }
    100.0 * whole / all
}

fn whole(bench: &mut Bench, lua: Stock, cases: &[Case<'_>]) {
    let (scratch, mut least, mut figures) = (Scratch::new(), 100.0f64, Vec::new());
    let options = ["profile", "--hz", "1999", "--format", "json", "-o", "report"];
    for case in cases {
        let (mut command, interpreter) = (vmtrace(), lua.command());
        command.args(options).arg("--").arg(interpreter.get_program()).args(interpreter.get_args());
        // Debian's modules for 5.1 that are written in Lua run on every release.
        command.current_dir(scratch.path()).env("LUA_PATH", real::WITH_LUA_5_1_MODULES);
        (case.configure)(&mut command);
        let ran = try_sample(&mut command, case.exit_code).is_ok_and(|run| !run.stdout.is_empty());
        figures.push(if ran {
            let share =
                whole_share(&serde_json::from_str(&scratch.read("report")).expect("a JSON report"));
            least = least.min(share);
            format!("{} {share:.2}%", case.name)
        } else {
            format!("{} does not run", case.name)
        });
    }
    println!("{lua:?}: {}", figures.join(", "));
    assert!(figures.iter().any(|figure| figure.ends_with('%')), "no program ran");
    let goal = Goal::AtLeast(if lua.is_luajit() { 95.0 } else { 99.0 });
    bench.report.target(&format!("{lua:?}: whole stacks, the worst program"), least, "%", goal);
}

fn stacks(bench: &mut Bench, lua: Stock) {
    let mut target = Target::start_with(lua.command(), LARGE_HEAP);
    target.open_gate();
    let pid = target.pid();
    let command = || {
        let mut command = vmtrace();
        command.args(["stacks", "-p", &pid.to_string()]);
        command
    };
    let [run] = interleaved_by(bench.runs, [command()], |run| run.wall_seconds);
    assert!(
        run.stdout.contains("1001 coroutines") && run.stdout.contains("stuck"),
        "{}",
        run.stdout
    );
    let what = format!("{lua:?}: stacks of a 100 MB heap");
    bench.report.target(&what, run.wall_seconds * 1e3, " ms", Goal::AtMost(200.0));
    if bench.report.has("the pause of stacks", &[Need::Tracer(Tracer::Bpftrace)]) {
        let what = format!("{lua:?}: the longest of {PAUSES} pauses");
        bench.report.target(&what, longest_pause(pid, command), " ms", Goal::AtMost(1.0));
    }
}

/// The longest time, in milliseconds, from the thread's stop to its waking, as the scheduler sees it.
fn longest_pause(pid: u32, stacks: impl Fn() -> Command) -> f64 {
    let script = format!(
        r#"tracepoint:sched:sched_switch /args->prev_pid == {pid} && args->prev_state == 8/ {{ @left = nsecs; }}
        tracepoint:sched:sched_wakeup /args->pid == {pid} && @left/ {{ printf("%d\n", nsecs - @left); @left = 0; }}"#
    );
    let mut tracing = Tracer::Bpftrace.attach(Program::Text(&script), pid);
    let lengths =
        |text: &str| Vec::from_iter(text.lines().filter_map(|line| line.parse::<u64>().ok()));
    (0..PAUSES).for_each(|_| _ = stacks().run().success());
    tracing.wait_until("every pause", |text| lengths(text).len() >= PAUSES);
    lengths(&tracing.stop().stdout).into_iter().max().unwrap_or(0) as f64 / 1e6
}
