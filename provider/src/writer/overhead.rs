//! Measures the time that tracing takes from the VM.
//!
//! Timing every hook would double its cost, so a random one in about [`MEAN_GAP`] is timed, in place
//! and with whatever cache misses it has. That gives two things: the total that reports show, and a
//! running mean for each kind of hook, which a process takes out of its clocks at every event.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use super::clock::now;
use super::memory::{ROOT, Shared};
use super::sampling::random_gap;
use super::tracers;

/// How many cheap hooks run for each one that is timed.
const MEAN_GAP: u64 = 256;
/// A hook that takes this long is timed at every event.
const COSTLY_NS: u64 = 4000;
/// A hook that seems to take longer than this, and than it usually does, was preempted.
const LONGEST_HOOK_NS: u64 = 20_000;
/// The same limit for a probe hit that hands over a batch.
const LONGEST_SEND_NS: u64 = 200_000;
/// Means are kept in units of 2 to the power of minus this, of a nanosecond.
const FRACTION_BITS: u32 = 8;

/// The places in which the VM spends time for tracers.
#[derive(Clone, Copy, Debug)]
pub enum Hook {
    Enter,
    Leave,
    /// The start of a call that was drawn as a sample. It runs seldom, and so from cold caches.
    SampledEnter,
    SampledLeave,
    /// A sample of a builtin that has no frame.
    Inline,
    TailCall,
    Checkpoint,
    Wait,
    Switch,
    Pause,
    Turn,
    Message,
    /// Work of the VM's own, which it passes to [`overhead`].
    Custom,
}

const HOOKS: usize = Hook::Custom as usize + 1;

impl Hook {
    /// What the way to the hook and back costs, which no timing inside it can see: the interpreter's
    /// slow path, and for a rare event the mispredicted branches. It is in eighths of a reading of the
    /// clock, so that it follows the machine's speed. `make bench` checks the sum of these estimates.
    const fn detour(self) -> u64 {
        match self {
            Self::Enter | Self::Leave => 9,
            Self::SampledEnter | Self::SampledLeave => 20,
            Self::Inline => 36,
            Self::Wait => 2,
            Self::TailCall | Self::Switch | Self::Turn | Self::Message | Self::Custom => 4,
            Self::Checkpoint | Self::Pause => 24,
        }
    }
}

/// What counting an untimed call costs: so many make one reading of the clock, and one sample's hooks.
/// Those show how cold the program leaves the caches, which takes the sum from 2 ns to 5.
const COUNTS_PER_READING: u64 = 10;
const COUNTS_PER_SAMPLE: u64 = 128;
/// Calls that come close together find the caches and the branch predictor warm. Counting them takes
/// no more than one part in so many of the time.
const DENSE_COUNTING_PARTS: u64 = 10;
/// Finding that a native is not selected costs one reading of the clock for so many of its calls.
const UNSELECTED_PER_READING: u64 = 7;

/// The running means of the time of each hook, and of one reading of the clock.
static MEANS: Shared<[u64; HOOKS]> = Shared::zeroed();
static READING: Shared<u64> = Shared::zeroed();
/// The whole cost of each hook, in nanoseconds.
static COSTS: Shared<[u64; HOOKS]> = Shared::zeroed();
/// The values of [`Hook::inner_cost`], for a call that is always timed and for a sample.
static INNER_COSTS: Shared<[u64; 2]> = Shared::zeroed();

/// When a thread next times a hook.
struct Schedule {
    /// How many more hooks run untimed, and how many the next timed one stands for.
    countdown: Cell<u64>,
    weight: Cell<u64>,
    /// The mean gap, which grows from 1 in each generation so that a short trace is measured too.
    gap: Cell<u64>,
    generation: Cell<u32>,
    /// The total of [`measure_send`] on this thread.
    sending_ns: Cell<u64>,
}

