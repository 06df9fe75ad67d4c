//! `vmtrace count`: how often does each of these lines run?

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::points::{Action, Order};

use super::place::Place;
use super::{Heading, Reporter, Results};
use crate::commands::keys::KeyOptions;
use crate::model::{Group, Text};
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

    #[command(flatten)]
    keys: KeyOptions,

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
    let point = |place: &Place| place.point(Action::Count, None, options.condition.as_deref());
    let points = options.places.iter().map(point).collect();
    let order = Order { points, coverage: false, inquiry: options.keys.inquiry() };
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
    #[serde(flatten)]
    group: Group,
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
            for &os_pid in &search.pids {
                let (file, line) = (&search.file, search.place.line);
                let row = |group, count| Row { os_pid, file: file.clone(), line, group, count };
                let groups = results.done(os_pid, point);
                rows.extend(groups.is_empty().then(|| row(Group::All, 0)));
                rows.extend(
                    groups.into_iter().map(|(group, hits)| row(group, hits.histogram.count())),
                );
            }
        }
        let groups = rows.iter().filter(|row| row.count > 0).map(|row| (&row.group, row.count));
        results.heading.notes.extend(self.keys.notes(groups, results.error.as_ref()));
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
            let key =
                if row.group == Group::All { String::new() } else { format!("  {}", row.group) };
            (format!("{pid}{}:{}{key}", row.file, row.line), vec![count(row.count), share])
        };
        writeln!(output, "\nHits over {}\n", duration(heading.duration_ns))?;
        let is_same_point = |a: &Row, b: &Row| {
            a.group != Group::All && (a.os_pid, &a.file, a.line) == (b.os_pid, &b.file, b.line)
        };
        let points = rows.chunk_by(is_same_point);
        let shown = Vec::from_iter(points.flat_map(|keys| keys.iter().take(self.top as usize)));
        let label = if self.keys.by.is_some() { "LINE AND KEY" } else { "LINE" };
        table(output, &[label, "HITS", "OF MOST"], shown.iter().map(|row| line(row)))?;
        render::more_rows(output, rows.len() - shown.len())?;
        writeln!(output)?;
        Ok(heading.write_notes(output)?)
    }
}
