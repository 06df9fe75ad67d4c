//! `vmtrace account`: time planted in each state is found there, and the states add up.
//!
//! A loaded machine adds waits for a CPU, so shares are taken of the time that is left without them.

use std::time::Duration;

use harness::{Need, Run, Target, Vmtrace, lua_command, paths, require, vmlua};
use serde_json::Value;

use crate::profile::{PRELUDE, await_waiting, number};

const JSON: &[&str] = &["account", "--format", "json"];

fn sum(states: &Value) -> f64 {
    states.as_object().unwrap().values().map(number).sum()
}

fn processes(report: &Value) -> &[Value] {
    report["processes"].as_array().unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, margin: f64, what: &Value) {
    assert!((found - expected).abs() <= margin, "{found} is not {expected} in {what:#}");
}

/// For a VM whose processes and workers all outlive the trace.
#[track_caller]
fn assert_adds_up(report: &Value) {
    let duration = number(&report["duration_ns"]);
    for row in processes(report).iter().chain(&report["workers"].as_array().unwrap()[..1]) {
        assert_near(sum(&row["states"]), duration, duration / 100.0, row);
    }
}

fn with_workers(count: &str) -> std::process::Command {
    let mut lua = vmlua();
    lua.env("VMLUA_WORKERS", count);
    lua
}

#[test]
fn time_planted_in_each_state_is_found_there() {
    require!(Need::Bpf, Need::LuaModule("socket"));
    let report = Vmtrace::json(
        &["account"],
        &format!(
            "{PRELUDE} local process, socket = require 'process', require 'socket'
            local text, kept = ('é'):rep(500000), {{}}
            for i = 1, 20000 do kept[i] = {{}} end
            repeating(0.9, function() spin(1e5) end)
            repeating(0.6, function() utf8.len(text) end)
            repeating(0.3, collectgarbage)
            local function block() socket.sleep(0.5) end
            local function listen() pcall(process.receive, 0.4) end
            local function nap() process.sleep(0.2) end
            local function await() process.join(process.spawn(process.receive), 0.7) end
            block() listen() nap() await()"
        ),
    );
    let main = &processes(&report)[0];
    let (states, alive) = (&main["states"], number(&main["alive_ns"]));
    assert_near(sum(states), alive, alive / 100.0, main);
    let planted = [
        ("lua", 0.9),
        ("native_cpu", 0.6),
        ("gc", 0.3),
        ("native_blocked", 0.5),
        ("receive", 0.4),
        ("sleep", 0.2),
        ("join", 0.7),
    ];
    let unloaded = alive - number(&states["os_wait"]) - number(&states["runnable"]);
    for (state, seconds) in planted {
        assert_near(100.0 * number(&states[state]) / unloaded, 100.0 * seconds / 3.6, 3.0, main);
    }
    for (state, caller) in
        [("native_blocked", "block"), ("receive", "listen"), ("sleep", "nap"), ("join", "await")]
    {
        let longest = main["waited_in"]
            .as_array()
            .unwrap()
            .iter()
            .find(|wait| wait["state"] == state)
            .unwrap();
        assert_eq!(longest["caller"]["name"], caller, "{main:#}");
        assert!(number(&longest["ns"]) > 0.8 * number(&states[state]), "{main:#}");
    }
    let text = report["workers"].to_string();
    let idle: f64 = report["workers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| number(&row["states"]["idle"]))
        .sum();
    assert!(idle > 1.25e9, "{text}");
}

#[test]
fn four_busy_processes_on_one_worker_wait_three_quarters_of_the_time() {
    require!(Need::Bpf);
    let mut target = Target::start_with(
        with_workers("1"),
        "local process = require 'process'
        local function busy() while true do end end
        gate() for _ = 1, 4 do process.spawn(busy) end
        process.sleep(0.01) print('running') io.stdout:flush() process.receive()",
    );
    target.open_gate();
    target.wait_for_stdout("running");
    let report = Vmtrace::attach(&[JSON, &["-d", "1"]].concat(), target.pid()).finish().json();
    assert_adds_up(&report);
    let runnable: f64 =
        processes(&report)[1..].iter().map(|row| number(&row["states"]["runnable"])).sum();
    assert_near(100.0 * runnable / (4.0 * number(&report["duration_ns"])), 75.0, 3.0, &report);
}

#[test]
fn waiting_for_a_cpu_is_what_the_kernel_says_it_is() {
    require!(Need::Bpf, Need::Program("taskset"));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed =
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t")).unwrap();
    let pinned = || {
        let mut lua = lua_command("taskset");
        lua.args(["-c", allowed.split([',', '-']).next().unwrap()]).arg(paths::binary("vmlua"));
        lua
    };
    let mut target = Target::start_with(
        pinned(),
        &format!("{PRELUDE} gate() repeating(0.5, function() spin(1e5) end) gate()"),
    );
    await_waiting(target.pid(), 0);
    let waited = |pid| -> f64 {
        std::fs::read_to_string(format!("/proc/{pid}/schedstat"))
            .unwrap()
            .split(' ')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    };
    let (tracer, before) = (Vmtrace::attach(JSON, target.pid()), waited(target.pid()));
    let rival = pinned().args(["-e", "while true do end"]).start();
    target.advance();
    drop(rival);
    await_waiting(target.pid(), 0);
    let (planted, report) = (waited(target.pid()) - before, tracer.interrupt().json());
    assert_adds_up(&report);
    assert!(planted > 0.2e9, "the rival took only {planted} ns");
    let found = number(&processes(&report)[0]["states"]["os_wait"]);
    assert_near(found, planted, 0.03 * number(&report["duration_ns"]), &report);
}

#[test]
fn a_process_that_waited_all_along_shows_all_its_time_there() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process = require 'process'
        local function serve() process.receive() end
        local function prompt() io.read() end
        process.spawn(serve) gate() prompt()",
    );
    target.open_gate();
    await_waiting(target.pid(), 1);
    let text = Vmtrace::attach(&["account"], target.pid());
    let report = Vmtrace::attach(&[JSON, &["-d", "0.3"]].concat(), target.pid()).finish().json();
    assert_adds_up(&report);
    let expected =
        [("native_blocked", "io.read", "prompt"), ("receive", "process.receive", "serve")];
    for (row, (state, function, caller)) in processes(&report).iter().zip(expected) {
        assert_eq!(row["states"][state], report["duration_ns"], "{report:#}");
        let wait = &row["waited_in"][0];
        assert_eq!([&wait["name"], &wait["caller"]["name"]], [function, caller]);
    }
    let text = text.interrupt().stdout_has("io.read in prompt main.lua:3").stdout_has("100.0%");
    assert!(text.stdout.lines().all(|line| line.len() <= 80), "{text}");
    target.succeed();
}

