//! Probes that are off add at most half a percent to the instructions of a program that does little
//! else than pass their sites.

use harness::paths::{self, Build};
use harness::{Need, instructions, lua_command, require};

const MOST_PERCENT: f64 = 0.5;

fn assert_is_cheap(program: &str, workload: &str, size: &str) {
    require!(Need::Build(Build::Control), Need::Program("valgrind"));
    let [without, with] = [Build::Control.path(), paths::binary("vmlua")].map(|build| {
        let mut lua = lua_command(build);
        lua.arg(paths::root().join("tests/bench/programs").join(program)).args([workload, size]);
        lua.env("VMLUA_WORKERS", "1");
        // Hashes have a random seed, which moves a count a little.
        (0..3).map(|_| instructions(&lua)).min().unwrap()
    });
    let extra = (with as f64 / without as f64 - 1.0) * 100.0;
    assert!(extra <= MOST_PERCENT, "{extra:.2}%: {with} instructions against {without}");
}

#[test]
fn in_calls() {
    assert_is_cheap("probe_sites.lua", "calls", "10");
}

#[test]
fn in_collections() {
    assert_is_cheap("probe_sites.lua", "gc", "10");
}

#[test]
fn in_coroutine_switches() {
    assert_is_cheap("probe_sites.lua", "coroutines", "10");
}

/// The layout of `malloc`'s heap moves this count by 0.2% either way, so the run must outweigh the start.
#[test]
fn in_short_coroutines() {
    assert_is_cheap("probe_sites.lua", "short_coroutines", "40");
}

#[test]
fn in_messages() {
    assert_is_cheap("processes.lua", "ping_pong", "400000");
}
