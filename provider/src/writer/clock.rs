//! The clock. It is calibrated when a tracer first attaches, so an untraced VM never pays for that.

use std::sync::Once;
use std::sync::atomic::Ordering;

use super::memory::ROOT;
use crate::layout::Clock;

/// The length of the calibration, which gives the counter's rate to one part in ten thousand.
const CALIBRATION_NS: u64 = 500_000;

/// How far the counter runs between two moves of the floor: about a tenth of a second.
const FLOOR_STEP_CYCLES: u64 = 1 << 28;
/// The floor stays this far behind the counter, which may differ a little from CPU to CPU.
const FLOOR_MARGIN_CYCLES: u64 = 1 << 22;

#[inline(always)]
fn clock() -> Clock {
    Clock {
        scale: field!(ROOT, Root.clock.scale).get(),
        base_cycles: field!(ROOT, Root.clock.base_cycles).get(),
        base_ns: field!(ROOT, Root.clock.base_ns).get(),
    }
}

/// The time in nanoseconds, on the clock that the probes use.
#[inline]
pub fn now() -> u64 {
    clock().by_counter(field!(ROOT, Root.clock_floor).get()).unwrap_or_else(without_counter)
}

/// The time on the monotonic clock. If the counter was in use, it has jumped back, as some do when
/// the machine is suspended. It is then never used again, and the time goes on from where it was.
#[inline(never)]
fn without_counter() -> u64 {
    let floor = field!(ROOT, Root.clock_floor);
    if floor.get() != u64::MAX && clock().scale != 0 && clock().by_counter(floor.get()).is_none() {
        floor.set(u64::MAX);
    }
    Clock::monotonic().wrapping_add(field!(ROOT, Root.clock_offset).get())
}

/// Moves the floor up behind the counter, so that a jump back is noticed. Call it now and then.
#[inline]
pub fn note_progress() {
    let (clock, floor) = (clock(), field!(ROOT, Root.clock_floor));
    if let Some(now) = clock.by_counter(floor.get().saturating_add(FLOOR_STEP_CYCLES)) {
        field!(ROOT, Root.clock_offset).set(now.wrapping_sub(Clock::monotonic()));
        floor
            .atomic()
            .fetch_max(Clock::cycles().saturating_sub(FLOOR_MARGIN_CYCLES), Ordering::Release);
    }
}

/// Moves the clock to the cycle counter, which a tracer has found sound. The time does not jump.
pub fn calibrate() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        let (first_cycles, first_ns) = reading();
        while Clock::monotonic() < first_ns + CALIBRATION_NS {
            std::hint::spin_loop();
        }
        let (cycles, ns) = reading();
        let elapsed = u128::from(cycles.saturating_sub(first_cycles));
        if let Some(scale) = (u128::from(ns - first_ns) << 32).checked_div(elapsed) {
            field!(ROOT, Root.clock.base_cycles).set(cycles);
            field!(ROOT, Root.clock.base_ns).set(ns);
            field!(ROOT, Root.clock.scale).set(scale as u64);
        }
    });
}

/// Reads the counter and the time together. Any try may be interrupted, so the quickest one counts.
fn reading() -> (u64, u64) {
    let tries = (0..8).map(|_| (Clock::cycles(), Clock::monotonic(), Clock::cycles()));
    let tightest = tries.min_by_key(|(before, _, after)| after.wrapping_sub(*before));
    tightest.map_or((0, 0), |(before, ns, after)| (before.midpoint(after), ns))
}
