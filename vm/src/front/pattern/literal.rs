//! The bytes of a pattern that stand for themselves, read straight from its text.

static IS_SPECIAL: [bool; 256] = {
    let (mut table, mut specials) = ([false; _], b"^$*+?.([%-".as_slice());
    while let [byte, rest @ ..] = specials {
        (table[*byte as usize], specials) = (true, rest);
    }
    table
};

/// Whether `string.find` takes `pattern` for plain text.
#[inline]
pub fn is_plain(pattern: &[u8]) -> bool {
    !pattern.iter().any(|&byte| IS_SPECIAL[usize::from(byte)])
}

/// The first item of `text`, if it is exactly one byte, and the text after it.
#[inline(always)]
pub(super) fn split_literal(text: &[u8]) -> Option<(u8, &[u8])> {
    let (byte, rest) = match *text {
        [byte, ref rest @ ..] if !IS_SPECIAL[usize::from(byte)] && byte != b')' => (byte, rest),
        [b'%', byte, ref rest @ ..] if !byte.is_ascii_alphanumeric() => (byte, rest),
        _ => return None,
    };
    (!matches!(rest, [b'*' | b'+' | b'-' | b'?', ..])).then_some((byte, rest))
}

/// False if `subject` lacks the bytes that every match of `text` starts with. Such a search ends
/// before it can meet a fault, and so needs no compiled pattern.
pub fn may_match(text: &[u8], may_anchor: bool, subject: &[u8]) -> bool {
    /// After this many false starts, compiling is the smaller part of the search.
    const FALSE_STARTS: usize = 16;
    if may_anchor && let Some(text) = text.strip_prefix(b"^") {
        return may_start(text, subject);
    }
    let Some((first, rest)) = split_literal(text) else { return true };
    let mut starts = memchr::memchr_iter(first, subject).enumerate();
    starts.any(|(count, start)| count == FALSE_STARTS || may_start(rest, &subject[start + 1..]))
}

fn may_start(mut text: &[u8], subject: &[u8]) -> bool {
    let mut bytes = subject.iter();
    while let Some((byte, rest)) = split_literal(text) {
        if bytes.next() != Some(&byte) {
            return false;
        }
        text = rest;
    }
    true
}
