//! The counts and times that `vmtrace latency` reports, on programs whose answers are known.
//!
//! A loaded machine only ever makes things slower, so times are checked against lower bounds and
//! against each other.

use harness::{Need, Program, Target, Tracer, Vmtrace, require, row};
use serde_json::Value;

const FIB: &str =
    "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end\n";
const MS: u64 = 1_000_000;

fn number(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap_or_else(|| panic!("no number {field} in {row:#}"))
}

fn rows(report: &Value) -> &[Value] {
    report["rows"].as_array().unwrap()
}

#[test]
fn fib_counts_under_vmtrace() {
    require!(Need::Bpf);
    let report = Vmtrace::json(&["latency"], &format!("{FIB} print(fib(25))"));
    let fib = row(&report, "fib");
    assert_eq!(
        (&fib["count"], &fib["file"], &fib["line"]),
        (&242_785.into(), &"main.lua".into(), &1.into())
    );
    let buckets = fib["buckets"].as_array().unwrap();
    assert_eq!(buckets.iter().map(|bucket| number(bucket, "count")).sum::<u64>(), 242_785);
    let last = buckets.last().unwrap();
    assert!((number(last, "low_ns")..number(last, "high_ns")).contains(&number(fib, "max_ns")));
    // Only the first call is outermost. It is too long for untimed calls to be taken to be like it.
    assert_eq!(fib["total_ns"], fib["max_ns"]);
    assert_eq!((&report["lost"], &report["before_attach"]), (&0.into(), &0.into()));
}

fn count_fib(tracer: Tracer, program: &str) -> String {
    let mut target = Target::start(&format!("{FIB} gate() fib(20) gate()"));
    let tracing = tracer.attach(Program::Text(program), target.pid());
    target.advance();
    tracing.stop().stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn fib_counts_under_bpftrace() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let clause = |probe| {
        format!(r#"usdt:*:vm:function-{probe} /str(arg1) == "fib"/ {{ @{probe}s = count(); }}"#)
    };
    let counts = count_fib(Tracer::Bpftrace, &["entry", "return", "time"].map(clause).join("\n"));
    assert!(counts.ends_with("@entrys: 21891 @returns: 21891 @times: 21891"), "{counts}");
}

#[test]
fn fib_counts_under_dtrace() {
    require!(Need::Tracer(Tracer::Dtrace));
    let program = r#"vm$target:::function-entry, vm$target:::function-return, vm$target:::function-time
        /copyinstr(arg1) == "fib"/ { @[probename] = count(); }"#;
    let counts = count_fib(Tracer::Dtrace, program);
    assert_eq!(counts, "function-entry 21891 function-return 21891 function-time 21891");
}

#[test]
fn self_times_and_gc_pauses_sum_to_the_outer_call() {
    require!(Need::Bpf);
    let mut target = Target::start(&format!(
        "{FIB}
        local function garbage(n) local t = {{}} for i = 1, n do t[i] = {{ tostring(i) }} end return t end
        local function forward(n) return garbage(n) end
        local function produce() for i = 1, 50 do coroutine.yield(forward(500)) end end
        local function outer()
            fib(15)
            for _ in coroutine.wrap(produce) do pcall(error, 'caught') end
            setmetatable({{}}, {{ __gc = function() fib(5) end }})
            collectgarbage()
        end
        collectgarbage() gate() outer() os.exit(0)"
    ));
    let calls = Vmtrace::attach(&["latency", "--exact", "--format", "json"], target.pid());
    let pauses = Vmtrace::attach(&["latency", "--of", "gc", "--format", "json"], target.pid());
    target.succeed();
    let (calls, pauses) = (calls.finish().json(), pauses.finish().json());
    let own: u64 = rows(&calls).iter().map(|row| number(row, "self_ns")).sum();
    let paused: u64 = rows(&pauses).iter().map(|row| number(row, "wall_ns")).sum();
    assert!(paused > 0 && number(row(&pauses, "full"), "freed_bytes") > 0, "{pauses:#}");
    assert_eq!(own + paused, number(row(&calls, "outer"), "wall_ns"), "{calls:#}\n{pauses:#}");
}

#[test]
fn interleaved_coroutines_each_get_their_own_times() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let mut target = Target::start(
        "local function work(n) os.execute('sleep ' .. n / 200) coroutine.yield() end
        local function interleave()
            local all = {}
            for n = 1, 10 do all[n] = coroutine.wrap(work) all[n](n) end
            for n = 1, 10 do all[n]() end
        end
        gate() interleave() gate()",
    );
    let program = r#"usdt:*:vm:function-time /str(arg1) == "work" || str(arg1) == "interleave"/
        { printf("= %lu %lu\n", arg3, arg4); }"#;
    let mut tracing = Tracer::Bpftrace.attach(Program::Text(program), target.pid());
    target.advance();
    // Once it is told to stop, bpftrace drops what it has yet to print.
    tracing.wait_until("11 lines", |output| output.matches("= ").count() >= 11);
    let output = tracing.stop().stdout;
    let times = output.lines().filter_map(|line| line.strip_prefix("= ")?.split_once(' '));
    let mut times: Vec<(u64, u64)> =
        times.map(|(wall, run)| (wall.parse().unwrap(), run.parse().unwrap())).collect();
    assert_eq!(times.len(), 11, "{output}");
    // Lines from different CPUs may be out of order, but a later call has less to wait for.
    times.sort_by_key(|(wall, _)| std::cmp::Reverse(*wall));
    let (whole, _) = times.remove(0);
    for (index, (wall, run)) in times.iter().enumerate() {
        assert!(*run >= (index as u64 + 1) * 5 * MS, "{output}");
        assert!(
            *wall >= times[index..].iter().map(|(_, run)| run).sum::<u64>() * 9 / 10,
            "{output}"
        );
    }
    assert!(times.iter().map(|(_, run)| run).sum::<u64>() <= whole, "{output}");
}

