//! Any generated program ends, raises an error or is stopped. It never crashes the VM.

#![no_main]

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    vmlua::fuzzing::run(&vmlua_fuzz::grammar::program(choices));
});
