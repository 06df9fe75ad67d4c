//! Text in columns.

use unicode_width::UnicodeWidthChar;

pub(super) fn width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

fn take(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
    let fits = |character: &char| {
        room.checked_sub(character.width().unwrap_or(0)).map(|left| room = left).is_some()
    };
    characters.take_while(fits).collect()
}

/// `text` in exactly `columns` columns: padded, or without its middle, as the ends of a name say
/// the most about it.
pub fn fit(text: &str, columns: usize) -> String {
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

/// `text` in at most `columns` columns, without its end if need be.
pub fn cut(text: &str, columns: usize) -> String {
    if width(text) <= columns {
        return text.into();
    }
    String::from_iter(take(text.chars(), columns.saturating_sub(2))) + ".."
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::Text;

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