thread_local! {
    static SCHEDULE: Schedule = const {
        Schedule {
            countdown: Cell::new(0),
            weight: Cell::new(1),
            gap: Cell::new(0),
            generation: Cell::new(0),
            sending_ns: Cell::new(0),
        }
    };
}

/// Runs work that the VM does only for a tracer, such as a trace point, and adds its time to the cost
/// that reports show.
#[inline(always)]
pub fn overhead<T>(work: impl FnOnce() -> T) -> T {
    Hook::Custom.run(work)
}

impl Hook {
    /// Runs a hook of this kind, and now and then times it.
    #[inline(always)]
    pub fn run<T>(self, hook: impl FnOnce() -> T) -> T {
        let countdown =
            SCHEDULE.with(|it| it.countdown.replace(it.countdown.get().wrapping_sub(1)));
        let timing = (countdown == 0).then(Timing::start);
        let result = hook();
        if let Some(timing) = timing {
            timing.finish(self);
        }
        result
    }

    /// What a hook of this kind costs on average, in nanoseconds.
    #[inline(always)]
    pub fn cost(self) -> u64 {
        COSTS.items()[self as usize].get()
    }

    /// The part of the cost of timing a call that lies between its two readings of the clock, for a
    /// hook that begins or ends the call.
    #[inline(always)]
    pub fn inner_cost(self) -> u64 {
        INNER_COSTS.items()[usize::from(matches!(self, Self::SampledEnter | Self::SampledLeave))]
            .get()
    }
}

/// What one reading of the clock costs, in nanoseconds.
#[inline(always)]
pub fn reading_cost() -> u64 {
    READING.get() >> FRACTION_BITS
}

/// What counting one untimed call costs, in fractions of a nanosecond. It is unknown until calls are
/// sampled, and the only untimed calls until then are those of natives that no tracer has selected.
#[derive(Clone, Copy, Default)]
pub struct CountingCost(Option<u64>);

impl CountingCost {
    /// The cost in a process that has just made so many untimed calls in `busy_ns`.
    pub fn at_rate(calls: u64, busy_ns: u64) -> Self {
        let sample_ns = Hook::SampledEnter.cost() + Hook::SampledLeave.cost();
        let sparse =
            READING.get() / COUNTS_PER_READING + (sample_ns << FRACTION_BITS) / COUNTS_PER_SAMPLE;
        let dense = (busy_ns << FRACTION_BITS).checked_div(calls * DENSE_COUNTING_PARTS);
        Self(Some(dense.map_or(sparse, |dense| dense.min(sparse))))
    }

    /// The cost of so many calls, in nanoseconds.
    #[inline]
    pub fn of(self, calls: u64) -> u64 {
        let each = self.0.unwrap_or_else(|| READING.get() / UNSELECTED_PER_READING);
        (calls * each + (1 << FRACTION_BITS) / 2) >> FRACTION_BITS
    }
}

/// Adds to the total that reports show.
pub fn add_to_total(ns: u64) {
    field!(ROOT, Root.overhead_ns).atomic().fetch_add(ns, Relaxed);
}

/// Runs a hook that returns its own time, and adds that to the total, as far as it is credible.
pub fn add_measured<T>(hook: impl FnOnce() -> (T, u64)) -> T {
    let sending_ns = || SCHEDULE.with(|schedule| schedule.sending_ns.get());
    let (before, (result, ns)) = (sending_ns(), hook());
    add_to_total(ns.saturating_sub(sending_ns() - before).min(LONGEST_HOOK_NS));
    result
}

/// Runs a probe hit that hands something to a tracer, and returns the time that it took.
#[cold]
pub fn measure_send(send: impl FnOnce()) -> u64 {
    let started = now();
    send();
    let ns = now().saturating_sub(started).min(LONGEST_SEND_NS);
    SCHEDULE.with(|schedule| schedule.sending_ns.update(|total| total + ns));
    add_to_total(ns);
    ns
}

