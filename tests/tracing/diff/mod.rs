//! `vmtrace diff`. The first release wrote the reports in `first_release/`, from the two programs
//! there, each run as `app.lua`. Every later release must read them as they are.

use std::path::{Path, PathBuf};

use harness::{Need, Output, Run, Scratch, Vmtrace, items, paths, require, row, vmtrace};
use serde_json::Value;

use crate::profile::number;

pub fn stored(name: &str) -> PathBuf {
    paths::root().join("tests/tracing/diff/first_release").join(name)
}

pub fn diff(old: &Path, new: &Path, format: &str) -> Output {
    vmtrace().arg("diff").args([old, new]).args(["--format", format]).run()
}

fn stored_diff(kind: &str, format: &str) -> Output {
    let [old, new] = ["old", "new"].map(|age| stored(&format!("{kind}_{age}.json")));
    diff(&old, &new, format).success()
}

/// Each function of `app.lua` but the main one, as `NAME OLD_LINE>NEW_LINE`, in the report's order.
fn moves(report: &Value) -> Vec<String> {
    let functions = items(&report["rows"]).iter().filter(|row| row["line"] != 0);
    let name = |row: &Value| row["name"].as_str().unwrap().to_owned();
    functions.map(|row| format!("{} {}>{}", name(row), row["before_line"], row["line"])).collect()
}

#[test]
fn profiles_are_compared_by_share_across_moved_lines() {
    let report = stored_diff("profile", "json").json();
    assert_eq!(moves(&report), ["parse 1>3", "render 2>4", "<anonymous> 4>7", "<anonymous> 5>8"]);
    let parse = row(&report, "parse");
    assert_eq!(["before", "after"].map(|side| number(&parse[side]).round()), [19.0, 42.0]);
    assert_eq!([&parse["noise"], &row(&report, "os.clock")["noise"]], [false, true]);

    let text = stored_diff("profile", "text").stdout_has("+22.9").stdout_has("~-0.2").stdout;
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    let graph = stored_diff("profile", "svg").stdout;
    let fill = |title: &str| graph.split_once(title).unwrap().1.split("fill=").nth(1).unwrap();
    assert!(fill("<title>parse app.lua:3 (").starts_with("\"rgb(255,"), "growth is red");
    assert!(fill("<title>render app.lua:4 (").contains(",255)\""), "shrinking is blue");
    assert!(fill("<title>os.clock [C] (").starts_with("\"rgb(250,250,250)"), "noise is white");
}

#[test]
fn latencies_are_compared_by_mean_whatever_the_length_of_the_run() {
    let report = stored_diff("latency", "json").json();
    assert_eq!(moves(&report), ["parse 1>3", "render 2>4", "<anonymous> 4>7", "<anonymous> 5>8"]);
    let parse = &report["rows"][0];
    assert_eq!((number(&parse["after"]) / number(&parse["before"])).round(), 3.0);
    assert_eq!([&parse["noise"], &row(&report, "<main>")["noise"]], [false, true]);
    stored_diff("latency", "text").stdout_has("+182%");
    stored_diff("latency", "svg").stdout_has("<title>parse app.lua:3 (");

    let intervals = diff(&stored("intervals.json"), &stored("latency_new.json"), "json");
    assert_eq!(intervals.success().json()["before"]["observations"], 349);
}

#[test]
fn a_report_of_today_is_compared_with_one_of_the_first_release() {
    require!(Need::Bpf);
    let (scratch, source) = (Scratch::new(), include_str!("first_release/new.lua"));
    let source = format!("load({source:?}, '@release/2/app.lua')()");
    let today = Vmtrace::report(&["profile", "--hz", "997", "--format", "json"], &source);
    let today = scratch.write("today.json", today);
    let report = diff(&stored("profile_old.json"), &today, "json").success().json();
    assert_eq!(moves(&report)[0], "parse 1>3");
    let same = diff(&stored("profile_new.json"), &today, "json").success().json();
    let largest = &same["rows"][0];
    assert!((number(&largest["after"]) - number(&largest["before"])).abs() < 6.0, "{largest}");
}

#[test]
fn a_report_reads_the_same_however_it_was_saved() {
    let (scratch, original) = (Scratch::new(), stored("profile_new.json"));
    let document: Value = serde_json::from_slice(&std::fs::read(&original).unwrap()).unwrap();
    let text = format!("\u{feff}{document:#}\n\n").replace('\n', "\r\n");
    let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let expected = stored_diff("profile", "json").stdout;
    for bytes in [text.into_bytes(), wide] {
        let saved = scratch.write("saved.json", bytes);
        assert_eq!(diff(&stored("profile_old.json"), &saved, "json").success().stdout, expected);
    }
}

#[test]
fn other_kinds_and_damaged_files_are_refused_with_their_cause() {
    let (scratch, good) = (Scratch::new(), stored("profile_old.json"));
    for (other, command) in [("wall.json", "profile --wall"), ("latency_old.json", "latency")] {
        let refusal = diff(&good, &stored(other), "text").code(1).stderr_has("different things");
        refusal.stderr_has(&format!("{other} is from `vmtrace {command}"));
    }
    let text = std::fs::read_to_string(&good).unwrap();
    for (contents, cause) in [
        ("", "it is empty"),
        (&text[..text.len() / 2], "it is cut short"),
        ("CPU time: 3.15s", "it is not JSON"),
        (r#"{"schema": 1, "processes": []}"#, "not a report of profile or of latency"),
        (&text.replace(r#""schema":1"#, r#""schema":2"#), "needs a newer vmtrace"),
        (&text.replace("[6,2,5]", "[6,2,50]"), "an unlisted frame"),
        (&text.replace("self_ns", "s"), "missing field `self_ns`"),
        (&text.repeat(2), "2 profiles"),
    ] {
        let bad = scratch.write("bad.json", contents);
        diff(&good, &bad, "text").code(1).stderr_has("bad.json").stderr_has(cause);
    }
    diff(&good, Path::new("absent.json"), "text").code(1).stderr_has("cannot read absent.json");
}

#[test]
fn a_comparison_does_not_replace_one_of_its_reports() {
    let (scratch, text) = (Scratch::new(), std::fs::read_to_string(stored("profile_old.json")));
    let old = scratch.write("old.json", text.unwrap());
    let mut command = vmtrace();
    command.arg("diff").args([&old, &stored("profile_old.json")]).arg("-o").arg(&old);
    command.run().code(1).stderr_has("would be lost");
    diff(&old, &old, "text").success();
}
