//! Where the suspended coroutines of one VM spend their time.
//!
//! Timing each yield would cost the VM a walk for every switch. So this looks from outside at random
//! moments, and charges what it sees for the time since the look before. The VM does no work for it,
//! and a coroutine that yielded before the attach is seen like any other.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::model::Stack;
use crate::model::units::{duration, percent};
use crate::os::{ReadError, own_cpu_time, random_fraction};
use crate::runtime::{Look, Runtime};

/// The pause after a look is at least this many times the CPU time of a look at each VM.
const PAUSE_PER_LOOK: u32 = 4;
/// Fewer looks than this get a note, if they were too slow to be taken at the rate asked for.
const FEW_LOOKS: u64 = 200;

pub struct Suspended {
    pid: i32,
    look: Look,
    period: Duration,
    began: Instant,
    /// The time up to this moment has been charged.
    charged_until: Instant,
    pub next_look: Instant,
    looks: u64,
    /// The time whose looks failed, and why the last of those did.
    missed: Option<(Duration, ReadError)>,
}

impl Suspended {
    pub fn new(runtime: &Rc<dyn Runtime>, period: Duration) -> Self {
        let now = Instant::now();
        Self {
            pid: runtime.pid(),
            look: runtime.clone().suspended_coroutines(),
            period,
            began: now,
            charged_until: now,
            next_look: now + period.mul_f64(random_fraction()),
            looks: 0,
            missed: None,
        }
    }

    /// Looks if that is due. `vms` is how many VMs share the tracer's time.
    pub fn tick(&mut self, vms: u32, times: &mut Vec<(Stack, u64)>) {
        let now = Instant::now();
        if now >= self.next_look {
            let used = own_cpu_time();
            self.charge(now, times);
            // Looks at a fixed period would fall into step with a program's timers.
            let pause = self.period.max((own_cpu_time() - used) * PAUSE_PER_LOOK * vms);
            self.next_look = Instant::now() + pause.mul_f64(0.5 + random_fraction());
        }
    }

    fn charge(&mut self, now: Instant, times: &mut Vec<(Stack, u64)>) {
        let elapsed = now - std::mem::replace(&mut self.charged_until, now);
        match (self.look)() {
            Ok(seen) => {
                self.looks += 1;
                // A coroutine that has not started has no stack to be charged to.
                let started = seen.into_iter().filter(|(stack, _)| !stack.is_empty());
                let ns = |coroutines: f64| (elapsed.as_nanos() as f64 * coroutines) as u64;
                times.extend(started.map(|(stack, coroutines)| (stack, ns(coroutines))));
            }
            Err(ReadError::Gone) => {}
            Err(error) => {
                self.missed =
                    Some((self.missed.map_or(elapsed, |(time, _)| time + elapsed), error));
            }
        }
    }

    /// Charges the time up to `end`, and says if the looks were too few to be trusted.
    pub fn finish(mut self, end: Instant, times: &mut Vec<(Stack, u64)>) -> Option<String> {
        self.charge(end, times);
        let (Self { pid, looks, .. }, length) = (&self, end - self.began);
        if let Some((time, error)) = self.missed.filter(|(time, _)| *time > length / 10) {
            return Some(format!(
                "The suspended coroutines of pid {pid} are missing for {} of the time, as {error}.",
                percent(time.as_nanos() as u64, length.as_nanos() as u64)
            ));
        }
        let wanted = length.div_duration_f64(self.period) as u64;
        (*looks < FEW_LOOKS && *looks < wanted / 4).then(|| {
            format!(
                "The suspended coroutines of pid {pid} are slow to find, and were looked at only \
                 every {}. Trace for longer to make their shares exact.",
                duration(length.as_nanos() as u64 / (*looks).max(1))
            )
        })
    }
}
