//! Syntax errors and limits.

use super::{compile, compiled};

fn message(source: &str) -> String {
    String::from_utf8(compile(source.as_bytes(), b"=test").unwrap_err()).unwrap()
}

fn names(prefix: &str, count: usize, separator: &str) -> String {
    (0..count).map(|index| format!("{prefix}{index}")).collect::<Vec<_>>().join(separator)
}

#[test]
fn lexical_errors_quote_what_was_read() {
    for (source, expected) in [
        ("x = 'abc\n", "1: unfinished string near ''abc'"),
        ("x = '\\", "1: unfinished string near <eof>"),
        ("x = [==[\n]=]", "2: unfinished long string (starting at line 1) near <eof>"),
        ("\r\n--[[\n\r\r", "4: unfinished long comment (starting at line 2) near <eof>"),
        ("x = [=a", "1: invalid long string delimiter near '[='"),
        ("x = '\\65\\q'", "1: invalid escape sequence near ''A\\q'"),
        ("x = '\\x1z'", "1: hexadecimal digit expected near ''\\x1z'"),
        ("x = '\\300a'", "1: decimal escape too large near ''\\300a'"),
        ("x = '\\u{80000000}'", "1: UTF-8 value too large near ''\\u{80000000'"),
        ("x = '\\u1'", "1: missing '{' near ''\\u1'"),
        ("x = '\\u{1x'", "1: missing '}' near ''\\u{1x'"),
        ("x = 1x1", "1: malformed number near '1x'"),
        ("x = 1..2", "1: malformed number near '1..2'"),
        ("x = \u{1}", "1: unexpected symbol near '<\\1>'"),
        ("x = 1 'a\\0b'", "1: unexpected symbol near ''a'"),
        ("x = 1 [=[\nb]=]", "2: unexpected symbol near '[=[b]=]'"),
    ] {
        assert_eq!(message(source), format!("test:{expected}"));
    }
}

#[test]
fn syntax_errors_say_what_was_expected() {
    for (source, expected) in [
        ("x = {1\n\n", "3: '}' expected (to close '{' at line 1) near <eof>"),
        ("do x()", "1: 'end' expected near <eof>"),
        ("return 1 x()", "1: <eof> expected near 'x'"),
        ("local 1", "1: <name> expected near '1'"),
        ("for x do", "1: '=' or 'in' expected near 'do'"),
        ("a:b c", "1: function arguments expected near 'c'"),
        ("a b", "1: syntax error near 'b'"),
        ("(a) = 1", "1: syntax error near '='"),
        ("function f(1)", "1: <name> or '...' expected near '1'"),
        ("function f() g(...)", "1: cannot use '...' outside a vararg function near '...'"),
    ] {
        assert_eq!(message(source), format!("test:{expected}"));
    }
}

#[test]
fn scope_errors_name_the_variable_or_label() {
    for (source, expected) in [
        ("while x do f = function() break end end", "break outside loop at line 1"),
        ("goto a do ::a:: end", "no visible label 'a' for <goto> at line 1"),
        ("::a:: do ::a:: end", "label 'a' already defined on line 1"),
        ("goto a local x ::a:: f()", "<goto a> at line 1 jumps into the scope of local 'x'"),
        (
            "repeat goto a local x ::a:: until x",
            "<goto a> at line 1 jumps into the scope of local 'x'",
        ),
        ("local x <final> = 1", "unknown attribute 'final'"),
        ("local x <close>, y <close>", "multiple to-be-closed variables in local list"),
        ("local x <const> = 1 x = 2", "attempt to assign to const variable 'x'"),
        ("local x <close> function f() y, x = 1 end", "attempt to assign to const variable 'x'"),
        ("local x <const> = {} function x() end", "attempt to assign to const variable 'x'"),
    ] {
        assert_eq!(message(source), format!("test:1: {expected}"));
    }
}

#[test]
fn locals_are_limited() {
    compiled(&format!("local {}", names("a", 200, ",")));
    let expected = "test:1: too many local variables (limit is 200) in main function near <eof>";
    assert_eq!(message(&format!("local {}", names("a", 201, ","))), expected);
}

#[test]
fn registers_are_limited() {
    compiled(&format!("return {}", names("", 254, ",")));
    let expected = "test:1: function or expression needs too many registers near <eof>";
    assert_eq!(message(&format!("return {}", names("", 255, ","))), expected);
}

#[test]
fn upvalues_are_limited() {
    let source = |inner| {
        let (declared, used) = (names("b", inner, ","), names("b", inner, "+"));
        let (outer, outer_used) = (names("a", 150, ","), names("a", 150, "+"));
        format!(
            "local {outer} return function() local {declared}\nreturn function() return {outer_used}+{used} end end"
        )
    };
    compiled(&source(105));
    let expected = "test:2: too many upvalues (limit is 255) in function at line 2 near 'end'";
    assert_eq!(message(&source(106)), expected);
}

#[test]
fn deep_nesting_is_an_error() {
    for (start, open, middle, close) in [
        ("return ", "(", "1", ")"),
        ("return ", "{", "1", "}"),
        ("return ", "f(", "1", ")"),
        ("return ", "a[", "1", "]"),
        ("return ", "- ", "a", ""),
        ("return ", "a..", "a", ""),
        ("", "do ", "", " end"),
        ("", "if a then ", "", " end"),
        ("", "function f() ", "", " end"),
        ("a", ",a", "=1", ""),
    ] {
        let nested =
            |depth| format!("{start}{}{middle}{}", open.repeat(depth), close.repeat(depth));
        compiled(&nested(190));
        assert_eq!(message(&nested(100_000)), "C stack overflow");
        assert_eq!(
            super::super::compile_within(nested(190).as_bytes(), b"", 20, |_| true).unwrap_err(),
            b"C stack overflow"
        );
    }
}
