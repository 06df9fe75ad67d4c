//! Samples of allocations: how far apart they are, what each stands for, and who gets them.
//!
//! A sample costs a probe hit and a walk of the stack. So the mean gap follows the rate of allocation
//! and that cost, to keep the samples of the whole VM far enough apart in time. Each sample carries its
//! own weight, so no estimate is biased.
//!
//! This module is private to `vmlua`, and no part of the crate's stable interface.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::clock::now;
use super::function::Function;
use super::probes::{self, Probe, with_text};
use super::tracers::{self, Interest, Request};
use crate::layout::{Allocation, ObjectType, Slot};

/// The bounds of the mean gap, in bytes.
const LEAST_GAP: usize = 16 << 10;
const MOST_GAP: usize = 4 << 20;
/// The least time that should pass between two samples.
const LEAST_SPACING_NS: u64 = 400_000;
/// The time between two samples, in multiples of what sending one takes. It keeps that under 1%.
const SPACING_IN_COSTS: u64 = 128;
/// No interval counts as more than so many spacings, or a VM that often waits would be sampled too
/// densely while it runs.
const LONGEST_INTERVAL: f64 = 3.0;
/// The part of an interval's error by which the mean gap is corrected.
const GAIN: f64 = 0.125;

static MEAN_GAP: AtomicUsize = AtomicUsize::new(LEAST_GAP);
/// The running mean of the time that sending a sample takes.
static COST_NS: AtomicU64 = AtomicU64::new(0);

/// The tracers that want samples.
pub struct Subscribers {
    requests: Vec<Arc<Request>>,
    has_probe: bool,
}

impl Subscribers {
    /// Those that the last poll found, if there are any.
    pub fn now() -> Option<Self> {
        let mut requests = tracers::enabled(Interest::ANYTHING).then(tracers::requests)?;
        requests.retain(|request| request.flags & Slot::SAMPLE_ALLOCATIONS != 0);
        let has_probe = tracers::is_attached(&[Probe::ObjectAlloc]);
        (has_probe || !requests.is_empty()).then_some(Self { requests, has_probe })
    }

    /// Whether any is on `object-alloc`.
    pub fn has_probe(&self) -> bool {
        self.has_probe
    }

    /// Whether any wants each sample to have a [`Token`].
    pub fn follows(&self) -> bool {
        self.requests.iter().any(|request| request.flags & Slot::FOLLOW_SAMPLES != 0)
    }

    /// Sends a sample to each `vmtrace`, which walks the stack as it is now.
    pub fn send(&self, allocation: &Allocation) {
        let started = now();
        self.requests.iter().for_each(|request| request.send(bytemuck::bytes_of(allocation)));
        // A send that was preempted counts for little more than a usual one.
        let cost = now().saturating_sub(started).min(2 * spacing_ns() / SPACING_IN_COSTS);
        COST_NS.store((COST_NS.load(Relaxed) * 15 + cost) / 16, Relaxed);
    }
}

/// Fires `object-alloc`. `line` is the line of `function` that allocates.
pub fn object_alloc(function: &Function, line: u32, allocation: &Allocation) {
    let (file, name, _) = function.descriptor().probe_arguments();
    let kind = ObjectType::from_code(allocation.object_type as u32)
        .map(ObjectType::name)
        .unwrap_or_default();
    with_text(kind.as_bytes(), |kind| {
        probes::object_alloc(
            file,
            name,
            line.into(),
            allocation.bytes,
            allocation.weight_bytes,
            kind,
        )
    });
}

/// A word that holds a sample's serial number until it is dropped. Tracers read it to learn whether
/// the sample lives, so a death costs no probe hit.
pub struct Token(Box<AtomicU64>);

impl Token {
    /// Fills in the sample's `serial` and `serial_at`.
    pub fn new(allocation: &mut Allocation) -> Self {
        // No reuse of the word is likely to put a random number back.
        allocation.serial = random() | 1;
        let word = Box::new(AtomicU64::new(allocation.serial));
        allocation.serial_at = word.as_ptr().expose_provenance();
        Self(word)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        // SAFETY: the word is ours. A plain store before a free would be left out.
        unsafe { self.0.as_ptr().write_volatile(0) };
    }
}

/// SplitMix64, of a counter and the clock. It asks the kernel for nothing, and differs in a fork.
fn random() -> u64 {
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    let bits = COUNTER.fetch_add(STEP, Relaxed).wrapping_add(now());
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// The time that should pass between two samples.
fn spacing_ns() -> u64 {
    (COST_NS.load(Relaxed) * SPACING_IN_COSTS).max(LEAST_SPACING_NS)
}

/// Draws the bytes until the next sample. Returns them with the mean of their distribution.
pub fn draw_gap() -> (usize, usize) {
    let uniform = ((random() >> 11) + 1) as f64 / (1u64 << 53) as f64;
    let mean = MEAN_GAP.load(Relaxed);
    ((-uniform.ln() * mean as f64) as usize, mean)
}

/// Counts a sample of `bytes`, and returns the bytes that it stands for: its own, over its chance.
pub fn weigh(bytes: usize, mean_gap: usize) -> u64 {
    static LAST_SAMPLE: AtomicU64 = AtomicU64::new(0);
    let now = now();
    let interval = now.saturating_sub(LAST_SAMPLE.swap(now, Relaxed)) as f64 / spacing_ns() as f64;
    let factor = 1.0 + GAIN * (1.0 - interval.min(LONGEST_INTERVAL));
    let mean = (MEAN_GAP.load(Relaxed) as f64 * factor) as usize;
    MEAN_GAP.store(mean.clamp(LEAST_GAP, MOST_GAP), Relaxed);
    (bytes as f64 / -(-(bytes as f64) / mean_gap as f64).exp_m1()).round() as u64
}
