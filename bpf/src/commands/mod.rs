//! One module for each command.

mod doctor;
mod latency;
mod list;
mod script;
mod stacks;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// How long does it take? Histograms of calls, GC pauses, coroutines or messages
    Latency(latency::Options),
    /// What is everything doing now? The stack of every process and coroutine
    Stacks(stacks::Options),
    /// Show the running VMs and their probes
    List(list::Options),
    /// Print a bundled DTrace or bpftrace script, or list them
    Script(script::Options),
    /// Check that this machine can trace, and say why if it cannot
    Doctor,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Latency(options) => Ok(latency::run(&options)),
            Self::Stacks(options) => options.run(),
            Self::List(options) => list::run(&options),
            Self::Script(options) => script::run(&options),
            Self::Doctor => doctor::run(),
        }
    }
}
