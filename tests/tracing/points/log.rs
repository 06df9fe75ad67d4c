//! What `vmtrace log` prints.

use std::time::{SystemTime, UNIX_EPOCH};

use harness::{Need, Target, Vmtrace, require};
use serde_json::json;

use super::{at, items, launch, launch_json, line_of, with_main};

const ORDERS: &str = r#"
local currency, price = "EUR", "shadowed"
GREETING = "hello"
local function charge(order, ...)
  local price = order.cents / 100
  local note = currency
  return price, note --@return
end
coroutine.wrap(function()
  for id = 1, 6 do charge({id = id, cents = id * 150, tags = {"a", deep = {}}}, "x", id) end
end)()
"#;

#[test]
fn it_sees_locals_upvalues_globals_and_varargs() {
    require!(Need::Bpf);
    let expression = "order.id, ('%.2f'):format(price), currency:lower(), GREETING, math.max(3, order.id), order, ...";
    let arguments = ["log", &at(ORDERS, "return"), expression, "--if", "order.id % 3 == 2"];
    let lines = launch_json(&with_main(ORDERS), &arguments);
    let [second, fifth, summary] = &lines[..] else { panic!("{lines:?}") };
    let order = r#"{cents = 300, id = 2, tags = {"a", deep = {...}}}"#;
    assert_eq!(second["values"], json!(["2", "3.00", "eur", "hello", "3", order, "x", "2"]));
    assert_eq!(fifth["values"][4], "5");
    assert_eq!(
        [&fifth["file"], &fifth["line"]],
        [&json!("main.lua"), &json!(line_of(ORDERS, "return"))]
    );
    assert_eq!([&fifth["process"], &fifth["coroutine"]], [1, 2]);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    assert!(now.abs_diff(fifth["unix_ns"].as_u64().unwrap() / 1_000_000_000) < 600);
    assert_eq!(["hits", "shown", "filtered", "lost"].map(|field| &summary[field]), [6, 2, 4, 0]);
}

#[test]
fn a_line_appears_while_the_program_runs() {
    require!(Need::Bpf);
    let source = "local name = 'bell\\a \\27[2J \\xff'\ngate()\ngate() --@wait\n";
    let mut target = Target::start(source);
    let mut tracer = Vmtrace::attach(&["log", &at(source, "wait"), "name, -1"], target.pid());
    target.advance();
    tracer.wait_for_stdout("       1         1  bell\\x07 \\x1b[2J \\xff  -1\n");
    tracer.interrupt().stdout_has("TIME ").stdout_has(": 1, 1 shown.");
    target.succeed();
}

#[test]
fn what_the_rate_skips_is_counted() {
    require!(Need::Bpf);
    let source = "for i = 1, 50000 do\n  local _ = i --@body\nend";
    let lines = launch_json(&with_main(source), &["log", &at(source, "body"), "i", "--rate", "10"]);
    let (summary, events) = lines.split_last().unwrap();
    assert!((10..2000).contains(&events.len()), "{summary}");
    assert_eq!(events[9]["values"][0], "10");
    assert_eq!([&summary["shown"], &summary["skipped"]], [events.len(), 50000 - events.len()]);
}

#[test]
fn what_a_stopped_tracer_misses_is_counted() {
    require!(Need::Bpf);
    let source = "local text = ('x'):rep(5000) gate()\nfor i = 1, 5000 do\n  local _ = i --@body\nend gate()";
    let mut target = Target::start(source);
    let arguments = ["log", &at(source, "body"), "text", "--rate", "1000000", "--format", "json"];
    let mut tracer = Vmtrace::attach(&arguments, target.pid());
    tracer.signal(libc::SIGSTOP);
    let status = format!("/proc/{}/status", tracer.pid());
    tracer.wait_until("its stop", |_| {
        std::fs::read_to_string(&status).unwrap().contains("(stopped)")
    });
    target.advance();
    tracer.signal(libc::SIGCONT);
    target.succeed();
    let lines = tracer.finish().json_lines();
    let (summary, events) = lines.split_last().unwrap();
    assert_eq!(events[0]["values"][0], "x".repeat(2000) + "...");
    assert!(events.len() < 5000 && !items(&summary["notes"]).is_empty(), "{summary}");
    assert_eq!([&summary["hits"], &summary["lost"]], [5000, 5000 - events.len()]);
}

#[test]
fn a_histogram_takes_any_finite_number() {
    require!(Need::Bpf);
    let source = "local values = {-2.5, 0, 0.25, 7, 7, 7, 7, 1e6, 'text', 0/0}
        for i = 0, 9999 do\n  local _ = values[i % 10 + 1] --@body\nend";
    let scratch = with_main(source);
    let arguments = ["log", &at(source, "body"), "values[i % 10 + 1]", "--hist"];
    let report = launch_json(&scratch, &arguments).remove(0);
    assert_eq!(["hits", "count", "errors"].map(|field| &report[field]), [10000, 8000, 2000]);
    assert_eq!(["sum", "p50", "max"].map(|field| &report[field]), [1_000_025_750.0, 7.0, 1e6]);
    assert!(report["notes"][0].as_str().unwrap().contains("is a string"), "{report}");
    let buckets = items(&report["buckets"]);
    assert_eq!(buckets.len(), 5);
    for (bucket, (value, count)) in
        buckets.iter().zip([(-2.5, 1000), (0.0, 1000), (0.25, 1000), (7.0, 4000), (1e6, 1000)])
    {
        let range = bucket["low"].as_f64().unwrap()..=bucket["high"].as_f64().unwrap();
        assert!(range.contains(&value) && bucket["count"] == count, "{bucket}");
    }

    launch(&scratch, &arguments).success();
    let text = scratch.read("report");
    assert!(text.contains(" 4 .. 8 ") && text.lines().all(|line| line.len() <= 80), "{text}");
}
