//! What only LuaJIT has: traces, and the split of its time.

use harness::{Need, Stock, require};
use serde_json::Value;

use super::profile::profile;
use super::{coroutines, start_looping};
use crate::profile::{number, share};

on_each_interpreter!(a_trace_shows_the_calls_that_it_has_inlined: luajit Luajit, openresty OpenResty);
on_each_interpreter!(the_time_is_split_by_mode: luajit Luajit, openresty OpenResty);

fn a_trace_shows_the_calls_that_it_has_inlined(lua: Stock) {
    // The guard starts a snapshot inside `slow`.
    let source = "local function slow(x)
            if x < 0 then error() end
            return math.sin(x) + math.cos(x) + 2
        end
        local function middle(x) local y = slow(x) return y end
        local function run() gate() local x = 1 while true do x = middle(x) end end
        run()";
    let mut target = start_looping(lua, source, "");
    let pid = target.pid();
    target.wait_until("the inlined calls", |_| {
        let stack = &coroutines(pid)[0];
        stack.starts_with("running: slow main.lua:")
            && stack.contains(" < middle main.lua:5 < run main.lua:6 < <main> main.lua:7")
    });
    let report = super::profile_of_busy(&mut target, pid);
    assert!(part(&report, "compiled") > 90.0 && share(&report, "run") > 99.0, "{report:#}");
    assert!(share(&report, "slow") > 50.0, "{report:#}");
}

fn part(report: &Value, mode: &str) -> f64 {
    100.0 * number(&report["modes"][mode]) / number(&report["total_ns"])
}

fn the_time_is_split_by_mode(lua: Stock) {
    let report = profile(
        lua,
        "4999",
        "local text, kept = ('x'):rep(1e5), {}
        for i = 1, 2e4 do kept[i] = {} end
        local function compiled() spin(1e6) end
        local function interpreted() for _ = 1, 1e5 do end end
        local function c() text:find('%d') end
        local function collector() collectgarbage() end
        local body = loadstring('local t, x = ... for i = 1, 70 do ' .. ('x = x * i + #t % i '):rep(150) .. ' end')
        local function compiler() jit.flush() body(kept, 1) end
        jit.off(interpreted)
        for _, f in ipairs { compiled, interpreted, c, collector, compiler } do repeating(0.2, f) end",
    );
    // The compiler's fifth of the time is shared with the interpreter, which records for it.
    for (mode, least) in [
        ("compiled", 15.0),
        ("interpreted", 15.0),
        ("c", 15.0),
        ("collector", 15.0),
        ("compiler", 2.0),
    ] {
        assert!((least..40.0).contains(&part(&report, mode)), "{mode}: {}", report["modes"]);
    }
    let sum: f64 = report["modes"].as_object().unwrap().values().map(number).sum();
    assert_eq!(sum, number(&report["total_ns"]));
}

#[test]
fn puc_lua_has_no_split() {
    require!(Need::Bpf, Need::Stock(Stock::Lua54));
    let report = profile(Stock::Lua54, "997", "repeating(0.05, os.time)");
    assert!(number(&report["samples"]) > 0.0 && report["modes"] == serde_json::json!({}));
}
