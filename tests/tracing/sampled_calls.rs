//! `latency` and `serve` time only a sample of hot, short calls. Their counts stay exact, and they miss
//! no long call.

use harness::{Need, Program, Scratch, Target, Tracer, Vmtrace, items, require, row};
use serde_json::Value;

const JSON: &[&str] = &["latency", "--format", "json"];
const MS: u64 = 1_000_000;

fn number(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap_or_else(|| panic!("no number {field} in {row:#}"))
}

/// How many of a row's calls are in buckets that end above `ns`.
fn calls_over(row: &Value, ns: u64) -> u64 {
    let buckets = items(&row["buckets"]).iter().filter(|bucket| number(bucket, "high_ns") > ns);
    buckets.map(|bucket| number(bucket, "count")).sum()
}

/// The calls of the functions with this name in some reports, whose buckets must sum to their counts.
fn calls(reports: &[Value], name: &str) -> u64 {
    let rows = reports.iter().flat_map(|report| items(&report["rows"]));
    let count = |row: &Value| {
        assert_eq!(calls_over(row, 0), number(row, "count"), "{row:#}");
        assert!(number(row, "timed") <= number(row, "count"), "{row:#}");
        number(row, "count")
    };
    rows.filter(|row| row["name"] == name).map(count).sum()
}

#[test]
fn every_form_of_call_is_counted_exactly() {
    require!(Need::Bpf);
    let source = "local function plain(x) return x end
        local function variadic(...) return select('#', ...) end
        local function forward(x) return plain(x) end
        local function raise() error(0) end
        local function index() return 1 end
        local function less(a, b) return a < b end
        local function close() end
        local function produce() while true do coroutine.yield() end end
        local object, list = setmetatable({}, { __index = index, __close = close }), { 1, 2, 3 }
        local resume = coroutine.wrap(produce)
        for i = 1, 30011 do
            variadic(forward(i), object.absent, math.abs(i), ('x'):rep(2))
            pcall(raise) resume() table.sort({ 1, 2 }, less)
            for _ in ipairs(list) do end
            for _ in pairs(list) do end
            do local _ <close> = object end
        end";
    let sampled = [Vmtrace::json(&["latency"], source)];
    let exact = Vmtrace::json(&["latency", "--exact"], source);
    for row in items(&exact["rows"]) {
        assert_eq!((&row["timed"], &row["self_is_estimate"]), (&row["count"], &false.into()));
        let name = row["name"].as_str().unwrap();
        assert_eq!(calls(&sampled, name), calls(std::slice::from_ref(&exact), name), "{name}");
    }
    for name in ["plain", "variadic", "forward", "raise", "index", "close", "math.abs"] {
        assert_eq!(calls(&sampled, name), 30011, "{name}");
    }
    assert!(number(row(&sampled[0], "next"), "timed") < 60_000, "{:#}", sampled[0]);
}

/// Functions that call, tail-call, protect and yield at random, and print their own counts.
fn random_program(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut source = String::from("local f, n = {}, { 0, 0, 0, 0, 0, 0, 0, 0 }\n");
    for function in 1..=8 {
        source += &format!("function f.f{function}(fuel) n[{function}] = n[{function}] + 1\n");
        source += "if fuel <= 0 then return end\n";
        for _ in 0..2 {
            let call = format!("f.f{}, fuel - {}", random.u32(1..=8), random.u32(1..=3));
            source += &match random.u32(..12) {
                0 => format!("pcall({call})\n"),
                1 => format!("if fuel == 2 then pcall(coroutine.wrap(pcall), {call}) end\n"),
                2 => "if fuel == 1 then error() end\n".into(),
                3 => "if coroutine.isyieldable() then coroutine.yield() end\n".into(),
                4 => "if n[1] % 997 == 0 then for _ = 1, 30000 do end n[1] = n[1] + 1 lost = lost + 1 end\n".into(),
                5..=7 => format!("if fuel % 2 == 0 then return {}) end\n", call.replacen(", ", "(", 1)),
                _ => format!("{})\n", call.replacen(", ", "(", 1)),
            };
        }
        source += "end\n";
    }
    source
        + "lost = 0
        local function work() for i = 1, 24000 do pcall(f['f' .. i % 8 + 1], 7) end return true end
        gate()
        local resume = coroutine.wrap(work)
        repeat until resume()
        n[1] = n[1] - lost
        print(table.concat(n, ' ')) io.stdout:flush()
        gate()"
}

