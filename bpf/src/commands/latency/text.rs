//! The report of `latency`, for people.

use std::io::{self, Write};

use vmtrace_provider::layout::LONG_CALL_NS;

use super::report::{Detail, Report, Row};
use super::{Of, Options, Sort};
use crate::model::{Clock, Identity, Labels, Text};
use crate::render::{self, count, duration, size, table};

const HISTOGRAMS: usize = 3;
const OPEN_ROWS: usize = 10;

pub fn subject(of: Of) -> &'static str {
    match of {
        Of::Calls => "calls",
        Of::Gc => "GC pauses",
        Of::Coroutines => "coroutines",
        Of::Messages => "messages",
        Of::Sched => "run-queue waits",
    }
}

pub fn write(output: &mut dyn Write, report: &Report, options: &Options) -> io::Result<()> {
    let mut pids =
        report.rows.iter().map(|row| row.os_pid).chain(report.open.iter().map(|open| open.os_pid));
    let has_many_pids = pids.next().is_some_and(|first| pids.any(|pid| pid != first));
    let identities = report.rows.iter().map(|row| &row.identity);
    let labels = Labels::new(identities.chain(report.open.iter().map(|open| &open.identity)));
    let label = |pid: i32, identity: &Identity| {
        let label = labels.of(identity);
        if has_many_pids { format!("[{pid}] {label}") } else { label }
    };
    // With keys, a function that is in every row is named once, in the title.
    let by = options.keys.by.as_ref().map(|by| Text::from(by).to_string());
    let is_only = |first: &&Row| report.rows.iter().all(|row| row.identity == first.identity);
    let only = report.rows.first().filter(is_only).filter(|_| by.is_some() && !has_many_pids);
    let row_label = |row: &Row| match (only, &by) {
        (Some(_), _) => row.group.to_string(),
        (None, Some(_)) => format!("{}: {}", label(row.os_pid, &row.identity), row.group),
        (None, None) => label(row.os_pid, &row.identity),
    };
    let (subject, span) = (subject(options.of), duration(report.duration_ns));
    let clock = match options.clock {
        Clock::Wall => "wall",
        Clock::Run => "run",
        Clock::Own => "self",
    };

    let shown = &report.rows[..report.rows.len().min(options.top as usize)];
    let shows_self =
        options.sort != Some(Sort::Total) && shown.iter().any(|row| row.self_ns.is_some());
    if shown.is_empty() {
        let selected = if options.globs.is_empty() { "" } else { " of the selected functions" };
        let happened = match options.of {
            Of::Coroutines => "were resumed or yielded",
            Of::Messages => "were sent and received",
            Of::Calls | Of::Gc | Of::Sched => "began and ended",
        };
        writeln!(output, "\nNo {subject}{selected} {happened} in {span}.")?;
    } else {
        let mut subject = only.map_or(subject.into(), |row| labels.of(&row.identity));
        subject.extend(by.iter().flat_map(|by| [" by ", by]));
        let title = format!("Latency of {subject} over {span}, in {clock} time");
        writeln!(output, "\n{}", render::wrapped(&title, ""))?;
        let mut headings = headings(options.of, shows_self).to_vec();
        if by.is_some() {
            headings[0] = if only.is_some() { "KEY" } else { "FUNCTION: KEY" };
        }
        let lines = shown.iter().map(|row| (row_label(row), cells(row, shows_self)));
        table(output, &headings, lines)?;
    }
    render::more_rows(output, report.rows.len() - shown.len())?;

    // A histogram of a single value adds nothing to the table, unless there is no other.
    let varied: Vec<_> = shown.iter().filter(|row| row.count > 1).take(HISTOGRAMS).collect();
    let drawn = if varied.is_empty() { shown.iter().take(1).collect() } else { varied };
    let titles = drawn.iter().map(|row| {
        let mut title = row_label(row);
        if let Detail::Coroutine { state } = row.detail {
            title = format!("{title}, {state}");
        }
        if row.timed < row.count {
            title = format!("{title}, from {} timed calls", count(row.timed));
        }
        title
    });
    let titles = render::fit_apart(&Vec::from_iter(titles), render::screen_width());
    for (row, title) in drawn.iter().zip(titles) {
        writeln!(output, "\n{}", title.trim_end())?;
        render::histogram(output, &row.histogram)?;
    }

    if !report.open.is_empty() {
        writeln!(output)?;
        let headings: &[&str] = match options.of {
            Of::Messages => &["STILL QUEUED FOR", "MESSAGES"],
            _ => &["STILL RUNNING", "CALLS", "OLDEST"],
        };
        let lines = report.open.iter().take(OPEN_ROWS).map(|open| {
            let cells = [count(open.count)].into_iter().chain(open.wall_ns.map(duration));
            (label(open.os_pid, &open.identity), cells.collect())
        });
        table(output, headings, lines)?;
        if let more @ 1.. = report.open.len().saturating_sub(OPEN_ROWS) {
            writeln!(output, "({} more; --format json shows them)", count(more as u64))?;
        }
    }
    writeln!(output)?;
    render::notes(output, &footnotes(report, options, shown, shows_self))
}

