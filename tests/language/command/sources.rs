//! Source files as editors and operating systems save them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use harness::{Run, Scratch, run_lua, vmlua};

const LINES: [&str; 4] =
    ["local text = [[", "a", "b]] -- note", "io.write(text, debug.getinfo(1, 'l').currentline)"];

#[test]
fn marks_and_line_ends_change_neither_strings_nor_line_numbers() {
    for mark in ["", "\u{feff}"] {
        for end in ["\n", "\r\n", "\r", "\n\r"] {
            assert_eq!(
                run_lua(format!("{mark}{}", LINES.join(end))).success().stdout,
                "a\nb4",
                "{mark:?} {end:?}"
            );
        }
        for end in ["\n", "\r\n"] {
            let source = format!("{mark}#!/usr/bin/env vmlua{end}{}{end}", LINES.join(end));
            assert_eq!(run_lua(source).success().stdout, "a\nb5", "{mark:?} {end:?}");
        }
    }
}

#[test]
fn empty_files_run() {
    for source in ["", "\u{feff}", "#!no line end", "\n"] {
        assert_eq!(run_lua(source).success().stdout, "");
    }
}

#[test]
fn a_binary_chunk_may_follow_a_shebang() {
    let source = r##"io.open("chunk", "wb"):write("#!vmlua\n", string.dump(load "return 7")):close() print(dofile "chunk")"##;
    assert_eq!(run_lua(source).success().stdout, "7\n");
}

#[test]
fn bytes_that_are_not_utf8_pass_through_source_names_and_arguments() {
    let folder = Scratch::new();
    let name = OsStr::from_bytes(b"caf\xe9.lua");
    std::fs::write(folder.path().join(name), b"-- \xff\nprint('\xe9', ...) error 'here'").unwrap();
    let output = vmlua().current_dir(folder.path()).arg(name).arg(OsStr::from_bytes(b"\xfe")).run();
    assert_eq!(output.code(1).stderr_has(r"caf\xe9.lua:2: here").stdout, "\\xe9\t\\xfe\n");
}

#[test]
fn utf16_is_a_syntax_error() {
    run_lua(b"\xff\xfex\0=\x001\0")
        .code(1)
        .stderr_has(r"main.lua:1: unexpected symbol near '<\255>'");
}
