//! `--by`, in `latency`, `count` and `span`.

use std::collections::BTreeMap;

use harness::{Need, Run, Target, Vmtrace, items, require, vmtrace};
use serde_json::{Value, json};

use super::{HOSTILE, assert_is_text, at, launch, with_main};

const EVENTS: &str = "
    local function fire_event(name, event, ...)
      local status = event.size > 1 and 'big' or 'small' --@start
      if name == 'save' then local stop = os.clock() + 0.002 repeat until os.clock() > stop end
      return status --@end
    end
    function run()
      for i = 1, 3001 do fire_event('click', {size = i % 2 + 1}, i % 2 == 0) end
      for _ = 1, 7 do fire_event('save', {size = 2.5}) end
    end
    if not gate then run() end";

/// The count of each key.
fn counts(report: &Value) -> Value {
    let count = |row: &Value| (row["key"].as_str().unwrap().to_owned(), row["count"].clone());
    let counts = BTreeMap::from_iter(items(&report["rows"]).iter().map(count));
    assert_eq!(counts.len(), items(&report["rows"]).len(), "{report}");
    json!(counts)
}

#[test]
fn latency_has_a_histogram_for_each_value() {
    require!(Need::Bpf);
    let mut target = Target::start(&format!("{EVENTS} gate() run()"));
    let attach = |by| {
        Vmtrace::attach(
            &["latency", "-f", "fire_event", "--by", by, "--format", "json"],
            target.pid(),
        )
    };
    let tracers = ["name", "event.size", "#name, ...", "event"].map(attach);
    let plain = Vmtrace::attach(&["latency", "--format", "json"], target.pid());
    target.succeed();
    let [name, size, list, table] = tracers.map(|tracer| tracer.finish().json());
    assert_eq!(counts(&name), json!({"click": 3001, "save": 7}));
    assert_eq!(counts(&size), json!({"1": 1500, "2": 1501, "2.5": 7}));
    assert_eq!(counts(&list), json!({"5, true": 1500, "5, false": 1501, "4": 7}));
    assert_eq!(counts(&table), json!({"{size = 1}": 1500, "{size = 2}": 1501, "{size = 2.5}": 7}));
    for row in items(&name["rows"]) {
        assert_eq!(row["name"], "fire_event");
        assert_eq!(row["p50_ns"].as_u64() > Some(1_500_000), row["key"] == "save", "{row}");
    }
    assert_eq!(harness::row(&plain.finish().json(), "fire_event")["count"], 3008);
}

#[test]
fn count_and_span_have_a_row_for_each_value() {
    require!(Need::Bpf);
    let (start, end) = (at(EVENTS, "start"), at(EVENTS, "end"));
    let by = |arguments: &[&str]| counts(&Vmtrace::json(arguments, EVENTS));
    assert_eq!(
        by(&["count", &end, "--by", "status", "--if", "name ~= 'save'"]),
        json!({"big": 1501, "small": 1500})
    );
    assert_eq!(by(&["span", &start, &end, "--by", "name"]), json!({"click": 3001, "save": 7}));
    assert_eq!(
        by(&["span", &start, &end, "--end-by", "status"]),
        json!({"big": 1508, "small": 1500})
    );
}

#[test]
fn keys_are_bounded_and_shared_by_all_processes() {
    require!(Need::Bpf);
    let source = "local process = require 'process'
        local function f(id) end
        f('other')
        local function work() for id = 1, 50000 do f(id) end end
        for _, pid in ipairs {process.spawn(work), process.spawn(work)} do process.join(pid) end";
    let report = Vmtrace::json(&["latency", "-f", "f", "--by", "id", "--max-keys", "3"], source);
    let rows = items(&report["rows"]).iter();
    let mut rows = Vec::from_iter(
        rows.map(|row| format!("{} {} {}", row["key_kind"], row["key"], row["count"])),
    );
    rows.sort();
    assert_eq!(
        rows,
        [
            r#""other" "other" 99996"#,
            r#""value" "1" 2"#,
            r#""value" "2" 2"#,
            r#""value" "other" 1"#
        ]
    );
    assert!(report["notes"].to_string().contains("--max-keys"), "{report}");
}

#[test]
fn natives_and_nested_calls_have_keys() {
    require!(Need::Bpf);
    let source = "local function f(n) if n > 0 then return f(n - 1) end end
        for _ = 1, 5 do f(99) math.abs(-1) end";
    assert_eq!(
        counts(&Vmtrace::json(&["latency", "-f", "math.abs", "--by", "..."], source)),
        json!({"-1": 5})
    );
    let report = Vmtrace::json(&["latency", "-f", "f", "--by", "n % 2"], source);
    assert_eq!(counts(&report), json!({"0": 250, "1": 250}));
}

#[test]
fn the_garbage_of_keys_is_collected() {
    require!(Need::Bpf);
    let source = "local function f(n) end
        for n = 1, 2e4 do f(n) end
        assert(collectgarbage('count') < 10000)";
    let report = Vmtrace::json(&["latency", "-f", "f", "--by", "#('x'):rep(2000)"], source);
    assert_eq!(counts(&report), json!({"2000": 20000}));
}

#[test]
fn a_failure_has_a_row_and_keys_stay_text() {
    require!(Need::Bpf);
    let source =
        format!("local function f(event)\n return\n end\n f({{name = {HOSTILE}}}) f() f()");
    for command in [&["latency", "-f", "f"][..], &["count", "main.lua:2"]] {
        let command = [command, &["--by", "event.name"]].concat();
        assert_eq!(
            counts(&Vmtrace::json(&command, &source)),
            json!({"\x1b[2J\\xff\"}\n": 1, "failed": 2})
        );
        let report = Vmtrace::report(&command, &source);
        assert_is_text(&report);
        assert!(
            report.contains("(failed) has the 2") && report.contains("(local 'event')"),
            "{report}"
        );
    }
    launch(&with_main(&source), &["latency", "-f", "f", "--by", "a +"])
        .code(125)
        .stderr_has("not a Lua expression");
    vmtrace().args(["latency", "--by", "a", "-p", "1"]).run().code(2).stderr_has("needs -f");
}
