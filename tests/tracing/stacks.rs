//! `vmtrace stacks` and SIGUSR1, which must work when nothing else does.

use std::process::Command;

use harness::{Need, Output, Run, Scratch, Target, Vmtrace, lua_command, paths, require, vmtrace};
use serde_json::{Value, json};

use crate::profile::{SWITCHING, await_waiting, is_possible};

pub fn stacks(pid: u32, options: &[&str]) -> Output {
    vmtrace().args(["stacks", "-p", &pid.to_string()]).args(options).run().success()
}

pub fn stacks_json(pid: u32) -> Value {
    stacks(pid, &["--format", "json"]).json()
}

/// What the VM prints on SIGUSR1. A blank line ends it, and parts its processes too.
fn signalled(target: &mut Target) -> String {
    let before = target.stderr().len();
    target.signal(libc::SIGUSR1);
    target.wait_until("its stacks", |child| {
        child.stderr().len() > before && child.stderr().ends_with("\n\n")
    });
    target.stderr()[before..].trim().to_owned()
}

fn names(coroutine: &Value) -> Vec<&str> {
    coroutine["frames"]
        .as_array()
        .unwrap()
        .iter()
        .map(|frame| frame["name"].as_str().unwrap())
        .collect()
}

#[test]
fn every_process_and_coroutine_shows_with_its_lines() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process = require 'process'
        local function parked()
            coroutine.yield()
        end
        local function serve()
            process.receive(nil, function() return false end)
        end
        local server = process.spawn(serve)
        for i = 1, 3 do process.send(server, i) end
        local kept, dead = coroutine.wrap(parked), coroutine.wrap(function() end)
        kept() dead()
        coroutine.wrap(gate)()",
    );
    await_waiting(target.pid(), 1);
    let report = stacks_json(target.pid());
    let [main, server] = &report["processes"].as_array().unwrap()[..] else { panic!("{report:#}") };
    let path = target.scratch().path().canonicalize().unwrap().join("main.lua");
    let frame =
        |name, line| json!({ "name": name, "file": "main.lua", "path": path, "line": line });
    assert_eq!(
        [&server["process"], &server["state"], &server["mailbox"]],
        [&json!(2), &json!("receive"), &json!(3)]
    );
    assert_eq!(server["coroutines"][0]["frames"][1], frame("serve", 6));
    let [running, normal, parked] = &main["coroutines"].as_array().unwrap()[..] else {
        panic!("{main:#}")
    };
    assert_eq!(
        [&running["status"], &normal["status"], &parked["status"]],
        ["running", "normal", "suspended"]
    );
    assert_eq!(names(running), ["file:read", "gate"]);
    assert_eq!(
        [&normal["frames"][1], &parked["frames"][1]],
        [&frame("<main>", 12), &frame("parked", 3)]
    );
    assert_eq!(main["os_pid"], target.pid());

    assert_eq!(signalled(&mut target), stacks(target.pid(), &[]).stdout.trim());
    target.succeed();
}

#[test]
fn a_thousand_alike_are_shown_once() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process, kept = require 'process', {}
        local function serve() process.receive() end
        local function down(n) if n > 0 then down(n - 1) end coroutine.yield() end
        for _ = 1, 1000 do process.spawn(serve) end
        for i = 1, 500 do kept[i] = coroutine.wrap(down) kept[i](300) end
        gate()",
    );
    await_waiting(target.pid(), 1000);
    let text = stacks(target.pid(), &[]).stdout_has("1001 processes and 1501 coroutines");
    let text = text
        .stdout_has("1000 processes (2-1001) serve: receive, mailbox 0")
        .stdout_has("500 coroutines (");
    assert!(
        text.stdout.contains("main.lua:3 (301 times)") && text.stdout.lines().count() < 25,
        "{text}"
    );
    assert_eq!(stacks_json(target.pid())["processes"].as_array().unwrap().len(), 1001);
    target.succeed();
}

#[test]
fn both_work_on_a_vm_that_spins_collects_deadlocks_or_blocks() {
    require!(Need::Bpf);
    let troubles = [
        ("while true do end", "stuck"),
        (
            "local kept = {} for i = 1, 3e5 do kept[i] = {} end while true do collectgarbage() end",
            ": gc\n",
        ),
        (
            "process.spawn(process.sleep, 1000) process.join(process.spawn(process.join, 1))",
            "process.join",
        ),
        ("io.read()", "io.read"),
        ("('a'):rep(200):find(('.-'):rep(20) .. '%d')", "string.find"),
    ];
    for (trouble, sign) in troubles {
        let mut target = Target::start(&format!(
            "local process = require 'process'\nlocal function stuck() local _; {trouble} end\ngate() stuck()"
        ));
        let pid = target.pid();
        let is_seen = |text: &str| text.contains(sign) && text.contains("main.lua:2");
        target.open_gate();
        target.wait_until(sign, |_| is_seen(&stacks(pid, &[]).stdout));
        // Only a VM that carries on can answer twice.
        for _ in 0..2 {
            assert!((0..50).any(|_| is_seen(&signalled(&mut target))), "{}", target.stderr());
        }
        target.signal(libc::SIGSTOP);
        target.wait_until("a stop", |_| {
            std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
        });
        stacks(pid, &[]).stdout_has("stuck").stdout_has("main.lua:3");
    }
}

