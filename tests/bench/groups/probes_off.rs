//! What probes cost when nobody listens: the default build against the control build, which is
//! compiled without them. The verdict is on instructions, as half a percent of time is noise.

use harness::paths::Build;
use harness::{Need, instructions, lua_command, paths};

use crate::Bench;
use crate::measure::{interleaved, program};
use crate::report::Goal;

const WORKLOADS: [&str; 4] = ["calls", "gc", "coroutines", "short_coroutines"];

pub fn run(bench: &mut Bench) {
    if !bench.report.has("probes-off", &[Need::Build(Build::Control), Need::Program("valgrind")]) {
        return;
    }
    let commands = |workload: &str, rounds: &str| {
        [Build::Control.path(), paths::binary("vmlua")].map(|build| {
            let mut lua = lua_command(build);
            lua.arg(program("probe_sites.lua")).args([workload, rounds]);
            lua
        })
    };
    for workload in WORKLOADS {
        if !bench.wants(workload) {
            continue;
        }
        let [without, with] = commands(workload, "10").map(|lua| instructions(&lua));
        let [bare, probed] =
            interleaved(bench.runs, commands(workload, "100")).map(|run| run.cpu_seconds);
        println!(
            "{workload}: {with} instructions against {without}; {probed:.3} s against {bare:.3} s"
        );
        let extra = (with as f64 / without as f64 - 1.0) * 100.0;
        let what = format!("{workload}: extra instructions, probes off");
        bench.report.target(&what, extra, "%", Goal::AtMost(0.5));
    }
    // C code may have blocked, so its return looks for tracers that have come meanwhile.
    if bench.wants("c_calls") && bench.report.has("probes-off/c_calls", &[Need::LuaModule("lpeg")])
    {
        let [without, with] = commands("c_calls", "10").map(|lua| instructions(&lua) / 1_000_000);
        println!("c_calls: {with} instructions a call against {without}");
    }
}
