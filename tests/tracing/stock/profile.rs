//! What `profile` and `top` find in an interpreter. Shares are of CPU time.

use harness::{Need, Run, Scratch, Stock, Vmtrace, items, require, row, vmtrace};
use serde_json::Value;

use super::{report, start};
use crate::profile::{
    PRELUDE, SWITCHING, assert_nothing_vanished, assert_only_possible_stacks, number, share,
};

on_each_interpreter!(
    seventy_twenty_ten_reads_true_across_coroutines,
    disjoint_coroutines_never_mix,
    collected_code_keeps_its_name,
    a_message_handler_is_sampled,
    wall_time_has_a_thread_that_was_blocked_already,
    top_shows_the_function_and_the_heap,
);

/// Profiles a program from its first line to its last.
pub fn profile(lua: Stock, hz: &str, source: &str) -> Value {
    let mut target = start(lua, &format!("gate() {PRELUDE}{source} gate()"));
    let tracer = Vmtrace::attach(&["profile", "--hz", hz, "--format", "json"], target.pid());
    target.advance();
    tracer.interrupt().json()
}

fn seventy_twenty_ten_reads_true_across_coroutines(lua: Stock) {
    let report = profile(
        lua,
        "4999",
        "local function a(n) while true do spin(7 * n) n = coroutine.yield() end end
        local function b(n) while true do spin(2 * n) n = coroutine.yield() end end
        local function c(n) while true do spin(n) n = coroutine.yield() end end
        local all = { coroutine.create(a), coroutine.create(b), coroutine.create(c) }
        repeating(1, function()
            local n = math.random(50000, 100000)
            for _, co in ipairs(all) do coroutine.resume(co, n) end
        end)",
    );
    for (name, line, planted) in [("a", 1, 70.0), ("b", 2, 20.0), ("c", 3, 10.0)] {
        let found = share(&report, name);
        assert!((found - planted).abs() <= 3.0, "{name} reads {found}");
        let row = row(&report, name);
        assert_eq!((&row["file"], &row["line"]), (&"main.lua".into(), &line.into()));
    }
    assert!(share(&report, "<main>") >= 99.0, "{report:#}");
    assert_nothing_vanished(&report);
}

fn disjoint_coroutines_never_mix(lua: Stock) {
    let report = profile(lua, "4999", &format!("{SWITCHING} repeating(0.5, switch)"));
    assert_only_possible_stacks(&report);
    assert_nothing_vanished(&report);
}

fn collected_code_keeps_its_name(lua: Stock) {
    let report = profile(
        lua,
        "4999",
        "local i = 0
        repeating(0.4, function()
            i = i + 1
            local body = ('local function f%d() for _ = 1, 1e5 do end end f%d()'):format(i, i);
            (loadstring or load)(body, '=chunk' .. i)()
            collectgarbage()
            if jit then jit.flush() end
        end)",
    );
    let rows = items(&report["rows"]);
    let chunk = |row: &Value| Some(row["file"].as_str()?.strip_prefix("chunk")?.to_owned());
    let loaded = Vec::from_iter(rows.iter().filter(|row| row["line"] == 1 && chunk(row).is_some()));
    assert!(loaded.len() > 100, "only {} were sampled", loaded.len());
    for row in loaded {
        assert_eq!(row["name"], format!("f{}", chunk(row).unwrap()));
    }
    assert!(!rows.iter().any(|row| row["name"].as_str().unwrap().contains("unknown")));
    assert_nothing_vanished(&report);
}

fn a_message_handler_is_sampled(lua: Stock) {
    let source = "local function handler() repeating(0.1, function() spin(1e5) end) end xpcall(error, handler)";
    let report = profile(lua, "1999", source);
    assert!(share(&report, "handler") > 95.0 && share(&report, "xpcall") > 95.0, "{report:#}");
}

fn wall_time_has_a_thread_that_was_blocked_already(lua: Stock) {
    let mut target = start(
        lua,
        "local function early() gate() end
        local function late() gate() end
        coroutine.wrap(function() early() late() end)()",
    );
    let tracer = Vmtrace::attach(&["profile", "--wall", "--format", "json"], target.pid());
    let nap = std::time::Duration::from_millis(200);
    std::thread::sleep(nap);
    target.advance();
    std::thread::sleep(nap);
    let report = tracer.interrupt().json();
    for name in ["early", "late"] {
        assert!(number(&row(&report, name)["total_ns"]) >= 190e6, "{report:#}");
    }
    let covered = number(&report["total_ns"]) / number(&report["duration_ns"]);
    assert!((0.95..1.05).contains(&covered) && share(&report, "<main>") > 99.0, "{report:#}");
}

fn top_shows_the_function_and_the_heap(lua: Stock) {
    let mut target = start(
        lua,
        "local kept = {} for i = 1, 1e5 do kept[i] = {} end collectgarbage() print((collectgarbage 'count')) io.flush()
        local function crunch() gate() while kept do end end
        crunch()",
    );
    target.open_gate();
    let page = report(&["top", "-i", "100", "-d", "0.5"], target.pid());
    let [process] = items(&page["processes"]) else { panic!("{page:#}") };
    assert_eq!(page["functions"][0]["name"], "crunch");
    assert!(process["state"] == "running" && number(&process["cpu_ns"]) > 0.0, "{page:#}");
    let counted = 1024.0 * target.stdout().trim().parse::<f64>().unwrap();
    assert!((number(&process["heap_bytes"]) / counted - 1.0).abs() < 0.01, "{counted}: {page:#}");
}

#[test]
fn a_command_is_found_and_profiled() {
    require!(Need::Bpf, Need::Stock(Stock::Lua54));
    let scratch = Scratch::new();
    scratch
        .write("main.lua", format!("{PRELUDE} repeating(2, function() spin(1e5) end) os.exit(3)"));
    let mut command = vmtrace();
    command
        .current_dir(scratch.path())
        .args(["profile", "--hz", "997", "--format", "json", "-o", "report"]);
    command.args(["--", "lua5.4", "main.lua"]).run().code(3);
    let report: Value = serde_json::from_str(&scratch.read("report")).unwrap();
    assert!(share(&report, "spin") > 90.0, "{report:#}");
    let is_explained = report["notes"].to_string().contains("could not wait for vmtrace");
    assert!(is_explained || number(&report["cpu_ns"]) > 1.9e9, "{report:#}");
}
