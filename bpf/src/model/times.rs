//! Where the time of processes and workers went.

use vmtrace_provider::layout::ProcessState;

use super::{Identity, Sample, Stack};

/// What has been observed since it was last taken.
#[derive(Default)]
pub struct Observations {
    pub samples: Vec<Sample>,
    /// Each process appears once, when it ends or its VM is detached.
    pub processes: Vec<ProcessTimes>,
    pub workers: Vec<WorkerTimes>,
    /// The time that coroutines spent suspended in each stack.
    pub suspended: Vec<(Stack, u64)>,
}

/// The totals of a trace, which are known once every VM is detached.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The time from the first attach to the last detach.
    pub duration_ns: u64,
    /// The CPU time of the VMs by the kernel's own count, to compare the samples with.
    pub cpu_ns: u64,
    /// The part of that time that was spent walking stacks.
    pub kernel_ns: u64,
    pub notes: Vec<String>,
}

/// How one process spent the traced part of its life.
#[derive(Clone, Debug)]
pub struct ProcessTimes {
    pub vm: u32,
    pub process: u64,
    pub identity: Identity,
    /// The time from its birth or the attach to its end or the detach, measured apart from `states`.
    pub alive_ns: u64,
    /// The time in each [`ProcessState`].
    pub states: [u64; 7],
    /// Whether a host runs it, so that `Sleep` stands for the time outside it.
    pub is_hosted: bool,
    /// Where it waited. The waits add up to the states in which it was on no worker.
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug)]
pub struct Wait {
    pub state: ProcessState,
    pub stack: Stack,
    pub ns: u64,
}

/// How one worker spent the traced part of its life.
#[derive(Clone, Debug)]
pub struct WorkerTimes {
    pub vm: u32,
    pub worker: u64,
    pub thread: u32,
    /// The time in each [`WorkerState`](vmtrace_provider::layout::WorkerState).
    pub states: [u64; 3],
}

/// Divides `total` in proportion to `weights`. The parts add up to it, unless every weight is 0.
pub fn share(total: u64, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = u64> {
    let (mut left, mut weight_left) =
        (u128::from(total), weights.clone().map(u128::from).sum::<u128>());
    weights.map(u128::from).map(move |weight| {
        let part = (left * weight).checked_div(weight_left).unwrap_or(0);
        (left, weight_left) = (left - part, weight_left - weight);
        part as u64
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn shares_lose_nothing(total: u64, weights in prop::collection::vec(1..u64::MAX, 1..20)) {
            prop_assert_eq!(share(total, weights.iter().copied()).sum::<u64>(), total);
        }
    }
}
