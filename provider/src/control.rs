//! What tracers want.
//!
//! Attaching tells the VM nothing, so it looks: [`poll`] compares the semaphores and the slots'
//! tokens with those that it last saw. On a change it copies the requests, works out what is
//! enabled, and starts a new generation, which makes every cached verdict stale.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use crate::layout::{PacketKind, Record, RecordKind, SLOTS, Slot, glob_selects};
use crate::probes::{self, Probe};
use crate::root::ROOT;
use crate::shared::{Shared, lock};
use crate::{clock, worker};

/// Who wants a call: a bit for each slot, and then these.
pub mod audience {
    use crate::layout::SLOTS;

    pub const SLOT_BITS: u32 = (1 << SLOTS) - 1;
    /// `function-entry` or `function-return`.
    pub const PAIRS: u32 = 1 << SLOTS;
    /// `function-time` or `function-context`.
    pub const TIMES: u32 = 2 << SLOTS;
    /// The self time of some other function needs this one timed.
    pub const CALLERS: u32 = 4 << SLOTS;
    /// Those who need the clock read.
    pub const TIMED: u32 = SLOT_BITS | TIMES | CALLERS;
}

/// A group of reports that an interpreter may skip while it is not [`enabled`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest(u32);

impl Interest {
    /// Calls of the functions that are [traced](crate::Function::is_traced).
    pub const CALLS: Self = Self(1);
    /// The creation of coroutines, and switches between them.
    pub const COROUTINES: Self = Self(2);
    /// The lengths of the collector's pauses.
    pub const GC: Self = Self(4);
    /// [`error_raise`](crate::error_raise).
    pub const ERRORS: Self = Self(8);
    /// [`code_load`](crate::code_load).
    pub const LOADS: Self = Self(16);
    /// [`user_event`](crate::user_event).
    pub const USER_EVENTS: Self = Self(32);
    /// Sends and receives.
    pub const MESSAGES: Self = Self(64);
    /// The lives of processes, and the times of their changes of state.
    pub const PROCESSES: Self = Self(128);
    /// Any tracer at all.
    pub const ANYTHING: Self = Self(256);
}

/// A request that `vmtrace` has made, for as long as that tracer lives.
#[derive(Debug)]
pub struct Request {
    pub(crate) slot: usize,
    pub(crate) token: u64,
    pub(crate) flags: u32,
    kinds: u32,
    globs: Vec<Vec<u8>>,
    payload: Vec<u8>,
}

const TIMING_PROBES: &[Probe] = &[Probe::FunctionTime, Probe::FunctionContext];

/// The slots, which tracers write.
pub static REQUESTS: Shared<[Slot; SLOTS]> = Shared::zeroed();

