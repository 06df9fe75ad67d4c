//! Untrusted text as the value of a Prometheus label.
//!
//! Different texts give different values, because a page with one series twice is refused whole.

use crate::model::{Identity, Text};

/// The labels of a function or a process. Unlike the series `other`, each has a `line`.
pub fn of_identity(identity: &Identity) -> String {
    let Identity { name, file, line, .. } = identity;
    format!("name={},file={},line=\"{line}\"", quoted(name), quoted(file))
}

/// Text as a terminal would be shown it, in the quotes and escapes of the exposition format. A
/// backslash of its own becomes `\x5c`, so that it cannot pass for the escape of another byte.
pub fn quoted(text: &Text) -> String {
    let pieces = text.as_bytes().split(|byte| *byte == b'\\');
    let shown = pieces.map(|piece| Text::from(piece).to_string()).collect::<Vec<_>>().join(r"\x5c");
    format!("\"{}\"", shown.replace('\\', r"\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Undoes both layers of escapes.
    fn unquoted(value: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut rest = value.strip_prefix('"').unwrap().as_bytes();
        loop {
            let (byte, length) = match rest {
                [b'"'] => return bytes,
                [b'\\', b'"', ..] => (b'"', 2),
                [b'\\', b'\\', b'x', digits @ ..] => {
                    (u8::from_str_radix(str::from_utf8(&digits[..2]).unwrap(), 16).unwrap(), 5)
                }
                [] | [b'"' | b'\\' | 0..0x20, ..] => panic!("{value} is not one quoted value"),
                [byte, ..] => (*byte, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_is_one_value_that_keeps_every_byte(bytes: Vec<u8>, tricky in r#"[\\"xf5cé\n]*"#) {
            let text = [&bytes, tricky.as_bytes()].concat();
            prop_assert_eq!(unquoted(&quoted(&Text::from(&text))), text);
        }
    }
}
