//! `vmtrace latency`: how long does it take?

mod estimates;
mod open;
mod report;
mod text;
mod timer;

use std::collections::HashMap;
use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::layout::{RecordKind, Slot};
use vmtrace_provider::points::{Message, Order};

use super::globs::Globs;
use super::keys::KeyOptions;
use crate::collect::{Aggregator, check_answer};
use crate::model::{Aggregates, Clock, Text};
use crate::os::Glob;
use crate::render::{self, Format};
use crate::runtime::Runtime;
use crate::runtime::provider::{Lease, Request, Vm};
use crate::session::{self, Period, TraceOptions, Tracer, usage_error};
use report::{CountedEarly, Open, Report};
use timer::Timer;

#[derive(clap::Args)]
pub struct Options {
    /// What to time
    #[arg(long, value_enum, default_value_t = Of::Calls)]
    of: Of,

    /// Time only the functions whose name, file or FILE:LINE matches; * and ? are wildcards
    #[arg(short = 'f', long = "function", value_name = "GLOB")]
    #[arg(value_parser = Glob::parser())]
    globs: Vec<Glob>,

    #[command(flatten)]
    keys: KeyOptions,

    /// Which time the histograms and percentiles show
    #[arg(long, value_enum, default_value_t = Clock::Wall)]
    clock: Clock,

    /// Time every call, and not only a sample of the calls of hot, short functions
    #[arg(long)]
    exact: bool,

    /// The order of the rows [default: self, or total where there is no self time]
    #[arg(long, value_enum)]
    sort: Option<Sort>,

    /// Report and start afresh at this interval
    #[arg(short, long, value_name = "SECONDS", value_parser = session::seconds)]
    interval: Option<Duration>,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// How many rows a text report shows
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// How many rows to keep; events of further ones are counted as lost
    #[arg(long, value_name = "N", default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_rows: u32,

    #[command(flatten)]
    trace: TraceOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Of {
    /// Calls of each function
    Calls,
    /// Pauses of the collector
    Gc,
    /// Each resume of a coroutine, and each time that it is suspended
    Coroutines,
    /// From send to receive, for each receiver
    Messages,
    /// Waits in the run queue
    Sched,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Sort {
    /// Time in the function itself
    #[value(name = "self")]
    Own,
    /// Time with callees, on the chosen clock
    Total,
    /// The number of calls or events
    Calls,
    /// The 99th percentile
    P99,
    /// The longest
    Max,
}

impl Options {
    /// Whether only a sample of the calls is timed. A call's own self time needs all its callees'.
    fn samples(&self) -> bool {
        self.of == Of::Calls && self.globs.is_empty() && !self.exact && self.clock != Clock::Own
    }

    /// Whether rows have self time. It needs every function traced, which `-f` asks to avoid.
    fn has_self_time(&self) -> bool {
        self.of == Of::Calls && (self.globs.is_empty() || self.clock == Clock::Own)
    }

    fn request(&self) -> Request {
        let kinds = match self.of {
            Of::Calls => vec![RecordKind::Call],
            Of::Gc => vec![RecordKind::Gc],
            Of::Coroutines => vec![RecordKind::Resume, RecordKind::Suspension],
            Of::Messages => vec![RecordKind::Message, RecordKind::Undelivered],
            Of::Sched => vec![RecordKind::Schedule],
        };
        let flags = Slot::LINGER
            | if self.has_self_time() { Slot::TIME_ALL } else { 0 }
            | if self.samples() { Slot::SAMPLE } else { 0 };
        let order = |inquiry| Order { inquiry: Some(inquiry), ..Order::default() }.encode();
        let payload = self.keys.inquiry().map(order).unwrap_or_default();
        Request { kinds, flags, globs: self.globs.clone(), payload }
    }
}

pub fn run(options: &Options) -> ExitCode {
    match (options.of, options.clock) {
        (Of::Calls, _) => {}
        _ if !options.globs.is_empty() => {
            usage_error("-f selects functions, so it needs --of calls")
        }
        (Of::Coroutines, Clock::Run) | (_, Clock::Wall) => {}
        _ => usage_error(
            "only calls have every clock, and coroutines --clock run; leave --clock out",
        ),
    }
    if options.keys.by.is_some() && options.globs.is_empty() {
        usage_error("--by looks at the arguments of a function, so it needs -f to select one");
    }
    if options.sort == Some(Sort::Own) && !options.has_self_time() {
        usage_error(
            "only calls have self time, and with -f only under --clock self; try --sort total",
        );
    }
    if options.format == Format::Json {
        options.trace.require_own_output();
    }
    session::trace(&options.trace, || {
        Ok(Latency {
            options,
            aggregator: Aggregator::new(options.request(), options.clock, options.max_rows)?,
            timer: options.samples().then(Timer::new),
            globs: Globs::new(&options.globs),
            pids: HashMap::new(),
            key_error: None,
            counted_early: CountedEarly::default(),
            before_attach: 0,
            open: Vec::new(),
            notes: Vec::new(),
        })
    })
}

struct Latency<'a> {
    options: &'a Options,
    aggregator: Aggregator,
    /// It is there if calls are sampled, or else the reason why it cannot run is.
    timer: Option<Result<Timer>>,
    globs: Globs,
    /// The pid of each VM that has an order, by its number.
    pids: HashMap<u32, i32>,
    /// The first error of the expression of `--by`.
    key_error: Option<Text>,
    counted_early: CountedEarly,
    /// This field and those below hold what goes in the next report.
    before_attach: u64,
    open: Vec<Open>,
    notes: Vec<String>,
}

impl Latency<'_> {
    fn read_open(&mut self, is_wanted: impl Fn(&Lease) -> bool) {
        for lease in self.aggregator.leases().filter(|lease| is_wanted(lease)) {
            match open::find(lease, self.options.of) {
                Ok(open) => self.open.extend(open),
                Err(crate::os::ReadError::Gone) => {}
                Err(error) => self
                    .notes
                    .push(format!("What is open in pid {} is unknown: {error}.", lease.vm.pid())),
            }
        }
    }

