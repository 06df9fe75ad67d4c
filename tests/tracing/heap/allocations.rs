//! `vmtrace profile --alloc` and `--live`, on programs whose allocations are known.

use std::collections::BTreeMap;
use std::process::Command;

use harness::{Host, Library, Need, Run, Scratch, Target, Vmtrace, items, paths, require, vmtrace};
use serde_json::Value;

use super::{assert_within, number};

/// `measured(f)` calls `f` in a loop, and adds what that allocates to the figure that is printed for
/// it. The collector runs only between such loops.
const MEASURED: &str = "local totals = {} collectgarbage 'stop' \
    local function measured(name, count, f) \
        local before = collectgarbage 'count' for i = 1, count do f(i) end \
        totals[name] = (totals[name] or 0) + (collectgarbage 'count' - before) * 1024 \
        collectgarbage() \
    end ";

/// The bytes of each innermost line of Lua and type, as `LINE TYPE`.
fn by_line(report: &Value) -> BTreeMap<String, f64> {
    let mut lines = BTreeMap::new();
    for stack in items(&report["stacks"]) {
        let frame = |index: &Value| &report["frames"][number(index) as usize];
        let frames = Vec::from_iter(items(&stack["frames"]).iter().map(frame));
        let line = frames.iter().rfind(|frame| frame["file"] == "main.lua");
        let (line, kind) = (line.map_or(0.0, |frame| number(&frame["line"])), &stack["type"]);
        *lines.entry(format!("{line} {}", kind.as_str().unwrap())).or_default() +=
            number(&stack["bytes"]);
    }
    lines
}

#[test]
fn planted_shares_read_within_three_points_at_their_lines() {
    require!(Need::Bpf);
    // In each function, the line before the one that allocates saves another pc.
    let mut target = Target::start(&format!(
        "{MEASURED} local long, key = ('abcdefghij'):rep(30), 'k' local function pass() end
        local function tables(i) pass()
            return {{ i, i }} end
        local function closures(i) pass()
            return function() return i end end
        local function frameless(i) pass()
            local text = long:sub(2) return text end
        local function large() pass()
            return long:rep(100) .. '' end
        local function stores() local t = {{}} pass()
            for i = 1, 256 do t[i] = i end end
        local function hashes() local t = {{}} pass()
            for i = 1, 128 do t[-i] = i end end
        local function inserts() local t = {{}} pass()
            for i = 1, 64 do table.insert(t, i) end end
        local function threads() pass()
            return coroutine.create(pass) end
        gate()
        repeat
            measured('3 table', 40000, tables) measured('5 function', 20000, closures)
            measured('7 string', 4000, frameless) measured('9 string', 50, large)
            measured('11 table', 600, stores) measured('13 table', 300, hashes)
            measured('15 table', 1000, inserts) measured('17 thread', 1500, threads)
        until os.clock() > 2
        for name, bytes in pairs(totals) do print(name .. ' ' .. bytes) end io.flush()
        gate()"
    ));
    let tracer = Vmtrace::attach(&["profile", "--alloc", "--format", "json"], target.pid());
    target.advance();
    let (report, printed) = (tracer.interrupt().json(), target.stdout());
    let planted = printed.lines().map(|line| line.rsplit_once(' ').unwrap());
    let planted =
        Vec::from_iter(planted.map(|(name, bytes)| (name, bytes.parse::<f64>().unwrap())));
    let (all, total) = (planted.iter().map(|it| it.1).sum::<f64>(), number(&report["total_bytes"]));
    assert_within(8.0, total, all);
    let found = by_line(&report);
    for (name, bytes) in planted {
        let share = found.get(name).unwrap_or(&0.0) / total;
        assert!((share - bytes / all).abs() < 0.03, "{name} is {bytes} of {all}: {found:#?}");
    }
}

/// Line 2 leaks, and line 3 makes a hundred times as much, half of which lives for a while.
const LEAK: &str = "local cache, window = {}, {}
    local function remember(id) cache[id] = ('x'):rep(2000) .. id end
    local function churn() for i = 1, 50 do window[i] = ('y'):rep(2000) .. i end end
    for id = 1, 40000 do remember(id) churn() end";

#[test]
fn the_leak_comes_first_among_what_lives_and_the_garbage_among_what_is_allocated() {
    require!(Need::Bpf);
    for collector in ["generational", "incremental"] {
        let report =
            Vmtrace::json(&["profile", "--live"], &format!("collectgarbage '{collector}' {LEAK}"));
        let lines = by_line(&report);
        assert!((10e6..200e6).contains(&lines["2 string"]), "80 MB leak: {lines:#?}");
        assert!(lines["2 string"] > 0.7 * number(&report["total_bytes"]), "{lines:#?}");
    }
    let report = Vmtrace::json(&["profile", "--alloc"], LEAK);
    assert!(by_line(&report)["3 string"] > 0.95 * number(&report["total_bytes"]), "{report:#}");
    let rows = items(&report["rows"]);
    assert_eq!(
        rows.iter().map(|row| number(&row["self_bytes"])).sum::<f64>(),
        report["total_bytes"]
    );
}

