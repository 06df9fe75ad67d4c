//! Any pattern, on any subject, gives the same with and without the matcher's shortcuts.

#![no_main]

use std::ops::Range;

use vmlua::front::pattern::{
    Capture, Classes, Error, Matcher, Pattern, find_plain, is_plain, may_match,
};

/// Matches nothing, optionally. A pattern with hundreds of these gets no shortcuts.
const FILLER: &[u8] = b"[b-a]?";

type Found<'a> = (Range<usize>, Vec<Result<Capture<'a>, Error>>);

/// Every match, as `gsub` finds them, and the error that ended the search.
fn matches<'a>(pattern: &'a Pattern, subject: &'a [u8]) -> (Vec<Found<'a>>, Option<Error>) {
    let (mut matcher, mut all, mut end) = (Matcher::new(pattern, subject), Vec::new(), None);
    loop {
        let Ok(Some(whole)) = matcher.find(end.unwrap_or(0), end) else {
            return (all, matcher.find(end.unwrap_or(0), end).err());
        };
        end = Some(whole.end);
        let indices = 0..=matcher.capture_count() as u8;
        all.push((whole.clone(), indices.map(|index| matcher.capture(index, &whole)).collect()));
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&length, rest)) = input.split_first() else { return };
    let Some((subject, text)) = rest.split_at_checked(usize::from(length % 32)) else { return };
    let compile = |text: &[u8]| Pattern::compile(text, true, &Classes::ASCII).unwrap();
    let pattern = compile(text);

    // Backtracking takes exponential time, as in PUC Lua, so more repetitions get less to match.
    let subject = match text.iter().filter(|byte| b"*+-?".contains(byte)).count() {
        0..=3 => subject,
        4..=8 => &subject[..subject.len().min(8)],
        9..=60 => &subject[..subject.len().min(2)],
        _ => &subject[..subject.len().min(1)],
    };
    let found = matches(&pattern, subject);
    let (anchor, body) = text.split_at(usize::from(text.starts_with(b"^")));
    assert_eq!(found, matches(&compile(&[anchor, &FILLER.repeat(200), body].concat()), subject));
    assert!(may_match(text, true, subject) || found == (Vec::new(), None));
    if is_plain(text) && !text.contains(&b')') {
        assert_eq!(find_plain(subject, text), found.0.first().map(|(whole, _)| whole.clone()));
    }
});