#[test]
fn random_programs_agree_with_their_own_counts() {
    require!(Need::Bpf);
    for seed in 1..=6 {
        let mut target = Target::start(&random_program(seed));
        let tracer = Vmtrace::attach(&[JSON, &["-i", "0.03"]].concat(), target.pid());
        target.advance();
        let reports = tracer.interrupt().json_lines();
        let counted =
            (1..=8).map(|function| calls(&reports, &format!("f.f{function}")).to_string());
        assert_eq!(Vec::from_iter(counted).join(" "), target.stdout().trim(), "seed {seed}");
    }
}

#[test]
fn counts_stay_exact_as_other_tracers_come_and_go() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let mut target = Target::start(
        "local function f() end
        for _ = 1, 5 do gate() for i = 1, 50021 do f() math.abs(i) end end gate()",
    );
    let pid = target.pid();
    let first = Vmtrace::attach(JSON, pid);
    target.advance();
    let second = Vmtrace::attach(&[JSON, &["-i", "0.05"]].concat(), pid);
    target.advance();
    let selective = Vmtrace::attach(&[JSON, &["-f", "f"]].concat(), pid);
    target.advance();
    let selected = selective.interrupt().json();
    assert_eq!(["count", "timed"].map(|field| number(row(&selected, "f"), field)), [50021; 2]);

    let program = r#"usdt:*:vm:function-entry /str(arg1) == "f"/ { @entries = count(); }"#;
    let outside = Tracer::Bpftrace.attach(Program::Text(program), pid);
    target.advance();
    outside.stop().stdout_has("@entries: 50021");
    target.advance();
    for (tracer, rounds) in [(first, 5), (second, 4)] {
        let reports = tracer.interrupt().json_lines();
        assert_eq!(["f", "math.abs"].map(|name| calls(&reports, name)), [rounds * 50021; 2]);
    }
}

#[test]
fn the_processes_of_a_vm_share_its_rows() {
    require!(Need::Bpf);
    let report = Vmtrace::json(
        &["latency"],
        "local process, all = require 'process', {}
        local function work() local function f() end for _ = 1, 20011 do f() end end
        for i = 1, 50 do all[i] = process.spawn(work) end
        for _, pid in ipairs(all) do process.join(pid) end",
    );
    assert_eq!(calls(&[report], "f"), 50 * 20011);
}

