//! Coverage as an lcov tracefile.
//!
//! The format has no escapes: a record ends at a newline, a name at a comma, and `genhtml` copies
//! paths into its pages as they are. So such characters are written as `\xNN`.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};

use vmtrace_provider::reader::steers_a_terminal;

use super::File;
use crate::model::Text;

fn is_markup(character: char) -> bool {
    steers_a_terminal(character) || matches!(character, '<' | '>' | '"')
}

pub fn write(output: &mut dyn Write, file: &File) -> io::Result<()> {
    writeln!(output, "TN:\nSF:{}", file.path.escaped(is_markup))?;
    // Functions are known by name alone, so each needs its own.
    let mut taken = HashSet::new();
    let mut names = Vec::new();
    for function in &file.functions {
        let escaped =
            |name: &[u8]| Text::from(name).escaped(|c| is_markup(c) || matches!(c, ',' | '&'));
        let name = function.name.as_bytes();
        let name = match name.strip_prefix(b"<anonymous>").or(name.is_empty().then_some(name)) {
            Some(ordinal) => format!("anonymous:{}{}", function.line, escaped(ordinal)),
            None => escaped(name),
        };
        let placed = format!("{name}:{}", function.line);
        let numbered = (2..).map(|number| format!("{placed}:{number}"));
        let mut choices = [name, placed.clone()].into_iter().chain(numbered);
        names.extend(choices.find(|choice| taken.insert(choice.clone())));
    }
    let covered = file.covered.iter().map(|line| (*line, 1));
    let mut lines: Vec<_> = covered.chain(file.uncovered.iter().map(|line| (*line, 0))).collect();
    lines.sort_unstable();
    let defined: Vec<_> = file.functions.iter().map(|function| function.line).collect();
    for (line, name) in
        start_lines(&defined, &lines.iter().map(|(line, _)| *line).collect()).iter().zip(&names)
    {
        writeln!(output, "FN:{line},{name}")?;
    }
    for (function, name) in file.functions.iter().zip(&names) {
        writeln!(output, "FNDA:{},{name}", u8::from(function.called))?;
    }
    writeln!(output, "FNF:{}\nFNH:{}", file.functions.len(), file.called())?;
    lines.iter().try_for_each(|(line, hits)| writeln!(output, "DA:{line},{hits}"))?;
    writeln!(output, "LF:{}\nLH:{}\nend_of_record", lines.len(), file.covered.len())
}

/// The line at which each function is said to start, given the lines of their definitions.
///
/// lcov 2 wants that line to have code, which `local function f()` has not, and takes functions
/// that start on one line for one function. So a function gets its first line with code, or if
/// that is taken, the nearest one that is free. Functions share a line only when none is.
fn start_lines(defined: &[u32], with_code: &BTreeSet<u32>) -> Vec<u32> {
    let first = |line: u32| with_code.range(line..).next().copied().unwrap_or(line);
    let mut starts: Vec<_> = defined.iter().map(|line| first(*line)).collect();
    // Of the functions that want one line, the one that is defined nearest to it gets it.
    let mut order: Vec<_> = (0..defined.len()).collect();
    order.sort_by_key(|index| starts[*index] - defined[*index]);
    let mut free = with_code.clone();
    order.retain(|index| !free.remove(&starts[*index]));
    for index in order {
        let line = defined[index];
        let around = [free.range(line..).next(), free.range(..line).next_back()];
        if let Some(&nearest) =
            around.into_iter().flatten().min_by_key(|other| other.abs_diff(line))
        {
            free.remove(&nearest);
            starts[index] = nearest;
        }
    }
    starts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn functions_start_on_different_lines_with_code_while_there_are_any(
            defined in prop::collection::vec(1..20u32, 0..12),
            mut with_code in prop::collection::btree_set(1..20u32, 0..15),
        ) {
            with_code.insert(20);
            let starts = BTreeSet::from_iter(start_lines(&defined, &with_code));
            prop_assert!(starts.is_subset(&with_code));
            prop_assert_eq!(starts.len(), defined.len().min(with_code.len()));
        }
    }
}
