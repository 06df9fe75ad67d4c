//! An allocation profile's table of lines, as text and as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::source::{self, ReadSource};
use crate::model::allocations::{AllocationProfile, Kind, Site, Sums};
use crate::model::profile::Place;
use crate::model::{Identity, Labels, StackFrame};
use crate::render::{self, SCHEMA, count, percent, size, table, wrapped};

/// The innermost line of Lua in a site, and the frame that allocated if that is another.
fn origin(site: &Site) -> (&StackFrame, Option<&Identity>) {
    let innermost = site.stack.len() - 1;
    let line = site.stack.iter().rposition(|frame| frame.is_lua()).unwrap_or(innermost);
    (&site.stack[line], (line != innermost).then(|| &site.stack[innermost].function))
}

/// Writes the report. With `read_source`, it lists the functions that allocate the most.
pub fn write(
    output: &mut dyn Write,
    profile: &AllocationProfile,
    top: usize,
    read_source: Option<ReadSource>,
) -> io::Result<()> {
    let total = profile.total();
    let (bytes, objects) = (size(total.bytes), count(total.objects()));
    let title =
        format!("{}: {bytes} in {objects} allocations, from {}", profile.title(), profile.extent());
    write!(output, "{}", wrapped(&title, ""))?;
    if total.samples > 0 {
        let types = profile.sums_by(|site| &site.object_type).into_iter();
        let types =
            types.map(|(name, sums)| format!("{name} {}", percent(sums.bytes, total.bytes)));
        writeln!(
            output,
            "{}",
            wrapped(&format!("By type: {}", Vec::from_iter(types).join(", ")), "")
        )?;
        lines(output, profile, top)?;
        writeln!(output)?;
        read_source.map_or(Ok(()), |read| source::write(output, &profile.tally(), read))?;
        writeln!(output, "Bytes and counts are estimates: trust a row that has many samples.")?;
    }
    render::notes(output, &profile.summary.notes)
}

fn lines(output: &mut dyn Write, profile: &AllocationProfile, top: usize) -> io::Result<()> {
    let (rows, total) =
        (profile.sums_by(|site| (origin(site), &site.object_type)), profile.total());
    let labels = Labels::new(rows.iter().map(|(((frame, _), _), _)| &frame.function));
    let cells = |object_type: &str, sums: &Sums| {
        let share = percent(sums.bytes, total.bytes);
        vec![
            object_type.into(),
            share,
            size(sums.bytes),
            count(sums.objects()),
            count(sums.samples),
        ]
    };
    let (shown, rest) = rows.split_at(top.min(rows.len()));
    let shown = shown.iter().map(|(((frame, native), object_type), sums)| {
        let line = labels.of(&Identity { line: frame.line, ..frame.function.clone() });
        let label = native.map_or(line.clone(), |native| format!("{line} > {}", native.name));
        (label, cells(object_type, sums))
    });
    let others = (!rest.is_empty()).then(|| {
        let mut others = Sums::default();
        rest.iter().for_each(|(_, sums)| others.add(*sums));
        (format!("({} more)", count(rest.len() as u64)), cells("", &others))
    });
    table(output, &["LINE", "TYPE", "SHARE", "BYTES", "COUNT", "SAMPLES"], shown.chain(others))
}

#[derive(Serialize)]
pub struct Json<'a> {
    schema: u32,
    kind: Kind,
    duration_ns: u64,
    samples: u64,
    total_bytes: u64,
    types: Vec<TypeRow<'a>>,
    rows: Vec<Row>,
    frames: Vec<&'a Place>,
    stacks: Vec<StackRow<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct TypeRow<'a> {
    #[serde(rename = "type")]
    object_type: &'a str,
    count: u64,
    bytes: u64,
    samples: u64,
}

impl<'a> TypeRow<'a> {
    fn new(object_type: &'a str, sums: Sums) -> Self {
        Self { object_type, count: sums.objects(), bytes: sums.bytes, samples: sums.samples }
    }
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    place: Place,
    self_bytes: u64,
    total_bytes: u64,
}

#[derive(Serialize)]
struct StackRow<'a> {
    frames: &'a [usize],
    #[serde(flatten)]
    amounts: TypeRow<'a>,
}

impl<'a> Json<'a> {
    pub fn new(profile: &'a AllocationProfile) -> Self {
        let rows = profile.tally().rows().into_iter().map(|row| Row {
            place: Place { identity: row.identity, defined: row.defined },
            self_bytes: row.self_ns,
            total_bytes: row.total_ns,
        });
        let types = profile.sums_by(|site| &site.object_type[..]).into_iter();
        let stacks = profile.entries().map(|(entry, sums)| StackRow {
            frames: &entry.frames,
            amounts: TypeRow::new(&entry.site.object_type, sums),
        });
        Self {
            schema: SCHEMA,
            kind: profile.kind,
            duration_ns: profile.summary.duration_ns,
            samples: profile.total().samples,
            total_bytes: profile.total().bytes,
            types: types.map(|(name, sums)| TypeRow::new(name, sums)).collect(),
            rows: rows.collect(),
            frames: profile.frames.iter().map(|frame| &frame.place).collect(),
            stacks: stacks.collect(),
            notes: &profile.summary.notes,
        }
    }
}
