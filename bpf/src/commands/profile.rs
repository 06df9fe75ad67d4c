//! `vmtrace profile`: which stacks use the time?

use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use crate::collect::Observer;
use crate::collect::sampler::Settings;
use crate::model::MAX_DEPTH;
use crate::model::profile::{Profile, Tally};
use crate::render::profile::{flame, pprof, speedscope, table};
use crate::render::{self, count};
use crate::runtime::Runtime;
use crate::session::{self, Period, TraceOptions, Tracer};

#[derive(clap::Args)]
pub struct Options {
    /// Count the time of blocked and waiting processes too
    #[arg(long)]
    wall: bool,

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
    /// A line for each stack, with its samples
    Folded,
    /// For `go tool pprof`
    Pprof,
    /// For the speedscope viewer
    Speedscope,
    /// The table and the stacks
    Json,
}

pub fn run(options: &Options) -> ExitCode {
    if options.format != Format::Text {
        options.trace.require_own_output();
    }
    if options.format == Format::Pprof {
        options.trace.refuse_terminal();
    }
    let settings = Settings {
        period: Duration::from_secs(1) / options.hz,
        cpu_depth: MAX_DEPTH,
        wait_depth: options.wall.then_some(MAX_DEPTH),
        by_process: false,
        most_stacks: options.max_stacks,
    };
    session::trace(&options.trace, || {
        Ok(Profiler {
            options,
            observer: Observer::new(settings)?,
            tally: Tally::new(options.max_stacks as usize),
        })
    })
}

struct Profiler<'a> {
    options: &'a Options,
    observer: Observer,
    tally: Tally,
}

impl Tracer for Profiler<'_> {
    type Vm = dyn Runtime;

    fn subject(&self) -> String {
        let time = if self.options.wall { "wall" } else { "CPU" };
        format!("{time} time at {} Hz", self.options.hz)
    }

    fn attach(&mut self, vm: &Rc<dyn Runtime>, is_starting: bool) -> Result<()> {
        self.observer.attach(vm, is_starting)
    }

    fn tick(&mut self) -> Result<()> {
        self.tally.add_observations(self.observer.tick()?);
        Ok(())
    }

    fn detach(&mut self, vm: &Self::Vm) -> Result<()> {
        self.observer.detach(vm)
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        let Options { wall, hz, format, top, max_stacks, .. } = *self.options;
        let (observations, mut summary) = self.observer.finish()?;
        self.tally.add_observations(observations);
        summary.notes.extend_from_slice(&period.notes);
        if self.tally.has("[too many stacks]") {
            let most = count(max_stacks.into());
            summary.notes.push(format!("There was no room for every stack: raise --max-stacks from {most}, or trace for less time."));
        }
        let profile = Profile::new(&self.tally, wall, hz, summary);
        match format {
            Format::Text => return Ok(table::write(output, &profile, &self.tally, top as usize)?),
            Format::Json => {
                return Ok(render::json(output, &table::Json::new(&profile, &self.tally))?);
            }
            Format::Svg => flame::write_svg(output, &profile)?,
            Format::Folded => flame::write_folded(output, &profile)?,
            Format::Pprof => pprof::write(output, &profile)?,
            Format::Speedscope => speedscope::write(output, &profile)?,
        }
        // These formats have no place where a reader would see them.
        profile.summary.notes.iter().for_each(|note| say!("{note}"));
        Ok(())
    }
}
