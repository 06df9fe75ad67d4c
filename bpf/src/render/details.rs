//! The labelled lines that describe one event, such as a slow call or an error.

use std::io::{self, Write};

use super::{count, screen_width};
use crate::model::Identity;

/// The width of a label with its indent.
const MARGIN: usize = 13;
/// How many lines a text may take.
const LINES: usize = 4;
/// How many frames of a stack are shown.
const FRAMES: usize = 8;

/// Writes a label and its text, which goes on below itself if it is long.
pub fn detail(output: &mut dyn Write, label: &str, text: &str) -> io::Result<()> {
    let (first, rest) = (format!("  {label:<0$}", MARGIN - 2), " ".repeat(MARGIN));
    let options =
        textwrap::Options::new(screen_width()).initial_indent(&first).subsequent_indent(&rest);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    let lines = textwrap::wrap(text, options);
    lines.iter().take(LINES).try_for_each(|line| writeln!(output, "{}", line.trim_end()))?;
    if lines.len() > LINES {
        writeln!(output, "{rest}(cut; --format json has more)")?;
    }
    Ok(())
}

/// Writes the innermost frames of a stack that had `omitted` more than these.
pub fn stack(
    output: &mut dyn Write,
    label: &str,
    frames: &[Identity],
    omitted: u64,
) -> io::Result<()> {
    let more = omitted.saturating_add(frames.len().saturating_sub(FRAMES) as u64);
    let more = (more > 0).then(|| format!("({} more)", count(more)));
    let lines = frames.iter().take(FRAMES).map(Identity::to_string).chain(more);
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(lines).try_for_each(|(label, line)| detail(output, label, &line))
}
