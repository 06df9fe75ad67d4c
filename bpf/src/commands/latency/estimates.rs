//! Combines the sampled times of functions with what the [timer](super::timer) has found in them.
//!
//! Timing disturbs a call: it starts with an empty pipeline, and with the history of branches that the
//! hook has left. That adds from nothing to 60 ns, by the program and the processor, which is several
//! times a small function's own time. The timer disturbs nothing, but has few ticks, and sees neither
//! waits nor the time after a tail call. So each figure counts for as much as it is precise.

use vmtrace_provider::layout::Record;

use crate::model::{Clock, Statistics};
use crate::wire::aggregate::SHORT_NS;

/// The error in the mean of the timed calls of a function that calls no other.
const TIMING_ERROR_NS: f64 = 5.0;
/// Chance can explain an error of so many standard deviations.
const DOUBTED_DEVIATIONS: f64 = 2.0;
/// The most that timing is believed to add to a call, and how much that differs between functions.
const MOST_BIAS_NS: f64 = 100.0;
const BIAS_SPREAD_NS: f64 = 20.0;
/// The bias of a function with a longer mean does not matter, and its callees may be too deep to see.
const LONGEST_BIASED_MEAN_NS: f64 = 1000.0;
/// The bias that other functions show is taken to be at most this much of a function's time.
const MOST_BORROWED_SHARE: f64 = 0.5;
/// A kind of call that is due so many samples is all but sure to get one.
const MOST_UNMET_SAMPLES: f64 = 3.0;

/// Time that the timer has found, and its variance.
#[derive(Clone, Copy, Default)]
pub struct Ticks {
    pub ns: f64,
    pub variance: f64,
}

/// The ticks in a function itself, and those in it or its callees.
#[derive(Clone, Copy, Default)]
pub struct Found {
    pub own: Ticks,
    pub total: Ticks,
}

/// Whether a row's self time cannot be had from its records alone.
pub fn is_estimate(row: &Statistics) -> bool {
    row.sampling.others > 0 || row.sampling.flags & Record::PARTIAL_SELF != 0
}

/// Corrects the rows that are estimates.
pub fn correct(rows: &mut [(&mut Statistics, Found)], clock: Clock) {
    let excesses = Vec::from_iter(rows.iter().map(|(row, found)| Excess::of(row, found.total)));
    let usual = usual_bias(excesses.iter().flatten());
    for ((row, found), excess) in rows.iter_mut().zip(excesses) {
        if let Some(excess) = excess {
            let bias = excess.bias(usual).clamp(0.0, MOST_BIAS_NS);
            // The total of a recursion is that of its outermost calls, which are few and long.
            let total = is_recursive(row).then_some(row.outermost);
            add_time(row, -bias * row.histogram.count() as f64, clock);
            row.outermost = total.unwrap_or(row.outermost);
            row.histogram = row.histogram.lowered(bias as u64);
        }
        correct_self_time(row, found.own, clock);
    }
}

fn is_recursive(row: &Statistics) -> bool {
    row.outermost < row.sums[Clock::Run as usize] / 10 * 9
}

/// How much longer the sampled calls of a short function with callees are than the timer says.
#[derive(Clone, Copy)]
struct Excess {
    mean_ns: f64,
    ns: f64,
    variance: f64,
    /// Whether the timer sees all of the calls' time, and sees it once for each call.
    is_comparable: bool,
}

impl Excess {
    fn of(row: &Statistics, ticks: Ticks) -> Option<Self> {
        let (calls, flags) = (row.histogram.count() as f64, row.sampling.flags);
        let mean_ns = row.sums[Clock::Run as usize] as f64 / calls;
        let is_sampled = row.sampling.others > row.timed() && flags & Record::PARTIAL_SELF != 0;
        let ns = mean_ns - ticks.ns / calls;
        let variance = (ticks.variance + row.sampling_variance()) / calls.powi(2);
        let is_comparable = flags & Record::TAIL_CALLED == 0
            && !is_recursive(row)
            && ns < MOST_BIAS_NS + DOUBTED_DEVIATIONS * variance.sqrt();
        let excess = Self { mean_ns, ns, variance, is_comparable };
        // Ticks also fall in a call that began before the trace or has not ended, and is in no record.
        let has_other_ticks = ns < -BIAS_SPREAD_NS - DOUBTED_DEVIATIONS * variance.sqrt();
        (is_sampled && mean_ns < LONGEST_BIASED_MEAN_NS && !has_other_ticks).then_some(excess)
    }

    /// What timing has added to each call, if it adds `usual` to those of the other functions.
    fn bias(self, usual: f64) -> f64 {
        let expected = usual.min(self.mean_ns * MOST_BORROWED_SHARE);
        if !self.is_comparable {
            // What the timer has seen is still a lower bound.
            return expected.min(self.ns + DOUBTED_DEVIATIONS * self.variance.sqrt());
        }
        let spread = BIAS_SPREAD_NS.powi(2);
        expected + (self.ns - expected) * spread / (spread + self.variance)
    }
}

/// The mean bias of the functions that show theirs. With little to go by, it stays near 0.
fn usual_bias<'a>(excesses: impl Iterator<Item = &'a Excess>) -> f64 {
    let (mut sum, mut weights) = (0.0, (MOST_BIAS_NS / 2.0).powi(-2));
    for excess in excesses.filter(|excess| excess.is_comparable) {
        let weight = (excess.variance + BIAS_SPREAD_NS.powi(2)).recip();
        (sum, weights) = (sum + weight * excess.ns, weights + weight);
    }
    sum / weights
}

