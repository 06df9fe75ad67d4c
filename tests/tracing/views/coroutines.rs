//! Each coroutine's life is charged to its own stack.

use harness::{Need, Target, items, require, row};
use serde_json::Value;

use super::{Vm, assert_split, trace};
use crate::profile::{number, stacks};

const COROUTINES: &[&str] = &["--coroutines", "--format", "json"];

on_each!(those_that_were_suspended_before_the_attach_count);
on_each!(waits_on_an_event_loop_read_true: vmlua Vmlua, library Library, lua_5_1 Stock(Lua51),
    lua_5_4 Stock(Lua54), luajit Stock(Luajit));
on_each!(a_resumer_and_a_running_coroutine_have_their_own_stacks: vmlua Vmlua,
    lua_5_4 Stock(Lua54), luajit Stock(Luajit));

fn totals(report: &Value) -> [f64; 3] {
    ["a", "b", "c"].map(|name| number(&row(report, name)["total_ns"]))
}

/// How many coroutines were in these stacks at a time, on average.
fn population(report: &Value, is_wanted: impl Fn(&str) -> bool) -> f64 {
    let stacks = stacks(report).into_iter().filter(|(stack, _)| is_wanted(stack));
    stacks.map(|(_, ns)| ns).sum::<f64>() / number(&report["duration_ns"])
}

fn trace_for_a_while(target: &Target) -> Value {
    let options = [&["profile", "-d", "0.5"], COROUTINES].concat();
    harness::Vmtrace::attach(&options, target.pid()).finish().json()
}

fn those_that_were_suspended_before_the_attach_count(vm: Vm) {
    let target = vm.start(
        "local function a() coroutine.yield() end
        local function b() coroutine.yield() end
        local function c() coroutine.yield() end
        local function dropped() coroutine.yield() end
        local kept = {}
        for f, count in pairs { [a] = 700, [b] = 200, [c] = 100, [dropped] = 50 } do
            for _ = 1, count do
                local co = coroutine.create(f)
                coroutine.resume(co)
                kept[#kept + 1] = f ~= dropped and co
            end
        end
        kept.finished, kept.unstarted = coroutine.create(function() end), coroutine.create(a)
        coroutine.resume(kept.finished)
        collectgarbage() collectgarbage()
        gate()",
    );
    let report = trace_for_a_while(&target);
    assert_split(totals(&report), [70.0, 20.0, 10.0], &report);
    let suspended = population(&report, |stack| stack.ends_with("yield;[suspended]"));
    assert!((900.0..1100.0).contains(&suspended), "{suspended} in {report}");
    assert!(items(&report["rows"]).iter().all(|row| row["name"] != "dropped"), "{report}");
}

/// Each request is a new coroutine. The program times its own waits, which a busy machine stretches.
fn waits_on_an_event_loop_read_true(vm: Vm) {
    require!(Need::LuaModule("cqueues"));
    let mut target = vm.start(
        "local cq = require 'cqueues'
        local loop, spent = cq.new(), { 0, 0, 0 }
        local function wait(kind, seconds)
            local start = cq.monotime()
            cq.sleep(seconds * (0.5 + math.random()))
            spent[kind] = spent[kind] + cq.monotime() - start
        end
        local function a() wait(1, 0.7) end
        local function b() wait(2, 0.2) end
        local function c() wait(3, 0.1) end
        local function request() a() b() c() loop:wrap(request) end
        for _ = 1, 600 do loop:wrap(function() cq.sleep(math.random()) loop:wrap(request) end) end
        loop:wrap(function()
            cq.sleep(2)
            while true do print(table.concat(spent, ' ')) io.flush() cq.sleep(0.1) end
        end)
        gate()
        assert(loop:loop())",
    );
    target.open_gate();
    target.wait_for_stdout("\n");
    let spent = || -> Vec<f64> {
        let printed = target.stdout();
        let last = printed.lines().last().unwrap();
        last.split(' ').map(|time| time.parse().unwrap()).collect()
    };
    let tracer = harness::Vmtrace::attach(&[&["profile"], COROUTINES].concat(), target.pid());
    let before = spent();
    std::thread::sleep(std::time::Duration::from_secs(3));
    let (after, report) = (spent(), tracer.interrupt().json());
    assert_split(totals(&report), [0, 1, 2].map(|kind| after[kind] - before[kind]), &report);
}

fn a_resumer_and_a_running_coroutine_have_their_own_stacks(vm: Vm) {
    let mut target = vm.start(
        "local function inner() gate() repeating(0.3, function() spin(1e5) end) gate() end
        local function outer() coroutine.resume(coroutine.create(inner)) end
        coroutine.resume(coroutine.create(outer))",
    );
    let report = trace(&mut target, COROUTINES).json();
    let counts = [
        population(&report, |stack| stack.starts_with("inner;")),
        population(&report, |stack| stack == "outer;coroutine.resume;[resuming]"),
        population(&report, |stack| stack.ends_with("<main>;coroutine.resume;[resuming]")),
    ];
    assert!(counts.iter().all(|count| (0.8..1.2).contains(count)), "{counts:?} in {report}");
}

#[test]
fn the_text_says_how_many_coroutines_wait_and_on_which_line() {
    require!(Need::Bpf);
    let target = Vm::Vmlua.start(
        "\nlocal function query()\n  coroutine.yield()\nend
        local kept = {}
        for i = 1, 19 do kept[i] = coroutine.wrap(query) kept[i]() end
        gate()",
    );
    let options = ["profile", "--coroutines", "--lines", "-d", "0.3"];
    let report = harness::Vmtrace::attach(&options, target.pid()).finish();
    report.stdout_has("20 on average: suspended 9").stdout_has("3    coroutine.yield()");
}
