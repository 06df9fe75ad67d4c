//! `vmtrace log`: what is this value, each time that this line runs?

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::points::{Action, Message, Order, Outcome};

use super::distribution::Distribution;
use super::place::{Place, Search};
use super::{Heading, Reporter, Results};
use crate::model::Text;
use crate::render::{self, Format, SCHEMA, count, duration, wrapped};
use crate::session::TraceOptions;

#[derive(clap::Args)]
pub struct Options {
    /// The line, which is about to run when the expression does; FILE is the end of a path
    #[arg(value_name = "FILE:LINE", value_parser = Place::parser())]
    place: Place,

    /// Lua expressions, separated by commas, that may use the line's locals and upvalues
    #[arg(value_name = "EXPR", value_parser = super::expression, allow_hyphen_values = true)]
    expression: String,

    /// Take only the hits at which this Lua expression is true
    #[arg(long = "if", value_name = "COND", value_parser = super::expression, allow_hyphen_values = true)]
    condition: Option<String>,

    /// Give one histogram of a number, and not a line for each hit
    #[arg(long)]
    hist: bool,

    /// The most lines in a second; further hits are skipped and counted
    #[arg(long, value_name = "N", default_value_t = 100, conflicts_with = "hist")]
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
    let action = if options.hist { Action::Measure } else { Action::Log };
    let mut point =
        options.place.point(action, Some(&options.expression), options.condition.as_deref());
    if !options.hist {
        point.rate = options.rate;
    }
    let order = Order { points: vec![point], ..Order::default() };
    super::trace(
        &options.trace,
        order,
        Log { options, events: Vec::new(), shown: 0, first_pid: None },
    )
}

struct Log<'a> {
    options: &'a Options,
    /// The events that are not yet written.
    events: Vec<Event>,
    shown: u64,
    first_pid: Option<i32>,
}

#[derive(Serialize)]
struct Event {
    schema: u32,
    unix_ns: u64,
    os_pid: i32,
    process: u64,
    coroutine: u64,
    file: Text,
    line: u32,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Values(Vec<Text>),
    Error(Text),
}

/// What became of the hits. It is the last object of a log.
#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    heading: Heading,
    hits: u64,
    filtered: u64,
    errors: u64,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Rest {
    Lines { shown: u64, skipped: u64 },
    Histogram(Distribution),
}

impl Reporter for Log<'_> {
    fn subject(&self) -> String {
        self.options.place.to_string()
    }

    fn receive(&mut self, os_pid: i32, message: Message, search: Option<&Search>) {
        let (Message::Event { unix_ns, process, coroutine, values }, Some(search), false) =
            (message, search, self.options.hist)
        else {
            return;
        };
        self.shown += u64::from(values.is_ok());
        let content = match values {
            Ok(values) => Content::Values(values.iter().map(Text::from).collect()),
            Err(error) => Content::Error((&error).into()),
        };
        let (schema, file, line) = (SCHEMA, search.file.clone(), search.place.line);
        self.events.push(Event {
            schema,
            unix_ns,
            os_pid,
            process,
            coroutine,
            file,
            line,
            content,
        });
    }

    fn has_news(&self) -> bool {
        !self.events.is_empty()
    }

    fn write_news(&mut self, output: &mut dyn Write) -> io::Result<()> {
        for event in self.events.drain(..) {
            if self.options.format == Format::Json {
                render::json(output, &event)?;
                continue;
            }
            if self.first_pid.is_none() {
                writeln!(output, "{:<15} {:>7} {:>9}  VALUE", "TIME", "PROCESS", "COROUTINE")?;
            }
            let Event { os_pid, process, coroutine, .. } = event;
            let is_first_vm = *self.first_pid.get_or_insert(os_pid) == os_pid;
            let process =
                if is_first_vm { process.to_string() } else { format!("[{os_pid}] {process}") };
            let text = match &event.content {
                Content::Values(values) => {
                    values.iter().map(Text::to_string).collect::<Vec<_>>().join("  ")
                }
                Content::Error(error) => format!("error: {error}"),
            };
            writeln!(output, "{} {process:>7} {coroutine:>9}  {text}", time_of_day(event.unix_ns))?;
        }
        Ok(())
    }

    fn report(&mut self, output: &mut dyn Write, mut results: Results<'_>) -> Result<()> {
        let (filtered, skipped) =
            (results.total(Outcome::Filtered), results.total(Outcome::Skipped));
        let (errors, rest) = match self.options.hist {
            true => (results.note_errors(), Rest::Histogram(Distribution::new(&results.tallies))),
            false => (results.total(Outcome::Failed), Rest::Lines { shown: self.shown, skipped }),
        };
        let counts = results.tallies.values().map(|statistics| statistics.histogram.count());
        let hits = counts.fold(0, u64::saturating_add);
        let summary = Summary { heading: results.heading, hits, filtered, errors, rest };
        if self.options.format == Format::Json {
            return Ok(render::json(output, &summary)?);
        }
        let taken = match &summary.rest {
            Rest::Lines { shown, .. } => (*shown, "shown".to_owned()),
            Rest::Histogram(distribution) => {
                distribution.write(output)?;
                (distribution.count, "measured".to_owned())
            }
        };
        let parts = [
            taken,
            (filtered, "not matching --if".to_owned()),
            (errors, "failed".to_owned()),
            (skipped, format!("skipped over --rate {}", self.options.rate)),
        ];
        let parts = parts.iter().filter(|(number, _)| *number > 0);
        let parts: String =
            parts.map(|(number, what)| format!(", {} {what}", count(*number))).collect();
        let (place, span) = (&self.options.place, duration(summary.heading.duration_ns));
        let line = format!("Hits of {place} over {span}: {}{parts}.", count(hits));
        write!(output, "\n{}", wrapped(&line, ""))?;
        Ok(summary.heading.write_notes(output)?)
    }
}

/// Local time, such as `14:03:07.123456`.
pub(super) fn time_of_day(unix_ns: u64) -> String {
    let seconds = (unix_ns / 1_000_000_000) as libc::time_t;
    // SAFETY: zeros are a valid `tm`, and both pointers are to locals.
    let libc::tm { tm_hour, tm_min, tm_sec, .. } = unsafe {
        let mut time = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut time);
        time
    };
    format!("{tm_hour:02}:{tm_min:02}:{tm_sec:02}.{:06}", unix_ns / 1000 % 1_000_000)
}
