//! Generates calls of `find`, `match`, `gmatch` and `gsub`. A small alphabet makes matches likely,
//! and a few patterns are malformed.

use fastrand::Rng;

use super::pick;

const SINGLES: &[&str] = &[
    "a",
    "a",
    "b",
    "b",
    "1",
    " ",
    ".",
    ".",
    "%a",
    "%d",
    "%s",
    "%w",
    "%p",
    "%u",
    "%A",
    "%S",
    "%(",
    "%.",
    "%%",
    "[ab]",
    "[^a]",
    "[a-c1]",
    "[%d%s]",
    "[^%w]",
    "[]a]",
    "[a-]",
    "[%]-]",
    "\\0",
    "\\xe9",
    "[\\x80-\\xff]",
];
const SPECIALS: &[&str] = &["()", "%b()", "%baa", "%f[%w]", "%f[%W]", "%f[^\\0]", "^", "$"];
const MALFORMED: &[&str] = &["(", ")", "[", "[^", "%", "%b", "%f", "%0", "%1", "%2", "*", "]"];
const LETTERS: &[&str] =
    &["a", "a", "a", "b", "b", "c", "B", "1", " ", "(", ")", ".", "%", "-", "]", "\\0", "\\xe9"];
const REPLACEMENTS: &[&str] = &[
    "'x'",
    "''",
    "'<%0>'",
    "'%1%1'",
    "'%2'",
    "'%%'",
    "'%'",
    "7",
    "{ a = 'A', b = false, [1] = 2 }",
    "note",
    "function() end",
];

fn sequence(rng: &mut Rng, depth: u32) -> String {
    let item = |rng: &mut Rng| match rng.u32(..40) {
        0 => pick(rng, MALFORMED).to_owned(),
        1..5 => pick(rng, SPECIALS).to_owned(),
        5..13 if depth > 0 => {
            format!("({}){}", sequence(rng, depth - 1), pick(rng, &["", "", "", "", "%1"]))
        }
        _ => format!("{}{}", pick(rng, SINGLES), pick(rng, &["", "", "*", "+", "-", "?"])),
    };
    (0..rng.u32(1..4)).map(|_| item(rng)).collect()
}

pub fn generate(rng: &mut Rng) -> String {
    let subject: String = (0..rng.u32(..14)).map(|_| pick(rng, LETTERS)).collect();
    let (start, end) = (pick(rng, &["", "", "", "^"]), pick(rng, &["", "", "", "$"]));
    let operands = format!("'{subject}', '{start}{}{end}'", sequence(rng, 2));
    let number = if rng.bool() { "nil".into() } else { rng.i32(-6..12).to_string() };
    match rng.u32(..5) {
        0 => format!("note(string.find({operands}, {number}, {}))", rng.u32(..5) == 0),
        1 => format!("note(string.match({operands}, {number}))"),
        2 => format!("for a, b in string.gmatch({operands}, {number}) do note(a, b) end"),
        _ => format!("note(string.gsub({operands}, {}, {number}))", pick(rng, REPLACEMENTS)),
    }
}
