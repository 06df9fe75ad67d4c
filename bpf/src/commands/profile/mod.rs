//! `vmtrace profile`: which stacks use the time, or the memory?

mod allocations;
mod time;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use crate::model::chart::Chart;
use crate::render::count;
use crate::render::profile::{flame, pprof, speedscope};
use crate::session::{self, TraceOptions};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sudo vmtrace profile --lines -d 10 -p 4242\n  \
                        sudo vmtrace profile --coroutines -d 10 -p 4242")]
pub struct Options {
    /// Charge time to lines, and show the source of the hottest functions
    #[arg(long)]
    lines: bool,

    /// Charge each coroutine's whole life to its own stack, running or suspended
    #[arg(long)]
    coroutines: bool,

    /// Show the frames of C code among those of Lua
    #[arg(long, conflicts_with_all = ["wall", "coroutines"])]
    native: bool,

    /// Count the time of blocked and waiting processes too
    #[arg(long)]
    wall: bool,

    /// Count the bytes that each stack allocates, in place of time
    #[arg(long, conflicts_with_all = ["wall", "coroutines", "native", "hz"])]
    alloc: bool,

    /// As --alloc, but only what is still alive as the trace ends
    #[arg(long, conflicts_with_all = ["wall", "coroutines", "native", "hz", "alloc"])]
    live: bool,

    /// Samples a second, on each CPU
    #[arg(long, value_name = "N", default_value_t = 99, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    hz: u32,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// How many functions a text report shows
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// How many different stacks to keep; further ones count as [too many stacks]
    #[arg(long, value_name = "N", default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_stacks: u32,

    #[command(flatten)]
    trace: TraceOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A table of self and total time
    Text,
    /// An interactive flame graph, for a browser
    Svg,
    /// A line for each stack, with its samples or bytes
    Folded,
    /// For `go tool pprof`
    Pprof,
    /// For the speedscope viewer
    Speedscope,
    /// The table and the stacks
    Json,
}

impl Options {
    fn no_room_note(&self) -> String {
        let most = count(self.max_stacks.into());
        format!(
            "There was no room for every stack: raise --max-stacks from {most}, or trace for less time."
        )
    }

    fn is_wall(&self) -> bool {
        self.wall || self.coroutines
    }
}

pub fn run(options: &Options) -> ExitCode {
    if options.format != Format::Text {
        options.trace.require_own_output();
    }
    if options.format == Format::Pprof {
        options.trace.refuse_terminal();
    }
    if options.alloc || options.live {
        session::trace(&options.trace, || allocations::Profiler::new(options))
    } else {
        session::trace(&options.trace, || time::Profiler::new(options))
    }
}

/// Writes one of the formats that other programs draw.
fn write_chart(output: &mut dyn Write, format: Format, chart: &Chart) -> Result<()> {
    match format {
        Format::Svg => flame::write_svg(output, chart)?,
        Format::Pprof => pprof::write(output, chart)?,
        Format::Speedscope => speedscope::write(output, chart)?,
        _ => flame::write_folded(output, chart)?,
    }
    // These formats have no place where a reader would see them.
    chart.summary.notes.iter().for_each(|note| say!("{note}"));
    Ok(())
}
