//! Text from the traced process, which may be any bytes at all.

use std::fmt::{self, Write};
use std::sync::Arc;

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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

/// Whether a character is a control, a line separator, or a mark that changes the direction of text.
pub fn steers_a_terminal(character: char) -> bool {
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

#[cfg(feature = "serde")]
impl serde::Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.escaped(|_| false))
    }
}
