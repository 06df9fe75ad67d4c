//! The census and the holders, as text and as JSON.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::Text;
use crate::model::heap::{Holder, ProcessReport, Report, TypeRow};
use crate::render::{self, SCHEMA, count, duration, percent, size, table, wrapped};

/// The most holders in a JSON report.
const MOST_HOLDERS: usize = 1000;

/// A change, with its sign.
fn change(amount: i64, unit: fn(u64) -> String) -> String {
    let sign = ["-", "", "+"][(amount.signum() + 1) as usize];
    format!("{sign}{}", unit(amount.unsigned_abs()))
}

pub fn write(output: &mut dyn Write, report: &Report, top: usize) -> io::Result<()> {
    let (types, total) = (report.types(), report.total_bytes());
    let objects = count(types.iter().map(|row| row.count).sum());
    let mut title = format!("Heap: {} in {objects} reachable objects", size(total));
    if report.processes.len() > 1 {
        title += &format!(" of {} processes", count(report.processes.len() as u64));
    }
    if let Some(ns) = report.interval_ns {
        let grown = change(types.iter().map(|row| row.grown_bytes).sum(), size);
        title += &format!(", {grown} in {}", duration(ns));
    }
    writeln!(output, "{}", wrapped(&title, ""))?;
    census(output, report, &types)?;
    writeln!(output)?;
    holders(output, report, top)?;
    writeln!(output)?;
    let counted = size(report.counted_bytes());
    writeln!(output, "The VM counts {counted}, which includes garbage and leaves out messages.")?;
    render::notes(output, &report.notes)
}

fn census(output: &mut dyn Write, report: &Report, types: &[TypeRow]) -> io::Result<()> {
    let total = report.total_bytes();
    let columns = if report.interval_ns.is_some() { 5 } else { 4 };
    let rows = types.iter().map(|row| {
        let grown = change(row.grown_bytes, size);
        let cells = [count(row.count), size(row.bytes), percent(row.bytes, total), grown];
        (row.kind.to_string(), cells[..columns - 1].to_vec())
    });
    table(output, &["TYPE", "COUNT", "BYTES", "SHARE", "GROWN"][..columns], rows)
}

/// The pieces of a path between which a line may break.
fn pieces(path: &str) -> Box<dyn Iterator<Item = textwrap::core::Word<'_>> + '_> {
    let words = path.split_inclusive(' ').flat_map(|word| {
        let end = word.trim_end().rfind("].").map_or(0, |at| at + 1);
        word[..end].split_inclusive(']').chain([&word[end..]])
    });
    Box::new(words.map(textwrap::core::Word::from))
}

/// Writes the holders. A path is last on its line, and goes on to further lines, so none is cut.
fn holders(output: &mut dyn Write, report: &Report, top: usize) -> io::Result<()> {
    let (holders, is_growth) = (report.merged_holders(), report.interval_ns.is_some());
    if is_growth && holders.first().is_none_or(|(.., holder)| holder.grown_bytes <= 0) {
        writeln!(output, "Nothing grew. These are the largest holders.\n")?;
    }
    let mut line = |[grown, retained, entries]: [&str; 3], texts: &[String]| {
        let grown = if is_growth { format!("{grown:>8}  ") } else { String::new() };
        let first = format!("{grown}{retained:>8}  {entries:>10}  ");
        let rest = " ".repeat(first.len() + 2);
        for (index, text) in texts.iter().enumerate() {
            let options = textwrap::Options::new(render::screen_width())
                .initial_indent(if index == 0 { &first } else { &rest })
                .subsequent_indent(&rest)
                .word_separator(textwrap::WordSeparator::Custom(pieces))
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            writeln!(output, "{}", textwrap::fill(text, options))?;
        }
        io::Result::Ok(())
    };
    line(["GROWN", "RETAINED", "ENTRIES"], &["HOLDER".into()])?;
    for (process, peers, holder) in holders.iter().take(top) {
        let mut texts = vec![holder.path.clone()];
        texts.extend(super::place(report, process, *peers).map(|place| format!("in {place}")));
        texts.extend(holder.mostly.iter().map(|way| format!("mostly {way}")));
        let entries = if holder.entries == 0 { "-".into() } else { count(holder.entries) };
        line([&change(holder.grown_bytes, size), &size(holder.retained_bytes), &entries], &texts)?;
    }
    match holders.len().saturating_sub(top) {
        0 => Ok(()),
        more => line(["", "", ""], &[format!("({} more)", count(more as u64))]),
    }
}

#[derive(Serialize)]
pub struct Json<'a> {
    schema: u32,
    total_bytes: u64,
    counted_bytes: u64,
    duration_ns: u64,
    types: Vec<TypeRow>,
    processes: Vec<ProcessRow<'a>>,
    holders: Vec<HolderRow>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct ProcessRow<'a> {
    os_pid: i32,
    process: u64,
    name: Option<&'a Text>,
    total_bytes: u64,
    counted_bytes: u64,
}

#[derive(Serialize)]
struct HolderRow {
    os_pid: i32,
    process: u64,
    #[serde(flatten)]
    holder: Holder,
}

impl<'a> Json<'a> {
    pub fn new(report: &'a Report) -> Self {
        let process = |it: &'a ProcessReport| ProcessRow {
            os_pid: it.os_pid,
            process: it.process,
            name: it.identity.as_ref().map(|identity| &identity.name),
            total_bytes: it.outline.total_bytes(),
            counted_bytes: it.counted_bytes,
        };
        let holder = |(it, holder): (&ProcessReport, Holder)| HolderRow {
            os_pid: it.os_pid,
            process: it.process,
            holder,
        };
        Self {
            schema: SCHEMA,
            total_bytes: report.total_bytes(),
            counted_bytes: report.counted_bytes(),
            duration_ns: report.interval_ns.unwrap_or(0),
            types: report.types(),
            processes: report.processes.iter().map(process).collect(),
            holders: report.holders().into_iter().take(MOST_HOLDERS).map(holder).collect(),
            notes: &report.notes,
        }
    }
}