fn headings(of: Of, shows_self: bool) -> &'static [&'static str] {
    match of {
        Of::Calls if shows_self => &["FUNCTION", "CALLS", "SELF", "MEAN", "P50", "P99", "MAX"],
        Of::Calls => &["FUNCTION", "CALLS", "TOTAL", "MEAN", "P50", "P99", "MAX"],
        Of::Gc => &["KIND", "PAUSES", "FREED", "TOTAL", "MEAN", "P50", "P99", "MAX"],
        Of::Coroutines => &["BODY", "COUNT", "STATE", "TOTAL", "MEAN", "P50", "P99", "MAX"],
        Of::Messages => &["RECEIVER", "COUNT", "QUEUE", "SCHED", "MAILBOX", "P50", "P99", "MAX"],
        Of::Sched => &["PROCESS", "WAITS", "TOTAL", "MEAN", "P50", "P99", "MAX"],
    }
}

/// A time, with a mark if it is an estimate.
fn marked(ns: u64, is_estimate: bool) -> String {
    format!("{}{}", if is_estimate { "~" } else { "" }, duration(ns))
}

fn cells(row: &Row, shows_self: bool) -> Vec<String> {
    let is_sampled = row.timed < row.count;
    let total = match row.self_ns.filter(|_| shows_self) {
        Some(0) if row.is_frameless => "-".into(),
        Some(self_ns) => marked(self_ns, row.self_is_estimate),
        None => marked(row.total_ns, is_sampled),
    };
    let mean = marked(row.mean_ns, is_sampled);
    let middle = match row.detail {
        Detail::None {} => vec![total, mean],
        Detail::Gc { freed_bytes } => vec![size(freed_bytes), total, mean],
        Detail::Coroutine { state } => vec![state.into(), total, mean],
        Detail::Message { sched_ns, max_queue } => {
            let mailbox_ns = row.wall_ns.saturating_sub(sched_ns);
            vec![count(max_queue), duration(sched_ns / row.count), duration(mailbox_ns / row.count)]
        }
    };
    let percentiles = [row.p50_ns, row.p99_ns].map(|ns| marked(ns, is_sampled));
    let max = marked(row.max_ns, is_sampled && row.max_ns < LONG_CALL_NS);
    [count(row.count)].into_iter().chain(middle).chain(percentiles).chain([max]).collect()
}

fn footnotes(report: &Report, options: &Options, shown: &[Row], shows_self: bool) -> Vec<String> {
    let mut notes = report.notes.clone();
    if shown.iter().any(|row| row.timed < row.count || shows_self && row.self_is_estimate) {
        notes.push(format!(
            "~ marks an estimate from a sample. Every call is counted, and every call of {} or more \
             is timed; --exact or -f NAME times the others too.",
            duration(LONG_CALL_NS)
        ));
    }
    if shows_self && shown.iter().any(|row| row.is_frameless && row.self_ns == Some(0)) {
        notes.push("- marks a builtin that has no frame. Its time is in its caller's SELF.".into());
    }
    if options.of == Of::Messages && !report.rows.is_empty() {
        notes.push(
            "QUEUE is the longest queue. SCHED is the mean wait for a worker, and MAILBOX the mean \
             wait behind the receiver's other work."
                .into(),
        );
    }
    if report.before_attach > 0 {
        notes.push(format!(
            "Begun before the trace, and not timed: {}.",
            count(report.before_attach)
        ));
    }
    if report.lost > 0 {
        let lost = count(report.lost);
        notes
            .push(format!("Lost for want of room: {lost}. Raise --max-rows, or narrow the trace."));
    }
    if let Some(cost) = render::cost(report.overhead_ns, report.duration_ns) {
        let is_left_out = options.of == Of::Calls && !shown.is_empty();
        notes.push(if is_left_out { cost + " The times above leave that out." } else { cost });
    }
    notes
}
