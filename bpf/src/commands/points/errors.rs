//! `vmtrace errors`: what is raised, where, and does anything catch it?

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use vmtrace_provider::points::{Inquiry, Message, Order, Raised};

use super::place::Search;
use super::{Heading, Reporter, Results};
use crate::commands::keys::MOST_KEYS;
use crate::model::{Group, Identity, Labels, Text, identity_of};
use crate::render::{self, Format, count, duration, table};
use crate::session::TraceOptions;

const EXAMPLES: &str = "Examples:
  vmtrace errors -d 60 -p 4242
  vmtrace errors -- vmlua app.lua";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// How many rows a text report shows
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// How many lines get a row; later ones share the row "other"
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MOST_KEYS))]
    max_rows: u16,

    #[command(flatten)]
    trace: TraceOptions,
}

pub fn run(options: &Options) -> ExitCode {
    if options.format == Format::Json {
        options.trace.require_own_output();
    }
    let inquiry = Some(Inquiry::Errors { most_keys: options.max_rows, wants_samples: true });
    let errors = Errors { options, samples: HashMap::new() };
    super::trace(&options.trace, Order { inquiry, ..Order::default() }, errors)
}

struct Errors<'a> {
    options: &'a Options,
    /// The first error of each row, by pid, by [`site`] and by whether it was caught.
    samples: HashMap<(i32, Identity, bool), Raised>,
}

/// What tells the lines that raise errors apart. The functions on one line are not.
fn site(place: &Identity) -> Identity {
    let name = if place.line == 0 { place.name.clone() } else { Text::default() };
    Identity { name, ..place.clone() }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    heading: Heading,
    count: u64,
    uncaught: u64,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    os_pid: i32,
    count: u64,
    /// The line that raised the errors, and its function.
    #[serde(flatten)]
    place: Identity,
    caught: bool,
    /// This field and those below are of the row's first error.
    message: Option<Text>,
    catcher: Option<Identity>,
    frames: Vec<Identity>,
    omitted_frames: u64,
}

impl Reporter for Errors<'_> {
    fn subject(&self) -> String {
        "errors".into()
    }

    fn receive(&mut self, pid: i32, message: Message, _: Option<&Search>) {
        if let Message::Raised(raised) = message {
            let key = (pid, site(&identity_of(&raised.place)), raised.catcher.is_some());
            self.samples.entry(key).or_insert(*raised);
        }
    }

    fn report(&mut self, output: &mut dyn Write, mut results: Results<'_>) -> Result<()> {
        let (mut rows, mut others) = (Vec::new(), 0_u64);
        for (&(os_pid, tally), groups) in &results.groups {
            for (group, errors) in groups {
                let (count, caught) = (errors.histogram.count(), tally.point != 0);
                let place = if let Group::Site(place) = group {
                    place.clone()
                } else {
                    others = others.saturating_add(count);
                    Identity::named("other")
                };
                let sample = self.samples.get(&(os_pid, site(&place), caught));
                let frames = sample.iter().flat_map(|sample| &sample.stack.frames);
                rows.push(Row {
                    os_pid,
                    count,
                    place,
                    caught,
                    message: sample.and_then(|sample| sample.message.as_ref()).map(Text::from),
                    catcher: sample.and_then(|sample| sample.catcher.as_ref()).map(identity_of),
                    frames: frames.map(identity_of).collect(),
                    omitted_frames: sample.map_or(0, |sample| sample.stack.omitted),
                });
            }
        }
        rows.sort_by_cached_key(|row| {
            (row.caught, Reverse(row.count), row.os_pid, row.place.clone())
        });
        if others > 0 {
            results.heading.notes.push(format!(
                "The row \"other\" has the {} errors of the lines after the first {}; raise --max-rows.",
                count(others),
                count(self.options.max_rows.into())
            ));
        }
        let total = |is_wanted: fn(&&Row) -> bool| {
            rows.iter().filter(is_wanted).fold(0, |sum: u64, row| sum.saturating_add(row.count))
        };
        let (count, uncaught) = (total(|_| true), total(|row| !row.caught));
        let report = Report { heading: results.heading, count, uncaught, rows };
        Ok(match self.options.format {
            Format::Json => render::json(output, &report),
            Format::Text => write_text(output, &report, self.options.top as usize),
        }?)
    }
}

fn write_text(output: &mut dyn Write, report: &Report, top: usize) -> io::Result<()> {
    let (rows, span) = (&report.rows, duration(report.heading.duration_ns));
    if rows.is_empty() {
        let text = format!(
            "No error was raised in {span}. One that is returned, as in `nil, message`, is not seen."
        );
        writeln!(output, "\n{}", render::wrapped(&text, ""))?;
        return report.heading.write_notes(output);
    }
    let (all, uncaught) = (count(report.count), count(report.uncaught));
    writeln!(output, "\nErrors over {span}: {all}, of which {uncaught} not caught\n")?;
    let (shown, labels) =
        (&rows[..rows.len().min(top)], Labels::new(rows.iter().map(|row| &row.place)));
    let has_many_pids = rows.iter().any(|row| row.os_pid != rows[0].os_pid);
    let label = |row: &Row| {
        let pid = if has_many_pids { format!("[{}] ", row.os_pid) } else { String::new() };
        pid + &labels.of(&row.place)
    };
    let line = |row: &Row| {
        (label(row), vec![count(row.count), if row.caught { "yes" } else { "NO" }.into()])
    };
    table(output, &["RAISED IN", "ERRORS", "CAUGHT"], shown.iter().map(line))?;
    render::more_rows(output, rows.len() - shown.len())?;
    for row in shown.iter().filter(|row| row.message.is_some() || !row.frames.is_empty()) {
        let which = if row.count > 1 {
            format!(", the first of {}", count(row.count))
        } else {
            String::new()
        };
        write!(output, "\n{}", render::wrapped(&(label(row) + &which), ""))?;
        if let Some(message) = &row.message {
            render::detail(output, "message", &message.to_string())?;
        }
        let catcher = row.catcher.as_ref().map_or("nothing".into(), Identity::to_string);
        render::detail(output, "caught by", &catcher)?;
        render::stack(output, "stack", &row.frames, row.omitted_frames)?;
    }
    writeln!(output)?;
    report.heading.write_notes(output)
}
