//! Folded stacks, and the flame graph that is drawn from them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use crate::model::Text;
use crate::model::chart::Chart;
use crate::model::profile::Frame;

/// Escapes a label, so that readers of folded stacks and of XML take it for one name.
pub fn folded(label: &str) -> String {
    let is_special = |letter: char| {
        matches!(letter, ';' | '\u{fffe}' | '\u{ffff}') || letter.is_whitespace() && letter != ' '
    };
    let mut name = Text::from(label).escaped(is_special);
    // A last word that is a number would be a count, and `_[k]` and its like are annotations.
    if let Some((head, last)) = name.rsplit_once(' ')
        && last.chars().all(|letter| letter.is_ascii_digit() || letter == '.')
    {
        name = format!("{head}\\x20{last}");
    }
    if matches!(name.as_bytes(), [.., b'_', b'[', _, b']']) {
        name.replace_range(name.len() - 1.., "\\x5d");
    }
    // A line is trimmed, and may be a comment.
    match name.as_bytes().first() {
        None => "?".into(),
        Some(first @ (b'#' | b' ' | b'0'..=b'9')) => format!("\\x{first:02x}{}", &name[1..]),
        Some(_) => name,
    }
}

fn lines(chart: &Chart) -> Vec<String> {
    let names: Vec<String> = chart.frames.iter().map(|frame| folded(&frame.label)).collect();
    let sampled = chart.stacks.iter().map(|(frames, values)| (frames, values[chart.counted.0]));
    let line =
        |frames: &[usize]| Vec::from_iter(frames.iter().map(|frame| &names[*frame][..])).join(";");
    sampled
        .filter(|(_, count)| *count > 0)
        .map(|(frames, count)| format!("{} {count}", line(frames)))
        .collect()
}

pub fn write_folded(output: &mut dyn Write, chart: &Chart) -> io::Result<()> {
    lines(chart).iter().try_for_each(|line| writeln!(output, "{line}"))
}

/// Chooses a frame's colour. The hue gives its kind, and the shade only sets it off from its neighbours.
fn colour(frame: &Frame) -> Color {
    let mut hasher = DefaultHasher::new();
    frame.label.hash(&mut hasher);
    let shade = (hasher.finish() % 48) as u8;
    match &frame.place.identity {
        _ if frame.is_ending => Color::new(110 + shade, 165 + shade, 240),
        identity if identity.is_pseudo() => Color::new(190 + shade / 2, 165 + shade, 220),
        _ if frame.is_native => Color::new(130 + shade, 200 + shade / 2, 120 + shade / 2),
        _ => Color::new(245, 145 + shade + shade / 2, 70 + shade / 2),
    }
}

pub fn write_svg(output: &mut dyn Write, chart: &Chart) -> io::Result<()> {
    let mut palette = PaletteMap::default();
    for frame in chart.frames {
        palette.insert(folded(&frame.label), colour(frame));
    }
    palette.insert("", Color::new(210, 210, 210));
    let (mut lines, mut options) = (lines(chart), Options::default());
    options.title = chart.title.into();
    options.count_name = chart.counted.1.into();
    let endings = chart.endings.map(|endings| format!("{endings} blue, ")).unwrap_or_default();
    options.subtitle = Some(format!(
        "{}. Lua is orange, native code green, {endings}the VM's own work violet.",
        chart.extent
    ));
    if lines.is_empty() {
        options.subtitle = chart.summary.notes.last().cloned();
        options.count_name = "placeholder".into();
        lines.push("[no samples] 1".into());
    }
    options.palette_map = Some(&mut palette);
    options.bgcolors = Some(BackgroundColor::Flat(Color::new(250, 250, 250)));
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.deterministic = true;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), output)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::Identity;
    use crate::model::profile::Profile;

    #[test]
    fn the_syntax_of_folded_stacks_is_escaped() {
        let labels = ["a;b", "f chunk 12", "# note", "f_[k]", "", "f app.lua:3"];
        let expected = [r"a\x3bb", r"f chunk\x2012", r"\x23 note", r"f_[k\x5d", "?", "f app.lua:3"];
        assert_eq!(labels.map(folded), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_name_is_one_frame_with_its_own_count(name in "[ ;#<&\"\n\u{a0}\u{ffff}.0-9a_\\[\\]]{0,8}", file: Vec<u8>) {
            let profile = Profile::of(&[Identity { name: Text::from(&name), file: Text::from(&file), ..Identity::default() }]);
            let [line] = &lines(&profile.chart())[..] else { panic!("one line") };
            prop_assert!(line.starts_with("main;") && line.matches(';').count() == 1, "{line}");
            let mut svg = Vec::new();
            write_svg(&mut svg, &profile.chart()).unwrap();
            let svg = String::from_utf8(svg).unwrap();
            prop_assert_eq!(svg.matches(" (1 samples, 100.00%)</title>").count(), 2);
            prop_assert!(!svg.contains(['\u{ffff}', '\u{1b}']), "XML forbids these");
        }
    }
}
