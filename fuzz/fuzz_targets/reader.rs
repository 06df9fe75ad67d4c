//! The reader on a damaged VM: it gives an answer or an error, in bounded time and memory.

#![no_main]

use libfuzzer_sys::fuzz_target;
use vmtrace_provider::layout::TEXT_LIMIT;
use vmtrace_provider::reader::specimen::{read_everything, sample};

// Each damage is a place and a word. Most words are made addresses in the VM, which lead further.
fuzz_target!(|input: (Vec<(u16, bool, u64)>, &[u8])| {
    let (damages, more) = input;
    let mut memory = sample();
    memory.extend(more);
    let words = memory.len() / 8;
    for (place, is_address, word) in damages {
        let word = if is_address { word % words as u64 * 8 } else { word };
        memory[usize::from(place) % words * 8..][..8].copy_from_slice(&word.to_ne_bytes());
    }
    for identity in read_everything(&memory).unwrap_or_default() {
        assert!(identity.name.as_bytes().len() < TEXT_LIMIT);
        assert!(!identity.to_string().contains(char::is_control));
    }
});