/// Forgets the means, which other tracers made.
pub fn reset() {
    MEANS.items().iter().chain(COSTS.items()).for_each(|word| word.set(0));
}

/// One hook that is being timed.
struct Timing {
    started: u64,
    weight: u64,
    sending_ns: u64,
}

impl Timing {
    #[cold]
    #[inline(never)]
    fn start() -> Self {
        let (weight, sending_ns) = SCHEDULE.with(|it| (it.weight.get(), it.sending_ns.get()));
        // The counter may tick only every 10 ns or so. A mean of several readings is finer.
        const READINGS: u64 = 2;
        let first = now();
        let started = (0..READINGS).fold(first, |_, _| now());
        let reading = (started.saturating_sub(first) << FRACTION_BITS) / READINGS;
        update_mean(&READING, reading, 16 << FRACTION_BITS);
        Self { started: now(), weight, sending_ns }
    }

    #[cold]
    #[inline(never)]
    fn finish(self, hook: Hook) {
        let elapsed = now().saturating_sub(self.started);
        SCHEDULE.with(|schedule| {
            let reading = READING.get();
            let elapsed = elapsed.saturating_sub(schedule.sending_ns.get() - self.sending_ns);
            let measured = (elapsed << FRACTION_BITS).saturating_sub(reading);
            let mean = update_mean(&MEANS.items()[hook as usize], measured, 2 * reading);

            // Each event pays its share of the six readings that a timing takes.
            let unseen = reading * hook.detour() / 8 + 6 * reading / MEAN_GAP;
            let cost = (mean + unseen + (1 << FRACTION_BITS) / 2) >> FRACTION_BITS;
            COSTS.items()[hook as usize].set(cost);
            update_inner_costs(reading);
            let credible = measured.min((3 * mean).max(LONGEST_HOOK_NS << FRACTION_BITS));
            add_to_total((self.weight * (credible + unseen)) >> FRACTION_BITS);

            let is_new =
                schedule.generation.replace(tracers::generation()) != tracers::generation();
            schedule.gap.update(|gap| if is_new { 1 } else { gap + 1 }.min(MEAN_GAP));
            let gap = random_gap(schedule.gap.get().min(COSTLY_NS / cost.max(1)));
            schedule.weight.set(gap);
            schedule.countdown.set(gap - 1);
        });
    }
}

/// Between a call's two readings lie one whole reading and the way from hook to hook. A sample takes
/// that way through cold caches, and the colder they are, the more its hooks cost too.
fn update_inner_costs(reading: u64) {
    let warm = (reading * (8 + Hook::Enter.detour() / 4) / 8) >> FRACTION_BITS;
    let cold = warm + (Hook::SampledEnter.cost() + Hook::SampledLeave.cost()) / 12;
    INNER_COSTS.items().iter().zip([warm, cold]).for_each(|(word, ns)| word.set(ns));
}

/// Moves a running mean towards a measurement, and returns it. An interrupt can make a measurement
/// a hundred times too long, so none counts for more than three times the mean. A mean of 0 starts
/// from `guess`. Threads may race here, and then lose a measurement.
fn update_mean(mean: &Shared<u64>, measured: u64, guess: u64) -> u64 {
    let old = if mean.get() == 0 { guess } else { mean.get() };
    let new = (old * 15 + measured.min(3 * old)).div_ceil(16);
    mean.set(new);
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_follows_a_lasting_change_and_not_an_interrupt() {
        let mean = Shared::zeroed();
        (0..200).for_each(|_| _ = update_mean(&mean, 5000, 100));
        assert!((4900..5100).contains(&mean.get()), "{}", mean.get());
        assert!(update_mean(&mean, 1 << 40, 100) < 5800);
        (0..200).for_each(|_| _ = update_mean(&mean, 300, 100));
        assert!((290..330).contains(&mean.get()), "{}", mean.get());
    }
}
