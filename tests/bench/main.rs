//! The runner behind `make bench`: it measures each group, and prints every target with its figure.
//!
//! A speed is only ever a ratio between commands that ran interleaved in the same run.

mod contest;
mod groups;
mod measure;
mod report;

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use groups::{GROUPS, Group};
use report::Report;

const USAGE: &str = "usage: bench [--list] [--runs N] [--no-luajit] [GROUP[/CASE]]...";

/// What a group is asked to do, and where it reports.
pub struct Bench {
    /// How many times each command runs. The best run counts, as noise only ever adds time.
    pub runs: usize,
    pub with_luajit: bool,
    /// The cases of this group that were named on the command line; none means all.
    cases: Vec<String>,
    pub report: Report,
}

impl Bench {
    pub fn wants(&self, case: &str) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|name| name.eq_ignore_ascii_case(case))
    }
}

fn main() -> ExitCode {
    // Printing a backtrace takes tens of megabytes, which every later child would start with.
    panic::set_hook(Box::new(|failure| eprintln!("{failure}")));
    run().unwrap_or_else(|message| {
        eprintln!("bench: {message}\n{USAGE}");
        ExitCode::from(2)
    })
}

fn run() -> Result<ExitCode, String> {
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains("--list") || arguments.contains(["-h", "--help"]) {
        println!("{USAGE}\n");
        GROUPS.iter().for_each(|group| println!("{:<12} {}", group.name, group.about));
        return Ok(ExitCode::SUCCESS);
    }
    let runs: Option<std::num::NonZeroUsize> =
        arguments.opt_value_from_str("--runs").map_err(|error| format!("--runs: {error}"))?;
    let with_luajit = !arguments.contains("--no-luajit");
    let words = arguments.finish();
    let selection = select(words.iter().map(|word| word.to_string_lossy().into_owned()))?;

    let runs = runs.map_or(3, usize::from);
    let mut bench = Bench { runs, with_luajit, cases: Vec::new(), report: Report::default() };
    println!("{}; best of {runs} interleaved runs", measure::machine());
    for (group, cases) in selection {
        println!("\n== {}: {}", group.name, group.about);
        bench.cases = cases;
        let before = bench.report.lines();
        // One broken group must not cost the figures of the others.
        if panic::catch_unwind(AssertUnwindSafe(|| (group.run)(&mut bench))).is_err() {
            bench.report.failed(group.name);
        } else if bench.report.lines() == before {
            bench.report.skipped(group.name, &format!("it has no case named {:?}", bench.cases));
        }
    }
    Ok(bench.report.summarize())
}

/// The groups to run, in the order of [`GROUPS`], each with the cases named for it.
fn select(
    words: impl Iterator<Item = String>,
) -> Result<Vec<(&'static Group, Vec<String>)>, String> {
    let mut named = Vec::new();
    for word in words {
        let (group, case) = word.split_once('/').map_or((&*word, None), |(g, c)| (g, Some(c)));
        if !GROUPS.iter().any(|known| known.name == group) {
            return Err(format!("there is no group {group:?}; --list names them"));
        }
        named.push((group.to_owned(), case.map(str::to_owned)));
    }
    let selection = GROUPS.iter().filter_map(|group| {
        let mut mentions = named.iter().filter(|(name, _)| name == group.name).peekable();
        (named.is_empty() || mentions.peek().is_some())
            .then(|| (group, mentions.filter_map(|(_, case)| case.clone()).collect()))
    });
    Ok(selection.collect())
}