#[test]
fn coroutines_report_each_resume_and_each_suspension() {
    require!(Need::Bpf);
    let report = Vmtrace::json(
        &["latency", "--of", "coroutines"],
        "local function body() for _ = 1, 7 do coroutine.yield() end end
        local next_value = coroutine.wrap(body)
        for _ = 1, 8 do next_value() os.execute('sleep 0.01') end",
    );
    let state = |state| {
        rows(&report).iter().find(|row| row["state"] == state && row["name"] == "body").unwrap()
    };
    assert_eq!((number(state("running"), "count"), number(state("suspended"), "count")), (8, 7));
    assert!(number(state("suspended"), "wall_ns") >= 70 * MS, "{report:#}");
    assert!(
        number(state("running"), "p50_ns") < number(state("suspended"), "p50_ns"),
        "{report:#}"
    );
}

#[test]
fn nested_coroutines_do_not_inflate_their_total() {
    require!(Need::Bpf);
    let report = Vmtrace::json(
        &["latency", "--of", "coroutines"],
        "local function nest(n) if n > 1 then coroutine.wrap(nest)(n - 1) end end
        coroutine.wrap(nest)(20)",
    );
    let nest = row(&report, "nest");
    assert_eq!((number(nest, "count"), &nest["total_ns"]), (20, &nest["max_ns"]));
}

#[test]
fn attaching_fifty_frames_deep_gives_no_absurd_duration() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local function descend(n) if n == 1 then gate() else descend(n - 1) end end
        descend(50)
        local function climb(n) if n > 1 then climb(n - 1) end end
        climb(3)",
    );
    let tracer = Vmtrace::attach(
        &["latency", "--format", "json", "-f", "descend", "-f", "climb"],
        target.pid(),
    );
    target.succeed();
    let report = tracer.finish().json();
    assert_eq!((rows(&report).len(), number(&report, "before_attach")), (1, 50), "{report:#}");
    assert_eq!(number(row(&report, "climb"), "count"), 3);
    assert!(number(row(&report, "climb"), "max_ns") < number(&report, "duration_ns"));
}

#[test]
fn a_slow_native_is_charged_to_that_native() {
    require!(Need::Bpf);
    let report =
        Vmtrace::json(&["latency"], "local function caller() os.execute('sleep 0.4') end caller()");
    let (native, caller) = (row(&report, "os.execute"), row(&report, "caller"));
    assert_eq!(native["file"], "[C]");
    assert!(number(native, "self_ns") >= 400 * MS && number(caller, "wall_ns") >= 400 * MS);
    assert!(number(caller, "self_ns") < 200 * MS, "{report:#}");
}