fn add_time(row: &mut Statistics, ns: f64, clock: Clock) {
    let outermost_share = row.outermost as f64 / row.sums[clock as usize].max(1) as f64;
    row.sums.iter_mut().for_each(|sum| *sum = sum.saturating_add_signed(ns as i64));
    row.outermost = row.outermost.saturating_add_signed((ns * outermost_share) as i64);
}

fn correct_self_time(row: &mut Statistics, ticks: Ticks, clock: Clock) {
    // The timer sees no waits. The measured time of the longer calls has them, and is believed as far
    // as the choice of samples cannot explain it.
    let sampling_variance = row.sampling_variance();
    let firm = row.sampling.firm_self_ns as f64 - DOUBTED_DEVIATIONS * sampling_variance.sqrt();
    let by_timer = ticks.ns.max(firm);
    if row.sampling.flags & (Record::PARTIAL_SELF | Record::INLINE) != 0 {
        row.sums[2] = (by_timer as u64).min(row.sums[1]);
        return;
    }
    // With no untimed callees, the self time has been measured too, and the other times follow it.
    let difference = by_timer - row.sums[2] as f64;
    // The samples may have met none of a few longer calls, whose time the timer then finds. An excess
    // that is too large for that is the time of a call that is in no record.
    let weight = row.histogram.count() as f64 / row.timed().max(1) as f64;
    let unmet = difference - DOUBTED_DEVIATIONS * ticks.variance.sqrt();
    let is_plausible = (0.0..MOST_UNMET_SAMPLES * weight * SHORT_NS as f64).contains(&unmet);
    let unmet = if is_plausible { unmet } else { 0.0 };
    let timing = row.histogram.count() as f64 * TIMING_ERROR_NS;
    let variance = timing.powi(2) + sampling_variance + unmet.powi(2);
    add_time(row, difference * variance / (variance + ticks.variance), clock);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Edge;

    const CALLS: f64 = 1e7;

    /// A row of ten million calls, whose samples take these times in turn.
    fn sampled(times: &[u64], flags: u32) -> Statistics {
        let (mut row, flags) = (Statistics::default(), flags | Record::standing_for(9999));
        for ns in times.iter().cycle().take(1000) {
            let record =
                Record { values: [*ns; 3], flags: flags | Record::OUTERMOST, ..Record::default() };
            row.merge(&Statistics::of(&record, Clock::Wall, Edge::Lower));
        }
        row
    }

    /// The ticks of a timer of 3 kHz, for so much time in each call.
    fn ticks(mean_ns: f64) -> Found {
        let ticks = Ticks { ns: mean_ns * CALLS, variance: mean_ns * CALLS * 333_000.0 };
        Found { own: ticks, total: ticks }
    }

    #[track_caller]
    fn assert_means<const N: usize>(mut rows: [(Statistics, Found); N], expected: [f64; N]) {
        correct(&mut rows.each_mut().map(|(row, found)| (row, *found)), Clock::Wall);
        for ((row, _), expected) in rows.iter().zip(expected) {
            let mean = row.outermost as f64 / CALLS;
            assert!((mean / expected - 1.0).abs() < 0.1, "{mean} is not {expected}");
            assert_eq!(row.histogram.count(), CALLS as u64);
        }
    }

    #[test]
    fn a_function_that_makes_a_tail_call_loses_the_bias_that_the_others_show() {
        let rows = [
            (sampled(&[90], Record::PARTIAL_SELF), ticks(50.0)),
            (sampled(&[140], Record::PARTIAL_SELF), ticks(100.0)),
            (sampled(&[160], Record::PARTIAL_SELF | Record::TAIL_CALLED), ticks(10.0)),
        ];
        assert_means(rows, [50.0, 100.0, 120.0]);
    }

    #[test]
    fn the_total_of_a_recursion_stays_as_it_was_measured() {
        let mut recursive = sampled(&[200], Record::PARTIAL_SELF);
        recursive.outermost /= 10;
        let other = (sampled(&[90], Record::PARTIAL_SELF), ticks(50.0));
        assert_means([(recursive, ticks(20.0)), other], [20.0, 50.0]);
    }

    #[test]
    fn a_wait_that_the_timer_cannot_see_is_no_bias() {
        assert_means([(sampled(&[900], Record::PARTIAL_SELF), ticks(100.0))], [900.0]);
    }

    #[test]
    fn a_call_that_is_still_running_adds_nothing_to_those_that_have_ended() {
        let rows = [
            (sampled(&[50], Record::PARTIAL_SELF), ticks(500.0)),
            (sampled(&[50], Record::PARTIAL_SELF | Record::TAIL_CALLED), ticks(500.0)),
            (sampled(&[90], Record::PARTIAL_SELF), ticks(50.0)),
        ];
        assert_means(rows, [50.0; 3]);
    }

    #[test]
    fn the_timer_outweighs_too_many_or_too_few_samples_of_a_rare_longer_call() {
        let mut times = [10; 500];
        times[0] = 100_000;
        assert_means(
            [(sampled(&times, 0), ticks(110.0)), (sampled(&[10], 0), ticks(110.0))],
            [110.0; 2],
        );
    }
}
