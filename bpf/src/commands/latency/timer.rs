//! A timer that finds the innermost functions, as in a profile, for the [estimates](super::estimates).
//!
//! The VM cannot measure the self time of a function whose callees were not all timed: an untimed
//! callee's time stays in its caller's, and the error in timing a tiny call is as large as the call.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use vmtrace_provider::layout::RecordKind;

use super::estimates::{self, Found, Ticks, is_estimate};
use crate::collect::sampler::{Sampler, Settings};
use crate::kernel::timer;
use crate::model::{Aggregates, Clock, Key, Location, View};
use crate::runtime::Runtime;

/// A short trace needs a fast timer for enough ticks, and a long one should cost little.
const FAST_PERIOD: Duration = Duration::from_micros(337);
const SLOW_PERIOD: Duration = Duration::from_micros(2003);
/// Where interrupts are costly, the fast timer's period is at least so many times what one takes.
const PERIOD_IN_INTERRUPTS: u32 = 75;
const FAST_FOR: Duration = Duration::from_secs(1);
/// A tick costs this many times its interrupt, as it also leaves the caches and predictors cold.
const COST_IN_INTERRUPTS: f64 = 2.5;
/// How many frames a tick is counted for. The callees of a short function seldom go deeper.
const DEPTH: u32 = 6;
/// The sampler starts afresh when it has met so many stacks.
const MOST_STACKS: u32 = 16_384;

pub struct Timer {
    sampler: Sampler,
    /// Each VM by its number, for as long as the sampler may have ticks of it.
    vms: HashMap<u32, Timed>,
    slow_down_at: Option<Instant>,
    ticks: HashMap<Key, Found>,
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

impl Timer {
    pub fn new() -> Result<Self> {
        let settings = Settings {
            period: FAST_PERIOD,
            cpu_depth: DEPTH,
            wait_depth: None,
            by_process: false,
            view: View::FUNCTIONS,
            most_stacks: MOST_STACKS,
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
            let Some(&Timed { pid, .. }) = self.vms.get(&sample.vm) else { continue };
            let add = |ticks: &mut Ticks| {
                ticks.ns += sample.ns as f64;
                ticks.variance += sample.ns as f64 * period.as_nanos() as f64;
            };
            for (index, frame) in sample.stack.iter().enumerate() {
                let inner = &sample.stack[index + 1..];
                if inner.iter().any(|other| other.function == frame.function) {
                    continue;
                }
                let key = Key::new(pid, RecordKind::Call as u32, frame.function.clone());
                let found = self.ticks.entry(key).or_default();
                add(&mut found.total);
                if inner.is_empty() && matches!(sample.location, Location::Lua | Location::Native) {
                    add(&mut found.own);
                }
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
        let rows = aggregates.rows.iter_mut().filter(|(_, row)| is_estimate(row));
        let rows = rows.map(|(key, row)| {
            let Found { own, total } = ticks.get(key).copied().unwrap_or_default();
            let scale = net * stretches.get(&key.os_pid).copied().unwrap_or(1.0);
            let scaled = |it: Ticks| Ticks { ns: it.ns * scale, variance: it.variance + one_tick };
            (row, Found { own: scaled(own), total: scaled(total) })
        });
        estimates::correct(&mut Vec::from_iter(rows), clock);
        Ok(())
    }
}
