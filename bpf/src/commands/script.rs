//! `vmtrace script`: the collection of DTrace and bpftrace scripts.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::model::Text;

/// File names and texts, in order of name.
const SCRIPTS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scripts.rs"));

#[derive(clap::Args)]
pub struct Options {
    /// Such as vm_calls.d for DTrace, or vm_calls.bt for bpftrace, which is the default
    name: Option<String>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut output = io::stdout().lock();
    let Some(name) = &options.name else {
        list(&mut output)?;
        return Ok(ExitCode::SUCCESS);
    };
    let is_named = |file: &str| file == name || file.strip_suffix(".bt") == Some(name);
    let Some((_, text)) = SCRIPTS.iter().find(|(file, _)| is_named(file)) else {
        bail!("there is no script {}: `vmtrace script` lists them", Text::from(name));
    };
    output.write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn list(output: &mut dyn Write) -> io::Result<()> {
    for (file, text) in SCRIPTS {
        if let Some(name) = file.strip_suffix(".bt") {
            let purpose = purpose(file, text);
            let lines = textwrap::wrap(&purpose, crate::render::COLUMNS - 15);
            writeln!(output, "{name:<15}{}", lines.join(&format!("\n{:15}", "")))?;
        }
    }
    writeln!(output, "\n`vmtrace script NAME.d` prints one for DTrace, and NAME.bt for bpftrace.")
}

/// Extracts a script's purpose from its first paragraph, which has the form `FILE: purpose`.
fn purpose(file: &str, text: &str) -> String {
    let rest = text.split_once(&format!("{file}: ")).map_or("", |(_, rest)| rest);
    let lines = rest.lines().map(|line| line.trim_start_matches([' ', '*']));
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_script_states_its_purpose_in_both_languages() {
        assert!(!SCRIPTS.is_empty());
        for (file, text) in SCRIPTS {
            assert!(purpose(file, text).ends_with('.'), "{file}");
            let (name, _) = file.split_once('.').unwrap();
            let versions =
                SCRIPTS.iter().filter(|(other, _)| other.starts_with(&format!("{name}.")));
            assert_eq!(versions.count(), 2, "{file}");
        }
    }
}
