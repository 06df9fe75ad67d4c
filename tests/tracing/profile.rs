//! What `vmtrace profile` finds. Shares are of CPU time, so a loaded machine does not move them.

use std::collections::HashSet;
use std::time::Duration;

use harness::{
    Need, Run, Scratch, Target, Vmtrace, lua_command, paths, require, row, vmlua, vmtrace,
};
use serde_json::Value;

pub const JSON: &[&str] = &["profile", "--format", "json"];
const FAST: &[&str] = &["profile", "--hz", "4999"];
/// `repeating(seconds, f)` calls `f` for that much CPU time.
pub const PRELUDE: &str = "local function spin(n) for _ = 1, n do end end \
    local function repeating(seconds, f) local stop = os.clock() + seconds \
    while os.clock() < stop do f() end end ";

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn profile(options: &[&str], source: &str) -> Value {
    Vmtrace::json(options, &format!("{PRELUDE}{source}"))
}

/// The percentage of all the time in which `name` is on the stack.
pub fn share(report: &Value, name: &str) -> f64 {
    100.0 * number(&row(report, name)["total_ns"]) / number(&report["total_ns"])
}

/// Each stack as its names joined by semicolons, with its time.
pub fn stacks(report: &Value) -> Vec<(String, f64)> {
    let name = |index: &Value| report["frames"][number(index) as usize]["name"].as_str().unwrap();
    let joined = |stack: &Value| {
        Vec::from_iter(stack["frames"].as_array().unwrap().iter().map(name)).join(";")
    };
    report["stacks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stack| (joined(stack), number(&stack["ns"])))
        .collect()
}

fn time_ending_in(report: &Value, end: &str) -> f64 {
    stacks(report).iter().filter(|(stack, _)| stack.ends_with(end)).map(|(_, ns)| ns).sum()
}

#[track_caller]
pub fn assert_nothing_vanished(report: &Value) {
    let total = number(&report["total_ns"]);
    let own: f64 =
        report["rows"].as_array().unwrap().iter().map(|row| number(&row["self_ns"])).sum();
    assert_eq!((own, time_ending_in(report, "")), (total, total));
    let cpu = number(&report["cpu_ns"]);
    assert!((0.85..1.2).contains(&(total / cpu)), "{total} ns sampled of {cpu} used");
}

#[test]
fn seventy_twenty_ten_reads_true_at_any_depth() {
    require!(Need::Bpf);
    // The last has them at different depths. A walk's own time counts for the stack that it walks,
    // so the rate is one at which that is small.
    for [a, b, c] in [[2, 2, 2], [100, 100, 100], [2, 100, 100]] {
        let report = profile(
            &["profile", "--hz", "1499"],
            &format!(
                "local function a(n) spin(7 * n) end
                local function b(n) spin(2 * n) end
                local function c(n) spin(n) end
                local function at(depth, f, n) if depth > 2 then at(depth - 1, f, n) else f(n) end end
                repeating(1.5, function()
                    local n = math.random(100000, 200000)
                    at({a}, a, n) at({b}, b, n) at({c}, c, n)
                end)"
            ),
        );
        for (name, planted) in [("a", 70.0), ("b", 20.0), ("c", 10.0)] {
            let found = share(&report, name);
            assert!((found - planted).abs() <= 3.0, "{name} reads {found} at depths {a}, {b}, {c}");
        }
        assert!(
            time_ending_in(&report, &format!("<anonymous>;{}c;spin", "at;".repeat(c - 1))) > 0.0
        );
        assert_nothing_vanished(&report);
    }
}

#[test]
fn code_that_is_loaded_run_and_collected_keeps_its_name() {
    require!(Need::Bpf);
    // The long names push descriptors out of their quarantine, so that they are used again.
    let report = profile(
        FAST,
        "for i = 1, 6000 do
            local body = ('local function f%d() for _ = 1, 20000 do end end f%d()'):format(i, i)
            load(body, '=chunk' .. i .. ('.'):rep(400))()
            if i % 50 == 0 then collectgarbage() end
        end",
    );
    let rows = report["rows"].as_array().unwrap();
    let loaded: Vec<_> = rows
        .iter()
        .filter(|row| row["file"].as_str().unwrap().starts_with("chunk") && row["line"] == 1)
        .collect();
    assert!(loaded.len() > 200, "only {} were sampled", loaded.len());
    for row in loaded {
        let chunk = row["file"].as_str().unwrap().trim_end_matches('.');
        assert_eq!(row["name"], chunk.replace("chunk", "f"));
    }
    assert!(!rows.iter().any(|row| row["name"].as_str().unwrap().contains("unknown")));
    assert_nothing_vanished(&report);
}

/// Two coroutines with disjoint call trees, which switch millions of times a second.
pub const SWITCHING: &str = "local function a2() coroutine.yield() end
    local function a1() a2() end
    local function a0() while true do a1() end end
    local function b2() coroutine.yield() end
    local function b1() b2() end
    local function b0() while true do b1() end end
    local a, b = coroutine.create(a0), coroutine.create(b0)
    local function run_a() coroutine.resume(a) end
    local function run_b() coroutine.resume(b) end
    local function switch() for _ = 1, 1000 do run_a() run_b() end end ";

/// Whether `calls`, which follow `switch`, can be under way in [`SWITCHING`].
pub fn is_possible(calls: &[&str]) -> bool {
    ["a", "b"].iter().any(|x| {
        let whole = format!("run_{x};coroutine.resume;{x}0;{x}1;{x}2;coroutine.yield");
        whole.split(';').collect::<Vec<_>>().starts_with(calls)
    })
}

/// Every stack in a profile of [`SWITCHING`] is possible, and both call trees were sampled.
pub fn assert_only_possible_stacks(report: &Value) {
    let mut seen = HashSet::new();
    for (stack, _) in stacks(report) {
        let calls: Vec<_> = stack
            .split(';')
            .filter(|name| !["[first call]", "[gc]", "[compiler]"].contains(name))
            .collect();
        match calls.iter().position(|name| *name == "switch") {
            Some(place) => assert!(is_possible(&calls[place + 1..]), "{stack}"),
            None => assert!(!calls.iter().any(|name| name.len() == 2), "{stack}"),
        }
        seen.extend(calls.last().map(|name| name.to_string()));
    }
    assert!(["a1", "a2", "b1", "b2"].iter().all(|name| seen.contains(*name)), "{seen:?}");
}

#[test]
fn coroutines_that_switch_fast_never_give_an_impossible_stack() {
    require!(Need::Bpf);
    let report =
        profile(&["profile", "--hz", "9973"], &format!("{SWITCHING} repeating(1, switch)"));
    assert_only_possible_stacks(&report);
    assert_nothing_vanished(&report);
}

#[test]
fn native_calls_the_collector_and_the_scheduler_are_frames() {
    require!(Need::Bpf);
    let report = profile(
        FAST,
        "local process, text, kept = require 'process', ('é'):rep(500000), {}
        for i = 1, 20000 do kept[i] = {} end
        local function search() repeating(0.2, function() utf8.len(text) end) end
        local function collect() repeating(0.2, collectgarbage) end
        search() collect()
        local echo = process.spawn(function() while true do process.send(1, (process.receive())) end end)
        repeating(0.3, function() for _ = 1, 100 do process.send(echo, 1) process.receive() end end)",
    );
    for end in ["search;repeating;<anonymous>;utf8.len", "collect;repeating;collectgarbage;[gc]"] {
        assert!(time_ending_in(&report, end) > 0.15e9, "{end} in {:?}", stacks(&report));
    }
    assert!(share(&report, "[scheduler]") > 1.0);
    assert_nothing_vanished(&report);
}

#[test]
fn what_does_not_fit_gets_a_row_of_its_own() {
    require!(Need::Bpf);
    let source = "local function down(n) if n > 0 then down(n - 1) else spin(turns) end end
        repeating(0.5, function() down(depth()) end)";
    let deep = profile(
        &["profile", "--hz", "997"],
        &format!("local turns = 1e6 local function depth() return 3000 end {source}"),
    );
    assert!(share(&deep, "[truncated]") > 90.0 && share(&deep, "spin") > 80.0);
    assert_nothing_vanished(&deep);

    let options = [FAST, &["--max-stacks", "8"]].concat();
    // The calls are short, so that even a slow machine makes many more than 8.
    let varied = "local turns = 1e5 local function depth() return math.random(200) end";
    let many = profile(&options, &format!("{varied} {source}"));
    assert!(share(&many, "[too many stacks]") > 80.0);
    assert!(many["notes"].to_string().contains("--max-stacks"));
    assert_nothing_vanished(&many);
}

#[test]
fn wall_time_shows_those_that_blocked_before_the_attach() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process = require 'process'
        local function listen() process.receive() end
        local function nap() process.sleep(1000) end
        process.spawn(function() coroutine.wrap(listen)() end)
        local sleeper = process.spawn(nap)
        process.spawn(function() process.join(sleeper) end)
        gate()",
    );
    await_waiting(target.pid(), 3);
    let report =
        Vmtrace::attach(&[JSON, &["--wall", "-d", "0.5"]].concat(), target.pid()).finish().json();
    let duration = number(&report["duration_ns"]);
    for end in [
        "listen;process.receive;[receive]",
        "nap;process.sleep;[sleep]",
        ";process.join;[join]",
        "gate;file:read;[native_blocked]",
    ] {
        let part = time_ending_in(&report, end) / duration;
        assert!((part - 1.0).abs() < 0.01, "{end} has {part} in {:?}", stacks(&report));
    }
    let idle = Vmtrace::attach(&["profile", "-d", "0.05"], target.pid()).finish();
    idle.stdout_has("No samples").stdout_has("--wall");
    target.succeed();
}

