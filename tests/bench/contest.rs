//! Runs the same Lua programs under `vmlua`, `lua5.4`, `luajit -joff` and `luajit`, and tabulates
//! time and memory. `vmlua` must print what `lua5.4` prints, or its time does not count.

use std::process::Command;

use harness::{lua_command, paths, vmlua};

use crate::Bench;
use crate::measure::{self, Sample};
use crate::report::Goal;

/// One program, and how to run it.
pub struct Case<'a> {
    pub name: &'a str,
    pub configure: Box<dyn Fn(&mut Command) + 'a>,
    pub exit_code: i32,
    same_output: bool,
}

impl<'a> Case<'a> {
    /// `configure` adds the script and its arguments to an interpreter's command.
    pub fn new(name: &'a str, configure: impl Fn(&mut Command) + 'a) -> Self {
        Case { name, configure: Box::new(configure), exit_code: 0, same_output: true }
    }

    pub fn exit_code(self, exit_code: i32) -> Self {
        Case { exit_code, ..self }
    }

    /// For a program that prints timings, and checks its own results.
    pub fn output_varies(self) -> Self {
        Case { same_output: false, ..self }
    }
}

/// How `vmlua` did against `lua5.4` on one program.
pub struct Outcome {
    pub name: String,
    pub speed: f64,
    /// See [`memory_ratio`].
    pub memory: f64,
    /// The speeds of `luajit -joff` and of `luajit`, if they can run the program.
    pub luajit_speeds: [Option<f64>; 2],
}

/// Every memory target allows this much beyond its ratio, for the VM's own code and data.
const ALLOWANCE_BYTES: f64 = 2e6;

/// The peak memory of `ours`, less the allowance, over that of `reference`.
pub fn memory_ratio(ours: &Sample, reference: &Sample) -> f64 {
    (ours.peak_bytes - ALLOWANCE_BYTES) / reference.peak_bytes
}

/// Runs the cases that `bench` wants, and prints a row for each.
pub fn hold(bench: &Bench, cases: &[Case<'_>]) -> Vec<Outcome> {
    println!("{:16}{:^18} {:^23} {:^21}", "", "CPU seconds", "speed", "peak MB");
    println!(
        "{:16}{:>9}{:>9} {:>7}{:>8}{:>8} {:>7}{:>7}{:>7}",
        "", "lua5.4", "vmlua", "vmlua", "-joff", "luajit", "lua5.4", "vmlua", "ratio"
    );
    cases.iter().filter(|case| bench.wants(case.name)).map(|case| run_case(bench, case)).collect()
}

fn run_case(bench: &Bench, case: &Case<'_>) -> Outcome {
    let mut interpreter = lua_command("luajit");
    interpreter.arg("-joff");
    let mut commands =
        [lua_command(paths::reference_lua()), vmlua(), interpreter, lua_command("luajit")];
    commands.iter_mut().for_each(&case.configure);

    let mut samples: [Vec<Sample>; 4] = Default::default();
    let mut entrants = if bench.with_luajit { 4 } else { 2 };
    for _ in 0..bench.runs {
        for (index, command) in commands.iter_mut().enumerate().take(entrants) {
            match measure::try_sample(command, case.exit_code) {
                Ok(sample) => samples[index].push(sample),
                // LuaJIT is Lua 5.1, and may be absent: its columns then show dashes.
                Err(_) if index >= 2 => entrants = 2,
                Err(message) => panic!("{message}"),
            }
        }
    }
    let [Some(reference), Some(ours), luajit @ ..] = samples.map(measure::typical) else {
        unreachable!("there is at least one run")
    };
    assert!(
        !case.same_output || ours.stdout == reference.stdout,
        "{}: vmlua printed\n{}\nbut lua5.4 printed\n{}",
        case.name,
        ours.stdout,
        reference.stdout
    );

    let speed = |sample: &Sample| reference.cpu_seconds / sample.cpu_seconds;
    let outcome = Outcome {
        name: case.name.into(),
        speed: speed(&ours),
        memory: memory_ratio(&ours, &reference),
        luajit_speeds: luajit.map(|sample| sample.as_ref().map(speed)),
    };
    let [interpreted, compiled] =
        outcome.luajit_speeds.map(|speed| speed.map_or("-".into(), |speed| format!("{speed:.2}x")));
    println!(
        "{:16}{:>9.3}{:>9.3} {:>6.2}x{interpreted:>8}{compiled:>8} {:>7.1}{:>7.1}{:>6.2}x",
        case.name,
        reference.cpu_seconds,
        ours.cpu_seconds,
        outcome.speed,
        reference.peak_bytes / 1e6,
        ours.peak_bytes / 1e6,
        ours.peak_bytes / reference.peak_bytes,
    );
    outcome
}

/// Holds the slowest program to `least_speed`, and the hungriest to the memory target.
pub fn judge(bench: &mut Bench, outcomes: &[Outcome], least_speed: f64) {
    if let Some(slowest) = outcomes.iter().min_by(|a, b| a.speed.total_cmp(&b.speed)) {
        let what = format!("lowest speed against lua5.4 ({})", slowest.name);
        bench.report.target(&what, slowest.speed, "x", Goal::AtLeast(least_speed));
    }
    if let Some(hungriest) = outcomes.iter().max_by(|a, b| a.memory.total_cmp(&b.memory)) {
        let what = format!("highest memory less 2 MB ({})", hungriest.name);
        bench.report.target(&what, hungriest.memory, "x", Goal::AtMost(1.25));
    }
}
