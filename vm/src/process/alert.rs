//! The alert: one word that is nonzero while a kill is pending or a tracer is attached.
//!
//! Sends, receives and switches must check for a pending kill in any case, and the same check
//! covers tracers. Each has a fast path, which tests nothing else, and a slow path for an alert.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The number of processes with a pending kill, plus [`TRACED`].
static ALERTS: AtomicUsize = AtomicUsize::new(0);

const TRACED: usize = 1 << (usize::BITS - 1);

/// Whether some process may have a pending kill, or a tracer is attached.
#[inline(always)]
pub fn is_raised() -> bool {
    ALERTS.load(Relaxed) != 0
}

pub fn count_pending_kills(change: isize) {
    ALERTS.fetch_add(change as usize, Relaxed);
}

pub fn set_traced(is_traced: bool) {
    match is_traced {
        true => ALERTS.fetch_or(TRACED, Relaxed),
        false => ALERTS.fetch_and(!TRACED, Relaxed),
    };
}