#[test]
fn one_slow_call_in_a_million_is_seen() {
    require!(Need::Bpf, Need::LuaModule("socket"));
    let report = Vmtrace::json(
        &["latency"],
        "local sleep = require('socket').sleep
        local function computes(n) for _ = 1, n do end end
        local function waits(is_slow) if is_slow then sleep(0.3) end end
        for i = 1, 1000000 do computes(i == 765432 and 3e8 // 1 or 0) waits(i == 876543) end",
    );
    for name in ["computes", "waits"] {
        let row = row(&report, name);
        assert!(number(row, "timed") < 500_000 && number(row, "max_ns") > 100 * MS, "{row:#}");
        // A busy machine makes more calls slow, but none may stand for a thousand others.
        assert!((1..20).contains(&calls_over(row, 100 * MS)), "{row:#}");
    }
}

/// None of these slow steps is followed by a call or a loop before its function returns.
#[test]
fn a_call_that_is_slow_in_one_step_is_seen() {
    require!(Need::Bpf);
    let source = "local long, emptied, growing = (' '):rep(3e7 // 1) .. '1', {}, {}
        for i = 1, 8000000 do emptied[i] = i end
        for i = 1, 8000000 do emptied[i] = nil end
        local function stores(i) growing[-i] = i end
        local function joins(text) local _ = text .. '0' end
        local function converts(text) local _ = tonumber(text) end
        local function searches(list) local _ = next(list) end
        collectgarbage 'stop'
        local short = { 1 }
        for i = 1, 1100000 do
            local is_slow = i % 300000 == 0
            stores(i) joins(is_slow and long or '1') converts(is_slow and long or '1')
            searches(is_slow and emptied or short)
        end";
    let report = Vmtrace::json(&["latency"], source);
    for name in ["stores", "joins", "converts", "searches"] {
        let row = row(&report, name);
        assert!(number(row, "timed") < 500_000, "{row:#}");
        assert!((3..300).contains(&calls_over(row, MS / 2)), "{row:#}");
    }
}

#[test]
fn a_slow_call_is_seen_though_it_has_made_a_tail_call() {
    require!(Need::Bpf);
    let source = "local function work(n) for _ = 1, n do end end
        local function forward(n) return work(n) end
        for i = 1, 1000000 do forward(i == 765432 and 3e8 // 1 or 0) end";
    let report = Vmtrace::json(&["latency"], source);
    assert!(number(row(&report, "forward"), "timed") < 500_000, "{report:#}");
    assert!((1..20).contains(&calls_over(row(&report, "forward"), 100 * MS)), "{report:#}");
    assert_eq!(calls(&[report], "forward"), 1_000_000);
}

/// Each level of the recursion would count the time again, if it did not see the levels above it.
#[test]
fn a_recursion_through_tail_calls_counts_its_time_once() {
    require!(Need::Bpf);
    let source = "local dispatch
        local function handle(depth) for _ = 1, 200 do end if depth > 0 then dispatch(depth - 1) end end
        function dispatch(depth) return handle(depth) end
        local function run() for _ = 1, 100000 do dispatch(7) end end
        run()";
    let report = Vmtrace::json(&["latency"], source);
    let total = |name| number(row(&report, name), "total_ns") as f64;
    assert!((0.4..2.0).contains(&(total("dispatch") / total("run"))), "{report:#}");
}

#[test]
fn an_untimed_call_that_blocks_is_open_and_then_has_its_time() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local function hot(is_last) if is_last then gate() end end
        gate() for i = 1, 300007 do hot(i == 300007) end gate()",
    );
    let [early, whole] = [(); 2].map(|()| Vmtrace::attach(JSON, target.pid()));
    target.advance();
    std::thread::sleep(std::time::Duration::from_millis(300));
    let report = early.interrupt().json();
    let open = items(&report["open"]).iter().find(|open| open["name"] == "hot");
    let open = open.unwrap_or_else(|| panic!("{report:#}"));
    assert!(open["count"] == 1 && number(open, "wall_ns") >= 300 * MS, "{report:#}");
    assert_eq!(calls(&[report], "hot"), 300_006);
    target.advance();
    let report = whole.interrupt().json();
    assert!(number(row(&report, "hot"), "max_ns") >= 300 * MS, "{report:#}");
    assert_eq!(calls(&[report], "hot"), 300_007);
}

#[test]
fn kept_and_lost_make_the_true_count_of_sampled_calls() {
    require!(Need::Bpf);
    let source = "for n = 1, 20 do
        load(('local function f%d() end for _ = 1, 30011 do f%d() end'):format(n, n))()
    end";
    let total = |options: &[&str]| {
        let report = Vmtrace::json(options, source);
        let kept = items(&report["rows"]).iter().map(|row| number(row, "count"));
        kept.sum::<u64>() + number(&report, "lost")
    };
    assert_eq!(total(&["latency", "--max-rows", "5"]), total(&["latency"]));
}

/// `heavy` does five times the work of `parent` and its callees.
const UNEVEN: &str = "local function tiny(x) return x + 1 end
    local function parent() local sum = 0 for _ = 1, 10000 do sum = tiny(sum) end end
    local function heavy() local sum = 0 for i = 1, 200000 do sum = sum + i % 7 end end
    for _ = 1, 200 do parent() heavy() end";

#[test]
fn a_caller_of_tiny_functions_is_not_blamed_for_their_timing() {
    require!(Need::Bpf);
    let report = Vmtrace::json(&["latency"], UNEVEN);
    let [heavy, parent, tiny] = ["heavy", "parent", "tiny"].map(|name| row(&report, name));
    assert_eq!(report["rows"][0]["name"], "heavy", "{report:#}");
    assert!(number(parent, "p50_ns") < number(heavy, "p50_ns"), "{report:#}");
    assert_eq!([heavy, parent].map(|row| number(row, "timed")), [200; 2]);
    assert!(number(tiny, "timed") < 200_000 && parent["self_is_estimate"] == true, "{report:#}");
    for row in items(&report["rows"]) {
        assert!(number(row, "self_ns") <= number(row, "run_ns"), "{row:#}");
    }
}

