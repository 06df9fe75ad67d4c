//! Any chunk is refused with a message, or loads as a function that dumps and loads again.

#![no_main]

use vmlua::front::bytecode::{dump, undump};
use vmlua_fuzz::describe_all;

/// Offsets from docs/chunk-format.md.
const LENGTH: usize = 38;
const CHECKSUM: usize = 46;
const BODY: usize = 50;

fn check(chunk: &[u8]) {
    match undump(chunk, b"=fuzz") {
        Ok(main) => {
            describe_all(&main);
            let again = dump(&main, false);
            assert_eq!(dump(&undump(&again, b"=fuzz").unwrap(), false), again);
        }
        Err(message) => assert!(message.starts_with(b"fuzz: bad binary format (")),
    }
}

libfuzzer_sys::fuzz_target!(|chunk: &[u8]| {
    check(chunk);
    // With its length and checksum made right, a changed body reaches the reader and the verifier.
    if let Some(body) = chunk.get(BODY..) {
        let mut repaired = chunk.to_vec();
        repaired[LENGTH..CHECKSUM].copy_from_slice(&(body.len() as u64).to_le_bytes());
        repaired[CHECKSUM..BODY].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        check(&repaired);
    }
});
