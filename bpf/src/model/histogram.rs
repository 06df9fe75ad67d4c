//! Log-linear histograms: eight buckets for each power of two.
//!
//! A bucket is at most an eighth as wide as its lower bound, so its midpoint is within 6.25% of
//! every value in it. The last bucket starts at about four and a half hours, and has no end.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::wire::aggregate::BUCKETS;

/// The values from `low_ns` up to, but not including, `high_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bucket {
    pub low_ns: u64,
    pub high_ns: u64,
    pub count: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    counts: BTreeMap<u16, u64>,
    max: u64,
}

pub fn bucket_of(value: u64) -> u16 {
    let shift = u64::from((value >> 3).checked_ilog2().unwrap_or(0));
    (shift * 8 + (value >> shift)).min(BUCKETS as u64 - 1) as u16
}

fn lower_bound(bucket: u16) -> u64 {
    let shift = (bucket / 8).saturating_sub(1);
    u64::from(bucket - shift * 8) << shift
}

impl Histogram {
    /// Makes a histogram from the counts in a BPF map.
    pub fn from_counts(counts: &[u64; BUCKETS], max: u64) -> Self {
        Self { counts: (0..).zip(*counts).filter(|(_, count)| *count != 0).collect(), max }
    }

    #[cfg(test)]
    pub fn add(&mut self, value: u64) {
        self.add_many(value, 1);
    }

    pub fn add_many(&mut self, value: u64, count: u64) {
        *self.counts.entry(bucket_of(value)).or_default() += count;
        self.max = self.max.max(value);
    }

    /// Takes out values that are in it. The maximum stays.
    pub fn remove(&mut self, other: &Self) {
        for (bucket, count) in &mut self.counts {
            *count = count.saturating_sub(other.counts.get(bucket).copied().unwrap_or(0));
        }
        self.counts.retain(|_, count| *count != 0);
    }

    /// The buckets that end at or before `bound`.
    pub fn below(&self, bound: u64) -> Self {
        let counts = self.counts.range(..bucket_of(bound)).map(|(bucket, count)| (*bucket, *count));
        self.with_counts(counts.collect())
    }

    /// A histogram of the same shape with `count` values. It is empty if this one is.
    pub fn resized(&self, count: u64) -> Self {
        let (whole, mut seen, mut given) = (u128::from(self.count()), 0, 0);
        let counts = self.counts.iter().filter_map(|(bucket, more)| {
            seen += u128::from(*more);
            let due = (seen * u128::from(count) + whole / 2).checked_div(whole)? as u64;
            let share = due - std::mem::replace(&mut given, due);
            (share > 0).then_some((*bucket, share))
        });
        self.with_counts(counts.collect())
    }

    /// The same values less `ns`, except that none loses more than half. The last bucket stays.
    pub fn lowered(&self, ns: u64) -> Self {
        let (mut counts, last) = (BTreeMap::new(), self.counts.keys().next_back());
        for (bucket, count) in &self.counts {
            let middle = lower_bound(*bucket).midpoint(lower_bound(bucket + 1));
            let lower =
                if Some(bucket) == last { *bucket } else { bucket_of(middle - ns.min(middle / 2)) };
            *counts.entry(lower).or_default() += count;
        }
        Self { counts, max: self.max }
    }

    /// A histogram of some of this one's buckets, whose maximum is in the last of them.
    fn with_counts(&self, counts: BTreeMap<u16, u64>) -> Self {
        let top = counts.keys().next_back().map_or(0, |last| lower_bound(last + 1) - 1);
        Self { counts, max: self.max.min(top) }
    }

    pub fn merge(&mut self, other: &Self) {
        for (bucket, count) in &other.counts {
            *self.counts.entry(*bucket).or_default() += count;
        }
        self.max = self.max.max(other.max);
    }

    pub fn count(&self) -> u64 {
        self.counts.values().sum()
    }

    pub fn max(&self) -> u64 {
        self.max
    }

    /// The buckets that are not empty, in order.
    pub fn buckets(&self) -> impl Iterator<Item = Bucket> {
        self.counts.iter().map(|(&bucket, &count)| {
            let high_ns = match usize::from(bucket) + 1 {
                BUCKETS => self.max.saturating_add(1),
                _ => lower_bound(bucket + 1),
            };
            Bucket { low_ns: lower_bound(bucket), high_ns, count }
        })
    }

    /// The smallest value that `percent` of the values do not exceed; 0 if there are none.
    pub fn percentile(&self, percent: u8) -> u64 {
        let rank = (u128::from(self.count()) * u128::from(percent)).div_ceil(100) as u64;
        if rank == self.count() {
            return self.max;
        }
        let mut seen = 0;
        let found = self.buckets().find(|bucket| {
            seen += bucket.count;
            seen >= rank
        });
        found.map_or(0, |bucket| bucket.low_ns.midpoint(bucket.high_ns).min(self.max))
    }

    /// One bucket for each power of two from the first value to the last, empty ones included.
    pub fn octaves(&self) -> Vec<Bucket> {
        let mut octaves: Vec<Bucket> = Vec::new();
        for bucket in self.buckets() {
            while octaves.last().is_none_or(|last| last.high_ns <= bucket.low_ns) {
                let first = bucket.low_ns.checked_ilog2().map_or(0, |power| 1 << power);
                let low_ns = octaves.last().map_or(first, |last| last.high_ns);
                octaves.push(Bucket { low_ns, high_ns: (low_ns * 2).max(1), count: 0 });
            }
            if let Some(last) = octaves.last_mut() {
                last.count += bucket.count;
            }
        }
        octaves
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn values() -> impl Strategy<Value = Vec<u64>> {
        prop::collection::vec(
            (any::<u64>(), 21..64).prop_map(|(bits, shift)| bits >> shift),
            1..200,
        )
    }

    fn histogram_of(values: &[u64]) -> Histogram {
        let mut histogram = Histogram::default();
        values.iter().for_each(|value| histogram.add(*value));
        histogram
    }

    #[test]
    fn the_last_bucket_takes_any_value() {
        let bucket = histogram_of(&[u64::MAX]).buckets().next().unwrap();
        assert_eq!(bucket, Bucket { low_ns: 15 << 40, high_ns: u64::MAX, count: 1 });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn percentiles_are_within_seven_percent(mut values in values(), percent in 1..=100u8) {
            let estimate = histogram_of(&values).percentile(percent);
            values.sort();
            let exact = values[(values.len() * usize::from(percent)).div_ceil(100) - 1];
            prop_assert!(estimate.abs_diff(exact) * 100 <= exact * 7, "{estimate} for {exact}");
        }

        #[test]
        fn each_bucket_counts_the_values_in_its_range(values in values()) {
            let histogram = histogram_of(&values);
            for buckets in [histogram.buckets().collect(), histogram.octaves()] {
                prop_assert_eq!(buckets.iter().map(|bucket| bucket.count).sum::<u64>(), values.len() as u64);
                for bucket in buckets {
                    let inside = values.iter().filter(|value| (bucket.low_ns..bucket.high_ns).contains(value));
                    prop_assert_eq!(inside.count() as u64, bucket.count);
                }
            }
        }
    }
}
