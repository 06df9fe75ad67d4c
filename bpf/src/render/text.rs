//! Text from the traced process, which may be any bytes at all.

use std::fmt::{self, Write};
use std::sync::Arc;

use serde::{Serialize, Serializer};
use unicode_width::UnicodeWidthChar;

/// Untrusted bytes. Displayed, they cannot move the cursor or reorder a line. Serialized, they are
/// themselves if they are UTF-8. Either way a byte that is not UTF-8 appears as `\xNN`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Arc<[u8]>);

impl Text {
    /// The bytes before the first NUL.
    pub fn until_nul(bytes: &[u8]) -> Self {
        bytes.split(|byte| *byte == 0).next().unwrap_or_default().into()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The text with the bytes of each character that `is_unsafe` written as `\xNN`.
    pub fn escaped(&self, is_unsafe: impl Fn(char) -> bool) -> String {
        fn escape(text: &mut String, bytes: &[u8]) {
            bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
        }
        let mut text = String::new();
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if is_unsafe(character) {
                    escape(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
                } else {
                    text.push(character);
                }
            }
            escape(&mut text, chunk.invalid());
        }
        text
    }
}

/// Controls, line separators, and the marks that change the direction of text.
fn steers_a_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Text {
    fn from(bytes: &T) -> Self {
        Self(bytes.as_ref().into())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.escaped(steers_a_terminal))
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.escaped(|_| false))
    }
}

fn width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

/// `text` in exactly `columns` columns: padded, or without its middle, as the ends of a name say
/// the most about it.
pub fn fit(text: &str, columns: usize) -> String {
    fn take(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        let fits = |character: &char| {
            room.checked_sub(character.width().unwrap_or(0)).map(|left| room = left).is_some()
        };
        characters.take_while(fits).collect()
    }
    let mut fitted = text.to_owned();
    if width(text) > columns {
        let room = columns.saturating_sub(2);
        fitted = take(text.chars(), room / 2).into_iter().collect();
        fitted += &".".repeat(columns - room);
        fitted.extend(take(text.chars().rev(), room - room / 2).into_iter().rev());
    }
    let padding = " ".repeat(columns - width(&fitted));
    fitted + &padding
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn hostile_names_stay_text() {
        let text = Text::from(b"\x1b[2J\xff\"\n\xe2\x80\xaecaf\xc3\xa9");
        assert_eq!(text.to_string(), r#"\x1b[2J\xff"\x0a\xe2\x80\xaecafé"#);
        let json: String = serde_json::from_str(&serde_json::to_string(&text).unwrap()).unwrap();
        assert_eq!(json, "\x1b[2J\\xff\"\n\u{202e}café");
    }

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(fit("handle_request_a", 10), "hand..st_a");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_fits_its_column(bytes: Vec<u8>, wide in "\\PC*", columns in 0..40usize) {
            let shown = Text::from(&[&bytes, wide.as_bytes()].concat()).to_string();
            prop_assert!(!shown.chars().any(char::is_control));
            prop_assert_eq!(width(&fit(&shown, columns)), columns);
        }
    }
}