#[test]
fn a_wait_that_began_before_the_attach_ends_when_it_ends() {
    require!(Need::Bpf);
    let mut target =
        Target::start("local process = require 'process' gate() process.receive(1000)");
    await_waiting(target.pid(), 0);
    let tracer = Vmtrace::attach(JSON, target.pid());
    std::thread::sleep(Duration::from_millis(300));
    target.open_gate();
    await_waiting(target.pid(), 1);
    std::thread::sleep(Duration::from_millis(300));
    let report = tracer.interrupt().json();
    assert_adds_up(&report);
    let states = &processes(&report)[0]["states"];
    assert!(
        number(&states["native_blocked"]) >= 0.3e9 && number(&states["receive"]) >= 0.3e9,
        "{states}"
    );
    assert!(number(&states["lua"]) + number(&states["native_cpu"]) < 0.05e9, "{states}");
}

#[test]
fn a_pause_that_began_before_the_attach_is_a_pause() {
    require!(Need::Bpf);
    // The other process hears of the tracer while the main one collects.
    let mut target = Target::start_with(
        with_workers("2"),
        "local process = require 'process'
        process.spawn(function() while true do process.sleep(0.002) end end)
        local live = {}
        for i = 1, 3e6 do live[math.random(i)], live[i] = {}, {} end
        gate() while true do collectgarbage() end",
    );
    target.open_gate();
    for _ in 0..5 {
        let report =
            Vmtrace::attach(&[JSON, &["-d", "0.2"]].concat(), target.pid()).finish().json();
        let states = &processes(&report)[0]["states"];
        assert_near(
            number(&states["gc"]) + number(&states["os_wait"]),
            sum(states),
            0.05 * sum(states),
            states,
        );
    }
}

#[test]
fn states_that_no_tracer_saw_begin_are_right() {
    require!(Need::Bpf);
    // The last change that the VM stored of `echo` is its preemption.
    let mut target = Target::start_with(
        with_workers("1"),
        "local process = require 'process'
        local function echo() for _ = 1, 3e7 do end while true do process.send(1, (process.receive())) end end
        local peer = process.spawn(echo)
        for i = 1, 1009 do process.send(peer, i) process.receive() end
        process.spawn(process.sleep, 1000) process.spawn(process.join, peer) process.sleep(0.01) gate()",
    );
    await_waiting(target.pid(), 3);
    let report = Vmtrace::attach(&[JSON, &["-d", "0.2"]].concat(), target.pid()).finish().json();
    for (process, state) in
        processes(&report).iter().zip(["native_blocked", "receive", "sleep", "join"])
    {
        let states = &process["states"];
        assert_near(number(&states[state]), sum(states), 0.01 * sum(states), &report);
    }
    target.succeed();
}

#[test]
fn a_program_that_ends_before_the_second_look_has_its_row() {
    require!(Need::Bpf);
    for source in ["", "os.exit(0)", "os.exit(0, true)"] {
        let report = Vmtrace::json(&["account"], source);
        let [main] = processes(&report) else { panic!("{report:#}") };
        assert!(main["name"] == "<main>" && sum(&main["states"]) > 0.0, "{report:#}");
    }
}

#[test]
fn processes_that_live_for_microseconds_are_all_there() {
    require!(Need::Bpf);
    let source = "local process = require 'process'
        local function brief() process.sleep(0.0001) end
        for _ = 1, 1009 do process.join(process.spawn(brief)) end";
    let report = Vmtrace::json(&["account"], source);
    let brief: Vec<_> = processes(&report).iter().filter(|row| row["name"] == "brief").collect();
    assert_eq!(brief.len(), 1009);
    for row in brief {
        let alive = number(&row["alive_ns"]);
        assert_near(sum(&row["states"]), alive, alive / 100.0, row);
    }
    let capped = Vmtrace::json(&["account", "--max-rows", "10"], source);
    let others = 1010 - (processes(&capped).len() - 1);
    assert!(
        capped["notes"].to_string().contains(&format!(
            "{},{:03} processes are added up",
            others / 1000,
            others % 1000
        )),
        "{capped:#}"
    );
    assert!(Vmtrace::report(&["account"], source).contains("brief x1,009"));
}