    /// Returns whether the rows then have self time.
    fn correct_self_times(&mut self, aggregates: &mut Aggregates) -> Result<bool> {
        match &mut self.timer {
            Some(Ok(timer)) => timer.correct(aggregates, self.options.clock)?,
            Some(Err(error)) if aggregates.rows.values().any(estimates::is_estimate) => {
                let cause = format!("{error:#}");
                self.notes.push(format!(
                    "There is no self time, which needs --exact or a timer: {}.",
                    cause.trim_end().trim_end_matches('.')
                ));
                return Ok(false);
            }
            _ => {}
        }
        Ok(self.options.has_self_time())
    }

    /// Takes what the VMs answer to `--by`.
    fn read_messages(&mut self) -> Result<()> {
        for (number, message) in self.aggregator.take_messages() {
            check_answer(self.pids.get(&number).copied().unwrap_or(0), &message)?;
            if let Message::Event { values: Err(error), .. } = &message {
                self.key_error.get_or_insert_with(|| error.into());
            }
        }
        Ok(())
    }
}

impl Tracer for Latency<'_> {
    type Vm = Vm;

    fn subject(&self) -> String {
        text::subject(self.options.of).to_owned()
    }

    fn interval(&self) -> Option<Duration> {
        self.options.interval
    }

    fn attach(&mut self, vm: &Rc<Vm>, is_starting: bool) -> Result<()> {
        if self.options.keys.by.is_some() {
            vm.require_points()?;
            self.pids.insert(vm.number(), vm.pid());
        }
        if self.options.of == Of::Calls && !is_starting {
            let running = open::running_functions(vm)?;
            for (identity, calls) in running {
                let globs = &self.options.globs;
                if globs.is_empty() || globs.iter().any(|glob| glob.selects(&identity)) {
                    self.before_attach += calls;
                }
            }
        }
        let lease = self.aggregator.attach(vm)?;
        if !is_starting {
            lease.await_acceptance();
        }
        if !vm.measures_overhead()? {
            self.notes.push(format!(
                "Pid {} is of the first release, so it times every call, and its times include the \
                 cost of that: restart it with a newer VM, or use -f NAME.",
                vm.pid()
            ));
        } else if let Some(Ok(timer)) = &mut self.timer
            && let Err(error) = timer.attach(vm.clone(), is_starting)
            && vm.is_running()
        {
            self.timer = Some(Err(error));
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.timer.iter_mut().flatten().try_for_each(Timer::tick)?;
        self.read_messages()?;
        self.aggregator.tick()
    }

    fn detach(&mut self, vm: &Vm) -> Result<()> {
        self.timer.iter_mut().flatten().try_for_each(|timer| timer.detach(vm))?;
        self.read_open(|lease| lease.vm.number() == vm.number());
        self.globs.match_known_functions(vm);
        let is_asleep =
            |lease: &Lease| lease.vm.number() == vm.number() && lease.accepted_at() == Ok(None);
        if self.aggregator.leases().any(is_asleep) {
            self.notes.push(vm.never_woke());
        }
        self.notes.extend(self.aggregator.detach(vm)?);
        self.read_messages()?;
        self.pids.remove(&vm.number());
        Ok(())
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        // In this order, a call that ends meanwhile is not reported as both ended and open.
        let mut aggregates = self.aggregator.collect()?;
        self.read_open(|_| true);
        let has_self_time = self.correct_self_times(&mut aggregates)?;
        let mut report = Report::new(
            self.options,
            aggregates,
            has_self_time,
            period,
            std::mem::take(&mut self.open),
            &mut self.counted_early,
        );
        report.before_attach += std::mem::take(&mut self.before_attach);
        report.notes.append(&mut self.notes);
        report.rows.iter().for_each(|row| self.globs.note_match(&row.identity));
        report.open.iter().for_each(|open| self.globs.note_match(&open.identity));
        self.aggregator.leases().for_each(|lease| self.globs.match_known_functions(&lease.vm));
        self.globs.check(&mut report.notes, period.is_last && report.lost == 0)?;
        let groups = report.rows.iter().map(|row| (&row.group, row.count));
        report.notes.extend(self.options.keys.notes(groups, self.key_error.as_ref()));
        match self.options.format {
            Format::Json => render::json(output, &report)?,
            Format::Text => text::write(output, &report, self.options)?,
        }
        Ok(())
    }
}
