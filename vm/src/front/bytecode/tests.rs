//! Names in messages, and the verifier.

use super::Instruction::*;
use super::*;
use crate::front::compile::compile;

/// What the last instruction of a chunk before its return would call.
fn callee(source: &str) -> Option<String> {
    let main = compile(source.as_bytes(), b"").unwrap();
    let (kind, name) = main.describe_callee(main.code.len() - 2)?;
    Some(format!("{kind} {}", name.escape_ascii()))
}

#[test]
fn callees_are_named_after_where_they_came_from() {
    for (source, expected) in [
        ("f()", "global f"),
        ("local f; f(g(), a and b)", "local f"),
        ("local _ENV; f()", "global f"),
        ("_ENV()", "upvalue _ENV"),
        ("a.b.c()", "field c"),
        ("a._ENV.f()", "field f"),
        ("a[1]()", "field integer index"),
        ("local k; a[k]()", "field ?"),
        ("a:m()", "method m"),
        ("('text')()", "constant text"),
        ("local a; a = a + 1", "metamethod add"),
        ("local a; a = #a", "metamethod len"),
        ("a.b = 1", "metamethod newindex"),
        ("if 1 >= a then end", "metamethod le"),
        ("do local a <close> end", "metamethod close"),
    ] {
        assert_eq!(callee(source).as_deref(), Some(expected), "{source}");
    }
}

#[test]
fn a_value_of_uncertain_origin_has_no_name() {
    for source in ["(a or b)()", "local a, b; (a and b)()", "f()()", "(1)()"] {
        assert_eq!(callee(source), None, "{source}");
    }
}

#[test]
fn chunk_names_are_shortened() {
    let id = |name: &str| String::from_utf8(chunk_id(name.as_bytes())).unwrap();
    let x = |count| "x".repeat(count);
    assert_eq!(id(&format!("={}", x(99))), x(59));
    assert_eq!(id(&format!("@{}", x(59))), x(59));
    assert_eq!(id(&format!("@{}.lua", x(56))), format!("...{}.lua", x(52)));
    assert_eq!(id(&x(44)), format!("[string \"{}\"]", x(44)));
    assert_eq!(id(&x(45)), format!("[string \"{}...\"]", x(45)));
    assert_eq!(id("one\ntwo"), "[string \"one...\"]");
    assert_eq!(id("one\0two"), "[string \"one\"]");
}

#[test]
fn the_verifier_refuses_malformed_code() {
    let verified = |code: &[Instruction]| {
        let constants = [Constant::Integer(1)].into();
        Prototype { frame_size: 4, code: code.into(), constants, ..Prototype::default() }.verify()
    };
    let stop = Return { first: 0, count: Count(0) };
    assert_eq!(verified(&[stop]), Ok(()));
    assert_eq!(verified(&[]), Err("code runs past its end"));
    for (instruction, problem) in [
        (Move { to: 4, from: 0 }, "a register is out of range"),
        (
            Call { function: 1, arguments: Count(0), results: Count(4) },
            "a register is out of range",
        ),
        (LoadConstant { to: 0, constant: 1 }, "a constant is out of range"),
        (GetUpvalue { to: 0, upvalue: 0 }, "an upvalue is out of range"),
        (Method { to: 0, object: 0, key: 0 }, "a field's name is not a string"),
        (NewTable { to: 0, array: u32::MAX, hash: 0 }, "a table is too large"),
        (Closure { to: 0, child: 0 }, "a function is missing"),
        (Vararg { to: 0, count: Count(1) }, "'...' outside a vararg function"),
        (Jump { target: 2 }, "a jump is out of range"),
        (LoadFalseSkip { to: 0 }, "a jump is out of range"),
        (JumpIf { test: 0, expect: true, target: 0 }, "a jump goes the wrong way"),
        (ForPrepare { base: 0, exit: 1 }, "an instruction lacks its partner"),
        (TailCall { function: 0, arguments: Count(0) }, "an instruction lacks its partner"),
        (Return { first: 0, count: Count::ALL }, "an instruction lacks its partner"),
    ] {
        assert_eq!(verified(&[instruction, stop]), Err(problem), "{instruction:?}");
    }
}
