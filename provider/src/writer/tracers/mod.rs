//! Which tracers are attached, and what each wants.
//!
//! Attaching sends the VM no event, so the VM polls: [`poll`] compares the semaphores and the slots'
//! tokens with those that it last saw. On a change it copies the requests, works out what is
//! enabled, and starts a new generation, which makes every cached selection stale.

mod interest;
mod request;
pub mod subscribers;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

pub use interest::Interest;
pub use request::{Request, SHARED_SLOTS};
pub use subscribers::slots_in;

use super::memory::{ROOT, Shared, lock};
use super::probes::{self, Probe};
use super::sampling::policy;
use super::{clock, overhead};
use crate::layout::{RecordKind, SLOTS, Slot};

const TIMING_PROBES: &[Probe] = &[Probe::FunctionTime, Probe::FunctionContext];

/// The requests in force, by slot. The statics below change only under this lock.
static ACCEPTED: Mutex<[Option<Arc<Request>>; SLOTS]> = Mutex::new([const { None }; SLOTS]);
static GENERATION: Shared<u32> = Shared::zeroed();
/// The bits of every [`Interest`] that is enabled.
static INTERESTS: Shared<u32> = Shared::zeroed();
/// The [`Probe::bit`] of every public probe that has a tracer.
static ATTACHED: Shared<u32> = Shared::zeroed();
/// A bit for each slot that has [`Slot::TIME_STATES`].
static STATE_SUBSCRIBERS: Shared<u32> = Shared::zeroed();
/// The token of each request in force, or 0.
static TOKENS: Shared<[u64; SLOTS]> = Shared::zeroed();
/// For each kind of record, a bit for each slot that wants it.
static RECORD_SUBSCRIBERS: Shared<[u32; RecordKind::ALL.len()]> = Shared::zeroed();

/// Whether some tracer has this interest, as of the last [`poll`] on any thread. One load.
#[inline(always)]
pub fn enabled(interest: Interest) -> bool {
    INTERESTS.get() & interest.0 != 0
}

/// Looks for tracers that came or went, in two dozen instructions. Call it every millisecond or
/// so of work, and after blocking.
///
/// Returns a number that is 0 until the first tracer comes, and changes whenever the answers of
/// [`enabled`], [`requests`] or [`Function::is_traced`](crate::Function::is_traced) may have.
#[inline]
pub fn poll() -> u32 {
    let tokens = field!(ROOT, Root.tokens).pointer();
    // SAFETY: the tokens are eight aligned words of a static.
    let tokens = unsafe { probes::any_bits(tokens) };
    if probes::quick_check() | tokens | u64::from(INTERESTS.get()) != 0 {
        check_for_changes();
    }
    generation()
}

/// The requests in force, as of the last [`poll`].
pub fn requests() -> Vec<Arc<Request>> {
    lock(&ACCEPTED).iter().flatten().cloned().collect()
}

/// What the last [`poll`] on any thread returned. One load.
#[inline(always)]
pub fn generation() -> u32 {
    GENERATION.get()
}

/// The token of the request in force in a slot, or 0.
#[inline(always)]
pub fn token(slot: usize) -> u64 {
    TOKENS.items()[slot].get()
}

/// A bit for each slot that wants this kind of record.
#[inline]
pub fn subscribers_of(kind: RecordKind) -> u32 {
    RECORD_SUBSCRIBERS.items()[kind as usize].get()
}

/// A bit for each slot that wants the times of processes' states.
pub fn state_subscribers() -> u32 {
    STATE_SUBSCRIBERS.get()
}

/// When the request in a slot was accepted, or withdrawn.
pub fn accepted_at(slot: usize) -> u64 {
    field!(SHARED_SLOTS.items()[slot], Slot.since).get()
}

/// For how long states have been timed between `since` and `now`.
pub fn timed_since(since: u64, now: u64) -> u64 {
    match field!(ROOT, Root.states_since).get() {
        0 => 0,
        timing_began => now.saturating_sub(since.max(timing_began)),
    }
}

/// The token that a slot's tracer has written, or 0 if its tracer has gone.
pub fn leased_token(slot: usize) -> u64 {
    // A tracer takes the lease before it writes the token, so a token that was read first and has
    // no lease is a dead tracer's.
    let word = &field!(ROOT, Root.tokens).items()[slot];
    let token = word.get();
    if token == 0 || probes::is_leased(slot, token) {
        return token;
    }
    let _ = word.atomic().compare_exchange(token, 0, SeqCst, SeqCst);
    0
}

#[cold]
#[inline(never)]
fn check_for_changes() {
    clock::note_progress();
    if probes::attached() != ATTACHED.get()
        || (0..SLOTS).any(|slot| leased_token(slot) != token(slot))
    {
        start_generation();
    }
}

fn start_generation() {
    let mut accepted = lock(&ACCEPTED);
    for (slot, request) in accepted.iter_mut().enumerate() {
        let leased = leased_token(slot);
        if leased != token(slot) {
            *request = (leased != 0).then(|| Arc::new(Request::read(slot, leased)));
            if request.as_ref().is_some_and(|request| request.flags & Slot::SOUND_COUNTER != 0) {
                clock::calibrate();
            }
            field!(SHARED_SLOTS.items()[slot], Slot.since).set(clock::now());
            TOKENS.items()[slot].set(leased);
        }
    }
    let slots_where = |is_wanted: &dyn Fn(&Request) -> bool| {
        let wanting = accepted.iter().flatten().filter(|request| is_wanted(request));
        wanting.fold(0, |bits, request| bits | 1 << request.slot)
    };
    for (kind, subscribers) in RecordKind::ALL.iter().zip(RECORD_SUBSCRIBERS.items()) {
        subscribers.set(slots_where(&|request| request.wants(*kind)));
    }
    STATE_SUBSCRIBERS.set(slots_where(&|request| request.flags & Slot::TIME_STATES != 0));
    subscribers::set_attached(probes::attached(), clock::now());
    overhead::reset();
    policy::reset();

    let interests = interest::enabled_bits(&*accepted);
    let states_since = field!(ROOT, Root.states_since);
    if interests & Interest::PROCESSES.0 == 0 {
        states_since.set(0);
    } else if states_since.get() == 0 {
        states_since.set(clock::now());
    }
    INTERESTS.set(interests);
    GENERATION.set(generation().wrapping_add(1).max(1));
    for request in accepted.iter().flatten() {
        field!(SHARED_SLOTS.items()[request.slot], Slot.accepted).set(request.token);
    }
}

pub fn is_attached(probes: &[Probe]) -> bool {
    probes.iter().any(|probe| ATTACHED.get() & probe.bit() != 0)
}