#[test]
fn what_is_uncollected_outgrown_or_replaced_is_not_alive() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "gate() local list, set, again = {}, {}, {}
        for i = 1, 4000000 do list[i] = i end
        for i = 1, 1 << 20 do set[-i] = i end
        for i = 1, 1 << 20 do set[-i] = nil end for i = 1, 20000 do set['k' .. i] = 1 end
        for i = 1, 500000 do again[i] = {} end again = {} collectgarbage()
        for i = 1, 500000 do again[i] = {} end collectgarbage 'stop'
        for i = 1, 1000000 do local _ = {} end
        gate()",
    );
    let tracer = Vmtrace::attach(&["profile", "--live", "--format", "json"], target.pid());
    target.advance();
    let report = tracer.interrupt().json();
    let lines = by_line(&report);
    assert_within(20.0, lines["2 table"], 64e6);
    // These 32 MB may rest on only eight samples, as a busy machine makes the gaps 4 MB long.
    assert!((4e6..80e6).contains(&lines["6 table"]), "{lines:#?}");
    assert!(
        lines["2 table"] + lines["6 table"] > 0.8 * number(&report["total_bytes"]),
        "{lines:#?}"
    );
    target.succeed();
}

#[test]
fn every_process_is_sampled_and_one_that_has_ended_holds_nothing() {
    require!(Need::Bpf);
    let source = "local process = require 'process'
        process.join(process.spawn(function() local t = {} for i = 1, 300 do t[i] = ('x'):rep(100000) end end))
        process.spawn(function() local t = {} for i = 1, 300 do t[i] = ('x'):rep(100000) end process.send(1, 1) process.receive() end)
        process.receive() os.exit(0)";
    let lines = |flag| by_line(&Vmtrace::json(&["profile", flag], source));
    let (allocated, live) = (lines("--alloc"), lines("--live"));
    assert!(allocated["2 string"] > 1e7 && live["3 string"] > 1e7, "{allocated:#?} {live:#?}");
    assert!(!live.contains_key("2 string"), "{live:#?}");
}

#[test]
fn a_host_is_sampled_and_seen_as_it_closes_its_states() {
    require!(Need::Bpf);
    let (host, tracer) = (Host::build("traced"), paths::binary("vmtrace"));
    let tracer =
        [tracer.to_str().unwrap(), "profile", "--live", "--format", "json", "-o", "-", "--"];
    let report =
        harness::under(&tracer, &host.command(Library::Ours, &["closes"])).run().success().json();
    assert_within(10.0, number(&report["total_bytes"]), 3e6);
}

fn write_report(scratch: &Scratch, flag: &str, format: &str) -> String {
    let (main, report) = (scratch.write("main.lua", LEAK), scratch.path().join(format));
    let mut command = vmtrace();
    command.args(["profile", flag, "--format", format, "-o"]).arg(&report);
    command.arg("--").arg(paths::binary("vmlua")).arg(main).run().success();
    report.display().to_string()
}

#[test]
fn pprof_has_the_four_sample_types_of_go() {
    require!(Need::Bpf, Need::Program("go"));
    let scratch = Scratch::new();
    let report = write_report(&scratch, "--alloc", "pprof");
    let top = |options: &[&str]| {
        let mut go = Command::new("go");
        go.args(["tool", "pprof", "-top", "-cum", "-lines"]).args(options).arg(&report);
        go.env("HOME", scratch.path()).run().success()
    };
    top(&[]).stdout_has("Type: alloc_space");
    for (index, function, line) in [
        ("alloc_objects", "churn", 3),
        ("alloc_space", "churn", 3),
        ("inuse_objects", "remember", 2),
        ("inuse_space", "remember", 2),
    ] {
        let top = top(&["-sample_index", index]).stdout_has(&format!("Type: {index}"));
        let is_ours = |row: &&str| row.contains("churn") || row.contains("remember");
        let first = top.stdout.lines().find(is_ours).unwrap();
        assert!(first.contains(function) && first.ends_with(&format!("main.lua:{line}")), "{top}");
    }
}

#[test]
fn the_other_formats_count_bytes() {
    require!(Need::Bpf, Need::Program("chromium"));
    let scratch = Scratch::new();
    let read =
        |flag, format| std::fs::read_to_string(write_report(&scratch, flag, format)).unwrap();
    let text = read("--live", "text");
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    let first = text.lines().skip_while(|line| !line.starts_with("LINE")).nth(1).unwrap();
    assert!(first.starts_with("remember main.lua:2") && first.contains("string"), "{text}");

    let folded = read("--alloc", "folded");
    let stacks = folded.lines().filter_map(|line| line.rsplit_once(";[string] "));
    let bytes: f64 = stacks.map(|(_, bytes)| bytes.parse::<f64>().unwrap()).sum();
    assert_within(15.0, bytes, 2.0 * 51.0 * 40000.0 * 2020.0);

    let speedscope: Value = serde_json::from_str(&read("--alloc", "speedscope")).unwrap();
    assert_eq!(speedscope["profiles"][0]["unit"], "bytes");
    assert_within(20.0, number(&speedscope["profiles"][0]["endValue"]), bytes);

    let graph = scratch.write("graph.svg", read("--alloc", "svg"));
    let page = crate::profile_formats::browse(&scratch, &graph, "?s=churn");
    let matched = page.rsplit_once(">Matched: ").expect("a search").1;
    assert_within(3.0, matched.split('%').next().unwrap().parse().unwrap(), 98.0);
}

#[test]
fn an_empty_profile_says_why_and_other_flags_are_refused() {
    require!(Need::Bpf);
    let target = Target::start("gate()");
    let idle = Vmtrace::attach(&["profile", "--alloc", "-d", "0.1"], target.pid()).finish();
    idle.stdout_has("No samples").stdout_has("was blocked or stopped");
    for other in ["--wall", "--live", "--native", "--hz=5"] {
        vmtrace().args(["profile", "--alloc", other, "--", "true"]).run().code(2);
    }
}
