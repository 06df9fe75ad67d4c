//! Whatever `released.txt` lists is still there. Add to that file; never change or remove a line.

use std::collections::BTreeSet;
use std::fs;

use harness::{Need, Run, Scratch, Target, Vmtrace, paths, require, run_lua, vmtrace};
use serde_json::Value;

/// Every line of this kind is among those found, and everything found is listed.
#[track_caller]
fn assert_released(kind: &str, found: impl IntoIterator<Item = String>) {
    let found = BTreeSet::from_iter(found.into_iter().map(|item| format!("{kind} {item}")));
    let lines = include_str!("released.txt").lines();
    let listed =
        lines.filter(|line| line.split(' ').next() == Some(kind)).map(String::from).collect();
    let lines =
        |set: &BTreeSet<String>, other| Vec::from_iter(set.difference(other).cloned()).join("\n");
    let (gone, new) = (lines(&listed, &found), lines(&found, &listed));
    assert!(gone.is_empty(), "users rely on these, which have gone:\n{gone}");
    assert!(new.is_empty(), "add these to released.txt:\n{new}");
}

/// Another test holds the binary equal to `probes.d`.
#[test]
fn probes_and_their_arguments() {
    let text = fs::read_to_string(paths::root().join("probes.d")).unwrap();
    let code = text.split("/*").map(|part| part.rsplit("*/").next().unwrap()).collect::<String>();
    let arguments = code.split("probe ").skip(1).flat_map(|probe| {
        let (name, rest) = probe.split_once('(').unwrap();
        let arguments = rest.split_once(')').unwrap().0.split(',').enumerate();
        arguments.map(move |(index, argument)| {
            let words = Vec::from_iter(argument.split_whitespace()).join(" ");
            format!("{} arg{index} {words}", name.replace("__", "-"))
        })
    });
    assert_released("probe", arguments);
}

#[test]
fn commands_flags_and_their_values() {
    let mut found = Vec::new();
    for command in harness::commands() {
        found.push(command.clone());
        let text = vmtrace().args([&command, "--help"]).run().success().stdout;
        // Each option has a line that begins with its names, and the lines up to the next are its own.
        let starts = |line: &str| line.starts_with("  -") || line.starts_with("      --");
        let lines = Vec::from_iter(text.lines());
        for option in lines.chunk_by(|_, next| !starts(next)).filter(|lines| starts(lines[0])) {
            let names = option[0].split_whitespace().take_while(|word| word.starts_with('-'));
            let names = Vec::from_iter(names.map(|name| name.trim_end_matches(',')));
            found.extend(names.iter().map(|name| format!("{command} {name}")));
            let prose =
                Vec::from_iter(option.iter().flat_map(|line| line.split_whitespace())).join(" ");
            let inline = prose
                .split_once("[possible values: ")
                .map(|(_, rest)| rest.split(']').next().unwrap());
            let bulleted =
                option.iter().filter_map(|line| line.trim().strip_prefix("- ")?.split(':').next());
            let values = inline.into_iter().flat_map(|list| list.split(", ")).chain(bulleted);
            found
                .extend(values.map(|value| format!("{command} {} {value}", names.last().unwrap())));
        }
    }
    found.retain(|line| !line.ends_with(" -h") && !line.ends_with(" --help"));
    assert_released("command", found);
}

#[test]
fn scripts_and_lua_modules() {
    let scripts = fs::read_dir(paths::root().join("scripts")).unwrap();
    assert_released(
        "script",
        scripts.map(|entry| entry.unwrap().file_name().into_string().unwrap()),
    );
    let names = run_lua(
        "for _, module in ipairs { 'process', 'trace' } do
            for name in pairs(require(module)) do print(module .. '.' .. name) end
        end",
    );
    assert_released("lua", names.success().stdout.lines().map(String::from));
}

/// The path of each field, such as `rows[].count`.
fn fields(value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| fields(item, &format!("{path}[]"), found))
        }
        Value::Object(object) => {
            for (key, value) in object {
                let path = format!("{path}.{key}");
                fields(value, &path, found);
                found.push(path);
            }
        }
        _ => {}
    }
}

/// Gives every list of every report an entry.
const WORKLOAD: &str = "local process = require 'process'
    local function work(n)
        for _ = 1, n do end
        return n
    end
    local function never() end local function nap(n) process.sleep(n) end
    local peer = process.spawn(function() process.receive() process.sleep(1000) end)
    gate() pcall(error) nap(0.01)
    for _ = 1, 20 do work(3e6) coroutine.wrap(work)(1) collectgarbage() end
    process.send(peer, 1) process.send(peer, 2) string.rep('x', 1e7) process.sleep(0.2)
    gate()";

