//! Many ordinary idioms, each at its usual size and at ten times that, with and without a limit on
//! the address space. None may be much slower or larger than under `lua5.4`.

use harness::{Need, lua_command, paths, under, vmlua};

use crate::Bench;
use crate::contest::memory_ratio;
use crate::measure::{geometric_mean, program, rounds, sample, typical};
use crate::report::Goal;

const MOST_TIME: f64 = 1.25;
const MOST_MEMORY: f64 = 1.5;

const LIMITS: [(&str, &str); 2] = [("", "--as=unlimited"), (", limited", "--as=4000000000")];

/// `vmlua`'s time and memory over those of `lua5.4`.
fn ratios(runs: usize, idiom: &str, scale: &str, limit: &str) -> [f64; 2] {
    let commands = [lua_command(paths::reference_lua()), vmlua()].map(|mut lua| {
        under(&["prlimit", limit], lua.arg(program("idioms.lua")).args([idiom, scale]))
    });
    let [reference, ours] = rounds(runs, commands).map(|runs| typical(runs).expect("it has run"));
    assert_eq!(ours.stdout, reference.stdout, "{idiom} gives another result than under lua5.4");
    [ours.cpu_seconds / reference.cpu_seconds, memory_ratio(&ours, &reference)]
}

pub fn run(bench: &mut Bench) {
    if !bench.report.has("idioms", &[Need::ReferenceLua, Need::Program("prlimit")]) {
        return;
    }
    let names = sample(vmlua().arg(program("idioms.lua"))).stdout;
    let mut results: Vec<(String, [f64; 2])> = Vec::new();
    println!("Those that take more time than under lua5.4, or more memory plus 2 MB:");
    for idiom in names.lines().filter(|idiom| bench.wants(idiom)) {
        for (scale, (label, limit)) in ["1", "10"].into_iter().flat_map(|s| LIMITS.map(|l| (s, l)))
        {
            // One run settles an idiom that is far ahead.
            let mut figures = ratios(1, idiom, scale, limit);
            if figures[0] > 1.0 {
                figures = ratios(bench.runs, idiom, scale, limit);
            }
            let (name, [time, memory]) = (format!("{idiom} x{scale}{label}"), figures);
            if time > 1.0 || memory > 1.0 {
                println!("{name:64}{time:>6.2}x time{memory:>6.2}x memory");
            }
            results.push((name, figures));
        }
    }
    if results.is_empty() {
        return;
    }
    let times: Vec<f64> = results.iter().map(|(_, [time, _])| *time).collect();
    println!("time, geometric mean of {}: {:.2}x", times.len(), geometric_mean(&times));
    for (index, what, most) in [(0, "time", MOST_TIME), (1, "memory less 2 MB", MOST_MEMORY)] {
        results.sort_by(|(_, left), (_, right)| right[index].total_cmp(&left[index]));
        let (name, figures) = &results[0];
        let what = format!("highest {what} ({name})");
        bench.report.target(&what, figures[index], "x", Goal::AtMost(most));
    }
}
