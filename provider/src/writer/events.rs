//! Events that need no state of the provider's.

use super::function::Function;
use super::probes::{self, with_text};
use super::tracers::{Interest, enabled};

/// Fires `error-raise`. `line` is the line of `function` that raises the error.
pub fn error_raise(function: &Function, line: u32, coroutine: u64, message: &[u8]) {
    if enabled(Interest::ERRORS) {
        let (file, name, _) = function.descriptor().probe_arguments();
        with_text(message, |text| probes::error_raise(file, name, line.into(), coroutine, text));
    }
}

/// Fires `code-load`. Measure the time with [`now`](crate::now).
pub fn code_load(file: &[u8], bytes: usize, compile_ns: u64) {
    if enabled(Interest::LOADS) {
        with_text(file, |file| probes::code_load(file, bytes as u64, compile_ns));
    }
}

/// Fires `user-event`.
pub fn user_event(label: &[u8], text: &[u8], number: i64, coroutine: u64) {
    if enabled(Interest::USER_EVENTS) {
        with_text(label, |label| {
            with_text(text, |text| probes::user_event(label, text, number, coroutine));
        });
    }
}
