//! Reading lines at a prompt: with editing and history on a terminal, and plainly elsewhere.

use std::io::IsTerminal;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::interrupt;
use crate::library::stdio::File;

pub enum Editor {
    Terminal(Box<DefaultEditor>),
    Plain,
}

impl Editor {
    pub fn new() -> Self {
        let editor = std::io::stdin().is_terminal().then(DefaultEditor::new).and_then(Result::ok);
        editor.map_or(Self::Plain, |editor| Self::Terminal(Box::new(editor)))
    }

    /// A line without its end, or `None` when there are no more.
    pub fn read(&mut self, prompt: &[u8]) -> Option<Vec<u8>> {
        let Self::Terminal(editor) = self else { return read_plainly(prompt) };
        // The editor writes past C's buffer.
        File::output().show(b"");
        loop {
            match editor.readline(&*String::from_utf8_lossy(prompt)) {
                Ok(line) => return Some(line.into_bytes()),
                Err(ReadlineError::Interrupted) => interrupt::raise(),
                Err(ReadlineError::Io(error))
                    if error.kind() == std::io::ErrorKind::InvalidData =>
                {
                    File::errors().show(b"the prompt takes UTF-8 only; write other bytes as escapes, such as \\xE9\n");
                }
                Err(_) => return None,
            }
        }
    }

    pub fn remember(&mut self, statement: &[u8]) {
        if let Self::Terminal(editor) = self {
            // A history in memory cannot fail.
            let _ = editor.add_history_entry(String::from_utf8_lossy(statement));
        }
    }
}

/// Reads a line without editing. It echoes the line, as `readline` does, so that the output reads
/// as a dialogue.
fn read_plainly(prompt: &[u8]) -> Option<Vec<u8>> {
    File::output().show(prompt);
    let mut line = File::input().lock().read_line().ok().filter(|line| !line.is_empty())?;
    line.pop_if(|last| *last == b'\n');
    File::output().show(&[&line[..], b"\n"].concat());
    Some(line)
}
