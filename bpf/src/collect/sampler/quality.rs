//! Says when samples are too few, or too many of them have no name, for a profile to be trusted.

use std::time::Duration;

use crate::kernel::timer;
use crate::model::units::{count, percent};
use crate::model::{Activity, Identity, Location, Sample};

/// A fault gets a note if it affects more than one part in this many of the time.
const NOTABLE_PART: u64 = 10;
/// Fewer samples than this say nothing about their own quality.
const FEWEST_SAMPLES: u32 = 20;

/// Totals of the time that was sampled on a CPU.
#[derive(Default)]
pub struct Quality {
    sampled_ns: u64,
    unreadable_ns: u64,
    other_thread_ns: u64,
}

impl Quality {
    pub fn add(&mut self, samples: &[Sample]) {
        let unreadable = ["[unreadable]", "[unknown]", "<unknown>"].map(Identity::named);
        for sample in samples.iter().filter(|sample| sample.activity == Activity::Cpu) {
            self.sampled_ns += sample.ns;
            if sample.location == Location::OtherThread {
                self.other_thread_ns += sample.ns;
            } else if sample.stack.iter().any(|frame| unreadable.contains(&frame.function)) {
                self.unreadable_ns += sample.ns;
            }
        }
    }

    /// `cpu_ns` is the CPU time that the samples should add up to.
    pub fn notes(&self, period: Duration, cpu_ns: u64) -> Vec<String> {
        let Self { sampled_ns, unreadable_ns, other_thread_ns } = *self;
        let fewest_ns = (period * FEWEST_SAMPLES).as_nanos() as u64;
        let is_notable = |part: u64, whole: u64| whole >= fewest_ns && part > whole / NOTABLE_PART;
        let mut notes = Vec::new();
        if is_notable(cpu_ns.saturating_sub(sampled_ns), cpu_ns)
            && let Some(limit) = timer::throttling_limit(period)
        {
            notes.push(format!(
                "The kernel throttled sampling, so the samples cover only {} of the CPU time: \
                 kernel.perf_event_max_sample_rate is {}. Raise that, or sample less often.",
                percent(sampled_ns, cpu_ns),
                count(limit.into())
            ));
        }
        if is_notable(unreadable_ns, sampled_ns) {
            notes.push(format!(
                "{} of the samples have frames that could not be read, as the VM's memory was paged \
                 out or is corrupt. A page is readable again soon after it is missed, so trace for \
                 longer.",
                percent(unreadable_ns, sampled_ns)
            ));
        }
        if is_notable(other_thread_ns, sampled_ns) {
            notes.push(format!(
                "{} of the samples are in threads that ran no Lua process; `profile --native` can name \
                 their functions.",
                percent(other_thread_ns, sampled_ns)
            ));
        }
        notes
    }
}