#[test]
fn signals_in_the_midst_of_anything_change_no_result() {
    let mut target = Target::start(
        "local process = require 'process'
        local function churn()
            while process.receive(0) == nil do
                for i = 1, 50 do coroutine.wrap(load('return (\"x\"):rep(' .. i * 999 .. ')'))() end
            end
            return 'whole'
        end
        local workers = { process.spawn(churn), process.spawn(churn) }
        gate()
        local line = io.read()
        for _, worker in ipairs(workers) do process.send(worker, 1) print(line, process.join(worker)) end",
    );
    target.open_gate();
    for _ in 0..40 {
        assert!(signalled(&mut target).contains("3 processes"));
    }
    target.write("line\n");
    assert_eq!(target.succeed().stdout, "line\ttrue\twhole\n".repeat(2));
}

#[test]
fn a_stack_that_changes_is_cut_short_and_never_wrong() {
    require!(Need::Bpf);
    let mut target =
        Target::start(&format!("{SWITCHING} switch() gate() while true do switch() end"));
    target.open_gate();
    for _ in 0..100 {
        let report = stacks_json(target.pid());
        let coroutines = report["processes"][0]["coroutines"].as_array().unwrap();
        let running = coroutines.iter().filter(|coroutine| coroutine["status"] == "running");
        assert_eq!(running.count(), 1, "{report}");
        let current =
            coroutines.iter().position(|coroutine| coroutine["id"] == 1).expect("the main one");
        let mut calls: Vec<_> = coroutines[..=current].iter().flat_map(names).collect();
        calls.reverse();
        if let Some(place) = calls.iter().position(|name| *name == "switch") {
            assert!(is_possible(&calls[place + 1..]), "{calls:?}");
        }
    }
}

#[test]
fn it_needs_only_the_right_to_read_the_process() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let mut target = Target::start(r#"load("gate()", "=\27[2J\255\n")()"#);
    let run = |command| {
        let mut limited = Command::new("setpriv");
        limited
            .args(["--bounding-set=-all,+sys_ptrace", "--inh-caps=-all"])
            .arg(paths::binary("vmtrace"));
        limited.args([command, "-p", &target.pid().to_string()]).run()
    };
    run("stacks").success().stdout_has(r"<main>     \x1b[2J\xff\x0a:1");
    run("profile").code(1).stderr_has("sudo");
    assert!(signalled(&mut target).contains(r"\x1b[2J\xff\x0a:1"));
    target.succeed();
}

#[test]
fn a_command_is_looked_at_after_a_while() {
    require!(Need::Bpf);
    vmtrace().args(["stacks", "--", "true"]).run().code(2).stderr_has("--duration");
    let report = Vmtrace::report(&["stacks", "-d", "1.5"], "require('process').sleep(2)");
    assert!(report.contains("process 1 <main>: sleep"), "{report}");
    assert!(Vmtrace::report(&["stacks", "-d", "60"], "").contains("no stacks to show"));
}

#[test]
fn the_example_interpreter_shows_its_stack_unchanged() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let program = scratch.write("ask.tiny", ": ask\n  1 print\n  read ;\n: main\n  ask ;");
    let mut tiny = lua_command(paths::binary("examples/tiny")).arg(program).start();
    tiny.wait_for_stdout("1");
    await_waiting(tiny.pid(), 0);
    let coroutine = &stacks_json(tiny.pid())["processes"][0]["coroutines"][0];
    assert_eq!(names(coroutine), ["read", "ask", "main"]);
    assert_eq!([&coroutine["frames"][1]["line"], &coroutine["frames"][2]["line"]], [3, 5]);
    tiny.finish().success();
}

#[test]
fn the_heap_has_the_size_that_collectgarbage_counts() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local kept = {}
        for _, mode in ipairs {'generational', 'incremental', 'stop'} do
            collectgarbage(mode)
            for i = 1, 100000 do kept[#kept + 1] = {i} end
            collectgarbage()
            io.stdout:write(math.tointeger(collectgarbage 'count' * 1024), '\\n'):flush()
            gate()
        end",
    );
    for round in 0..3 {
        if round > 0 {
            target.advance();
        }
        let counted: u64 = target.stdout().lines().nth(round).unwrap().parse().unwrap();
        let top = Vmtrace::attach(&["top", "--format", "json", "-d", "0.1"], target.pid()).finish();
        for report in [stacks_json(target.pid()), top.json_lines().remove(0)] {
            let shown = report["processes"][0]["heap_bytes"].as_u64().unwrap();
            assert!(shown.abs_diff(counted) < 4096, "{shown} against {counted}");
        }
    }
}
