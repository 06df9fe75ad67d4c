//! The subscribers of a call: a set of bits, one for each slot and then the constants here.

use std::sync::Arc;

use super::{ACCEPTED, ATTACHED, Request, TIMING_PROBES, accepted_at, generation, is_attached};
use crate::layout::{RecordKind, SLOTS, Slot};
use crate::writer::memory::{Shared, lock};
use crate::writer::probes::Probe;

/// The bits of all the slots.
pub const ALL_SLOTS: u32 = (1 << SLOTS) - 1;
/// A tracer is on `function-entry` or `function-return`.
pub const PAIR_PROBES: u32 = 1 << SLOTS;
/// A tracer is on `function-time` or `function-context`.
pub const TIME_PROBES: u32 = 2 << SLOTS;
/// Nobody wants a record of the call, but its time must be left out of its caller's self time.
pub const CALLER_SELF_TIME: u32 = 4 << SLOTS;
/// Only slots want the calls, and they are all content with a sample.
pub const SAMPLED: u32 = 8 << SLOTS;
/// The subscribers that need the time of a call.
pub const TIMED: u32 = ALL_SLOTS | TIME_PROBES | CALLER_SELF_TIME;

const ENTRY_AND_RETURN: &[Probe] = &[Probe::FunctionEntry, Probe::FunctionReturn];

/// When each public probe last came on.
static ATTACHED_AT: Shared<[u64; u32::BITS as usize]> = Shared::zeroed();

/// The current generation, and the subscribers that a function's calls have in it.
pub fn select(name: &[u8], file: &[u8], path: &[u8], line: u32) -> (u32, u32) {
    let accepted = lock(&ACCEPTED);
    let mut subscribers = 0;
    if is_attached(ENTRY_AND_RETURN) {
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
    let sampling = accepted.iter().flatten().filter(|request| request.samples());
    let sampling = sampling.fold(0, |bits, request| bits | 1 << request.slot);
    if subscribers != 0 && subscribers & !sampling == 0 && can_sample(&*accepted) {
        subscribers |= SAMPLED;
    }
    (generation(), subscribers)
}

/// Whether the calls of any function may be sampled. They are not if some tracer times them all.
pub(super) fn can_sample(accepted: &[Option<Arc<Request>>]) -> bool {
    let mut requests = accepted.iter().flatten().filter(|request| request.wants(RecordKind::Call));
    !is_attached(ENTRY_AND_RETURN)
        && !is_attached(TIMING_PROBES)
        && requests.clone().any(|request| request.samples())
        && requests.all(|request| request.samples() || request.flags & Slot::TIME_ALL == 0)
}

/// Stores which public probes are on, and notes the time for those that were not.
pub(super) fn set_attached(probes: u32, now: u64) {
    let new = probes & !ATTACHED.get();
    let times = ATTACHED_AT.items().iter().enumerate();
    times.filter(|(bit, _)| new >> bit & 1 != 0).for_each(|(_, time)| time.set(now));
    ATTACHED.set(probes);
}

/// Since when one of these probes has been on, or `u64::MAX` if none is.
pub fn attached_since(probes: &[Probe]) -> u64 {
    let on = probes.iter().filter(|probe| is_attached(&[**probe]));
    on.map(|probe| ATTACHED_AT.items()[*probe as usize].get()).min().unwrap_or(u64::MAX)
}

/// Those of the subscribers whose tracers came or went after `started`.
pub fn newer_than(started: u64, subscribers: u32) -> u32 {
    let slots = slots_in(subscribers).filter(|slot| accepted_at(*slot) > started);
    let probes = [(PAIR_PROBES, ENTRY_AND_RETURN), (TIME_PROBES, TIMING_PROBES)].into_iter();
    let probes =
        probes.filter(|(bit, probes)| subscribers & bit != 0 && attached_since(probes) > started);
    slots.map(|slot| 1 << slot).chain(probes.map(|(bit, _)| bit)).fold(0, |bits, bit| bits | bit)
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
