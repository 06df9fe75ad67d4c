//! Chunks round-trip, old ones keep loading, and bad ones are refused with the reason.

use std::collections::HashSet;
use std::mem::discriminant;

use fastrand::Rng;

use super::*;
use crate::front::bytecode::{Constant, Count, Instruction};
use crate::front::compile::compile;

const FORMAT_1: &[u8] = include_bytes!("../../../../fixtures/format-1.chunk");
const VERSION_AT: usize = 37;

fn refusal(chunk: &[u8]) -> String {
    String::from_utf8(undump(chunk, b"@file").unwrap_err()).unwrap()
}

fn with_byte(at: usize, byte: u8) -> Vec<u8> {
    [&FORMAT_1[..at], &[byte], &FORMAT_1[at + 1..]].concat()
}

#[test]
fn format_1_keeps_its_meaning() {
    let main = undump(FORMAT_1, b"").unwrap();
    assert_eq!(main.source.as_deref(), Some(&b"@format-1.lua"[..]));
    assert_eq!(main.children[0].name.as_deref(), Some(&b"log:add"[..]));
    assert!(main.constants.contains(&Constant::Integer(-9_000_000_000)));
    assert!(main.constants.contains(&Constant::Float(0.5)));
    let functions = || [&main].into_iter().chain(&main.children);
    let code = || functions().flat_map(|function| &function.code);
    assert_eq!(code().map(discriminant).collect::<HashSet<_>>().len(), 32);
    let listing: String = code().map(|instruction| format!("{instruction:?}\n")).collect();
    assert_eq!(listing, include_str!("../../../../fixtures/format-1.txt"));
}

#[test]
fn a_loaded_chunk_dumps_to_the_same_bytes() {
    assert_eq!(dump(&undump(FORMAT_1, b"").unwrap(), false), FORMAT_1);
}

#[test]
fn stripping_drops_every_name_and_line() {
    let main = undump(&dump(&undump(FORMAT_1, b"").unwrap(), true), b"").unwrap();
    let add = &main.children[0];
    assert_eq!((&add.source, &add.name, &add.upvalues[0].name), (&None, &None, &None));
    assert_eq!((add.lines.len(), add.locals.len(), add.first_line), (0, 0, 5));
}

#[test]
fn a_text_is_stored_once() {
    let main = compile(b"local twice = 'twice' return function() return 'twice' end", b"twice");
    let chunk = dump(&main.unwrap(), false);
    assert_eq!(chunk.windows(5).filter(|text| text == b"twice").count(), 1);
}

#[test]
fn every_truncation_is_called_one() {
    for length in 0..FORMAT_1.len() {
        assert_eq!(refusal(&FORMAT_1[..length]), "file: bad binary format (truncated chunk)");
    }
}

#[test]
fn every_flipped_bit_is_noticed() {
    for (at, byte) in FORMAT_1.iter().enumerate() {
        for bit in 0..8 {
            assert!(undump(&with_byte(at, byte ^ 1 << bit), b"").is_err(), "bit {bit} at {at}");
        }
    }
}

#[test]
fn refusals_name_the_cause() {
    let from_luac = [&FORMAT_1[..31], b"\x01\x87@a.lua\x80\x80\x00\x01\x02"].concat();
    assert!(refusal(&from_luac).contains("compiled by luac"));
    assert!(refusal(&with_byte(4, 0x53)).contains("version mismatch"));
    assert!(refusal(&with_byte(VERSION_AT, 2)).contains("chunk format 2 is newer"));
    assert!(refusal(&with_byte(100, !FORMAT_1[100])).contains("wrong checksum"));
    assert!(undump(b"\x1b", b"\x1b").unwrap_err().starts_with(b"binary string: "));
}

#[test]
fn a_huge_count_allocates_nothing() {
    let body = b"\0\0\0\0\0\0\0\x02\xff\xff\xff\xff\x0f";
    assert!(refusal(&envelope::seal(body)).contains("ends early"));
}

#[test]
fn functions_nest_as_deep_as_source_allows_and_no_deeper() {
    let source = "local function f() ".repeat(199) + &"end ".repeat(199);
    let mut main = compile(source.as_bytes(), b"").unwrap();
    assert_eq!(undump(&dump(&main, false), b"").unwrap(), main);
    for _ in 0..10 {
        let code = [Instruction::Return { first: 0, count: Count(0) }].into();
        main = Arc::new(Prototype {
            frame_size: 2,
            code,
            children: [main].into(),
            ..Default::default()
        });
    }
    assert!(refusal(&dump(&main, false)).contains("nest too deeply"));
}

#[test]
fn a_damaged_body_with_a_good_checksum_is_refused_or_well_formed() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..3000 {
        let mut body = envelope::open(FORMAT_1).unwrap().to_vec();
        let at = rng.usize(..body.len());
        body[at] = rng.u8(..) >> rng.u8(..8);
        match undump(&envelope::seal(&body), b"") {
            Ok(main) => (0..main.code.len()).for_each(|pc| drop(main.describe_callee(pc))),
            Err(message) => assert!(message.starts_with(b": bad binary format (corrupted chunk: ")),
        }
    }
}
