//! The source of the hottest functions, with each line's share beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use crate::model::profile::{Row, Tally};
use crate::model::{Identity, Labels, Source, Text};
use crate::render::{cut, percent, screen_width, wrapped};

const MOST_FUNCTIONS: usize = 5;
/// A function is listed if it has one part in this many of the profile.
const LEAST_FUNCTION: u64 = 50;
/// How many of a function's lines are shown with their neighbours.
const MOST_LINES: usize = 12;
const NEIGHBOURS: u32 = 1;

/// Reads the file that a function is in.
pub type ReadSource<'a> = &'a dyn Fn(&Identity) -> io::Result<Source>;

pub fn write(output: &mut dyn Write, tally: &Tally, read: ReadSource) -> io::Result<()> {
    let (rows, total) = (tally.rows(), tally.total_ns());
    let labels = Labels::new(rows.iter().map(|row| &row.identity));
    let functions = tally.hottest_lua_functions().into_iter().take(MOST_FUNCTIONS).enumerate();
    for (_, (function, _)) in
        functions.filter(|(at, (_, own))| *at == 0 || *own >= total / LEAST_FUNCTION)
    {
        let is_own = |row: &&Row| {
            row.defined.is_some_and(|line| Identity { line, ..row.identity.clone() } == *function)
        };
        let own = rows.iter().filter(is_own).map(|row| (row.identity.line, row)).collect();
        let label = labels.of(function);
        match read(function) {
            Ok(source) => listing(output, &label, function.line, &own, total, &source)?,
            Err(error) => {
                let note = format!("The source of {label} is not shown, as {error}.");
                write!(output, "{}", wrapped(&note, ""))?;
            }
        }
        writeln!(output)?;
    }
    Ok(())
}

fn listing(
    output: &mut dyn Write,
    label: &str,
    defined: u32,
    rows: &BTreeMap<u32, &Row>,
    total: u64,
    source: &Source,
) -> io::Result<()> {
    let (lines, mut hottest) = (source.lines(), Vec::from_iter(rows.values()));
    hottest.sort_by_key(|row| std::cmp::Reverse(row.total_ns));
    let around =
        |line: u32| line.saturating_sub(NEIGHBOURS).max(defined)..=line.saturating_add(NEIGHBOURS);
    let shown = hottest.iter().take(MOST_LINES).flat_map(|row| around(row.identity.line));
    let shown = BTreeSet::from_iter(shown.chain([defined]).filter(|line| *line > 0));
    let mut last = None;
    write_line(output, " SELF% TOTAL%   LINE  ", label)?;
    for number in shown {
        let (text, row) = (lines.get(number as usize - 1), rows.get(&number));
        if text.is_none() && row.is_none() {
            continue;
        }
        if last.replace(number).is_some_and(|last| last + 1 < number) {
            writeln!(output, "{:>20}", "...")?;
        }
        let [own, all] =
            row.map_or([0; 2], |row| [row.self_ns, row.total_ns]).map(|part| match part {
                0 => String::new(),
                part => percent(part, total),
            });
        let text = text.map_or("(past the end of the file)".into(), |text| shown_text(text));
        write_line(output, &format!("{own:>6} {all:>6} {number:>6}  "), &text)?;
    }
    if source.is_newer {
        writeln!(output, "The file is newer than the process, so its lines may have moved.")?;
    } else if !source.may_define_function_at(defined) {
        writeln!(
            output,
            "Line {defined} has no `function`, so this may not be the text that was loaded."
        )?;
    }
    Ok(())
}

fn shown_text(line: &[u8]) -> String {
    let parts = line.split(|byte| *byte == b'\t').map(|part| Text::from(part).to_string());
    Vec::from_iter(parts).join("  ")
}

fn write_line(output: &mut dyn Write, margin: &str, text: &str) -> io::Result<()> {
    let line =
        format!("{margin}{}", cut(text.trim_end(), screen_width().saturating_sub(margin.len())));
    writeln!(output, "{}", line.trim_end())
}
