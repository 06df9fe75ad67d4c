//! The pprof format: a gzipped protocol buffer, with the fields of `profile.proto` that we use.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::model::chart::{Chart, Column};
use crate::model::profile::Frame;
use crate::model::{Identity, Labels};

/// A field that holds text is an index into `strings`.
#[derive(Message)]
struct Document {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    time_ns: i64,
    #[prost(int64, tag = "10")]
    duration_ns: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
    #[prost(int64, repeated, tag = "13")]
    comments: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// The stack, innermost frame first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

/// The one mapping, which tells a reader that there are no symbols to look for.
#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_files: bool,
    #[prost(bool, tag = "9")]
    has_lines: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

/// A function. It has no system name, because pprof would take `<main>` in one for a C++ template and drop it.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
    #[prost(int64, tag = "5")]
    start_line: i64,
}

pub fn write(output: &mut dyn Write, chart: &Chart) -> io::Result<()> {
    let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    let (mut document, mut strings) = (Document::default(), vec![String::new()]);
    let mut text = |text: &str| {
        strings.push(text.into());
        strings.len() as i64 - 1
    };
    let value_type =
        |column: &Column| ValueType { name: text(column.name), unit: text(column.unit) };
    document.sample_types = chart.columns.iter().map(value_type).collect();
    let shown = document.sample_types[chart.shown];
    // Continuous profilers know a heap profile by the name that Go gives its period.
    let name = if chart.columns[chart.shown].unit == "bytes" { text("space") } else { shown.name };
    (document.period_type, document.period) =
        (Some(ValueType { name, ..shown }), signed(chart.period));
    document.default_sample_type = shown.name;
    document.duration_ns = signed(chart.summary.duration_ns);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    document.time_ns = signed(now.as_nanos() as u64) - document.duration_ns;
    document.comments = chart.summary.notes.iter().map(|note| text(note)).collect();
    document.mappings.push(Mapping {
        id: 1,
        has_functions: true,
        has_files: true,
        has_lines: true,
    });
    let labels = Labels::new(chart.frames.iter().map(|frame| &frame.place.identity));
    let mut ids = HashMap::new();
    for (id, Frame { place, .. }) in (1..).zip(chart.frames) {
        let function = *ids.entry(place.function()).or_insert_with_key(|function| {
            // A name with a line in it would make a new function of each edit above it.
            let name = text(&labels.of(&Identity { line: 0, ..function.clone() }));
            let (id, file) =
                (document.functions.len() as u64 + 1, text(&function.path_or_file().to_string()));
            document.functions.push(Function { id, name, file, start_line: function.line.into() });
            id
        });
        document.locations.push(Location {
            id,
            mapping: 1,
            lines: vec![Line { function, line: place.identity.line.into() }],
        });
    }
    for (frames, values) in &chart.stacks {
        let locations = frames.iter().rev().map(|frame| *frame as u64 + 1).collect();
        document
            .samples
            .push(Sample { locations, values: values.iter().copied().map(signed).collect() });
    }
    document.strings = strings;
    let mut zipped = GzEncoder::new(output, Compression::default());
    zipped.write_all(&document.encode_to_vec())?;
    zipped.try_finish()
}
