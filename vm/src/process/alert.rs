//! The one word that sends, receives and switches test for anything unusual.
//!
//! They must look for a pending kill in any case, and the same look covers tracers. Each has two
//! forms, and the usual one has neither test.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The number of processes that are doomed, plus [`TRACED`].
static ALERTS: AtomicUsize = AtomicUsize::new(0);

const TRACED: usize = 1 << (usize::BITS - 1);

/// Whether some process may be doomed, or a tracer attached.
#[inline(always)]
pub fn is_raised() -> bool {
    ALERTS.load(Relaxed) != 0
}

pub fn count_doomed(change: isize) {
    ALERTS.fetch_add(change as usize, Relaxed);
}

pub fn set_traced(is_traced: bool) {
    match is_traced {
        true => ALERTS.fetch_or(TRACED, Relaxed),
        false => ALERTS.fetch_and(!TRACED, Relaxed),
    };
}