/// The requests in force. The words below change only under this lock.
static ACCEPTED: Mutex<[Option<Arc<Request>>; SLOTS]> = Mutex::new([const { None }; SLOTS]);
static GENERATION: Shared<u32> = Shared::zeroed();
static INTERESTS: Shared<u32> = Shared::zeroed();
static ATTACHED: Shared<u32> = Shared::zeroed();
/// When the probes of [`audience::TIMES`] last went on or off.
static TIMES_SINCE: Shared<u64> = Shared::zeroed();
/// A bit for each slot that has [`Slot::TIME_STATES`].
static ACCOUNTANTS: Shared<u32> = Shared::zeroed();
static TOKENS: Shared<[u64; SLOTS]> = Shared::zeroed();
/// For each kind of record, a bit for each slot that wants it.
static LISTENERS: Shared<[u32; RecordKind::ALL.len()]> = Shared::zeroed();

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
    // SAFETY: they are part of a static.
    let tokens = unsafe { probes::any_bits(field!(ROOT, Root.tokens).pointer()) };
    if probes::glance() | tokens | u64::from(INTERESTS.get()) != 0 {
        look_closer();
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

#[inline(always)]
pub fn token(slot: usize) -> u64 {
    TOKENS.items()[slot].get()
}

#[inline]
pub fn listeners(kind: RecordKind) -> u32 {
    LISTENERS.items()[kind as usize].get()
}

pub fn accountants() -> u32 {
    ACCOUNTANTS.get()
}

pub fn since(slot: usize) -> u64 {
    field!(REQUESTS.items()[slot], Slot.since).get()
}

/// The part of a timed audience whose tracers came or went after `started`.
pub fn newer_than(started: u64, audience: u32) -> u32 {
    let newer = slots_in(audience).filter(|slot| since(*slot) > started);
    let times = if TIMES_SINCE.get() > started { audience::TIMES } else { 0 };
    newer.fold(times, |bits, slot| bits | 1 << slot)
}

/// The slots whose bits are set.
#[inline(always)]
pub fn slots_in(bits: u32) -> impl Iterator<Item = usize> {
    let mut bits = bits & audience::SLOT_BITS;
    std::iter::from_fn(move || {
        let slot = (bits != 0).then_some(bits.trailing_zeros() as usize % SLOTS);
        bits &= bits.wrapping_sub(1);
        slot
    })
}

/// The slot's token, or 0 if its tracer has gone.
pub fn leased_token(slot: usize) -> u64 {
    // A tracer takes the lease before it writes the token, so a token that was read first and has
    // no lease is a dead tracer's.
    let word = &field!(ROOT, Root.tokens).items()[slot];
    let token = word.get();
    if token == 0 || probes::is_leased(slot) {
        return token;
    }
    let _ = word.atomic().compare_exchange(token, 0, SeqCst, SeqCst);
    0
}

#[cold]
#[inline(never)]
fn look_closer() {
    if probes::attached() != ATTACHED.get()
        || (0..SLOTS).any(|slot| leased_token(slot) != token(slot))
    {
        start_generation();
    }
}

fn start_generation() {
    let mut accepted = lock(&ACCEPTED);
    clock::calibrate();
    for (slot, request) in accepted.iter_mut().enumerate() {
        let leased = leased_token(slot);
        if leased != token(slot) {
            *request = (leased != 0).then(|| Arc::new(Request::read(slot, leased)));
            field!(REQUESTS.items()[slot], Slot.since).set(clock::now());
            TOKENS.items()[slot].set(leased);
        }
    }
    for (kind, listeners) in RecordKind::ALL.iter().zip(LISTENERS.items()) {
        let wanting = accepted.iter().flatten().filter(|request| request.kinds & kind.bit() != 0);
        listeners.set(wanting.fold(0, |bits, request| bits | 1 << request.slot));
    }
    let timing_states =
        accepted.iter().flatten().filter(|request| request.flags & Slot::TIME_STATES != 0);
    ACCOUNTANTS.set(timing_states.fold(0, |bits, request| bits | 1 << request.slot));
    let was_timing = is_attached(TIMING_PROBES);
    ATTACHED.set(probes::attached());
    if is_attached(TIMING_PROBES) != was_timing {
        TIMES_SINCE.set(clock::now());
    }

    let interests = interests(&*accepted);
    let states_since = field!(ROOT, Root.states_since);
    if interests & Interest::PROCESSES.0 == 0 {
        states_since.set(0);
    } else if states_since.get() == 0 {
        states_since.set(clock::now());
    }
    INTERESTS.set(interests);
    GENERATION.set(generation().wrapping_add(1).max(1));
    for request in accepted.iter().flatten() {
        field!(REQUESTS.items()[request.slot], Slot.accepted).set(request.token);
    }
}

fn is_attached(probes: &[Probe]) -> bool {
    probes.iter().any(|probe| ATTACHED.get() & probe.bit() != 0)
}

fn interests(accepted: &[Option<Arc<Request>>]) -> u32 {
    use {Probe::*, RecordKind as Kind};
    let on = |probes: &[Probe], kinds: &[Kind]| {
        is_attached(probes) || kinds.iter().any(|kind| listeners(*kind) != 0)
    };
    // Run time and self time leave out yields, pauses and time off a worker.
    let timing = on(TIMING_PROBES, &[Kind::Call]);
    let resumes = on(&[], &[Kind::Resume, Kind::Suspension]);
    let messages = on(&[MessageSend, MessageReceive], &[Kind::Message, Kind::Undelivered]);
    let lives = [ProcessSpawn, ProcessExit, ProcessScheduled, ProcessUnscheduled];
    let states = accountants() != 0;
    let processes = timing || resumes || messages || states || on(&lives, &[Kind::Schedule]);
    let interests = [
        (Interest::CALLS, timing || on(&[FunctionEntry, FunctionReturn], &[])),
        (Interest::COROUTINES, timing || resumes || on(&[CoroutineCreate, CoroutineSwitch], &[])),
        (Interest::GC, processes || on(&[GcStart, GcDone], &[Kind::Gc])),
        (Interest::ERRORS, on(&[ErrorRaise], &[])),
        (Interest::LOADS, on(&[CodeLoad], &[])),
        (Interest::USER_EVENTS, on(&[UserEvent], &[])),
        (Interest::MESSAGES, messages),
        (Interest::PROCESSES, processes),
        (Interest::ANYTHING, ATTACHED.get() != 0 || accepted.iter().any(Option::is_some)),
    ];
    interests.iter().filter(|(_, on)| *on).fold(0, |bits, (interest, _)| bits | interest.0)
}

/// The generation, and the audience that the calls of a function have in it.
pub fn judge(name: &[u8], file: &[u8], line: u32) -> (u32, u32) {
    let accepted = lock(&ACCEPTED);
    let mut audience = 0;
    if is_attached(&[Probe::FunctionEntry, Probe::FunctionReturn]) {
        audience |= audience::PAIRS;
    }
    if is_attached(TIMING_PROBES) {
        audience |= audience::TIMES;
    }
    for request in accepted.iter().flatten() {
        if request.kinds & RecordKind::Call.bit() == 0 {
            continue;
        }
        let selects = |glob: &Vec<u8>| glob_selects(glob, name, file, line);
        if request.globs.is_empty() || request.globs.iter().any(selects) {
            audience |= 1 << request.slot;
        } else if request.flags & Slot::TIME_ALL != 0 {
            audience |= audience::CALLERS;
        }
    }
    (generation(), audience)
}

impl Request {
    fn read(slot: usize, token: u64) -> Self {
        let shared = &REQUESTS.items()[slot];
        let copy = |bytes: &[Shared<u8>], length: u32| -> Vec<u8> {
            bytes.iter().take(length as usize).map(|byte| byte.get()).collect()
        };
        let globs =
            copy(field!(shared, Slot.globs).items(), field!(shared, Slot.globs_length).get());
        let globs = globs.split(|byte| *byte == 0).filter(|glob| !glob.is_empty());
        let payload_length = field!(shared, Slot.payload_length).get();
        Self {
            slot,
            token,
            flags: field!(shared, Slot.flags).get(),
            kinds: field!(shared, Slot.kinds).get(),
            globs: globs.map(Vec::from).collect(),
            payload: copy(field!(shared, Slot.payload).items(), payload_length),
        }
    }

    /// Tells this request from every other.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// The part of the request that only this kind of VM understands. Often empty.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// Adds a [`RecordKind::Custom`] record to this thread's batch for the tracer.
    pub fn record(&self, id: u64, values: [u64; 3]) {
        if token(self.slot) == self.token {
            let kind = RecordKind::Custom as u32;
            worker::record(self.slot, Record { function: 0, id, values, kind, flags: 0 });
        }
    }

    /// Sends bytes to the tracer at once, for the price of a probe hit.
    pub fn send(&self, bytes: &[u8]) {
        let (address, length) = (bytes.as_ptr().expose_provenance(), bytes.len() as u32);
        probes::send(self.slot, self.token, PacketKind::Bytes, address, length);
    }
}