#[test]
fn collected_functions_keep_their_names() {
    require!(Need::Bpf);
    let report = Vmtrace::json(
        &["latency", "-f", "made_*"],
        "for n = 1, 100000 do
            load(('local function made_%d() end made_%d()'):format(n, n), '=generated')()
        end
        collectgarbage()",
    );
    assert_eq!((rows(&report).len(), number(&report, "lost")), (100_000, 0));
    assert!(rows(&report).iter().all(|row| row["file"] == "generated" && row["count"] == 1));
    assert_eq!(row(&report, "made_1")["line"], 1);
}

#[test]
fn functions_that_went_cold_before_the_attach_are_counted() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local kept = {}
        for n = 1, 5000 do
          kept[n] = load(('local function made_%d() end return made_%d'):format(n, n))()
          kept[n]()
        end
        gate()
        for _ = 1, 2 do for _, made in ipairs(kept) do made() end end",
    );
    let tracer = Vmtrace::attach(&["latency", "--format", "json", "-f", "made_*"], target.pid());
    target.succeed();
    let report = tracer.finish().json();
    assert_eq!(rows(&report).len(), 5000);
    assert!(rows(&report).iter().all(|row| row["count"] == 2));
}

#[test]
fn kept_and_lost_make_the_true_count() {
    require!(Need::Bpf);
    let report = Vmtrace::json(
        &["latency", "-f", "made_*", "--max-rows", "7"],
        "for n = 1, 1000 do load(('local function made_%d() end for _ = 1, 3 do made_%d() end'):format(n, n))() end",
    );
    let kept: u64 = rows(&report).iter().map(|row| number(row, "count")).sum();
    assert_eq!((rows(&report).len(), kept + number(&report, "lost")), (7, 3000));
}

#[test]
fn a_tail_caller_is_timed_until_its_callee_returns() {
    require!(Need::Bpf);
    let source = "local function nap() os.execute('sleep 0.05') end
        local function forward() return nap() end
        local function to_native() return os.execute('sleep 0.05') end
        local function serve(n) if n == 0 then return nap() end return serve(n - 1) end
        forward() to_native() serve(999)";
    let report =
        Vmtrace::json(&["latency", "-f", "forward", "-f", "to_native", "-f", "serve"], source);
    for name in ["forward", "to_native"] {
        assert!(number(row(&report, name), "wall_ns") >= 50 * MS, "{report:#}");
    }
    let serve = row(&report, "serve");
    let slow = serve["buckets"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|bucket| number(bucket, "high_ns") > 50 * MS);
    assert_eq!(
        (number(serve, "count"), slow.map(|bucket| number(bucket, "count")).sum::<u64>()),
        (1000, 32)
    );
}

#[test]
fn a_selection_has_self_time_only_when_asked() {
    require!(Need::Bpf);
    let source = "local function nap() os.execute('sleep 0.2') end\nlocal function outer() nap() end outer()";
    let plain = Vmtrace::json(&["latency", "-f", "main.lua:2"], source);
    assert_eq!((rows(&plain).len(), &row(&plain, "outer")["self_ns"]), (1, &Value::Null));
    let own = Vmtrace::json(&["latency", "-f", "out*", "--clock", "self"], source);
    let outer = row(&own, "outer");
    assert_eq!((rows(&own).len(), &outer["max_ns"]), (1, &outer["self_ns"]));
    assert!(number(outer, "self_ns") * 2 < number(outer, "wall_ns"), "{own:#}");
}

#[test]
fn names_are_those_of_the_definitions() {
    require!(Need::Bpf);
    let report = Vmtrace::json(
        &["latency"],
        "local M, Account = {}, {}
        function M.encode() end
        function Account:withdraw() end
        local handlers = { on_close = function() end }
        M.encode() Account:withdraw() handlers.on_close()
        ;(function() end)()
        for _ = 1, 11 do local _ = string.rep('x', 2), math.floor(1.5), type(M) end
        for _ in pairs(M) do end",
    );
    let lines = [
        ("M.encode", 2),
        ("Account:withdraw", 3),
        ("on_close", 4),
        ("<anonymous>", 6),
        ("<main>", 0),
    ];
    for (name, line) in lines {
        assert_eq!(row(&report, name)["line"], line, "{name}");
    }
    // Builtins that an untraced VM runs without a frame are calls all the same.
    for (name, count) in [("string.rep", 11), ("math.floor", 11), ("type", 11), ("next", 2)] {
        assert_eq!(row(&report, name)["count"], count, "{name}");
    }
}
