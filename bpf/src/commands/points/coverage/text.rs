//! The report of `coverage`, for people.

use std::io::{self, Write};

use super::{File, Report};
use crate::render::{count, duration, table};

const UNCALLED_ROWS: usize = 20;

/// Counts the lines that ran, lines, functions that were called, and functions.
fn figures(file: &File) -> [usize; 4] {
    let covered = file.covered.len();
    [covered, covered + file.uncovered.len(), file.called(), file.functions.len()]
}

fn cells(figures: [usize; 4]) -> Vec<String> {
    // Rounded down, so that 100% means every line.
    let permille = figures[0] * 1000 / figures[1].max(1);
    let [covered, lines, called, functions] = figures.map(|figure| count(figure as u64));
    vec![lines, covered, format!("{}.{}%", permille / 10, permille % 10), functions, called]
}

pub fn write(output: &mut dyn Write, Report { heading, files }: &Report) -> io::Result<()> {
    writeln!(output, "\nCoverage over {}\n", duration(heading.duration_ns))?;
    if !files.is_empty() {
        let total =
            std::array::from_fn(|index| files.iter().map(|file| figures(file)[index]).sum());
        let rows = files.iter().map(|file| (file.file.to_string(), cells(figures(file))));
        let total = (files.len() > 1).then(|| ("Total".to_owned(), cells(total)));
        let headings = ["FILE", "LINES", "RAN", "COVERED", "FUNCTIONS", "CALLED"];
        table(output, &headings, rows.chain(total))?;
        writeln!(output)?;
    }
    let functions =
        files.iter().flat_map(|file| file.functions.iter().map(move |function| (file, function)));
    let uncalled: Vec<_> = functions.filter(|(_, function)| !function.called).collect();
    if !uncalled.is_empty() {
        let rows = uncalled.iter().take(UNCALLED_ROWS).map(|(file, function)| {
            (format!("{} {}", function.name, file.file), vec![function.line.to_string()])
        });
        table(output, &["NEVER CALLED", "LINE"], rows)?;
        if let more @ 1.. = uncalled.len().saturating_sub(UNCALLED_ROWS) {
            writeln!(output, "({} more; --format json or lcov shows them)", count(more as u64))?;
        }
        writeln!(output)?;
    }
    heading.write_notes(output)
}
