//! What cannot be done on a stock Lua is refused by name, with the cure for that process.

use std::fs;
use std::process::Command;

use harness::{Need, Output, Run, Scratch, Stock, Target, lua_command, paths, require, vmtrace};

use super::start;

#[track_caller]
pub fn refusal(command: &[&str], pid: u32) -> Output {
    vmtrace().args(command).args(["-p", &pid.to_string()]).run().code(1)
}

#[test]
fn each_command_that_needs_probes_says_so() {
    require!(Need::Stock(Stock::Lua54));
    let target = start(Stock::Lua54, "gate()");
    let commands: [&[&str]; 9] = [
        &["heap"],
        &["latency"],
        &["latency", "--children"],
        &["account"],
        &["log", "main.lua:1", "1"],
        &["count", "main.lua:1"],
        &["span", "main.lua:1", "main.lua:1"],
        &["coverage"],
        &["serve", "--listen", "127.0.0.1:0"],
    ];
    for command in commands {
        refusal(command, target.pid())
            .stderr_has("(Lua 5.4.")
            .stderr_has("has no probes")
            .stderr_has("with vmlua");
    }
}

#[test]
fn other_releases_have_no_cure_yet() {
    for lua in [Stock::Lua53, Stock::Luajit] {
        require!(Need::Stock(lua));
        let target = start(lua, "gate()");
        let output =
            refusal(&["latency"], target.pid()).stderr_has("no build of this Lua with probes yet");
        assert!(!output.stderr.contains("vmlua"), "{output}");
    }
}

/// A stripped host of two VMs, each of which runs in a thread of its own. `link` names its Lua.
pub fn start_host(scratch: &Scratch, link: &[&str]) -> Target {
    let mut compiler = Command::new("cc");
    compiler
        .args(["-O2", "-pthread", "-s", "-I/usr/include/lua5.4", "-o"])
        .arg(scratch.path().join("host"));
    compiler.arg(paths::root().join("tests/tracing/stock/two_vms.c")).args(link).run().success();
    Target::start_with(lua_command(scratch.path().join("host")), "")
}

#[test]
fn a_host_is_told_of_the_library_or_to_relink() {
    require!(Need::ReferenceLua);
    let scratch = Scratch::new();
    let shared = start_host(&scratch, &["-llua5.4"]);
    refusal(&["latency"], shared.pid()).stderr_has("LD_LIBRARY_PATH=/usr/lib/vmlua");
    drop(shared);
    let linked = start_host(&scratch, &["-l:liblua5.4.a", "-lm"]);
    refusal(&["latency"], linked.pid()).stderr_has("built into host").stderr_has("relink");
}

/// A copy of `lua5.4` that claims to be another release.
fn start_disguised(scratch: &Scratch, release: &str) -> Target {
    let mut bytes = fs::read(paths::which("lua5.4").unwrap()).unwrap();
    for start in 0..bytes.len() {
        if bytes[start..].starts_with(b"Lua 5.4") {
            bytes[start + 4..][..3].copy_from_slice(release.as_bytes());
        }
    }
    // A child makes the copy that is run, for the reason that `Scratch::install` gives.
    let copy = scratch.path().join(release);
    Command::new("install").arg(scratch.write("patched", bytes)).arg(&copy).run().success();
    Target::start_with(lua_command(copy), "gate()")
}

#[test]
fn a_layout_that_does_not_validate_is_refused_by_name() {
    require!(Need::Bpf, Need::Stock(Stock::Lua54));
    let scratch = Scratch::new();
    for (release, cause) in [("5.3", "no VM whose layout validates"), ("5.9", "only 5.1 to 5.5")] {
        let target = start_disguised(&scratch, release);
        let name = format!("pid {} (Lua {release}.", target.pid());
        for command in [
            &["stacks"][..],
            &["stacks", "--children"],
            &["list"],
            &["profile"],
            &["profile", "--children"],
            &["top"],
        ] {
            refusal(command, target.pid()).stderr_has(&name).stderr_has(cause);
        }
        let survey = vmtrace().args(["list", "--format", "json"]).run().success().json();
        assert!(survey["notes"].to_string().contains(&format!("Not listed: {name}")), "{survey:#}");
    }
}

#[test]
fn a_command_that_runs_a_stock_lua_is_refused_at_once_and_runs_on() {
    require!(Need::Bpf, Need::Stock(Stock::Lua54));
    let program = "io.read() print 'ran on'";
    let mut tracer = vmtrace().args(["latency", "--", "lua5.4", "-e", program]).start();
    tracer.wait_for_stderr("with vmlua");
    tracer.finish().code(125).stdout_has("ran on");
}
