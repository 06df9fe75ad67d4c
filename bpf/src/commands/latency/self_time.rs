//! The self time of functions whose calls, or whose callees' calls, were not all timed.
//!
//! The VM cannot measure it: an untimed callee's time stays in its caller's, and the error in timing
//! a tiny call is as large as the call. So a timer finds the innermost function, as in a profile.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use vmtrace_provider::layout::{Record, RecordKind};

use crate::collect::sampler::{Sampler, Settings};
use crate::kernel::timer;
use crate::model::{Aggregates, Clock, Key, Location, Statistics, View};
use crate::runtime::Runtime;

/// A short trace needs a fast timer for enough ticks, and a long one should cost little.
const FAST_PERIOD: Duration = Duration::from_micros(337);
const SLOW_PERIOD: Duration = Duration::from_micros(2003);
/// Where interrupts are costly, the fast timer's period is at least so many times what one takes.
const PERIOD_IN_INTERRUPTS: u32 = 75;
const FAST_FOR: Duration = Duration::from_secs(1);
/// A tick costs this many times its interrupt, as it also leaves the caches and predictors cold.
const COST_IN_INTERRUPTS: f64 = 2.5;
/// The sampler starts afresh when it has met so many functions.
const MOST_FUNCTIONS: u32 = 16_384;
/// The error in the mean of a function's timed calls.
const TIMING_ERROR_NS: f64 = 5.0;

pub struct SelfTimer {
    sampler: Sampler,
    /// Each VM by its number, for as long as the sampler may have ticks of it.
    vms: HashMap<u32, Timed>,
    slow_down_at: Option<Instant>,
    ticks: HashMap<Key, Ticks>,
    /// The time of all the ticks in this period.
    cpu_ns: u64,
    /// What those ticks have cost the VMs.
    cost_ns: u64,
    /// How much of the time of the sampler's walks has been added to that.
    walks_ns: u64,
    interrupt: Duration,
}

struct Timed {
    pid: i32,
    /// It is gone once the VM is detached.
    runtime: Option<Rc<dyn Runtime>>,
    /// The last reading of the time that its threads have run, and have waited for a CPU.
    times: [u64; 2],
    /// How much longer its running took than its CPU time, between the last two readings.
    stretch: f64,
}

impl Timed {
    fn read_stretch(&mut self) {
        let Some(runtime) = &self.runtime else { return };
        let now = runtime.process().run_and_wait_ns();
        let then = std::mem::replace(&mut self.times, now);
        let [ran, waited] = [0, 1].map(|which| now[which].saturating_sub(then[which]));
        if ran > 0 {
            self.stretch = 1.0 + waited as f64 / ran as f64;
        }
    }
}

/// The time that the timer has found in one function, and its variance.
#[derive(Clone, Copy, Default)]
struct Ticks {
    ns: f64,
    variance: f64,
}

impl SelfTimer {
    pub fn new() -> Result<Self> {
        let settings = Settings {
            period: FAST_PERIOD,
            cpu_depth: 1,
            wait_depth: None,
            by_process: false,
            view: View::FUNCTIONS,
            most_stacks: MOST_FUNCTIONS,
        };
        let mut sampler = Sampler::new(settings)?;
        let interrupt = timer::interrupt_cost(FAST_PERIOD);
        sampler.set_period((interrupt * PERIOD_IN_INTERRUPTS).clamp(FAST_PERIOD, SLOW_PERIOD))?;
        Ok(Self {
            sampler,
            vms: HashMap::new(),
            slow_down_at: None,
            ticks: HashMap::new(),
            cpu_ns: 0,
            cost_ns: 0,
            walks_ns: 0,
            interrupt,
        })
    }

    pub fn attach(&mut self, vm: Rc<dyn Runtime>, is_starting: bool) -> Result<()> {
        self.slow_down_at.get_or_insert_with(|| Instant::now() + FAST_FOR);
        self.sampler.attach(&*vm)?;
        let times = if is_starting { [0; 2] } else { vm.process().run_and_wait_ns() };
        self.vms
            .insert(vm.number(), Timed { pid: vm.pid(), runtime: Some(vm), times, stretch: 1.0 });
        Ok(())
    }

    pub fn detach(&mut self, vm: &dyn Runtime) -> Result<()> {
        if let Some(timed) = self.vms.get_mut(&vm.number()) {
            timed.read_stretch();
            timed.runtime = None;
        }
        self.sampler.detach(vm.number(), Vec::new(), Instant::now()..Instant::now())
    }

