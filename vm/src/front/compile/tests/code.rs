//! What the compiler emits, where that is visible to programs or promised to the interpreter.

use super::compiled;
use crate::front::bytecode::Instruction::*;
use crate::front::bytecode::{BinaryOp, Comparison, Constant, Count, Operand, Prototype};

fn string(literal: &str) -> Vec<u8> {
    match &compiled(&format!("return {literal}")).constants[..] {
        [Constant::String(text)] => text.to_vec(),
        other => panic!("{other:?}"),
    }
}

fn function_names(function: &Prototype) -> Vec<String> {
    let name = |child: &Prototype| child.name.as_deref().unwrap_or(b"?").escape_ascii().to_string();
    function.children.iter().map(|child| name(child)).collect()
}

#[test]
fn strings_are_decoded() {
    assert_eq!(string(r#"'\a\b\f\n\r\t\v\\\"\''"#), b"\x07\x08\x0c\n\r\t\x0b\\\"'");
    assert_eq!(string("'\\0\\0651\\xfF\\\r\n\\z \n x'"), b"\0A1\xff\nx");
    assert_eq!(
        string(r"'\u{7F}\u{80}\u{7FF}\u{800}\u{10000}'"),
        "\x7f\u{80}\u{7ff}\u{800}\u{10000}".as_bytes()
    );
    assert_eq!(string(r"'\u{07FFFFFFF}'"), b"\xfd\xbf\xbf\xbf\xbf\xbf");
    assert_eq!(string("[==[\r\na]]\r]=]\n\n]==]"), b"a]]\n]=]\n\n");
}

#[test]
fn constants_fold_and_propagate() {
    let main = compiled(
        "local a <const> = 2 ^ 3; local b <const> = -a * 2; return function() return b end",
    );
    assert!(main.locals.is_empty() && main.children[0].upvalues.is_empty());
    assert_eq!(*main.children[0].constants, [Constant::Float(-16.0)]);
    for unfolded in ["1 // 0", "1 % 0", "1 / 0", "-0.0", "1.5 | 1", "'1' + 1"] {
        assert_eq!(
            compiled(&format!("local a <const> = {unfolded}")).locals.len(),
            1,
            "{unfolded}"
        );
    }
}

#[test]
fn equal_constants_of_one_kind_are_shared() {
    let constants = [Constant::Integer(1), Constant::Float(1.0), Constant::String(b"1"[..].into())];
    assert_eq!(*compiled("return 1, 1.0, '1', 1, 1.0, '1'").constants, constants);
}

#[test]
fn constants_are_operands_on_either_side() {
    let (register, constant) = (Operand::register, Operand::constant);
    let expected = [
        Binary { op: BinaryOp::Subtract, to: 0, left: constant(0), right: register(0) },
        Compare { op: Comparison::Greater, left: 0, right: constant(0), expect: false, target: 3 },
        Set { table: 0, key: constant(0), value: constant(1) },
        Return { first: 1, count: Count(0) },
    ];
    let main = compiled("return function(a) a = 1 - a; if 1 < a then a[1] = nil end end");
    assert_eq!(*main.children[0].code, expected);
}

#[test]
fn a_multiple_assignment_reads_before_it_writes() {
    let main = compiled("return function(t, i) t[i], i = 1, 2 end");
    let code = &main.children[0].code;
    assert_eq!(code[0], Move { to: 2, from: 1 });
    assert_eq!(code[3], Set { table: 0, key: Operand::register(2), value: Operand::register(3) });
}

#[test]
fn a_call_is_a_tail_call_unless_something_must_be_closed() {
    let has_tail_call =
        |source| compiled(source).code.iter().any(|it| matches!(it, TailCall { .. }));
    assert!(has_tail_call("do local x <close> end return f()"));
    assert!(!has_tail_call("local x <close> do return f() end"));
    assert!(!has_tail_call("for k in f do return f() end"));
    assert!(!has_tail_call("return (f())"));
}

#[test]
fn a_goto_closes_what_it_leaves() {
    let main =
        compiled("do do local x; f(function() return x end) goto out end local y ::out:: end");
    let target =
        main.code.iter().find_map(|it| if let Jump { target } = *it { Some(target) } else { None });
    assert_eq!(main.code[target.unwrap() as usize], Close { from: 0 });
}

#[test]
fn a_conditional_jump_goes_back_without_visiting_another_line() {
    let main = compiled("local a\nwhile true do\nif a then\nf()\nend\nend");
    let JumpIf { target, .. } = main.code[1] else { panic!("{:?}", main.code) };
    assert_eq!((main.code[target as usize], main.lines[target as usize]), (Jump { target: 1 }, 3));
}

#[test]
fn instructions_have_the_lines_that_hooks_report() {
    for (source, expected) in [
        ("if\nf()\nthen\na = 1\nelse\na = 2\nend", &[2, 3, 4, 6, 7][..]),
        ("a = b[1]\n+\nb[1]", &[1, 2, 3, 2, 3]),
        ("for i = 1, 2 do\nf()\nend", &[1, 2, 1, 3]),
        ("for k in\nf do\nf()\nend", &[2, 3, 2, 4]),
        ("function f()\nend\nf(\n1\n)", &[2, 1, 3, 5, 3, 5]),
        ("local a\nlocal b\nf()", &[1, 3]),
    ] {
        let mut lines = compiled(source).lines.to_vec();
        lines.dedup();
        assert_eq!(lines, expected, "{source}");
    }
}

#[test]
fn loops_have_hidden_locals() {
    let main = compiled("for i = 1, 2 do for k in f do g() end end");
    let call = main.code.iter().position(|it| matches!(it, Call { .. })).unwrap();
    let active: Vec<_> = (0..).map_while(|register| main.local_name(register, call)).collect();
    let hidden = &b"(for state)"[..];
    assert_eq!(active, [hidden, hidden, hidden, b"i", hidden, hidden, hidden, hidden, b"k"]);
}

#[test]
fn functions_are_named_by_their_definitions() {
    let main = compiled(
        "local function fib() end  function M.a.encode() end  function Account:withdraw() end
         local n, f = 1, function() end  g, M . x = function() end, function() end
         t = {key = function() end, ['a b'] = function() end, function() end}
         t[i].last = function() end  t[i] = function() end  x = wrap(function() end)
         local one = 1, function() end",
    );
    let names = "fib,M.a.encode,Account:withdraw,f,g,M.x,key,a b,?,last,?,?,?";
    assert_eq!(function_names(&main).join(","), names);
    assert_eq!(main.name, None);
}

/// A quadratic step in any of these would keep the test from ever finishing.
#[test]
fn long_chains_compile() {
    const LINKS: usize = 50_000;
    for (start, link, end) in [
        ("return a", " or a == #", ""),
        ("return a", " and b#", ""),
        ("if a then", " elseif a == #.5 then f()", " end"),
        ("", " goto l# f() ::l#:: f()", ""),
        ("while a do", " if b then break end while c do break end", " end"),
        ("return {", " k# = function() end, #,", "}"),
    ] {
        let links: String = (0..LINKS).map(|index| link.replace('#', &index.to_string())).collect();
        assert!(compiled(&format!("{start}{links}{end}")).code.len() > LINKS);
    }
}
