//! A small host of our own, whose counts and shares are known.

use harness::{Host, Need, Program, Run, Target, Tracer, Vmtrace, items, paths, require, vmtrace};
use serde_json::Value;

use super::{calls, share};
use crate::profile::number;

fn start(scenario: &str) -> Target {
    Target::start_host(Host::build("traced"), &[scenario])
}

fn trace(scenario: &str, command: &[&str]) -> Value {
    let mut target = start(scenario);
    let tracer = Vmtrace::attach(&[command, &["--format", "json"]].concat(), target.pid());
    target.advance();
    tracer.interrupt().json()
}

#[test]
fn c_functions_have_the_names_that_scripts_use() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = trace("names", &["latency"]);
    let names = ["handle", "server.net.ping", "server.first", "server.second", "Request:path"];
    assert_eq!(
        names.map(|name| calls(&report, name)),
        [1009, 1009, 1009, 2018, 1009],
        "{report:#}"
    );
}

#[test]
fn trace_points_work_in_a_state_that_was_idle() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = trace("names", &["count", "names.lua:1"]);
    assert_eq!(report["rows"][0]["count"], 1009, "{report:#}");
}

#[test]
fn single_events_are_seen_where_the_host_catches_the_error() {
    require!(Need::Bpf, Need::Program("cc"));
    let mut target = start("fails");
    let tracers = [
        &["errors", "--format", "json"][..],
        &["slow", "-f", "handle", "--over", "0s", "--show", "id * 2", "--format", "json"],
        &["timeline", "-o", "-"],
    ]
    .map(|command| Vmtrace::attach(command, target.pid()));
    target.advance();
    let [errors, slow, timeline] = tracers.map(Vmtrace::interrupt);
    let row = &errors.json()["rows"][0];
    assert_eq!([&row["message"], &row["catcher"]["name"]], ["fault 1", "the host"], "{row}");
    assert_eq!(row["count"], 5);
    let calls = slow.json_lines().into_iter().filter(|call| call["ending"] == "error");
    let values = Vec::from_iter(calls.map(|call| call["values"][0]["value"].clone()));
    assert_eq!(values, ["2", "4", "6", "8", "10"]);
    assert_eq!(timeline.stdout_has("in the host").stdout.matches("error raised").count(), 5);
}

#[test]
fn a_profile_has_each_state_and_one_row_for_the_host() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = trace("shares", &["profile", "--hz", "997"]);
    for (name, expected) in [("serve", 60.0), ("store", 20.0), ("[outside Lua]", 20.0)] {
        assert!((share(&report, &[name]) - expected).abs() < 8.0, "{name}: {report:#}");
    }
}

#[test]
fn an_account_gives_each_state_its_time_in_lua_and_in_the_host() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = trace("shares", &["account"]);
    let processes = items(&report["processes"]);
    let of = |file: &str| processes.iter().find(|process| process["file"] == file).unwrap();
    let time = |file: &str, state: &str| number(&of(file)["states"][state]) / 1e9;
    assert_eq!([&of("front.lua")["name"], &of("back.lua")["name"]], ["front.lua#1", "back.lua#2"]);
    assert!((0.4..0.9).contains(&time("front.lua", "native_cpu")), "{report:#}");
    assert!(time("back.lua", "host") > 0.7 && time("back.lua", "sleep") == 0.0, "{report:#}");
}

#[test]
fn threads_that_take_turns_in_a_state_never_get_each_others_stack() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = trace("turns", &["profile", "--hz", "997"]);
    for (names, expected) in [
        (&["left", "left_leaf"][..], 25.0),
        (&["right", "right_leaf"], 25.0),
        (&["[outside Lua]"], 50.0),
    ] {
        assert!((share(&report, names) - expected).abs() < 10.0, "{names:?}: {report:#}");
    }
    assert_eq!(
        share(&report, &["left", "right_leaf"]) + share(&report, &["right", "left_leaf"]),
        0.0
    );
}

#[test]
fn stacks_shows_an_idle_state_and_a_stuck_one() {
    require!(Need::Program("cc"));
    let target = start("stuck");
    let stacks = vmtrace().args(["stacks", "-p", &target.pid().to_string()]).run().success();
    let (idle, stuck) = stacks.stdout.split_once("stuck.lua#2").unwrap();
    for part in ["idle.lua#1", "in the host", "parked"] {
        assert!(idle.contains(part), "{part}: {stacks}");
    }
    for part in ["running", "server.gate", "stuck.lua:2"] {
        assert!(stuck.contains(part), "{part}: {stacks}");
    }
}

fn the_bundled_scripts_work(tracer: Tracer) {
    require!(Need::Tracer(tracer), Need::Program("cc"));
    let mut target = start("names");
    let extension = if tracer == Tracer::Dtrace { "d" } else { "bt" };
    let script = paths::root().join(format!("scripts/vm_calls.{extension}"));
    let tracing = tracer.attach(Program::File(&script), target.pid());
    target.advance();
    let printed = tracing.stop();
    let has_count = |line: &str| line.contains("server.second") && line.contains(" 2018");
    assert!(printed.stdout.lines().any(has_count), "{printed}");
}

#[test]
fn dtrace_works_on_the_library() {
    the_bundled_scripts_work(Tracer::Dtrace);
}

#[test]
fn bpftrace_works_on_the_library() {
    the_bundled_scripts_work(Tracer::Bpftrace);
}
