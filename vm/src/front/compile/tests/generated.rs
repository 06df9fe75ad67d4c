//! Seeded random programs: valid ones give valid bytecode, and damaged ones a message.

use fastrand::Rng;

use super::{compile, compiled};
use crate::front::bytecode::{dump, undump};

/// In a rule, `S` stands for a statement, `E` an expression, `V` a variable, `O` a binary operator
/// and `L` a label's name.
const STATEMENTS: &[&str] = &[
    "S S",
    "S\nS",
    "V = E;",
    "V, V[E], V.x = E, E;",
    "V(E, E);",
    "local a, b = E;",
    "local k <const> = E;",
    "local z <close> = E;",
    "local function b(a, ...) S return E end",
    "function a.x:y(...) S end",
    "do S return E, E end",
    "if E then S elseif E then S else S end",
    "while E do S if E then break end S end",
    "repeat S if E then break; S end until E;",
    "for a = E, E do S end",
    "for a, b in E do S do break end end",
    "do ::L:: S if E then goto L end end",
    "do do S goto L end S ::L:: end",
];
const EXPRESSIONS: &[&str] = &[
    "E O E",
    "E O\nE",
    "(E) O (E)",
    "not E",
    "- E",
    "#E",
    "V[E]",
    "(E).x",
    "V(E)",
    "V:m(E, E)",
    "{E, x = E, [E] = E, E}",
    "function(b, ...) S end",
];
const ATOMS: &[&str] = &["a", "b", "g", "k", "0", "1", "2.5", "'s'", "nil", "true", "false", "..."];
const OPERATORS: &[&str] =
    &["and", "or", "and", "or", "==", "~=", "<", ">=", "+", "-", "//", "^", "&", "<<", ".."];

fn expand(rule: &str, depth: u32, rng: &mut Rng, source: &mut String) {
    let label = format!("l{}", rng.u64(..));
    for symbol in rule.chars() {
        let choices = match symbol {
            'S' if depth > 0 => STATEMENTS,
            'S' => &["g();"],
            'E' if rng.u32(..=depth) > 0 => EXPRESSIONS,
            'E' => ATOMS,
            'V' => &["a", "b", "g"],
            'O' => OPERATORS,
            'L' => &[&*label],
            _ => {
                source.push(symbol);
                continue;
            }
        };
        expand(choices[rng.usize(..choices.len())], depth.saturating_sub(1), rng, source);
    }
}

fn program(rng: &mut Rng) -> String {
    let mut source = String::new();
    expand("local a, b; S", 4, rng, &mut source);
    source
}

#[test]
fn valid_programs_verify_and_survive_a_dump() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let source = program(&mut rng);
        let prototype = compiled(&source);
        assert_eq!(undump(&dump(&prototype, false), b"").unwrap(), prototype, "{source}");
        let stripped = undump(&dump(&prototype, true), b"").unwrap();
        assert_eq!(stripped.code, prototype.code, "{source}");
    }
}

#[test]
fn damaged_programs_verify_or_get_a_located_message() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..4000 {
        let mut source = program(&mut rng).into_bytes();
        let at = rng.usize(..source.len());
        match rng.u8(..3) {
            0 => source.truncate(at),
            1 => source[at] = rng.u8(..),
            _ => _ = source.drain(at..source.len().min(at + rng.usize(1..9))),
        }
        match compile(&source, b"=test") {
            Ok(prototype) => assert_eq!(prototype.verify(), Ok(()), "{}", source.escape_ascii()),
            Err(message) => assert!(message.starts_with(b"test:"), "{}", message.escape_ascii()),
        }
    }
}
