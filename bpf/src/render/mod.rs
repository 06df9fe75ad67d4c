//! What reports share: untrusted text, numbers for people, and the place that they are written to.

mod labels;
mod output;
mod table;
mod text;
mod units;

pub use labels::Labels;
pub use output::Output;
pub use table::table;
pub use text::{Text, fit, fit_apart};
pub use units::{bars, count, duration, histogram, percent, size};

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
