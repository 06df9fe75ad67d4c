//! Coverage as an lcov tracefile.
//!
//! The format has no escapes: a record ends at a newline, a name at a comma, and `genhtml` copies
//! paths into its pages as they are. So such characters are written as `\xNN`.

use std::collections::HashSet;
use std::io::{self, Write};

use vmtrace_provider::reader::steers_a_terminal;

use super::File;

fn is_markup(character: char) -> bool {
    steers_a_terminal(character) || matches!(character, '<' | '>' | '"')
}

pub fn write(output: &mut dyn Write, file: &File) -> io::Result<()> {
    writeln!(output, "TN:\nSF:{}", file.path.escaped(is_markup))?;
    // Functions are known by name alone, so each needs its own.
    let mut taken = HashSet::new();
    let mut names = Vec::new();
    for (index, function) in file.functions.iter().enumerate() {
        let name = match function.name.as_bytes() {
            b"<anonymous>" | b"" => format!("anonymous:{}", function.line),
            _ => function.name.escaped(|c| is_markup(c) || matches!(c, ',' | '&' | '#')),
        };
        let choices =
            [name.clone(), format!("{name}:{}", function.line), format!("{name}#{index}")];
        names.extend(choices.into_iter().find(|choice| taken.insert(choice.clone())));
    }
    let covered = file.covered.iter().map(|line| (*line, 1));
    let mut lines: Vec<_> = covered.chain(file.uncovered.iter().map(|line| (*line, 0))).collect();
    lines.sort_unstable();
    for (function, name) in file.functions.iter().zip(&names) {
        // lcov 2 wants a function to start on a line with code, which `local function f()` is not.
        let first = lines.get(lines.partition_point(|(line, _)| *line < function.line));
        writeln!(output, "FN:{},{name}", first.map_or(function.line, |(line, _)| *line))?;
    }
    for (function, name) in file.functions.iter().zip(&names) {
        writeln!(output, "FNDA:{},{name}", u8::from(function.called))?;
    }
    writeln!(output, "FNF:{}\nFNH:{}", file.functions.len(), file.called())?;
    lines.iter().try_for_each(|(line, hits)| writeln!(output, "DA:{line},{hits}"))?;
    writeln!(output, "LF:{}\nLH:{}\nend_of_record", lines.len(), file.covered.len())
}