/// Waits until a VM has this many processes that wait for something other than a worker, and every
/// thread is asleep.
pub fn await_waiting(pid: u32, count: usize) {
    for _ in 0..2000 {
        let report = vmtrace()
            .args(["stacks", "--format", "json", "-p", &pid.to_string()])
            .run()
            .success()
            .json();
        let is_waiting = |process: &&Value| {
            ["receive", "sleep", "join"].contains(&process["state"].as_str().unwrap())
        };
        let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let is_asleep = threads.all(|thread| {
            std::fs::read_to_string(thread.path().join("stat"))
                .is_ok_and(|stat| stat.contains(") S "))
        });
        if is_asleep
            && report["processes"].as_array().unwrap().iter().filter(is_waiting).count() == count
        {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("pid {pid} never had {count} waiting processes");
}

#[test]
fn wall_time_adds_up_and_blames_the_call_that_blocked() {
    require!(Need::Bpf);
    let report = profile(
        &[FAST, &["--wall"]].concat(),
        "local function slow() os.execute('sleep 0.4') end
        local function next_line() repeating(0.4, function() spin(1e5) end) end
        slow() next_line()",
    );
    assert!(time_ending_in(&report, "slow;os.execute;[native_blocked]") >= 0.39e9);
    let part = number(&report["total_ns"]) / number(&report["duration_ns"]);
    assert!((0.9..1.1).contains(&part), "{part} of the time is in {:?}", stacks(&report));
}

#[test]
fn a_vm_in_a_container_is_told_from_its_twin_and_may_be_killed() {
    require!(Need::Bpf, Need::Program("unshare"));
    let source = |name| {
        format!("{PRELUDE} local function {name}() while true do spin(1e5) end end gate() {name}()")
    };
    let mut unshare = lua_command("unshare");
    unshare.args(["--pid", "--mount-proc", "--kill-child"]).arg(paths::binary("vmlua"));
    let mut inside = Target::start_with(unshare, &source("inside"));
    let mut twin = Target::start_with(vmlua(), &source("twin"));
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", inside.pid())).unwrap();
    let tracer = Vmtrace::attach(
        &[JSON, &["--wall", "--hz", "997"]].concat(),
        children.trim().parse().unwrap(),
    );
    inside.open_gate();
    twin.open_gate();
    std::thread::sleep(Duration::from_millis(700));
    inside.stop(libc::SIGKILL);
    let report = tracer.finish().json();
    assert!(time_ending_in(&report, "inside;spin") > 0.0 && !report.to_string().contains("twin"));
    assert!(report["notes"].to_string().contains("killed"), "{}", report["notes"]);
}

#[test]
fn the_example_interpreter_is_profiled_unchanged() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let program =
        ": fib dup 2 < if exit then dup 1 - fib swap 2 - fib + ;\n: main 29 fib drop 200 sleep ;";
    let mut command = vmtrace();
    command
        .args(JSON)
        .args(["--wall", "--hz", "997", "-o"])
        .arg(scratch.path().join("report"))
        .arg("--");
    command
        .arg(paths::binary("examples/tiny"))
        .arg(scratch.write("fib.tiny", program))
        .run()
        .success();
    let report = serde_json::from_str(&scratch.read("report")).unwrap();
    assert!(time_ending_in(&report, "fib;fib;fib") > 0.0);
    assert!(
        time_ending_in(&report, "main;sleep;[native_blocked]") >= 0.19e9,
        "{:?}",
        stacks(&report)
    );
}
