//! `vmtrace diff`: what changed between two reports?
//!
//! [`stored`] reads the reports, [`matching`] pairs their functions, and [`comparison`] measures each
//! change against the noise. The other two modules draw the result.

mod comparison;
mod flame;
mod matching;
mod stored;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::render::{self, Output};
use comparison::Comparison;
use stored::Report;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  vmtrace diff monday.json tuesday.json")]
pub struct Options {
    /// A report of `profile` or `latency`, written with --format json
    old: PathBuf,

    /// A later report of the same kind
    new: PathBuf,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// How many functions a text report shows
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// Write the report to this file instead of standard output, which - names
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A table, largest change first
    Text,
    /// The same, for a program
    Json,
    /// A differential flame graph, for a browser
    Svg,
}

impl Options {
    pub fn run(&self) -> Result<ExitCode> {
        let (old, new) = (Report::read(&self.old)?, Report::read(&self.new)?);
        ensure!(
            old.kind == new.kind,
            "{} is from `vmtrace {}` and {} is from `vmtrace {}`, which measure different things: \
             make both reports with the same command",
            old.file,
            old.kind.command(),
            new.file,
            new.kind.command()
        );
        let real = |path: &PathBuf| path.canonicalize().ok();
        let replaced = self.output.as_ref().and_then(real);
        ensure!(
            replaced.is_none() || [&self.old, &self.new].iter().all(|it| real(it) != replaced),
            "-o names one of the two reports, which would be lost: give it another file"
        );
        let mut output = Output::open(self.output.as_deref())?;
        let comparison = Comparison::new(&old, &new);
        match self.format {
            Format::Text => text::write(&mut output, &comparison, self.top as usize)?,
            Format::Json => render::json(&mut output, &comparison)?,
            Format::Svg => {
                flame::write(&mut output, &comparison)?;
                comparison.notes.iter().for_each(|note| say!("{note}"));
            }
        }
        output.commit()?;
        Ok(ExitCode::SUCCESS)
    }
}
