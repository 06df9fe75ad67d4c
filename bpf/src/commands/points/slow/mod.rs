//! `vmtrace slow`: which calls were slow, on what input, and why?
//!
//! The VM describes each slow call as it ends. One that does not end is read from outside.

mod call;
mod text;

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::points::{Inquiry, Message, Order, Outcome, WatchLayout};

use super::place::Search;
use super::{Heading, LOOK_INTERVAL, Reporter, Results};
use crate::os::Glob;
use crate::render::{self, Format, duration};
use crate::runtime::Runtime;
use crate::runtime::provider::Lease;
use crate::runtime::provider::watched::{self, CallId};
use crate::session::{self, TraceOptions, usage_error};
use call::SlowCall;

/// How long a call may go on past the threshold before it is shown as unfinished. One that ends
/// sooner is shown once, with all that the VM knows of it.
const GRACE_NS: u64 = 300_000_000;
const MOST_EXPRESSIONS: usize = 16;

const EXAMPLES: &str = "Examples:
  vmtrace slow -f handle --over 10ms -p 4242
  vmtrace slow -f 'db.*' --over 500us --show '#sql' -- vmlua app.lua";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Watch the functions whose name, file or FILE:LINE matches; * and ? are wildcards
    #[arg(short = 'f', long = "function", value_name = "GLOB", required = true)]
    #[arg(value_parser = Glob::parser())]
    globs: Vec<Glob>,

    /// Show the calls that take at least this much wall time, such as 500us, 10ms or 2s
    #[arg(long, value_name = "DURATION", value_parser = session::nanoseconds)]
    over: u64,

    /// Add the value of this Lua expression, which sees the arguments as they were. May be repeated
    #[arg(long, value_name = "EXPR", value_parser = super::expression, allow_hyphen_values = true)]
    show: Vec<String>,

    /// The most calls to show in a second; further ones are skipped and counted
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    rate: u32,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    trace: TraceOptions,
}

pub fn run(options: &Options) -> ExitCode {
    if options.format == Format::Json {
        options.trace.require_own_output();
    }
    if options.show.len() > MOST_EXPRESSIONS {
        usage_error(&format!(
            "give --show at most {MOST_EXPRESSIONS} times; one can list several values"
        ));
    }
    let (threshold_ns, rate, expressions) = (options.over, options.rate, options.show.clone());
    let inquiry = Some(Inquiry::Slow { threshold_ns, rate, expressions });
    let slow = Slow {
        options,
        vms: HashMap::new(),
        calls: Vec::new(),
        counts: Counts::default(),
        first_pid: None,
    };
    super::trace(&options.trace, Order { inquiry, ..Order::default() }, slow)
}

struct Slow<'a> {
    options: &'a Options,
    /// For each pid, how to read its watched calls, and the unfinished ones that have been found.
    vms: HashMap<i32, (WatchLayout, HashSet<CallId>)>,
    /// The calls that are not yet written.
    calls: Vec<SlowCall>,
    counts: Counts,
    first_pid: Option<i32>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    /// The calls that began and ended, and those of them that were slow.
    calls: u64,
    slow: u64,
    /// The slow ones that were shown, and those that were over the rate.
    shown: u64,
    skipped: u64,
    /// The calls that were found under way, and those of them that were over the rate.
    unfinished: u64,
    unfinished_skipped: u64,
}

/// The last object of a report.
#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    heading: Heading,
    over_ns: u64,
    #[serde(flatten)]
    counts: Counts,
    /// The median and the longest of all the calls.
    p50_ns: u64,
    max_ns: u64,
}

impl Reporter for Slow<'_> {
    fn subject(&self) -> String {
        format!("calls over {}", duration(self.options.over))
    }

    fn globs(&self) -> &[Glob] {
        &self.options.globs
    }

    fn receive(&mut self, pid: i32, message: Message, _: Option<&Search>) {
        match message {
            Message::Watching(layout) => _ = self.vms.insert(pid, (layout, HashSet::new())),
            Message::Slow(call) => {
                self.counts.shown += 1;
                self.calls.push(SlowCall::ended(pid, *call, &self.options.show));
            }
            _ => {}
        }
    }

    fn look(&mut self, lease: &Lease, is_last: bool) {
        let (pid, Options { over, rate, .. }) = (lease.vm.pid(), self.options);
        let Some((layout, known)) = self.vms.get_mut(&pid) else { return };
        let (least_ns, most) = match is_last {
            true => (*over, *rate as usize),
            false => {
                (over + GRACE_NS, (f64::from(*rate) * LOOK_INTERVAL.as_secs_f64()).ceil() as usize)
            }
        };
        // A VM that cannot be read has ended, and has its note on that.
        let found = watched::Search { layout, least_ns, known, most }.run(lease);
        let (calls, skipped) = found.unwrap_or_default();
        self.counts.unfinished += calls.len() as u64 + skipped;
        self.counts.unfinished_skipped += skipped;
        self.calls.extend(calls.into_iter().map(|call| SlowCall::unfinished(pid, call)));
        if is_last {
            self.vms.remove(&pid);
        }
    }

    fn has_news(&self) -> bool {
        !self.calls.is_empty()
    }

    fn write_news(&mut self, output: &mut dyn Write) -> io::Result<()> {
        for call in self.calls.drain(..) {
            let is_first_vm = *self.first_pid.get_or_insert(call.os_pid) == call.os_pid;
            match self.options.format {
                Format::Json => render::json(output, &call),
                Format::Text => text::write_call(output, &call, is_first_vm),
            }?;
        }
        Ok(())
    }

    fn report(&mut self, output: &mut dyn Write, results: Results<'_>) -> Result<()> {
        let (all, skipped) = (&results.calls.histogram, results.total(Outcome::Skipped));
        let slow = results.total(Outcome::Done).saturating_add(skipped).max(self.counts.shown);
        let counts = Counts { calls: all.count(), slow, skipped, ..self.counts };
        let (over_ns, p50_ns, max_ns) = (self.options.over, all.percentile(50), all.max());
        let summary = Summary { heading: results.heading, over_ns, counts, p50_ns, max_ns };
        Ok(match self.options.format {
            Format::Json => render::json(output, &summary),
            Format::Text => text::write_summary(output, &summary, self.options.rate),
        }?)
    }
}
