//! Histograms as bars of text.

use std::io::{self, Write};

use crate::model::histogram::Histogram;
use crate::model::units::{count, duration};

/// Draws a bar for each power of two. A bucket that is not empty always shows, and a run of empty ones
/// is cut short.
pub fn histogram(output: &mut dyn Write, histogram: &Histogram) -> io::Result<()> {
    let octaves = histogram.octaves();
    let runs = octaves.chunk_by(|left, right| left.count == 0 && right.count == 0);
    let rows = runs
        .map(|run| (duration(run[0].low_ns), duration(run[run.len() - 1].high_ns), run[0].count));
    bars(output, &rows.collect::<Vec<_>>())
}

/// Draws a bar for each row, which is the two ends of a range, and how many values are in it.
pub fn bars(output: &mut dyn Write, rows: &[(String, String, u64)]) -> io::Result<()> {
    let widest = rows.iter().map(|(low, high, _)| low.len().max(high.len())).fold(7, usize::max);
    let room = super::screen_width().min(super::COLUMNS).saturating_sub(22 + 2 * widest);
    let tallest = rows.iter().map(|row| row.2).fold(1, u64::max);
    for (low, high, values) in rows {
        let bar =
            "@".repeat((u128::from(*values) * room as u128).div_ceil(tallest.into()) as usize);
        writeln!(
            output,
            " {low:>widest$} .. {high:<widest$} {:>13} |{bar:<room$}|",
            count(*values)
        )?;
    }
    Ok(())
}
