//! `vmtrace errors`.

use harness::{Need, Vmtrace, items, require};
use serde_json::{Value, json};

use super::{HOSTILE, assert_is_text, launch, line_of, with_main, withholding};

/// The rows of the line that has this mark.
fn rows_at<'a>(report: &'a Value, source: &str, mark: &str) -> Vec<&'a Value> {
    let is_there = |row: &&Value| row["file"] == "main.lua" && row["line"] == line_of(source, mark);
    items(&report["rows"]).iter().filter(is_there).collect()
}

#[test]
fn a_million_messages_that_pcall_swallows_are_one_exact_row() {
    require!(Need::Bpf);
    let source = "
        local function query(id)
          error('no row ' .. id) --@raise
        end
        local function serve()
          for id = 1, 1000003 do pcall(query, id) end --@catch
        end
        serve()";
    let report = Vmtrace::json(&["errors"], source);
    let [row] = items(&report["rows"]) else { panic!("{report}") };
    let (raise, catch) = (line_of(source, "raise"), line_of(source, "catch"));
    assert_eq!([&row["count"], &row["line"], &report["lost"]], [1_000_003, raise, 0]);
    assert_eq!((&row["caught"], &row["message"]), (&json!(true), &json!("main.lua:3: no row 1")));
    assert_eq!(row["catcher"], json!({"name": "pcall", "file": "main.lua", "line": catch}));
    let names = Vec::from_iter(items(&row["frames"]).iter().map(|frame| &frame["name"]));
    assert_eq!(names[..5], ["error", "query", "pcall", "serve", "<main>"]);
}

#[test]
fn each_error_is_counted_once_with_what_caught_it() {
    require!(Need::Bpf);
    let source = "
        local process = require 'process'
        local function table_value() error({code = 503}) end --@table
        local function object() error(setmetatable({}, {__tostring = function() return 'shown' end})) end --@object
        local function fault() return nil + 1 end --@fault
        local function wrapped() error('wrapped') end --@wrapped
        local function finalizer() error('finalizer') end --@finalizer
        local function crash() error('crash') end --@crash
        local function overflow() return 1 + overflow() end --@overflow
        for _ = 1, 3 do
          pcall(table_value) xpcall(object, tostring) coroutine.resume(coroutine.create(fault))
          pcall(coroutine.wrap(function() coroutine.wrap(wrapped)() end))
          setmetatable({}, {__gc = finalizer}) collectgarbage()
          process.join(process.spawn(crash))
        end
        pcall(overflow)
        fault()";
    let scratch = with_main(source);
    launch(&scratch, &["errors", "--format", "json"]).code(1);
    let report: Value = serde_json::from_str(&scratch.read("report")).unwrap();
    let outline = |mark| {
        let rows = rows_at(&report, source, mark).into_iter();
        Value::from_iter(
            rows.map(|row| json!([row["count"], row["caught"], row["catcher"]["name"]])),
        )
    };
    assert_eq!(outline("table"), json!([[3, true, "pcall"]]));
    assert_eq!(outline("object"), json!([[3, true, "xpcall"]]));
    assert_eq!(outline("fault"), json!([[1, false, null], [3, true, "coroutine.resume"]]));
    assert_eq!(outline("wrapped"), json!([[3, true, "pcall"]]));
    assert_eq!(outline("finalizer"), json!([[3, true, "the collector"]]));
    assert_eq!(outline("crash"), json!([[3, false, null]]));
    assert_eq!([&report["count"], &report["uncaught"]], [20, 4], "{report:#}");
    assert_eq!(rows_at(&report, source, "table")[0]["message"], "{code = 503}");
    assert_eq!(rows_at(&report, source, "object")[0]["message"], "shown");
    assert_eq!(rows_at(&report, source, "wrapped")[0]["frames"][1]["name"], "wrapped");
    assert!(rows_at(&report, source, "overflow")[0]["omitted_frames"].as_u64() > Some(10_000));
}

#[test]
fn lines_past_the_limit_share_a_row() {
    require!(Need::Bpf);
    let source = "for i = 1, 50 do pcall(load('error()', '=chunk' .. i)) end";
    let report = Vmtrace::json(&["errors", "--max-rows", "3"], source);
    let rows =
        Vec::from_iter(items(&report["rows"]).iter().map(|row| json!([row["file"], row["count"]])));
    assert_eq!(json!(rows), json!([["", 47], ["chunk1", 1], ["chunk2", 1], ["chunk3", 1]]));
    assert!(report["notes"][0].as_str().unwrap().contains("--max-rows"), "{report}");
}

#[test]
fn messages_stay_text_and_an_empty_report_says_why() {
    require!(Need::Bpf);
    let source = format!("pcall(error, {HOSTILE}) \n pcall(error, ('long '):rep(9999))");
    assert_is_text(&Vmtrace::report(&["errors"], &source));
    assert_eq!(Vmtrace::json(&["errors"], &source)["rows"][0]["message"], "\x1b[2J\\xff\"}\n");
    assert!(Vmtrace::report(&["errors"], "io.open('none')").contains("No error was raised"));
}

#[test]
fn a_vm_that_withholds_values_shows_no_message() {
    require!(Need::Bpf);
    let mut target = withholding("gate() pcall(error, 'secret')");
    let tracer = Vmtrace::attach(&["errors"], target.pid());
    target.succeed();
    let output = tracer.finish().stdout_has("pcall main.lua:1").stdout_has("shows no values");
    assert!(!output.stdout.contains("secret"), "{output}");
}
