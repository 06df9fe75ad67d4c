//! The text of a source file.

pub struct Source {
    pub text: Vec<u8>,
    /// Whether the file has changed since the process started, so that its lines may have moved.
    pub is_newer: bool,
}

impl Source {
    /// The lines as Lua counts them: each ends in `\n`, `\r`, or one of each in either order.
    pub fn lines(&self) -> Vec<&[u8]> {
        let mut rest = self.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.text);
        let mut lines = Vec::new();
        while !rest.is_empty() {
            let length = rest.iter().take_while(|byte| !matches!(byte, b'\n' | b'\r')).count();
            lines.push(&rest[..length]);
            rest = match &rest[length..] {
                [b'\r', b'\n', rest @ ..] | [b'\n', b'\r', rest @ ..] | [_, rest @ ..] => rest,
                [] => &[],
            };
        }
        lines
    }

    /// Whether a function can have this first line. That of a main chunk is 0.
    pub fn may_define_function_at(&self, line: u32) -> bool {
        let Some(index) = (line as usize).checked_sub(1) else { return true };
        let has_keyword = |line: &&[u8]| line.windows(8).any(|word| word == b"function");
        // The line is that of the parameters in some versions of Lua, which may be the next.
        self.lines().iter().take(index + 1).skip(index.saturating_sub(1)).any(has_keyword)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_ending_counts_once() {
        let source = Source { text: "\u{feff}a\r\nb\n\nc\rd\n\re".into(), is_newer: false };
        assert_eq!(source.lines(), ["a", "b", "", "c", "d", "e"].map(str::as_bytes));
    }
}