    /// Call it every few milliseconds.
    pub fn tick(&mut self) -> Result<()> {
        self.sampler.receive()?;
        self.take_samples();
        let period = self.sampler.settings.period;
        if period < SLOW_PERIOD && self.slow_down_at.is_some_and(|due| Instant::now() >= due) {
            self.sampler.set_period(SLOW_PERIOD)?;
            self.take_samples_of(period);
        }
        // A trace that meets new code for ever must still name it.
        if self.sampler.is_full() {
            self.collect()?;
            (self.sampler, self.walks_ns) = (Sampler::new(self.sampler.settings)?, 0);
            let running = self.vms.values().filter_map(|vm| vm.runtime.as_deref());
            running.for_each(|vm| _ = self.sampler.attach(vm));
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<()> {
        self.sampler.collect()?;
        self.take_samples();
        let walks_ns = self.sampler.kernel_ns()?;
        self.cost_ns += walks_ns - std::mem::replace(&mut self.walks_ns, walks_ns);
        Ok(())
    }

    fn take_samples(&mut self) {
        self.take_samples_of(self.sampler.settings.period);
    }

    fn take_samples_of(&mut self, period: Duration) {
        for sample in self.sampler.samples.drain(..) {
            self.cpu_ns += sample.ns;
            let share = COST_IN_INTERRUPTS * self.interrupt.div_duration_f64(period);
            self.cost_ns += (sample.ns as f64 * share) as u64;
            if let (
                Location::Lua | Location::Native,
                Some(frame),
                Some(&Timed { pid: os_pid, .. }),
            ) = (sample.location, sample.stack.last(), self.vms.get(&sample.vm))
            {
                let (kind, identity) = (RecordKind::Call as u32, frame.function.clone());
                let ticks = self.ticks.entry(Key::new(os_pid, kind, identity)).or_default();
                ticks.ns += sample.ns as f64;
                ticks.variance += sample.ns as f64 * period.as_nanos() as f64;
            }
        }
    }

    /// Corrects the rows of one period, and adds the timer's own cost to their overhead.
    pub fn correct(&mut self, aggregates: &mut Aggregates, clock: Clock) -> Result<()> {
        self.collect()?;
        // A measured time includes the waits for a CPU, so the timer's time is stretched to match.
        self.vms.values_mut().for_each(Timed::read_stretch);
        let stretches: HashMap<_, _> = self.vms.values().map(|vm| (vm.pid, vm.stretch)).collect();
        self.vms.retain(|_, vm| vm.runtime.is_some());
        let (ticks, cpu_ns) = (std::mem::take(&mut self.ticks), std::mem::take(&mut self.cpu_ns));
        let own_cost_ns = std::mem::take(&mut self.cost_ns);
        aggregates.overhead_ns = aggregates.overhead_ns.saturating_add(own_cost_ns);

        // The ticks that fell in tracing are taken to be spread evenly.
        let net = (1.0 - aggregates.overhead_ns as f64 / cpu_ns.max(1) as f64).max(0.5);
        let one_tick = (self.sampler.settings.period.as_nanos() as f64).powi(2);
        for (key, row) in aggregates.rows.iter_mut().filter(|(_, row)| is_estimate(row)) {
            let Ticks { ns, variance } = ticks.get(key).copied().unwrap_or_default();
            let stretch = stretches.get(&key.os_pid).copied().unwrap_or(1.0);
            correct_row(
                row,
                Ticks { ns: ns * net * stretch, variance: variance + one_tick },
                clock,
            );
        }
        Ok(())
    }
}

/// Whether a row's self time cannot be had from its records alone.
pub fn is_estimate(row: &Statistics) -> bool {
    row.sampling.others > 0 || row.sampling.flags & Record::PARTIAL_SELF != 0
}

fn correct_row(row: &mut Statistics, ticks: Ticks, clock: Clock) {
    // The timer sees no wait, but a wait is long enough to be measured well.
    let by_timer = ticks.ns.max(row.sampling.firm_self_ns as f64);
    if row.sampling.flags & (Record::PARTIAL_SELF | Record::INLINE) != 0 {
        row.sums[2] = (by_timer as u64).min(row.sums[1]);
        return;
    }
    // There are two estimates, and each counts for as much as it is precise.
    let variance = (row.histogram.count() as f64 * TIMING_ERROR_NS).powi(2);
    let change = (by_timer - row.sums[2] as f64) * variance / (variance + ticks.variance);
    let outermost_share = row.outermost as f64 / row.sums[clock as usize].max(1) as f64;
    row.sums.iter_mut().for_each(|sum| *sum = sum.saturating_add_signed(change as i64));
    row.outermost = row.outermost.saturating_add_signed((change * outermost_share) as i64);
}
