//! Trace points: `vmtrace log`, `count`, `span` and `coverage`.

mod coverage;
mod errors;
mod expressions;
mod keys;
mod lifetime;
mod lines;
mod log;
mod mistakes;
mod slow;
mod span;

use harness::{Output, Run, Scratch, Target, items, paths, vmlua, vmtrace};
use serde_json::Value;

/// The number of the line that ends in `--@mark`.
fn line_of(source: &str, mark: &str) -> u64 {
    let found = source.lines().position(|line| line.ends_with(&format!("--@{mark}")));
    found.expect("the mark is in the source") as u64 + 1
}

/// The `FILE:LINE` of that line in `main.lua`.
fn at(source: &str, mark: &str) -> String {
    format!("main.lua:{}", line_of(source, mark))
}

/// Runs `vmtrace ARGUMENTS -o report -- vmlua main.lua` in a folder.
fn launch(scratch: &Scratch, arguments: &[&str]) -> Output {
    let mut command = vmtrace();
    command.current_dir(scratch.path()).args(arguments).args(["-o", "report", "--"]);
    command.arg(paths::binary("vmlua")).arg("main.lua").run()
}

/// The same with `--format json`, which must succeed; one value for each line of the report.
fn launch_json(scratch: &Scratch, arguments: &[&str]) -> Vec<Value> {
    launch(scratch, &[arguments, &["--format", "json"]].concat()).success();
    scratch.read("report").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn with_main(source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("main.lua", source);
    scratch
}

fn numbers(list: &Value) -> Vec<u64> {
    items(list).iter().map(|number| number.as_u64().unwrap()).collect()
}

/// Of a report of `count`.
fn counts(report: &Value) -> Vec<u64> {
    items(&report["rows"]).iter().map(|row| row["count"].as_u64().unwrap()).collect()
}

/// A Lua string that tries to steer a terminal, and to end a JSON string.
const HOSTILE: &str = r#""\27[2J\255\"}\n""#;

/// Asserts that a text report fits the terminal, and shows [`HOSTILE`] as text.
#[track_caller]
fn assert_is_text(report: &str) {
    let fits = |line: &str| line.chars().count() <= 80 && !line.contains(char::is_control);
    assert!(report.lines().all(fits) && report.contains(r#"\x1b[2J\xff"}\x0a"#), "{report}");
}

/// A program whose VM withholds its values from tracers.
fn withholding(source: &str) -> Target {
    let mut lua = vmlua();
    lua.env("VMLUA_TRACE_EXPRESSIONS", "off");
    Target::start_with(lua, source)
}
