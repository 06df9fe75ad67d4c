//! The speedscope format: one sampled profile, with a weighted sample for each stack.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::model::profile::{Frame, Place, Profile};
use crate::render;

fn frame(Frame { place: Place { identity, .. }, label, is_native, .. }: &Frame) -> Value {
    match identity.is_pseudo() || *is_native {
        true => json!({ "name": label }),
        false => json!({ "name": label, "file": identity.file.to_string(), "line": identity.line }),
    }
}

pub fn write(output: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let name = format!("{}: {}", profile.title(), profile.extent());
    let document = json!({
        // Readers know the format by this name, and do not fetch it.
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": concat!("vmtrace ", env!("CARGO_PKG_VERSION")),
        "name": name,
        "shared": { "frames": Vec::from_iter(profile.frames.iter().map(frame)) },
        "profiles": [{
            "type": "sampled",
            "name": name,
            "unit": "nanoseconds",
            "startValue": 0,
            "endValue": profile.stacks.iter().fold(0u64, |sum, stack| sum.saturating_add(stack.ns)),
            "samples": Vec::from_iter(profile.stacks.iter().map(|stack| &stack.frames)),
            "weights": Vec::from_iter(profile.stacks.iter().map(|stack| stack.ns)),
        }],
    });
    render::json(output, &document)
}
