//! The longest pause of the incremental collector, as a program with a 1 GB live heap sees it.

use harness::{Need, lua_command, paths, vmlua};

use crate::Bench;
use crate::measure::{interleaved_by, program};
use crate::report::Goal;

pub fn run(bench: &mut Bench) {
    if !bench.report.has("gc-pause", &[Need::ReferenceLua]) {
        return;
    }
    let mut commands = [lua_command(paths::reference_lua()), vmlua()];
    for command in &mut commands {
        command.arg(program("gc_pause.lua"));
    }
    let samples = interleaved_by(bench.runs.min(2), commands, |sample| sample.numbers()[0]);
    for (name, sample) in ["lua5.4", "vmlua"].iter().zip(&samples) {
        let [pause, live, cycles] = sample.numbers()[..] else { panic!("{}", sample.stdout) };
        println!(
            "{name:8}longest pause {pause:.2} ms; {live:.0} MB live, {:.0} MB peak; \
             {cycles} cycles, {:.1} s CPU",
            sample.peak_bytes / 1e6,
            sample.cpu_seconds
        );
    }
    let ratio = samples[1].numbers()[0] / samples[0].numbers()[0];
    bench.report.target("longest GC pause against lua5.4", ratio, "x", Goal::AtMost(1.0));
}
