//! `vmtrace count`: how often does each of these lines run?

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::points::{Action, Order, Outcome};

use super::place::Place;
use super::{Heading, Reporter, Results};
use crate::model::Text;
use crate::render::{self, Format, count, duration, table};
use crate::session::TraceOptions;

#[derive(clap::Args)]
pub struct Options {
    /// The lines to count; FILE is the end of a path
    #[arg(required = true, value_name = "FILE:LINE", value_parser = Place::parser())]
    places: Vec<Place>,

    /// Count only the hits at which this Lua expression is true
    #[arg(long = "if", value_name = "COND", value_parser = super::expression, allow_hyphen_values = true)]
    condition: Option<String>,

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
    let point = |place: &Place| place.point(Action::Count, None, options.condition.as_deref());
    let order = Order { points: options.places.iter().map(point).collect(), coverage: false };
    super::trace(&options.trace, order, options)
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    heading: Heading,
    errors: u64,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    os_pid: i32,
    file: Text,
    line: u32,
    count: u64,
}

impl Reporter for &Options {
    fn subject(&self) -> String {
        match &self.places[..] {
            [place] => place.to_string(),
            places => format!("{} lines", places.len()),
        }
    }

    fn report(&mut self, output: &mut dyn Write, mut results: Results<'_>) -> Result<()> {
        let (errors, mut rows) = (results.note_errors(), Vec::new());
        for (point, search) in results.searches.iter().enumerate() {
            rows.extend(search.pids.iter().map(|&os_pid| Row {
                os_pid,
                file: search.file.clone(),
                line: search.place.line,
                count: results.count(os_pid, point, Outcome::Done),
            }));
        }
        let report = Report { heading: results.heading, errors, rows };
        if self.format == Format::Json {
            return Ok(render::json(output, &report)?);
        }
        let Report { heading, rows, .. } = report;
        let has_many_pids = rows.iter().any(|row| row.os_pid != rows[0].os_pid);
        let most = rows.iter().map(|row| row.count).max().unwrap_or(0).max(1);
        let line = |row: &Row| {
            let pid = if has_many_pids { format!("[{}] ", row.os_pid) } else { String::new() };
            let share = format!("{:.1}%", row.count as f64 * 100.0 / most as f64);
            (format!("{pid}{}:{}", row.file, row.line), vec![count(row.count), share])
        };
        writeln!(output, "\nHits over {}\n", duration(heading.duration_ns))?;
        table(output, &["LINE", "HITS", "OF MOST"], rows.iter().map(line))?;
        writeln!(output)?;
        Ok(heading.write_notes(output)?)
    }
}
