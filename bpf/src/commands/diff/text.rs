//! A comparison as a table.

use std::io::{self, Write};

use super::comparison::{Comparison, Detail, Row};
use super::stored::Report;
use crate::render::{self, count, duration, size, table, wrapped};

pub fn write(output: &mut dyn Write, comparison: &Comparison, top: usize) -> io::Result<()> {
    let [old, new] = comparison.reports;
    let (what, headings): (_, &[&str]) = match new.kind.is_latency() {
        true => ("mean time", &["FUNCTION", "BEFORE", "AFTER", "CHANGE", "A SECOND"]),
        false => ("self share", &["FUNCTION", "BEFORE", "AFTER", "CHANGE", "WITH CALLEES"]),
    };
    writeln!(output, "Change in {what}, by `vmtrace {}`", new.kind.command())?;
    write!(output, "{}", wrapped(&format!("Before: {}", extent(old)), ""))?;
    write!(output, "{}", wrapped(&format!("After:  {}", extent(new)), ""))?;
    // Noise must not crowd out a smaller change that is real.
    let changes = comparison.rows.iter().filter(|row| !row.is_noise).count();
    let mut room = [top, top.saturating_sub(changes)];
    let has_room = |row: &&Row| {
        let room = &mut room[usize::from(row.is_noise)];
        room.checked_sub(1).map(|left| *room = left).is_some()
    };
    let shown = Vec::from_iter(comparison.rows.iter().filter(has_room));
    if !shown.is_empty() {
        let rest = (comparison.rows.len() - shown.len()) as u64;
        let rest = (rest > 0).then(|| (format!("({} more)", count(rest)), Vec::new()));
        writeln!(output)?;
        table(
            output,
            headings,
            shown.iter().map(|row| (row.label.clone(), cells(row))).chain(rest),
        )?;
        writeln!(output)?;
    }
    if changes == 0 {
        writeln!(output, "No change is larger than the noise. Longer runs have less of it.")?;
    } else if shown.iter().any(|row| row.is_noise) {
        writeln!(output, "A change marked ~ is within the noise.")?;
    }
    render::notes(output, &comparison.notes)
}

/// Describes the size of a run. Its rate shows a change in the whole, which shares cannot.
fn extent(report: &Report) -> String {
    let Report { file, duration_ns, observations, total, .. } = report;
    let (length, observations) = (duration(*duration_ns), count(*observations));
    if report.kind.is_latency() {
        return format!("{observations} events in {length}, from {file}");
    }
    let amount = if report.counts_bytes { size } else { duration };
    let rate = amount((total * 1e9 / (*duration_ns).max(1) as f64) as u64);
    format!(
        "{} in {length} ({rate} a second), {observations} samples, from {file}",
        amount(*total as u64)
    )
}

fn cells(row: &Row) -> Vec<String> {
    let (&Row { before, after, .. }, mark) = (row, if row.is_noise { "~" } else { "" });
    match row.detail {
        Detail::Profile { total_before, total_after } => vec![
            format!("{before:.1}%"),
            format!("{after:.1}%"),
            format!("{mark}{:+.1}", after - before),
            format!("{total_before:.1}% > {total_after:5.1}%"),
        ],
        Detail::Latency { per_second_before, per_second_after } => {
            let mean = |side: usize| match row.sums[side].count {
                0.0 => "-".into(),
                _ => duration(row.sums[side].mean() as u64),
            };
            let change = match row.sums.map(|side| side.count) {
                [0.0, _] => "new".into(),
                [_, 0.0] => "gone".into(),
                _ => format!("{:+.0}%", (after - before) * 100.0 / before.max(1.0)),
            };
            let rates = format!("{} > {}", rate(per_second_before), rate(per_second_after));
            vec![mean(0), mean(1), format!("{mark}{change}"), rates]
        }
    }
}

fn rate(per_second: f64) -> String {
    if per_second < 10.0 { format!("{per_second:.1}") } else { count(per_second.round() as u64) }
}
