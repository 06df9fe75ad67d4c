//! `vmtrace span`: how long does it take from one line to another?

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::points::{Action, Order, Outcome};

use super::place::Place;
use super::{Heading, Reporter, Results};
use crate::commands::keys::KeyOptions;
use crate::model::histogram::{Bucket, Histogram};
use crate::model::{Clock, Group, Identity};
use crate::render::{self, Format, count, duration, table};
use crate::session::TraceOptions;

const START: usize = 0;
const END: usize = 1;

#[derive(clap::Args)]
pub struct Options {
    /// The clock starts when this line is about to run; FILE is the end of a path
    #[arg(value_name = "FILE:LINE", value_parser = Place::parser())]
    start: Place,

    /// The clock stops when this line is about to run
    #[arg(value_name = "FILE:LINE", value_parser = Place::parser())]
    end: Place,

    /// Pair by the value of this Lua expression, such as a request id, and not by coroutine
    #[arg(long, value_name = "EXPR", value_parser = super::expression, allow_hyphen_values = true)]
    key: Option<String>,

    /// The key at the second line, if it has another name there
    #[arg(long, value_name = "EXPR", value_parser = super::expression, allow_hyphen_values = true)]
    #[arg(requires = "key")]
    end_key: Option<String>,

    #[command(flatten)]
    keys: KeyOptions,

    /// As --by, with the expression evaluated at the second line and not at the first
    #[arg(long, value_name = "EXPR", value_parser = super::expression, allow_hyphen_values = true)]
    #[arg(conflicts_with = "by")]
    end_by: Option<String>,

    /// How many keys a text report shows
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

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
    let key = options.key.as_deref();
    let points = vec![
        options.start.point(Action::StartSpan, key, None),
        options.end.point(Action::EndSpan, options.end_key.as_deref().or(key), None),
    ];
    let at_end = options.end_by.as_deref().map(|by| options.keys.inquiry_of(by, true));
    let inquiry = at_end.or_else(|| options.keys.inquiry());
    super::trace(&options.trace, Order { points, coverage: false, inquiry }, options)
}

/// The report, which has the shape of `latency`'s.
#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    heading: Heading,
    of: &'static str,
    clock: Clock,
    /// Ends that had no start.
    before_attach: u64,
    /// Starts that had no end.
    unfinished: u64,
    errors: u64,
    open: Vec<Open>,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Open {
    os_pid: i32,
    #[serde(flatten)]
    identity: Identity,
    count: u64,
}

#[derive(Serialize)]
struct Row {
    os_pid: i32,
    #[serde(flatten)]
    identity: Identity,
    #[serde(flatten)]
    group: Group,
    count: u64,
    wall_ns: u64,
    run_ns: Option<u64>,
    self_ns: Option<u64>,
    mean_ns: u64,
    p50_ns: u64,
    p90_ns: u64,
    p99_ns: u64,
    max_ns: u64,
    buckets: Vec<Bucket>,
    #[serde(skip)]
    histogram: Histogram,
}

impl Row {
    fn new(
        os_pid: i32,
        identity: Identity,
        group: Group,
        wall_ns: u64,
        histogram: Histogram,
    ) -> Self {
        Self {
            os_pid,
            identity,
            group,
            count: histogram.count(),
            wall_ns,
            run_ns: None,
            self_ns: None,
            mean_ns: wall_ns / histogram.count().max(1),
            p50_ns: histogram.percentile(50),
            p90_ns: histogram.percentile(90),
            p99_ns: histogram.percentile(99),
            max_ns: histogram.max(),
            buckets: histogram.buckets().collect(),
            histogram,
        }
    }
}

impl Reporter for &Options {
    fn subject(&self) -> String {
        format!("{} to {}", self.start, self.end)
    }

    fn report(&mut self, output: &mut dyn Write, mut results: Results<'_>) -> Result<()> {
        let (errors, start) = (results.note_errors(), &results.searches[START]);
        let name = format!("{} -> {}", self.start, self.end);
        let identity = Identity {
            name: (&name).into(),
            file: start.file.clone(),
            line: self.start.line,
            ..Identity::default()
        };
        let (mut open, mut rows) = (Vec::new(), Vec::new());
        for &os_pid in &start.pids {
            let [started, ended] =
                [START, END].map(|point| results.count(os_pid, point, Outcome::Done));
            if let count @ 1.. = started.saturating_sub(ended) {
                open.push(Open { os_pid, identity: identity.clone(), count });
            }
            rows.extend(results.done(os_pid, END).into_iter().map(|(group, spans)| {
                Row::new(os_pid, identity.clone(), group, spans.sums[0], spans.histogram)
            }));
        }
        rows.sort_by_key(|row| (row.os_pid, std::cmp::Reverse(row.wall_ns)));
        let groups = rows.iter().map(|row| (&row.group, row.count));
        results.heading.notes.extend(self.keys.notes(groups, results.error.as_ref()));
        let report = Report {
            of: "span",
            clock: Clock::Wall,
            before_attach: results.total(Outcome::Unmatched),
            unfinished: open.iter().fold(0, |sum, open| sum.saturating_add(open.count)),
            errors,
            open,
            rows,
            heading: results.heading,
        };
        Ok(match self.format {
            Format::Json => render::json(output, &report),
            Format::Text => write_text(output, &report, self),
        }?)
    }
}

fn write_text(output: &mut dyn Write, report: &Report, options: &Options) -> io::Result<()> {
    let Report { heading, rows, .. } = report;
    let (subject, span) = (options.subject(), duration(heading.duration_ns));
    if rows.is_empty() {
        writeln!(output, "\nNo span from {subject} began and ended in {span}.")?;
    } else {
        writeln!(output, "\nTime from {subject} over {span}\n")?;
        let has_keys = rows[0].group != Group::All;
        let has_many_pids = rows.iter().any(|row| row.os_pid != rows[0].os_pid);
        let line = |row: &Row| {
            let times = [row.wall_ns, row.mean_ns, row.p50_ns, row.p90_ns, row.p99_ns, row.max_ns];
            let label = match (has_keys, has_many_pids) {
                (false, _) => row.os_pid.to_string(),
                (true, false) => row.group.to_string(),
                (true, true) => format!("[{}] {}", row.os_pid, row.group),
            };
            (label, [count(row.count)].into_iter().chain(times.map(duration)).collect())
        };
        let (label, most) =
            if has_keys { ("KEY", options.top as usize) } else { ("PID", usize::MAX) };
        let headings = [label, "SPANS", "TOTAL", "MEAN", "P50", "P90", "P99", "MAX"];
        table(output, &headings, rows.iter().take(most).map(line))?;
        render::more_rows(output, rows.len().saturating_sub(most))?;
        let mut all = Histogram::default();
        rows.iter().for_each(|row| all.merge(&row.histogram));
        writeln!(output)?;
        render::histogram(output, &all)?;
    }
    let (unfinished, unmatched) = (count(report.unfinished), count(report.before_attach));
    writeln!(output, "\nUnfinished: {unfinished}. Ended without a start: {unmatched}.")?;
    if rows.is_empty() && options.key.is_none() && report.unfinished.min(report.before_attach) > 0 {
        writeln!(
            output,
            "The lines seem to run in different coroutines; pair them with --key EXPR."
        )?;
    }
    heading.write_notes(output)
}
