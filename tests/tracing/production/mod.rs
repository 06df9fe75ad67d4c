//! The ways in which a production machine differs from a developer's.

mod finding;
mod harm;
mod losses;
mod privilege;
mod released;
mod seccomp;
mod untrusted;

use std::process::Command;

use harness::{Run, Scratch, Target, Vmtrace, items, paths, row, vmtrace};
use serde_json::Value;

const JSON: &[&str] = &["latency", "--format", "json"];
/// Between two gates it calls `a` 1,009 times, and `b` twice as often. Line 2 runs with `a`.
const COUNTED: &str = "local function a()
        return
    end
    local function b() end
    for _ = 1, 9 do gate() for _ = 1, 1009 do a() b() b() end end gate()";

/// Each command that follows a VM over time, with arguments that suit any file of two lines.
const TRACING_COMMANDS: [&[&str]; 9] = [
    &["latency"],
    &["profile"],
    &["profile", "--wall"],
    &["account"],
    &["top", "-i", "0.05"],
    &["log", "main.lua:2", "1"],
    &["count", "main.lua:2"],
    &["span", "main.lua:2", "main.lua:2"],
    &["coverage"],
];

/// The sum of the counts of the rows with this name.
fn calls(report: &Value, name: &str) -> u64 {
    let rows = items(&report["rows"]).iter().filter(|row| row["name"] == name);
    rows.map(|row| row["count"].as_u64().unwrap()).sum()
}

/// The target runs [`COUNTED`], and has this pid here.
#[track_caller]
fn assert_traceable(target: &mut Target, pid: u32) {
    let tracer = Vmtrace::attach(JSON, pid);
    target.advance();
    assert_eq!(row(&tracer.interrupt().json(), "a")["count"], 1009);
    crate::stacks::stacks(pid, &[]).stdout_has("main.lua:5");
}

/// How many tracers hold a slot.
fn tracers(pid: u32) -> u64 {
    let list = vmtrace().args(["list", "--format", "json", "-p", &pid.to_string()]).run();
    list.success().json()["vms"][0]["tracers"].as_u64().unwrap()
}

/// The JSON report of `latency` on a shell script, in which `$VMLUA` is the VM.
#[track_caller]
fn trace_script(scratch: &Scratch, script: &str) -> Value {
    let mut command = vmtrace();
    command.current_dir(scratch.path()).env("VMLUA", paths::binary("vmlua"));
    command.args(JSON).args(["-o", "report", "--", "sh", "-c", script]).run().success();
    serde_json::from_str(&scratch.read("report")).unwrap()
}

/// A command that runs a shell script, and then the program that is given as its further arguments.
fn after_script(runner: &[&str], script: &str) -> Command {
    let mut command = harness::lua_command(runner[0]);
    command.args(&runner[1..]).args(["sh", "-c", &format!(r#"{script} && exec "$@""#), "sh"]);
    command
}
