//! The reader of PUC Lua and LuaJIT on damaged copies of Debian's interpreters: it gives an answer or
//! an error, in bounded time and memory.

#![no_main]

use libfuzzer_sys::fuzz_target;
use vmtrace::specimen::{Damage, INTERPRETERS, Specimen};

thread_local! {
    static SPECIMENS: Vec<Specimen> =
        INTERPRETERS.map(|name| Specimen::capture(name).expect("a specimen")).into();
}

fuzz_target!(|input: (u8, Vec<Damage>)| {
    let (choice, damages) = input;
    SPECIMENS.with(|all| all[usize::from(choice) % all.len()].read_damaged(&damages));
});
