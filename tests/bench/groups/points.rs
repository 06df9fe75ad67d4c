//! What trace points cost: 100 of them on cold lines inside hot functions, and coverage of real
//! programs.

use std::fmt::Write;

use harness::{Need, Scratch, Target, Vmtrace, paths, vmlua, vmtrace};

use super::real;
use crate::Bench;
use crate::measure::{Sample, try_sample};
use crate::report::Goal;
use crate::stepping::instructions_to_next_gate;

const FUNCTIONS: usize = 10;
const BRANCHES: usize = 10;

pub fn run(bench: &mut Bench) {
    if !bench.report.has("points", &[Need::Bpf]) {
        return;
    }
    if bench.wants("cold") {
        cold_points(bench);
    }
    if bench.wants("coverage") && bench.report.has("points/coverage", &real::NEEDS) {
        coverage(bench);
    }
}

/// The program, and its cold lines. Each lies between two hot ones.
fn program() -> (String, Vec<String>) {
    let (mut source, mut cold) = (String::from("local steps = {}\n"), Vec::new());
    for function in 1..=FUNCTIONS {
        writeln!(source, "steps[{function}] = function(order, total)").unwrap();
        for branch in 1..=BRANCHES {
            writeln!(source, "  total = total + order.size * {branch}\n  if order.is_void then")
                .unwrap();
            cold.push(format!("main.lua:{}", source.lines().count() + 1));
            writeln!(source, "    total = order.refund.size\n  end").unwrap();
        }
        writeln!(source, "  return total\nend").unwrap();
    }
    source += "local order = {size = 3, is_void = false}
        for _ = 1, 10 do
          gate()
          local total = 0
          for _ = 1, 20 do
            for _, step in ipairs(steps) do total = step(order, total) end
          end
        end";
    (source, cold)
}

fn cold_points(bench: &mut Bench) {
    let (source, cold) = program();
    let mut target = Target::start(&source);
    target.advance();
    let untraced = instructions_to_next_gate(&mut target);

    let arguments =
        ["count", "--format", "json"].into_iter().chain(cold.iter().map(String::as_str));
    let tracer = Vmtrace::attach(&arguments.collect::<Vec<_>>(), target.pid());
    // The points are set in this round.
    target.advance();
    let traced = instructions_to_next_gate(&mut target);
    let report = tracer.interrupt().json();
    let rows = report["rows"].as_array().expect("the report has rows");
    assert!(rows.len() == cold.len() && rows.iter().all(|row| row["count"] == 0), "{report}");

    target.advance();
    let after = instructions_to_next_gate(&mut target);
    println!(
        "cold: {traced} instructions with {} points, {untraced} before and {after} after",
        cold.len()
    );
    let extra = (traced as f64 / untraced as f64 - 1.0) * 100.0;
    bench.report.target("100 cold points: extra instructions", extra, "%", Goal::AtMost(1.0));
}

/// The times are of the whole command, so they include loading BPF and writing the report.
fn coverage(bench: &mut Bench) {
    let scratch = Scratch::new();
    for case in real::cases(&scratch) {
        let mut traced = vmtrace();
        traced.args(["coverage", "--format", "lcov", "-o"]).arg(scratch.path().join("lcov"));
        traced.arg("--").arg(paths::binary("vmlua"));
        let mut commands = [vmlua(), traced];
        commands.iter_mut().for_each(&case.configure);
        let mut best = [f64::INFINITY; 2];
        for _ in 0..bench.runs {
            for (best, command) in best.iter_mut().zip(&mut commands) {
                let Sample { wall_seconds, .. } = try_sample(command, case.exit_code)
                    .unwrap_or_else(|message| panic!("{message}"));
                *best = best.min(wall_seconds);
            }
        }
        let ([plain, traced], name) = (best, case.name);
        let lines = scratch.read("lcov").lines().filter(|line| line.starts_with("DA:")).count();
        println!("{name}: {traced:.3} s against {plain:.3} s, for {lines} lines");
        let what = format!("{name}: slowdown under coverage");
        bench.report.target(&what, (traced / plain - 1.0) * 100.0, "%", Goal::AtMost(5.0));
    }
}
