//! Text in columns.

use unicode_width::UnicodeWidthChar;

fn width(text: &str) -> usize {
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

/// [`fit`] for the labels of one table. Those that would come to look alike keep their start, and
/// the place at which they first differ from their nearest neighbour.
pub fn fit_apart(labels: &[String], columns: usize) -> Vec<String> {
    /// How many characters are shown before that place.
    const LEAD: usize = 3;
    let mut fitted: Vec<_> = labels.iter().map(|label| fit(label, columns)).collect();
    let mut order: Vec<_> = (0..labels.len()).collect();
    order.sort_by_key(|index| (&fitted[*index], &labels[*index]));
    let groups = order.chunk_by(|left, right| fitted[*left] == fitted[*right]);
    for group in groups.collect::<Vec<_>>() {
        for (place, index) in group.iter().enumerate() {
            let label = &labels[*index];
            let is_other = |other: &&usize| labels[**other] != *label;
            let neighbours =
                [group[..place].iter().rfind(is_other), group[place..].iter().find(is_other)];
            let shared = neighbours.into_iter().flatten().map(|other| {
                label.chars().zip(labels[*other].chars()).take_while(|(a, b)| a == b).count()
            });
            let Some(shared) = shared.max() else { continue };
            let start = take(label.chars(), columns / 4);
            let skipped = shared.saturating_sub(LEAD).saturating_sub(start.len());
            let rest = String::from_iter(label.chars().skip(start.len() + skipped));
            let start = String::from_iter(start) + if skipped > 0 { ".." } else { "" };
            let rest = fit(&rest, columns.saturating_sub(width(&start)));
            fitted[*index] = fit(&(start + &rest), columns);
        }
    }
    fitted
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

    #[test]
    fn names_that_differ_only_in_their_middle_stay_apart() {
        let label = |end| format!("{}{end} application.lua:12", "handle_".repeat(9));
        let fitted = fit_apart(&[label("get"), label("put"), "f".into()], 28);
        assert_eq!(fitted[..2], ["handle_..le_get a..on.lua:12", "handle_..le_put a..on.lua:12"]);
        assert_eq!(fitted[2].trim_end(), "f");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_fits_its_column(bytes: Vec<u8>, wide in "\\PC*", columns in 0..40usize) {
            let shown = Text::from(&[&bytes, wide.as_bytes()].concat()).to_string();
            prop_assert!(!shown.chars().any(char::is_control));
            prop_assert_eq!(width(&fit(&shown, columns)), columns);
        }

        #[test]
        fn two_labels_stay_two(start in "\\PC{0,60}", ends in ["[a世]\\PC{0,60}", "[b界]\\PC{0,60}"], columns in 32..60usize) {
            let fitted = fit_apart(&ends.map(|end| start.clone() + &end), columns);
            prop_assert_ne!(&fitted[0], &fitted[1]);
            prop_assert!(fitted.iter().all(|label| width(label) == columns));
        }
    }
}
