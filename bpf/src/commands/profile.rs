//! `vmtrace profile`: which stacks use the time?

use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::collect::Observer;
use crate::collect::sampler::Settings;
use crate::model::profile::{Profile, Tally};
use crate::model::{MAX_DEPTH, View};
use crate::os::Sources;
use crate::render::profile::{flame, pprof, speedscope, table};
use crate::render::{self, count};
use crate::runtime::Runtime;
use crate::session::{self, Period, TraceOptions, Tracer};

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

impl Options {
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
    let Options { lines, coroutines, native, format, .. } = *options;
    let view = View { lines: lines || format == Format::Pprof, coroutines, native };
    let settings = Settings {
        period: Duration::from_secs(1) / options.hz,
        cpu_depth: MAX_DEPTH,
        wait_depth: options.is_wall().then_some(MAX_DEPTH),
        by_process: false,
        most_stacks: options.max_stacks,
        view,
    };
    session::trace(&options.trace, || {
        Ok(Profiler {
            options,
            observer: Observer::new(settings)?,
            tally: Tally::new(options.max_stacks as usize, view),
            sources: Sources::default(),
        })
    })
}

struct Profiler<'a> {
    options: &'a Options,
    observer: Observer,
    tally: Tally,
    sources: Sources,
}

impl Tracer for Profiler<'_> {
    type Vm = dyn Runtime;

    fn subject(&self) -> String {
        let time = if self.options.is_wall() { "wall" } else { "CPU" };
        format!("{time} time at {} Hz", self.options.hz)
    }

    fn attach(&mut self, vm: &Rc<dyn Runtime>, is_starting: bool) -> Result<()> {
        if self.options.lines {
            self.sources.add(vm.pid());
        }
        self.observer.attach(vm, is_starting)
    }

    fn tick(&mut self) -> Result<()> {
        self.tally.add_observations(self.observer.tick()?);
        Ok(())
    }

    fn next_tick(&self) -> Option<Instant> {
        self.observer.next_tick()
    }

    fn detach(&mut self, vm: &Self::Vm) -> Result<()> {
        self.observer.detach(vm)
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        let Options { hz, format, top, max_stacks, .. } = *self.options;
        let (observations, mut summary) = self.observer.finish()?;
        self.tally.add_observations(observations);
        summary.notes.extend_from_slice(&period.notes);
        if self.tally.has("[too many stacks]") {
            let most = count(max_stacks.into());
            summary.notes.push(format!("There was no room for every stack: raise --max-stacks from {most}, or trace for less time."));
        }
        let profile = Profile::new(&self.tally, self.options.is_wall(), hz, summary);
        match format {
            Format::Text => {
                let read_source = |function: &_| self.sources.read(function);
                return Ok(table::write(
                    output,
                    &profile,
                    &self.tally,
                    top as usize,
                    &read_source,
                )?);
            }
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
