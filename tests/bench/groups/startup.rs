//! The time from starting an interpreter on an empty program until it has exited.

use harness::{Need, lua_command, paths, vmlua};

use crate::Bench;
use crate::contest::memory_ratio;
use crate::measure::{Sample, rounds, typical};
use crate::report::Goal;

pub fn run(bench: &mut Bench) {
    if !bench.report.has("startup", &[Need::ReferenceLua]) {
        return;
    }
    let mut commands = [lua_command(paths::reference_lua()), vmlua()];
    for command in &mut commands {
        command.args(["-e", ""]);
    }
    let samples = rounds(100 * bench.runs, commands).map(|runs| {
        let wall_seconds = runs.iter().map(|run| run.wall_seconds).fold(f64::MAX, f64::min);
        Sample { wall_seconds, ..typical(runs).expect("there is at least one run") }
    });
    for (name, sample) in ["lua5.4", "vmlua"].iter().zip(&samples) {
        let (micros, megabytes) = (sample.wall_seconds * 1e6, sample.peak_bytes / 1e6);
        println!("{name:8}{micros:>7.0} us wall {megabytes:>6.1} MB");
    }
    let ratio = samples[1].wall_seconds / samples[0].wall_seconds;
    bench.report.target("start-up time against lua5.4", ratio, "x", Goal::AtMost(1.5));
    let ratio = memory_ratio(&samples[1], &samples[0]);
    bench.report.target(
        "start-up memory less 2 MB, against lua5.4",
        ratio,
        "x",
        Goal::AtMost(1.25),
    );
}
