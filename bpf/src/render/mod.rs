//! The [model](crate::model) as text and in other formats, and the place that it is written to.

mod bars;
pub mod heap;
mod notes;
mod output;
pub mod profile;
mod table;
mod text;

pub use bars::{bars, histogram};
pub use notes::{cost, notes};
pub use output::Output;
pub use table::table;
pub use text::{cut, fit, fit_apart};

pub use crate::model::units::{count, duration, percent, size};

/// The width that every text report fits.
pub const COLUMNS: usize = 80;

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
    let options = textwrap::Options::new(COLUMNS).initial_indent(indent).subsequent_indent(indent);
    textwrap::fill(text.trim_end(), options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        + "\n"
}
