//! One module for each command.

mod account;
mod completions;
mod diff;
mod doctor;
mod globs;
mod heap;
mod keys;
mod latency;
mod list;
mod man;
mod points;
mod profile;
mod script;
mod serve;
mod stacks;
mod timeline;
mod top;

use std::process::ExitCode;

use anyhow::Result;

/// See where a running Lua program spends its time.
#[derive(clap::Parser)]
#[command(version, max_term_width = 80, mut_subcommands(crate::session::with_target_usage))]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// How long does it take? Histograms of calls, GC pauses, coroutines, messages or waits
    Latency(latency::Options),
    /// Which stacks use the time, or allocate? A table, a flame graph, pprof or speedscope
    Profile(profile::Options),
    /// Where did every millisecond go? The states of each process and worker
    Account(account::Options),
    /// What is everything doing now? The stack of every process and coroutine
    Stacks(stacks::Options),
    /// What holds the memory, and what grew? A census, and the path to each holder
    Heap(heap::Options),
    /// The hottest functions, the processes and their rates, live
    Top(top::Options),
    /// Which calls were slow, on what input, and why?
    Slow(points::slow::Options),
    /// What is raised, where, and does anything catch it?
    Errors(points::errors::Options),
    /// What happened, in order? A trace for Perfetto, Chrome and speedscope
    Timeline(timeline::Options),
    /// Print a Lua expression each time that a line runs
    Log(points::log::Options),
    /// Count how often lines run
    Count(points::count::Options),
    /// How long does it take from one line to another?
    Span(points::span::Options),
    /// Which lines and functions run, and which never do?
    Coverage(points::coverage::Options),
    /// What changed between two JSON reports of profile, or of latency?
    Diff(diff::Options),
    /// Histograms of running VMs for Prometheus, and profiles for pprof
    Serve(serve::Options),
    /// Show the running VMs and their probes
    List(list::Options),
    /// Print a bundled DTrace or bpftrace script, or list them
    Script(script::Options),
    /// Check that this machine can trace, and say why if it cannot
    Doctor,
    /// Print the completions of vmtrace for a shell
    Completions(completions::Options),
    /// Write the man pages of vmtrace and its commands to a folder
    Man(man::Options),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Latency(options) => Ok(latency::run(&options)),
            Self::Slow(options) => Ok(points::slow::run(&options)),
            Self::Errors(options) => Ok(points::errors::run(&options)),
            Self::Timeline(options) => Ok(timeline::run(&options)),
            Self::Profile(options) => Ok(profile::run(&options)),
            Self::Account(options) => Ok(account::run(&options)),
            Self::Stacks(options) => options.run(),
            Self::Heap(options) => options.run(),
            Self::Top(options) => Ok(top::run(&options)),
            Self::Log(options) => Ok(points::log::run(&options)),
            Self::Count(options) => Ok(points::count::run(&options)),
            Self::Span(options) => Ok(points::span::run(&options)),
            Self::Coverage(options) => Ok(points::coverage::run(&options)),
            Self::Diff(options) => options.run(),
            Self::Serve(options) => options.run(),
            Self::List(options) => list::run(&options),
            Self::Script(options) => script::run(&options),
            Self::Doctor => doctor::run(),
            Self::Completions(options) => completions::run(&options),
            Self::Man(options) => man::run(&options),
        }
    }
}
