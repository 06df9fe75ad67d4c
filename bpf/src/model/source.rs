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
