//! The report of `slow`, for people.

use std::io::{self, Write};

use super::Summary;
use super::call::{Argument, Cause, Ending, Outcome, Progress, SlowCall, Spot};
use crate::commands::points::log::time_of_day;
use crate::render::{self, count, detail, duration, wrapped};

fn phrase(cause: Cause) -> &'static str {
    match cause {
        Cause::Run => "running",
        Cause::Gc => "in the collector",
        Cause::Yielded => "yielded",
        Cause::Sched => "waiting for a worker",
        Cause::Waiting => "in a receive, sleep or join",
    }
}

fn write_spot(output: &mut dyn Write, label: &str, spot: &Spot) -> io::Result<()> {
    let time = spot.wall_ns.map(|ns| format!(", for {}", duration(ns))).unwrap_or_default();
    detail(output, label, &format!("{}{time}", spot.place))?;
    let callees = Vec::from_iter(spot.callees.iter().rev().map(ToString::to_string));
    if callees.is_empty() { Ok(()) } else { detail(output, "innermost", &callees.join(" > ")) }
}

fn argument_text(Argument { name, kind, value, late }: &Argument) -> String {
    let quote = if kind.as_bytes() == b"string" { "\"" } else { "" };
    let when = if *late { " (as at the end)" } else { "" };
    format!("{name} = {quote}{value}{quote}{when}")
}

pub fn write_call(output: &mut dyn Write, call: &SlowCall, is_first_vm: bool) -> io::Result<()> {
    let (time, wall) = (time_of_day(call.unix_ns), duration(call.wall_ns));
    let ending = match call.ending {
        Ending::Return => format!("took {wall}"),
        Ending::Error => format!("failed after {wall}"),
        Ending::Closed => format!("was closed or killed after {wall}"),
        Ending::Unfinished => format!("has not ended after {wall}"),
    };
    write!(output, "\n{}", wrapped(&format!("{time} {} {ending}", call.function), ""))?;
    for (index, argument) in call.arguments.iter().enumerate() {
        detail(output, if index == 0 { "arguments" } else { "" }, &argument_text(argument))?;
    }
    match &call.progress {
        Progress::Ended { parts, hottest, values, .. } => {
            for (index, shown) in values.iter().enumerate() {
                let text = match &shown.outcome {
                    Outcome::Value(value) => format!("{} = {value}", shown.expression),
                    Outcome::Error(error) => format!("{} failed: {error}", shown.expression),
                };
                detail(output, if index == 0 { "shown" } else { "" }, &text)?;
            }
            let parts = parts.largest_first().into_iter().filter(|(_, ns)| *ns > 0);
            let parts = parts.map(|(cause, ns)| format!("{} {}", duration(ns), phrase(cause)));
            detail(output, "time", &Vec::from_iter(parts).join(", "))?;
            match hottest {
                Some(spot) => write_spot(output, "most at", spot)?,
                None => detail(output, "most at", "unknown: it ended before it could be sampled")?,
            }
        }
        Progress::Unfinished { state, at } => {
            detail(output, "state", state)?;
            at.iter().try_for_each(|spot| write_spot(output, "now at", spot))?;
        }
    }
    render::stack(output, "called by", &call.frames, call.omitted_frames)?;
    let pid = if is_first_vm { String::new() } else { format!("pid {}, ", call.os_pid) };
    detail(output, "in", &format!("{pid}process {}, coroutine {}", call.process, call.coroutine))
}

pub fn write_summary(output: &mut dyn Write, summary: &Summary, rate: u32) -> io::Result<()> {
    let (counts, span) = (summary.counts, duration(summary.heading.duration_ns));
    let mut text = match counts.calls {
        0 => format!("No call of the selected functions began and ended in {span}."),
        calls => format!(
            "Of {} calls in {span}, {} took {} or more. The median took {}, and the longest {}.",
            count(calls),
            count(counts.slow),
            duration(summary.over_ns),
            duration(summary.p50_ns),
            duration(summary.max_ns)
        ),
    };
    if counts.unfinished > 0 {
        text += &format!(" Found before their end: {}.", count(counts.unfinished));
    }
    if let skipped @ 1.. = counts.skipped.saturating_add(counts.unfinished_skipped) {
        text += &format!(" Skipped over --rate {rate}: {}.", count(skipped));
    }
    write!(output, "\n{}", wrapped(&text, ""))?;
    summary.heading.write_notes(output)
}