#[test]
fn json_fields_and_metrics() {
    require!(Need::Bpf);
    let commands: [(&str, &[&str]); 15] = [
        ("profile", &["profile", "--lines", "--hz", "997"]),
        ("profile-alloc", &["profile", "--alloc"]),
        ("latency", &["latency"]),
        ("latency", &["latency", "--of", "gc"]),
        ("latency", &["latency", "--of", "coroutines"]),
        ("latency", &["latency", "--of", "messages"]),
        ("latency", &["latency", "--of", "sched"]),
        ("profile", &["profile", "--wall", "--hz", "997"]),
        ("account", &["account"]),
        ("top", &["top", "-i", "1000"]),
        ("log", &["log", "main.lua:4", "n"]),
        ("log-hist", &["log", "--hist", "main.lua:4", "n"]),
        ("count", &["count", "main.lua:4"]),
        ("span", &["span", "main.lua:4", "main.lua:9"]),
        ("coverage", &["coverage"]),
    ];
    let of_single_events: [(&str, &[&str]); 6] = [
        ("latency", &["latency", "-f", "work", "--by", "n"]),
        ("count", &["count", "main.lua:4", "--by", "n"]),
        ("span", &["span", "main.lua:4", "main.lua:9", "--by", "n"]),
        ("errors", &["errors"]),
        (
            "slow",
            &["slow", "-f", "nap", "-f", "gate", "--over", "1ms", "--show", "n", "--show", "n()"],
        ),
        ("timeline", &["timeline", "-f", "nap", "-o", "-"]),
    ];
    let (mut found, mut page, scratch) = (Vec::new(), String::new(), Scratch::new());
    for commands in [&commands[..], &of_single_events].concat().chunks(7) {
        let mut target = Target::start(WORKLOAD);
        let pid = target.pid();
        let attach = |command: &[&str]| {
            let format = if command[0] == "timeline" { &[][..] } else { &["--format", "json"] };
            Vmtrace::attach(&[command, format].concat(), pid)
        };
        let tracers = Vec::from_iter(commands.iter().map(|(_, command)| attach(command)));
        page += &crate::serve::page_after(pid, || target.advance());
        for name in ["stacks", "list", "heap"] {
            let mut command = vmtrace();
            command.args([name, "--format", "json", "-p", &pid.to_string()]);
            fields(&command.run().success().json(), name, &mut found);
        }
        for ((name, _), tracer) in commands.iter().zip(tracers) {
            let output = tracer.interrupt();
            let documents =
                if *name == "timeline" { vec![output.json()] } else { output.json_lines() };
            documents.iter().for_each(|document| fields(document, name, &mut found));
            if ["profile", "latency"].contains(name) {
                let report = scratch.write("report.json", documents[0].to_string());
                let mut diff = vmtrace();
                diff.args(["diff", "--format", "json"]).args([&report, &report]);
                fields(&diff.run().success().json(), "diff", &mut found);
            }
        }
    }
    // These keys are the states that happened to occur.
    found.retain(|path| !path.starts_with("profile.states."));
    // The arguments of a slice are for people, and depend on what happened.
    found.retain(|path| !path.starts_with("timeline.traceEvents[].args."));
    assert_released("json", found);
    assert_released(
        "metric",
        page.lines().filter_map(|line| Some(line.strip_prefix("# TYPE ")?.to_owned())),
    );
}

/// The provider's interface for interpreters. That this compiles is the test.
#[allow(dead_code)]
fn rust_items(
    function: &vmtrace_provider::Function,
    stack: &mut vmtrace_provider::Stack,
    process: &mut vmtrace_provider::Process,
) {
    use vmtrace_provider::layout::GcKind;
    use vmtrace_provider::{Ending, Exit, Function, Interest, Runtime, Stack, Switch, Unscheduled};

    vmtrace_provider::init(Runtime::new("demo").with_sizes(16, 4));
    let _: unsafe fn(&vmtrace_provider::Allocator) = vmtrace_provider::Allocator::announce;
    vmtrace_provider::stacks_on_signal();
    let _: (u32, u64) = (vmtrace_provider::poll(), vmtrace_provider::now());
    let _: bool = vmtrace_provider::enabled(Interest::CALLS) && function.is_traced();
    let _ = (Function::new(b"name", b"file", 1, [1].into()), Stack::new(1));
    stack.call(function);
    stack.at(0);
    stack.leave(Ending::Return);
    let _: bool = process.enter(1, 1, function) && process.tail_call(1, 1);
    process.leave(1, 1, Ending::Error);
    process.coroutine_create(2, 1, function);
    process.coroutine_switch(1, 2, Switch::Resume, Some(function));
    process.gc_start(GcKind::Full, 0);
    process.gc_done(GcKind::Full, 0);
    process.spawned(1, function);
    process.schedule(1);
    process.message_receive(process.status().message_send(1, 0, 1), 1, 0);
    process.unschedule(Unscheduled::Receive);
    process.exit(Exit::Normal, b"", 0);
}
