//! `vmtrace completions`: a script that completes commands and options in a shell.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Options {
    /// The shell that will read them
    shell: Shell,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    // The generator panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(
        options.shell,
        &mut super::Arguments::command(),
        "vmtrace",
        &mut script,
    );
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
