//! Counts every call, and chooses which calls to time.
//!
//! Timing a call costs several times what a small function does. So for a tracer that allows it, the
//! VM counts a function's calls down in a [`CallCounter`], and times only the call that finds it at
//! zero. That call is a *sample*, and its record has the *weight* of the untimed calls before it.
//! [`policy`] sets the gaps between samples, and keeps the cost of timing to a few percent.
//!
//! Samples would miss the one slow call in a million. But a slow call is still on the stack at the
//! next poll, or has just come back from a wait. There the timeline *adopts* it: see
//! `timeline/adoption.rs`. Calls of [`LONG_CALL_NS`](crate::layout::LONG_CALL_NS) or more are thus
//! all timed, with a weight of 1, and samples stand only for shorter ones.

mod counter;
pub mod policy;

use std::cell::{Cell, Ref};

pub use counter::{CallCounter, Countdown, flush_counters};

/// The frames of the running coroutine, as the VM shows them to a [`Process`](crate::Process) while
/// calls are sampled. The outermost has depth 1.
pub trait Frames {
    /// The depth of the innermost frame whose call has been counted or reported.
    fn depth(&self) -> u32;

    /// The [address](crate::Function::address) of the function in a frame.
    fn function(&self, depth: u32) -> usize;

    /// The counter of the function in a frame, if it has one.
    fn counter(&self, depth: u32) -> Option<CallCounter>;

    /// The counter of the untimed call that began in a frame, and has left it by a tail call.
    fn tail_caller(&self, depth: u32) -> Option<Ref<'_, CallCounter>>;

    /// Forgets a frame's [`tail_caller`](Self::tail_caller), and makes the VM report its end, as
    /// if [`enter`](crate::Process::enter) had said so.
    fn trace(&self, depth: u32);
}

/// A random number within half of `mean`, which is its mean. A fixed gap would fall into step with a
/// loop, and gaps that vary more make estimates less precise.
pub fn random_gap(mean: u64) -> u64 {
    thread_local! {
        static STATE: Cell<u64> = const { Cell::new(0) };
    }
    if mean <= 1 {
        return 1;
    }
    // A step of a Weyl sequence, mixed by one wide multiplication.
    let state = STATE.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
    STATE.set(state);
    let product = u128::from(state) * u128::from(state ^ 0xd1b5_4a32_d192_ed03);
    let bits = (product >> 64) as u32 ^ product as u32;
    mean - mean / 2 + ((u64::from(bits) * (mean / 2 * 2 + 1)) >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_have_their_mean_and_fall_evenly_on_a_short_cycle() {
        for mean in [2, 7, 1024] {
            let (mut position, mut phases) = (0, [0; 4]);
            for _ in 0..20_000 {
                position += random_gap(mean);
                phases[position as usize % 4] += 1;
            }
            assert!(position.abs_diff(20_000 * mean) < 400 * mean, "{position} for {mean}");
            assert!(phases.iter().all(|hits| (4700..5300).contains(hits)), "{phases:?}");
        }
    }
}
