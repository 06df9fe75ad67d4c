//! `vmtrace`: a tracer for any VM built on `vmtrace-provider`.
//!
//! A command finds its [`target`], attaches through the [`kernel`] or reads it with a [`reader`],
//! collects for the length of a [`session`], and [`render`]s a report.

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed pipe.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let line = format!("{}\n", format_args!($($argument)*));
        let _ = std::io::stderr().write_all(line.as_bytes());
    }};
}

mod commands;
mod histogram;
mod kernel;
mod observe;
mod reader;
mod render;
mod session;
mod target;

use std::process::ExitCode;

use clap::Parser;

/// See where a running Lua program spends its time.
#[derive(Parser)]
#[command(version, max_term_width = 80, mut_subcommands(session::with_target_usage))]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let status = Arguments::parse().command.run().unwrap_or_else(|error| session::fail(&error, 1));
    kernel::await_detaching();
    status
}
