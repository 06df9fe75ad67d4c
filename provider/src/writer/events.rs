//! Events that need no state of the provider's.

use super::event_log::{self, disclosed};
use super::function::Function;
use super::probes::{self, with_text};
use super::tracers::{Interest, enabled};
use crate::layout::{Event, EventKind};

/// Fires `error-raise`. `line` is the line of `function` that raises the error.
pub fn error_raise(function: &Function, line: u32, coroutine: u64, message: &[u8]) {
    error_raise_described(function, line, coroutine, message, || None);
}

/// As [`error_raise`]. A timeline shows what `describe` gives, if anything, in place of the message.
pub fn error_raise_described(
    function: &Function,
    line: u32,
    coroutine: u64,
    message: &[u8],
    describe: impl FnOnce() -> Option<Vec<u8>>,
) {
    if enabled(Interest::ERRORS) {
        let description = (event_log::subscribers() != 0).then(describe).flatten();
        event_log::log_with_text(&[disclosed(description.as_deref().unwrap_or(message))], || {
            let event = Event { value: line.into(), ..Event::here(EventKind::Error, coroutine) };
            event.about(Function::subject(Some(function)))
        });
        let (file, name, _) = function.descriptor().probe_arguments();
        with_text(message, |text| probes::error_raise(file, name, line.into(), coroutine, text));
    }
}

/// Fires `code-load`. Measure the time with [`now`](crate::now).
pub fn code_load(file: &[u8], bytes: usize, compile_ns: u64) {
    if enabled(Interest::LOADS) {
        event_log::log_with_text(&[file], || {
            let event = Event::here(EventKind::Load, 0);
            Event { value: event.at.saturating_sub(compile_ns), ..event }
        });
        with_text(file, |file| probes::code_load(file, bytes as u64, compile_ns));
    }
}

/// Fires `user-event`.
pub fn user_event(label: &[u8], text: &[u8], number: i64, coroutine: u64) {
    if enabled(Interest::USER_EVENTS) {
        event_log::log_with_text(&[label, disclosed(text)], || {
            let (value, subject) = (number as u64, label.len() as u64);
            Event { value, subject, ..Event::here(EventKind::User, coroutine) }
        });
        with_text(label, |label| {
            with_text(text, |text| probes::user_event(label, text, number, coroutine));
        });
    }
}
