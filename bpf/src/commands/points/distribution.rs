//! The report of `log --hist`: one histogram of any finite numbers, put together from the kernel's
//! histogram of each [`Scale`].

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use vmtrace_provider::points::{Outcome, Scale, Tally};

use crate::model::Statistics;
use crate::render::{self, count, table};

/// The numbers from `low` to `high`, without the end that is farther from 0. Zero has its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
struct Bucket {
    low: f64,
    high: f64,
    count: u64,
    /// Whether every number in the bucket is whole.
    #[serde(skip)]
    is_whole: bool,
}

#[derive(Serialize)]
pub struct Distribution {
    pub count: u64,
    sum: f64,
    /// The mean, the percentiles and the maximum are null if there are no values.
    mean: Option<f64>,
    p50: Option<f64>,
    p90: Option<f64>,
    p99: Option<f64>,
    max: Option<f64>,
    buckets: Vec<Bucket>,
}

impl Bucket {
    /// A number within 6.25% of every one in the bucket. It is exact if only one whole number fits.
    fn typical(&self) -> f64 {
        let (near, far) =
            if self.high < 0.0 { (self.high, self.low) } else { (self.low, self.high) };
        match (self.is_whole, self.high - self.low <= 1.0) {
            (true, true) => near.abs().ceil().copysign(near),
            (true, false) => near.midpoint(far).round(),
            (false, _) => near.midpoint(far),
        }
    }

    /// The powers of two around the bucket.
    fn octave(&self) -> (f64, f64) {
        const EXPONENT: u64 = 0x7ff << 52;
        let near = f64::from_bits(self.low.abs().min(self.high.abs()).to_bits() & EXPONENT);
        if self.low < 0.0 { (-2.0 * near, -near) } else { (near, 2.0 * near) }
    }
}

impl Distribution {
    pub fn new(tallies: &BTreeMap<(i32, Tally), Statistics>) -> Self {
        let (mut buckets, mut sum, mut largest) = (Vec::new(), 0.0, None::<f64>);
        for ((_, tally), Statistics { sums, histogram, .. }) in tallies {
            let Outcome::Measured(scale) = tally.outcome else { continue };
            sum += scale.join(sums[1] as f64 * f64::from(1 << Scale::LOW_BITS) + sums[2] as f64);
            if !scale.is_negative {
                let most = scale.join(histogram.max() as f64);
                largest = Some(largest.map_or(most, |other| other.max(most)));
            }
            buckets.extend(histogram.buckets().map(|bucket| {
                let ends =
                    if bucket.low_ns == 0 { [0; 2] } else { [bucket.low_ns, bucket.high_ns] };
                let [near, far] = ends.map(|end| scale.join(end as f64).clamp(f64::MIN, f64::MAX));
                Bucket {
                    low: near.min(far),
                    high: near.max(far),
                    count: bucket.count,
                    is_whole: scale.is_whole,
                }
            }));
        }
        buckets.sort_by(|left, right| left.low.total_cmp(&right.low));
        buckets.dedup_by(|later, kept| {
            let is_same = later.low == kept.low;
            if is_same {
                kept.count = kept.count.saturating_add(later.count);
                kept.is_whole &= later.is_whole;
            }
            is_same
        });

        let count = buckets.iter().fold(0, |sum: u64, bucket| sum.saturating_add(bucket.count));
        let max = largest.or(buckets.last().map(Bucket::typical));
        let percentile = |percent: u128| {
            let (rank, mut seen) = ((u128::from(count) * percent).div_ceil(100), 0);
            let bucket = buckets.iter().find(|bucket| {
                seen += u128::from(bucket.count);
                seen >= rank
            });
            Some(bucket?.typical().min(max?))
        };
        let [p50, p90, p99] = [50, 90, 99].map(percentile);
        Self {
            count,
            sum,
            mean: (count > 0).then(|| sum / count as f64),
            p50,
            p90,
            p99,
            max,
            buckets,
        }
    }

    /// Writes the figures, and a bar for each power of two that has values.
    pub fn write(&self, output: &mut dyn Write) -> io::Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let figures = [Some(self.sum), self.mean, self.p50, self.p90, self.p99, self.max];
        let row = (count(self.count), figures.into_iter().flatten().map(short).collect());
        writeln!(output)?;
        table(output, &["VALUES", "SUM", "MEAN", "P50", "P90", "P99", "MAX"], [row].into_iter())?;
        writeln!(output)?;
        let octaves = self.buckets.chunk_by(|left, right| left.octave() == right.octave());
        let bars = octaves.map(|buckets| {
            let (low, high) = buckets[0].octave();
            let count = buckets.iter().fold(0, |sum: u64, bucket| sum.saturating_add(bucket.count));
            (short(low), short(high), count)
        });
        render::bars(output, &bars.collect::<Vec<_>>())
    }
}

/// Formats a number in at most 10 columns, and usually 7.
fn short(number: f64) -> String {
    let decimals = match number.abs() {
        0.0 => return "0".into(),
        ..0.001 | 1e7.. => return format!("{number:.2e}"),
        ..1.0 => 5,
        ..100.0 => 3,
        _ => 1,
    };
    format!("{number:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(numbers: &[f64]) -> Distribution {
        let mut tallies = BTreeMap::<_, Statistics>::new();
        for &number in numbers {
            let (scale, sums) = Scale::split(number);
            let mut one = Statistics { sums, ..Statistics::default() };
            one.histogram.add(sums[0]);
            let tally = Tally { point: 0, outcome: Outcome::Measured(scale) };
            tallies.entry((1, tally)).or_default().merge(&one);
        }
        Distribution::new(&tallies)
    }

    #[test]
    fn small_whole_numbers_are_exact() {
        for number in (-15..=15).map(f64::from) {
            let Distribution { sum, p50, max, .. } = of(&[number]);
            assert_eq!((sum, p50, max), (number, Some(number), Some(number)));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn the_median_is_near_the_true_one(parts in prop::collection::vec((-9.0..9.0f64, -30..30), 1..40)) {
            let mut numbers: Vec<_> = parts.iter().map(|(digits, power)| digits * 10f64.powi(*power)).collect();
            numbers.sort_by(f64::total_cmp);
            let (distribution, median) = (of(&numbers), numbers[(numbers.len() - 1) / 2]);
            prop_assert_eq!(distribution.count, numbers.len() as u64);
            prop_assert!((distribution.p50.unwrap() - median).abs() <= median.abs() * 0.07);
        }
    }
}