#[test]
fn a_function_that_is_long_on_average_is_timed_through_runs_of_short_calls() {
    require!(Need::Bpf);
    let report = Vmtrace::json(
        &["latency"],
        "local function hot() end
        local function handle(n) for _ = 1, n do end end
        for _ = 1, 20000 do hot() end
        for _ = 1, 10 do handle(2e7 // 1) for _ = 1, 200 do handle(0) end end",
    );
    assert_eq!(["count", "timed"].map(|field| number(row(&report, "handle"), field)), [2010; 2]);
}

#[test]
fn only_estimates_are_marked() {
    require!(Need::Bpf);
    let marks = |report: &str, name: &str| {
        let line = report.lines().find(|line| line.starts_with(name));
        line.unwrap_or_else(|| panic!("{report}")).matches('~').count()
    };
    let report = Vmtrace::report(&["latency"], UNEVEN);
    assert!(marks(&report, "tiny") >= 4 && report.contains("~ marks an estimate"), "{report}");
    assert_eq!([marks(&report, "parent"), marks(&report, "heavy")], [1, 0], "{report}");
    assert!(report.lines().all(|line| line.chars().count() <= 80), "{report}");
    assert!(!Vmtrace::report(&["latency", "-f", "tiny"], UNEVEN).contains('~'));
}

#[test]
fn rows_are_sorted_as_asked() {
    require!(Need::Bpf);
    let mut target = Target::start(&format!("gate() {UNEVEN} gate()"));
    let orders = ["self", "total", "calls", "p99", "max"];
    let attach = |order| Vmtrace::attach(&[JSON, &["--sort", order]].concat(), target.pid());
    let tracers = orders.map(attach);
    let text = Vmtrace::attach(&["latency", "--sort", "total"], target.pid());
    target.advance();
    for (tracer, field) in
        tracers.into_iter().zip(["self_ns", "total_ns", "count", "p99_ns", "max_ns"])
    {
        let report = tracer.interrupt().json();
        let values = Vec::from_iter(items(&report["rows"]).iter().map(|row| number(row, field)));
        assert!(values.len() >= 3 && values.iter().rev().is_sorted(), "{field}: {values:?}");
    }
    text.interrupt().stdout_has("TOTAL");
}

#[test]
fn the_cost_covers_the_calls_that_have_no_row() {
    require!(Need::Bpf);
    let cost = |options: &[&str]| number(&Vmtrace::json(options, UNEVEN), "overhead_ns");
    // No machine times a call, or serves a trace point, in 5 ns.
    assert!(cost(&["latency", "-f", "parent", "--clock", "self"]) > 2_000_000 * 5);
    assert!(cost(&["count", "main.lua:1"]) > 2_000_000 * 5);
    assert!(cost(&["latency", "-f", "parent"]) * 10 < cost(&["latency", "--exact"]));
    // A selection makes each call of a native ask whether it is selected.
    let natives =
        "local function f() for i = 1, 1000000 do math.abs(i) end end for _ = 1, 50 do f() end";
    assert!(number(&Vmtrace::json(&["latency", "-f", "f"], natives), "overhead_ns") > 10 * MS);
    for command in [&["span", "main.lua:2", "main.lua:3"][..], &["log", "main.lua:3", "1"]] {
        assert!(Vmtrace::report(command, UNEVEN).contains("Tracing cost about"), "{command:?}");
    }
}

#[test]
fn a_fork_counts_only_its_own_calls() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let source = format!(
        "local unix = {}
        local function f() end
        for _ = 1, 100003 do f() end
        if unix.fork() == 0 then for _ = 1, 50021 do f() end os.exit(0) end
        unix.wait()",
        scratch.unix_module()
    );
    let report = Vmtrace::json(&["latency"], &source);
    let rows = items(&report["rows"]).iter().filter(|row| row["name"] == "f");
    let mut counts = Vec::from_iter(rows.map(|row| number(row, "count")));
    counts.sort();
    assert_eq!(counts, [50021, 100_003], "{report:#}");
}
