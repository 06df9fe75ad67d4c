//! Any source gives a message, or bytecode that verifies and survives a dump.

#![no_main]

use vmlua::front::bytecode::{dump, undump};
use vmlua::front::compile::compile;
use vmlua_fuzz::describe_all;

libfuzzer_sys::fuzz_target!(|source: &[u8]| {
    match compile(source, b"=fuzz") {
        Ok(main) => {
            assert_eq!(undump(&dump(&main, false), b"=fuzz").as_ref(), Ok(&main));
            describe_all(&main);
        }
        Err(message) => assert!(message.starts_with(b"fuzz:") || message == b"C stack overflow"),
    }
});
