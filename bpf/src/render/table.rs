//! Tables that fit the width: a label on the left, and right-aligned values.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{count, fit, fit_apart, screen_width};

const GAP: usize = 2;
const NARROWEST_LABEL: usize = 16;

/// Writes a table. The first heading is that of the labels, which are shortened if they must be.
pub fn table(
    output: &mut dyn Write,
    headings: &[&str],
    rows: impl Iterator<Item = (String, Vec<String>)>,
) -> io::Result<()> {
    let mut headings = headings.iter().map(|heading| heading.to_string());
    let first = (headings.next().unwrap_or_default(), headings.collect());
    let lines: Vec<(String, Vec<String>)> = [first].into_iter().chain(rows).collect();
    let widest =
        |column| lines.iter().filter_map(|(_, cells)| cells.get(column).map(String::len)).max();
    let widths: Vec<usize> = (0..).map_while(widest).map(|width| width + GAP).collect();
    let room = screen_width().saturating_sub(widths.iter().sum()).max(NARROWEST_LABEL);
    let label_width = lines.iter().map(|(label, _)| label.width()).max().unwrap_or(0).min(room);
    let (labels, cells): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
    let heading = fit(&labels[0], label_width);
    for (label, cells) in [heading].iter().chain(&fit_apart(&labels[1..], label_width)).zip(cells) {
        write!(output, "{label}")?;
        for (cell, width) in cells.iter().zip(&widths) {
            write!(output, "{cell:>width$}")?;
        }
        writeln!(output)?;
    }
    Ok(())
}

/// Says how many rows a table has left out, if any.
pub fn more_rows(output: &mut dyn Write, more: usize) -> io::Result<()> {
    match more {
        0 => Ok(()),
        _ => writeln!(output, "({} more; --top N or --format json shows them)", count(more as u64)),
    }
}
