//! What trace points cost: 100 of them on cold lines inside hot functions, and coverage of real
//! programs.

use std::fmt::Write;

use harness::{
    Need, Scratch, Target, Vmtrace, instructions_to_next_gate, lua_command, paths, vmtrace,
};

use super::real;
use crate::Bench;
use crate::measure::try_sample;
use crate::report::Goal;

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

/// Two figures for each program. Its life runs from its start to its exit, and includes its wait for
/// the tracer to attach. The whole command also loads BPF before that and writes the report after,
/// in a time that hardly depends on the program. A few percent drown in the noise of few runs.
fn coverage(bench: &mut Bench) {
    const TIMED: &str = r#"TIMEFORMAT=%R; { time "$@" 2>&3; } 3>&2 2>"$0""#;
    let scratch = Scratch::new();
    for case in real::cases(&scratch) {
        let mut commands = [lua_command("bash"), vmtrace()];
        commands[1].args(["coverage", "--format", "lcov", "-o"]).arg(scratch.path().join("lcov"));
        commands[1].args(["--", "bash"]);
        for command in &mut commands {
            command.env("LC_NUMERIC", "C").args(["-c", TIMED]).arg(scratch.path().join("seconds"));
            (case.configure)(command.arg(paths::binary("vmlua")));
        }
        let (mut lives, mut wholes) = ([f64::INFINITY; 2], [f64::INFINITY; 2]);
        for _ in 0..5 * bench.runs {
            for (index, command) in commands.iter_mut().enumerate() {
                let run = try_sample(command, case.exit_code).unwrap_or_else(|why| panic!("{why}"));
                let life: f64 = scratch.read("seconds").trim().parse().expect("bash gives a time");
                lives[index] = lives[index].min(life);
                wholes[index] = wholes[index].min(run.wall_seconds);
            }
        }
        let ([plain, traced], [bare, whole], name) = (lives, wholes, case.name);
        let lines = scratch.read("lcov").lines().filter(|line| line.starts_with("DA:")).count();
        println!(
            "{name}, {lines} lines: the program takes {traced:.3} s against {plain:.3} s, and the \
             command {whole:.3} s against {bare:.3} s"
        );
        for (what, ratio) in [("program", traced / plain), ("whole command", whole / bare)] {
            let what = format!("{name}: the {what}'s slowdown under coverage");
            bench.report.target(&what, (ratio - 1.0) * 100.0, "%", Goal::AtMost(5.0));
        }
    }
}
