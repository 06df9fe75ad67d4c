//! The table of functions, as text and as JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::source::{self, ReadSource};
use crate::model::profile::{Place, Profile, Row, Tally, Weighted};
use crate::model::{Labels, View};
use crate::render::{self, SCHEMA, count, duration, percent, table, wrapped};

pub fn write(
    output: &mut dyn Write,
    profile: &Profile,
    tally: &Tally,
    top: usize,
    read_source: ReadSource,
) -> io::Result<()> {
    let (total, summary) = (tally.total_ns(), &profile.summary);
    writeln!(output, "{}: {}, from {}", profile.title(), duration(total), profile.extent())?;
    if profile.is_wall && total > 0 {
        let mut states = Vec::from_iter(tally.states());
        states.sort_by_key(|(_, ns)| std::cmp::Reverse(*ns));
        let states: Vec<_> =
            states.iter().map(|(state, ns)| format!("{state} {}", percent(*ns, total))).collect();
        let alive = total as f64 / summary.duration_ns.max(1) as f64;
        let whose = match profile.view.coroutines {
            true => format!("coroutines, {} on average", count(alive.round() as u64)),
            false => "processes".into(),
        };
        write!(output, "{}", wrapped(&format!("Over all {whose}: {}", states.join(", ")), ""))?;
    }
    if let Some(split) = split_by_mode(tally) {
        write!(output, "{}", wrapped(&split, ""))?;
    }
    if total > 0 {
        writeln!(output)?;
        let mut rows = tally.rows();
        if profile.view.coroutines {
            // Nearly all self time is in `yield`, and the question is who has called that.
            rows.sort_by_key(|row| std::cmp::Reverse(row.total_ns));
        }
        functions(output, rows, total, top)?;
        writeln!(output)?;
        if profile.view.lines {
            source::write(output, tally, read_source)?;
        }
        let (used, cost) = (duration(summary.cpu_ns), duration(summary.kernel_ns));
        writeln!(
            output,
            "The kernel counts {used} of CPU time, of which walking stacks took {cost}."
        )?;
    }
    render::notes(output, &summary.notes)
}

/// The line that splits the CPU time of a runtime that has a compiler.
fn split_by_mode(tally: &Tally) -> Option<String> {
    let modes = tally.modes();
    let total = modes.iter().fold(0u64, |sum, (_, ns)| sum.saturating_add(*ns));
    let part = |(mode, ns): (&str, u64)| match mode {
        "c" => Some(format!("C {}", percent(ns, total))),
        "outside" => (ns > 0).then(|| format!("outside Lua {}", percent(ns, total))),
        _ => Some(format!("{mode} {}", percent(ns, total))),
    };
    let parts: Vec<_> = modes.into_iter().filter_map(part).collect();
    (total > 0).then(|| format!("On a CPU: {}", parts.join(", ")))
}

/// Writes the top rows. Those that stand for no function always show, as they may mark faults.
fn functions(output: &mut dyn Write, rows: Vec<Row>, total: u64, top: usize) -> io::Result<()> {
    let is_shown = |(index, row): &(usize, Row)| *index < top || row.identity.is_pseudo();
    let (shown, rest): (Vec<_>, Vec<_>) = rows.into_iter().enumerate().partition(is_shown);
    let labels = Labels::new(shown.iter().chain(&rest).map(|(_, row)| &row.identity));
    let cells = |ns| [percent(ns, total), duration(ns)];
    let lines = shown.iter().map(|(_, row)| {
        (labels.of(&row.identity), [cells(row.self_ns), cells(row.total_ns)].concat())
    });
    let others = (!rest.is_empty()).then(|| {
        let own = rest.iter().fold(0u64, |sum, (_, row)| sum.saturating_add(row.self_ns));
        (format!("({} more)", count(rest.len() as u64)), cells(own).to_vec())
    });
    table(output, &["FUNCTION", "SELF%", "SELF", "TOTAL%", "TOTAL"], lines.chain(others))
}

#[derive(Serialize)]
pub struct Json<'a> {
    schema: u32,
    wall: bool,
    #[serde(flatten)]
    view: View,
    hz: u32,
    duration_ns: u64,
    samples: u64,
    total_ns: u64,
    cpu_ns: u64,
    kernel_ns: u64,
    states: BTreeMap<String, u64>,
    modes: BTreeMap<&'static str, u64>,
    rows: Vec<Row>,
    frames: Vec<&'a Place>,
    stacks: &'a [Weighted],
    notes: &'a [String],
}

impl<'a> Json<'a> {
    pub fn new(profile: &'a Profile, tally: &Tally) -> Self {
        Self {
            schema: SCHEMA,
            wall: profile.is_wall,
            view: profile.view,
            hz: profile.hz,
            duration_ns: profile.summary.duration_ns,
            samples: profile.samples(),
            total_ns: tally.total_ns(),
            cpu_ns: profile.summary.cpu_ns,
            kernel_ns: profile.summary.kernel_ns,
            states: tally.states().into_iter().map(|(state, ns)| (state.to_string(), ns)).collect(),
            modes: tally.modes().into_iter().collect(),
            rows: tally.rows(),
            frames: profile.frames.iter().map(|frame| &frame.place).collect(),
            stacks: &profile.stacks,
            notes: &profile.summary.notes,
        }
    }
}
