//! Adds [`Event`]s to the batches of the tracers that draw a timeline.

use std::sync::atomic::{AtomicBool, Ordering};

use super::clock::now;
use super::records::{self, Subject};
use super::{tracers, worker};
use crate::layout::{Event, EventKind, RecordKind};

static WITHHOLDS_VALUES: AtomicBool = AtomicBool::new(false);

/// Keeps the program's data from `vmtrace timeline`, from now on: errors, exits and user events reach
/// it without their text. The public probes are as before.
pub fn withhold_values() {
    WITHHOLDS_VALUES.store(true, Ordering::Relaxed);
}

/// The text of one of the program's values, as a tracer may see it.
pub fn disclosed(text: &[u8]) -> &[u8] {
    let is_withheld = WITHHOLDS_VALUES.load(Ordering::Relaxed);
    if is_withheld && !text.is_empty() { b"(withheld)" } else { text }
}

/// A bit for each slot that wants events.
#[inline(always)]
pub fn subscribers() -> u32 {
    tracers::subscribers_of(RecordKind::Event)
}

impl Event {
    /// An event that happens now, in the process that this thread runs.
    pub(crate) fn here(kind: EventKind, coroutine: u64) -> Self {
        Self::now(kind, worker::current_process(), coroutine)
    }

    /// An event that happens now.
    pub(crate) fn now(kind: EventKind, process: u64, coroutine: u64) -> Self {
        Self::at(now(), kind, process, coroutine)
    }

    pub(crate) fn at(at: u64, kind: EventKind, process: u64, coroutine: u64) -> Self {
        Self { at, process, coroutine, kind: kind as u8, ..Self::default() }
    }

    pub(crate) fn about(self, subject: Subject) -> Self {
        Self { subject: subject.function as u64, subject_id: subject.id as u32, ..self }
    }
}

/// Logs the event that `event` makes, if any tracer wants events.
#[inline(always)]
pub fn log(event: impl FnOnce() -> Event) {
    if subscribers() != 0 {
        log_for(subscribers(), event());
    }
}

/// As [`log`], with a text that is made of these pieces.
#[inline(always)]
pub fn log_with_text(pieces: &[&[u8]], event: impl FnOnce() -> Event) {
    if subscribers() != 0 {
        log_pieces(event(), pieces);
    }
}

/// Logs an event that has no text, for some of the [`subscribers`].
#[inline(never)]
pub fn log_for(slots: u32, event: Event) {
    tracers::slots_in(slots).for_each(|slot| _ = records::record(slot, bytemuck::cast(event)));
}

#[inline(never)]
fn log_pieces(event: Event, pieces: &[&[u8]]) {
    let text = Vec::from_iter(pieces.iter().copied().flatten().copied().take(Event::LONGEST_TEXT));
    for slot in tracers::slots_in(subscribers()) {
        records::record(slot, bytemuck::cast(Event { text_length: text.len() as u16, ..event }));
        for piece in text.chunks(Event::TEXT_BYTES) {
            let mut carrier = Event { kind: EventKind::Text as u8, ..Event::default() };
            bytemuck::bytes_of_mut(&mut carrier)[..piece.len()].copy_from_slice(piece);
            records::record(slot, bytemuck::cast(carrier));
        }
    }
}
