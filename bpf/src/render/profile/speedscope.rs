//! The speedscope format: one sampled profile, with a weighted sample for each stack.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::model::chart::Chart;
use crate::model::profile::{Frame, Place};
use crate::render;

fn frame(Frame { place: Place { identity, .. }, label, is_native, .. }: &Frame) -> Value {
    match identity.is_pseudo() || *is_native {
        true => json!({ "name": label }),
        false => json!({ "name": label, "file": identity.file.to_string(), "line": identity.line }),
    }
}

pub fn write(output: &mut dyn Write, chart: &Chart) -> io::Result<()> {
    let name = format!("{}: {}", chart.title, chart.extent);
    let stacks = chart.stacks.iter().map(|(frames, values)| (*frames, values[chart.shown]));
    let (stacks, weights): (Vec<_>, Vec<_>) = stacks.filter(|(_, weight)| *weight > 0).unzip();
    let document = json!({
        // Readers know the format by this name, and do not fetch it.
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": concat!("vmtrace ", env!("CARGO_PKG_VERSION")),
        "name": name,
        "shared": { "frames": Vec::from_iter(chart.frames.iter().map(frame)) },
        "profiles": [{
            "type": "sampled",
            "name": name,
            "unit": chart.columns[chart.shown].unit,
            "startValue": 0,
            "endValue": weights.iter().fold(0u64, |sum, weight| sum.saturating_add(*weight)),
            "samples": stacks,
            "weights": weights,
        }],
    });
    render::json(output, &document)
}
