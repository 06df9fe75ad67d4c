//! `vmtrace account`: where did every millisecond go?

mod ledger;
mod report;
mod text;

use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use crate::collect::Observer;
use crate::collect::sampler::Settings;
use crate::model::View;
use crate::render::{self, Format};
use crate::runtime::Runtime;
use crate::runtime::provider::Vm;
use crate::session::{self, Period, TraceOptions, Tracer};
use ledger::Ledger;

/// Samples only tell Lua from native code, for which one frame is enough; so they are cheap, and can
/// be many. A wait needs a few more frames, to reach the Lua function under a `pcall` or the like.
const SETTINGS: Settings = Settings {
    period: Duration::from_nanos(1_000_000_000 / 997),
    cpu_depth: 1,
    wait_depth: Some(4),
    by_process: true,
    most_stacks: 200_000,
    view: View::FUNCTIONS,
};

#[derive(clap::Args)]
pub struct Options {
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// How many processes, or groups of them, a text report shows
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// How many processes to keep apart; further ones are added up as process 0
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_rows: u32,

    #[command(flatten)]
    trace: TraceOptions,
}

pub fn run(options: &Options) -> ExitCode {
    if options.format == Format::Json {
        options.trace.require_own_output();
    }
    session::trace(&options.trace, || {
        Ok(Accountant {
            options,
            observer: Observer::new(SETTINGS)?,
            ledger: Ledger::new(options.max_rows as usize),
        })
    })
}

struct Accountant<'a> {
    options: &'a Options,
    observer: Observer,
    ledger: Ledger,
}

impl Tracer for Accountant<'_> {
    type Vm = Vm;

    fn subject(&self) -> String {
        "the states of processes".into()
    }

    fn attach(&mut self, vm: &Rc<Vm>, is_starting: bool) -> Result<()> {
        self.ledger.pids.insert(vm.number(), vm.pid());
        self.observer.attach(&(vm.clone() as _), is_starting)
    }

    fn tick(&mut self) -> Result<()> {
        self.ledger.add(self.observer.tick()?);
        Ok(())
    }

    fn detach(&mut self, vm: &Vm) -> Result<()> {
        self.observer.detach(vm)
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        let (observations, mut summary) = self.observer.finish()?;
        summary.notes.extend_from_slice(&period.notes);
        self.ledger.add(observations);
        let report = self.ledger.report(summary);
        match self.options.format {
            Format::Json => render::json(output, &report)?,
            Format::Text => text::write(output, &report, self.options.top as usize)?,
        }
        Ok(())
    }
}
