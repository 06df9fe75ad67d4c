//! Compile time and memory grow linearly: ten times the source costs about ten times as much, for
//! each shape of source that could hide a quadratic step.

use harness::{Scratch, vmlua};

use crate::Bench;
use crate::measure::{interleaved_by, program, sample};
use crate::report::Goal;

const SHAPES: [&str; 5] = ["functions", "data", "statements", "branches", "labels"];

/// Linear is 10 and quadratic 100. The margin is for caches that the larger file outgrows.
const LINEAR: Goal = Goal::AtMost(15.0);

const TIME_LOAD: &str =
    "local start = os.clock() assert(loadfile(os.getenv 'SOURCE')) print(os.clock() - start)";

pub fn run(bench: &mut Bench) {
    let scratch = Scratch::new();
    for shape in SHAPES {
        if !bench.wants(shape) {
            continue;
        }
        let commands = ["1000000", "10000000"].map(|bytes| {
            let source = scratch.path().join(format!("{bytes}.lua"));
            sample(vmlua().arg(program("make_source.lua")).args([shape, bytes]).arg(&source));
            let mut lua = vmlua();
            lua.env("SOURCE", source).args(["-e", TIME_LOAD]);
            lua
        });
        let [small, large] = interleaved_by(bench.runs, commands, |sample| sample.numbers()[0]);
        let [short, long] = [&small, &large].map(|sample| sample.numbers()[0] * 1e3);
        let [less, more] = [&small, &large].map(|sample| sample.peak_bytes / 1e6);
        println!(
            "{shape}: 1 MB in {short:.0} ms, {less:.0} MB; 10 MB in {long:.0} ms, {more:.0} MB"
        );
        bench.report.target(&format!("{shape}: time, 10 MB over 1 MB"), long / short, "x", LINEAR);
        bench.report.target(&format!("{shape}: memory, 10 MB over 1 MB"), more / less, "x", LINEAR);
    }
}
