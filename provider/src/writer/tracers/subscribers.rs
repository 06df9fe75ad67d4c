//! The subscribers of a call: a set of bits, one for each slot and then the constants here.

use super::{ACCEPTED, TIMING_PROBES, TIMING_PROBES_SINCE, accepted_at, generation, is_attached};
use crate::layout::{RecordKind, SLOTS, Slot};
use crate::writer::memory::lock;
use crate::writer::probes::Probe;

/// The bits of all the slots.
pub const ALL_SLOTS: u32 = (1 << SLOTS) - 1;
/// A tracer is on `function-entry` or `function-return`.
pub const PAIR_PROBES: u32 = 1 << SLOTS;
/// A tracer is on `function-time` or `function-context`.
pub const TIME_PROBES: u32 = 2 << SLOTS;
/// Nobody wants a record of the call, but its time must be left out of its caller's self time.
pub const CALLER_SELF_TIME: u32 = 4 << SLOTS;
/// The subscribers that need the clock read.
pub const TIMED: u32 = ALL_SLOTS | TIME_PROBES | CALLER_SELF_TIME;

/// The current generation, and the subscribers that a function's calls have in it.
pub fn select(name: &[u8], file: &[u8], path: &[u8], line: u32) -> (u32, u32) {
    let accepted = lock(&ACCEPTED);
    let mut subscribers = 0;
    if is_attached(&[Probe::FunctionEntry, Probe::FunctionReturn]) {
        subscribers |= PAIR_PROBES;
    }
    if is_attached(TIMING_PROBES) {
        subscribers |= TIME_PROBES;
    }
    for request in accepted.iter().flatten().filter(|request| request.wants(RecordKind::Call)) {
        if request.selects(name, file, path, line) {
            subscribers |= 1 << request.slot;
        } else if request.flags & Slot::TIME_ALL != 0 {
            subscribers |= CALLER_SELF_TIME;
        }
    }
    (generation(), subscribers)
}

/// The timed subscribers whose tracers came or went after `started`.
pub fn newer_than(started: u64, subscribers: u32) -> u32 {
    let newer = slots_in(subscribers).filter(|slot| accepted_at(*slot) > started);
    let probes = if TIMING_PROBES_SINCE.get() > started { TIME_PROBES } else { 0 };
    newer.fold(probes, |bits, slot| bits | 1 << slot)
}

/// The slots among a set of subscribers.
#[inline(always)]
pub fn slots_in(subscribers: u32) -> impl Iterator<Item = usize> {
    let mut bits = subscribers & ALL_SLOTS;
    std::iter::from_fn(move || {
        let slot = (bits != 0).then_some(bits.trailing_zeros() as usize % SLOTS);
        bits &= bits.wrapping_sub(1);
        slot
    })
}
