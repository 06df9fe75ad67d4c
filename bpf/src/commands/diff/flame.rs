//! A comparison as a differential flame graph.
//!
//! Widths are those of the new report, and a frame's colour is the change in its own share. A change
//! within the noise is drawn as none. `latency` has no stacks, so its functions stand side by side.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::comparison::{Comparison, is_sampling_noise, share};
use crate::render::profile::flame::folded;

/// The graph takes whole numbers, so shares are counted in millionths.
const WHOLE: f64 = 1e6;

/// A line of folded stacks, with its shares before and after.
type Line = (String, [f64; 2]);

fn of_profiles(comparison: &Comparison) -> Vec<Line> {
    let mut stacks = BTreeMap::<Vec<usize>, [f64; 2]>::new();
    for (side, report) in comparison.reports.into_iter().enumerate() {
        let renumber =
            |index: &usize| if side == 0 { comparison.renumbered[*index] } else { *index };
        for (functions, weight) in report.stacks.iter().filter(|(stack, _)| !stack.is_empty()) {
            let shares = stacks.entry(functions.iter().map(renumber).collect()).or_default();
            shares[side] += share(*weight, report);
        }
    }
    // A function can change for certain although each of its many stacks has too few samples to.
    let changed = comparison.rows.iter().filter(|row| !row.is_noise).map(|row| row.index);
    let changed = HashSet::<usize>::from_iter(changed);
    let names = Vec::from_iter(comparison.labels.iter().map(|label| folded(label)));
    let line = |(stack, shares): (Vec<usize>, [f64; 2])| {
        let is_noise = is_sampling_noise(shares, comparison.reports)
            && !stack.last().is_some_and(|function| changed.contains(function));
        let stack = Vec::from_iter(stack.iter().map(|function| &names[*function][..])).join(";");
        (stack, if is_noise { [shares[1]; 2] } else { shares })
    };
    stacks.into_iter().map(line).collect()
}

/// A function is as wide as its time, and is compared with what as many events took before.
fn of_latencies(comparison: &Comparison) -> Vec<Line> {
    let lines = comparison.rows.iter().map(|row| {
        let means = if row.is_noise { [row.after; 2] } else { [row.before, row.after] };
        (
            folded(&row.label),
            means.map(|mean| share(mean * row.sums[1].count, comparison.reports[1])),
        )
    });
    lines.collect()
}

pub fn write(output: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let [old, new] = comparison.reports;
    let lines = if new.kind.is_latency() { of_latencies } else { of_profiles }(comparison);
    let lines = lines.into_iter().filter_map(|(stack, shares)| {
        let [before, after] = shares.map(|share| (share * WHOLE).min(WHOLE * 1e3).round() as u64);
        (after > 0).then(|| format!("{stack} {before} {after}"))
    });
    let (mut lines, mut options) = (Vec::from_iter(lines), Options::default());
    options.title = format!("From {} to {}", folded(&old.file), folded(&new.file));
    options.subtitle = Some(
        "Widths are those after. Red grew, blue shrank, and white is within the noise. \
         To see what has gone, swap the two reports."
            .into(),
    );
    if lines.is_empty() {
        options.subtitle = Some("The new report recorded nothing.".into());
        lines.push("[nothing] 1 1".into());
    }
    options.count_name = "millionths".into();
    options.text_truncate_direction = TextTruncateDirection::Right;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), output)
}
