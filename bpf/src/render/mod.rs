//! The [model](crate::model) as text and in other formats, and the place that it is written to.

mod apart;
mod bars;
mod details;
pub mod heap;
mod notes;
mod output;
pub mod profile;
mod table;
mod text;
pub mod timeline;

pub use apart::fit_apart;
pub use bars::{bars, histogram};
pub use details::{detail, stack};
pub use notes::{cost, notes};
pub use output::Output;
pub use table::{more_rows, table};
pub use text::{cut, fit};

pub use crate::model::units::{count, duration, percent, size};

/// The width of a report that no terminal shows, and the most that prose and bars take.
pub const COLUMNS: usize = 80;

/// The width that text reports fit: that of `$COLUMNS`, or else of the terminal.
pub fn screen_width() -> usize {
    const NARROWEST: u16 = 40;
    let chosen = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let columns = chosen.or_else(|| Some(terminal_size::terminal_size()?.0.0));
    columns.map_or(COLUMNS, |columns| columns.max(NARROWEST).into())
}

/// The version of every JSON report. Fields are added without changing it.
pub const SCHEMA: u32 = 1;

/// The formats of a command that has only these two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Writes one JSON document on one line.
pub fn json(output: &mut dyn std::io::Write, value: &impl serde::Serialize) -> std::io::Result<()> {
    serde_json::to_writer(&mut *output, value)?;
    writeln!(output)
}

/// A paragraph that fits the width, each line indented and ended.
pub fn wrapped(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(screen_width().min(COLUMNS))
        .initial_indent(indent)
        .subsequent_indent(indent);
    textwrap::fill(text.trim_end(), options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        + "\n"
}
