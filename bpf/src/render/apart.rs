//! Shortens the labels of one table, and keeps what tells them apart.
//!
//! A label's characters are ranked, and as many are kept as fit. First come its branch points: the
//! places at which some other label stops agreeing with it. Then come its line number, its start,
//! the function's own name, and the rest from the end.

use std::collections::HashMap;

use super::text::{fit, width};

const GAP: &str = "..";
/// How many characters are kept at a label's start and end, and from its last branch point on.
const HEAD: usize = 4;
const TAIL: usize = 6;
const CONTEXT: usize = 3;

/// Each label in exactly `columns` columns. Only labels that would look alike are left longer.
pub fn fit_apart(labels: &[String], columns: usize) -> Vec<String> {
    let letters: Vec<Vec<char>> = labels.iter().map(|label| label.chars().collect()).collect();
    let mut sorted: Vec<&[char]> = letters.iter().map(Vec::as_slice).collect();
    sorted.sort_unstable();
    let shorten = |(label, letters): (&String, &Vec<char>)| match width(label) <= columns {
        true => fit(label, columns),
        false => fit(&keep(letters, ranked(letters, &sorted), columns), columns),
    };
    let fitted: Vec<String> = labels.iter().zip(&letters).map(shorten).collect();

    // For each result, the one label that gives it, or `None` if several do.
    let mut sources = HashMap::new();
    for (short, label) in fitted.iter().zip(labels) {
        sources.entry(short).or_insert(Some(label)).take_if(|other| *other != label);
    }
    let choose = |(short, label): (&String, &String)| match sources[short] {
        None if width(label) > columns => label.clone(),
        _ => short.clone(),
    };
    fitted.iter().zip(labels).map(choose).collect()
}

/// The places at which some of the `sorted` labels stop agreeing with `label`, first to last.
fn branch_points(label: &[char], mut sorted: &[&[char]]) -> Vec<usize> {
    let is_branch = |place: &usize| {
        let start = sorted.partition_point(|other| other.get(*place) < label.get(*place));
        let end = sorted.partition_point(|other| other.get(*place) <= label.get(*place));
        let before = sorted.len();
        sorted = &sorted[start..end];
        sorted.len() < before
    };
    (0..label.len()).filter(is_branch).collect()
}

/// The places in a label, the most telling first. Some come twice.
fn ranked(label: &[char], sorted: &[&[char]]) -> impl Iterator<Item = usize> {
    let (length, branches) = (label.len(), branch_points(label, sorted));
    let around = branches.last().map_or(0..0, |last| last.saturating_sub(1)..last + CONTEXT);
    // A label ends with a name, a space and a place. The name's last part is the function's own.
    let name_end = label.iter().rposition(|letter| *letter == ' ').unwrap_or(0);
    let name_start = label[..name_end].iter().rposition(|letter| " .:/".contains(*letter));
    let tail = (length.saturating_sub(TAIL)..length).rev();
    let places = branches.into_iter().rev().chain(tail).chain(around);
    let places =
        places.chain(0..HEAD).chain(name_start.unwrap_or(0)..=name_end).chain((0..length).rev());
    places.filter(move |place| *place < length)
}

/// Keeps the characters at `places`, in turn, until the next would not fit.
fn keep(label: &[char], places: impl Iterator<Item = usize>, columns: usize) -> String {
    let (mut is_kept, mut text) = (vec![false; label.len()], String::new());
    for place in places {
        is_kept[place] = true;
        let longer = with_gaps(label, &is_kept);
        if width(&longer) > columns {
            break;
        }
        text = longer;
    }
    text
}

/// The label, with a mark for each run that is not kept and is wider than the mark.
fn with_gaps(label: &[char], is_kept: &[bool]) -> String {
    let (mut text, mut rest) = (String::new(), label);
    for run in is_kept.chunk_by(bool::eq) {
        let letters = String::from_iter(rest.split_off(..run.len()).unwrap_or_default());
        text += if run[0] || width(&letters) <= GAP.len() { &letters } else { GAP };
    }
    text
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn methods_keep_their_own_names() {
        let labels = ["read_request_line long_names.lua:3", "write_headers_done long_names.lua:4"];
        let fitted = fit_apart(&labels.map(|end| format!("connection_methods:{end}")), 40);
        assert_eq!(
            fitted,
            [
                "conn..:read_request_line ..g_names.lua:3",
                "conn..:write_headers_done .._names.lua:4"
            ]
        );
    }

    #[test]
    fn names_that_differ_only_in_their_middle_stay_apart() {
        let label = |end| format!("{}{end} application.lua:12", "handle_".repeat(9));
        let fitted = fit_apart(&[label("get"), label("put"), "f".into()], 28);
        assert!(fitted[0].contains("_get") && fitted[1].contains("_put"), "{fitted:?}");
        assert_eq!(fitted[2].trim_end(), "f");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]
        #[test]
        fn different_labels_stay_different(labels in prop::collection::btree_set("(a{9}|b|世|\\.\\.| x){1,12}", 0..12), columns in 0..40usize) {
            let fitted = fit_apart(&Vec::from_iter(labels.clone()), columns);
            prop_assert_eq!(BTreeSet::from_iter(&fitted).len(), labels.len());
        }

        #[test]
        fn two_labels_fit_and_stay_two(start in "\\PC{0,60}", ends in ["[a世]\\PC{0,60}", "[b界]\\PC{0,60}"], columns in 32..60usize) {
            let fitted = fit_apart(&ends.map(|end| start.clone() + &end), columns);
            prop_assert_ne!(&fitted[0], &fitted[1]);
            prop_assert!(fitted.iter().all(|label| width(label) == columns));
        }
    }
}
