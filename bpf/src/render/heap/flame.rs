//! A flame graph of a heap: each frame is a step of a path, as wide as the bytes at and below it.

use std::collections::HashMap;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, BasicPalette, Color, Palette};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use crate::model::heap::{ProcessReport, Report, Step};
use crate::render::profile::flame::folded;
use crate::render::{duration, size};

/// A line of folded stacks for each group that has bytes of its own, or has gained some.
fn lines(process: &ProcessReport, root: Option<String>) -> impl Iterator<Item = String> {
    let outline = &process.outline;
    let bytes: Vec<i64> = match &process.growth {
        Some(growth) => growth.iter().map(|grown| grown.own_bytes).collect(),
        None => outline.groups.iter().map(|group| group.own_bytes as i64).collect(),
    };
    let label = |step| folded(&Step::join([step]));
    let labels = Vec::from_iter(outline.groups.iter().map(|group| label(&group.step)));
    (0..).zip(bytes).filter(|(_, bytes)| *bytes > 0).map(move |(group, bytes)| {
        let mut frames = Vec::from_iter(outline.ancestry(group).map(|above| &labels[above][..]));
        frames.extend((group == 0).then_some("(small roots)").into_iter().chain(root.as_deref()));
        frames.reverse();
        format!("{} {bytes}", frames.join(";"))
    })
}

pub fn write(output: &mut dyn Write, report: &Report) -> io::Result<()> {
    let mut peers = HashMap::<_, u64>::new();
    report
        .processes
        .iter()
        .for_each(|it| *peers.entry((it.os_pid, &it.identity)).or_default() += 1);
    let root = |process: &ProcessReport| {
        let peers = peers[&(process.os_pid, &process.identity)];
        super::place(report, process, peers).map(|place| folded(&place))
    };
    let mut lines = Vec::from_iter(report.processes.iter().flat_map(|it| lines(it, root(it))));
    let (mut options, total) = (Options::default(), size(report.total_bytes()));
    options.title = match report.interval_ns {
        Some(ns) => format!("What grew in {}, in a heap of {total}", duration(ns)),
        None => format!("Heap: {total}"),
    };
    options.subtitle = Some("Each frame is a step on the shortest path from a root.".into());
    (options.count_name, options.name_type) = ("bytes".into(), "Path:".into());
    if lines.is_empty() {
        options.subtitle = Some("Nothing grew.".into());
        options.count_name = "placeholder".into();
        lines.push("[nothing] 1".into());
    }
    options.colors = Palette::Basic(BasicPalette::Mem);
    options.bgcolors = Some(BackgroundColor::Flat(Color::new(250, 250, 250)));
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.deterministic = true;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), output)
}
