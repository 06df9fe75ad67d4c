//! Where all of a VM's time goes, for `profile` and `account`. It joins four sources:
//!
//! - A timer finds the stacks that are on a CPU.
//! - The kernel's scheduler gives the exact time that a thread spends off its CPU inside a process.
//! - A VM with probes times each state of each process, and [`States`] finds where those wait.
//! - [`Suspended`] looks at the coroutines that have yielded, if the view has those.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use super::sampler::{Quality, Sampler, Settings};
use super::states::States;
use super::suspended::Suspended;
use crate::model::units::count;
use crate::model::{Observations, Summary, ThreadStack};
use crate::runtime::Runtime;
use crate::runtime::provider::Lease;

struct Observed {
    runtime: Rc<dyn Runtime>,
    began: Instant,
    /// The VM's CPU time at the attach, and when it could last be read.
    cpu_ns: [Option<u64>; 2],
    /// The threads that were in a process at the attach, and may have been blocked already.
    first_stacks: Vec<ThreadStack>,
    suspended: Option<Suspended>,
}

impl Observed {
    fn read_cpu_time(&mut self) {
        self.cpu_ns[1] = self.cpu_ns[1].max(self.runtime.process().cpu_ns());
    }
}

pub struct Observer {
    /// Each VM by its number.
    vms: HashMap<u32, Observed>,
    sampler: Sampler,
    /// It is there if waits are counted.
    states: Option<States>,
    pending: Observations,
    quality: Quality,
    began: Option<Instant>,
    summary: Summary,
}

impl Observer {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self {
            vms: HashMap::new(),
            sampler: Sampler::new(settings)?,
            states: settings.wait_depth.map(States::new).transpose()?,
            pending: Observations::default(),
            quality: Quality::default(),
            began: None,
            summary: Summary::default(),
        })
    }

    pub fn attach(&mut self, runtime: &Rc<dyn Runtime>, is_starting: bool) -> Result<()> {
        let lease =
            self.states.as_ref().map(|states| states.request(runtime)).transpose()?.flatten();
        lease.iter().filter(|_| !is_starting).for_each(Lease::await_acceptance);
        self.sampler.attach(&**runtime)?;
        let cpu_ns = [runtime.process().cpu_ns(); 2];
        let began = match self.states.as_mut().zip(lease) {
            Some((states, lease)) => states.start(lease)?,
            None => Instant::now(),
        };
        let depth = self.sampler.settings.wait_depth;
        let first_stacks = depth.map_or(Ok(Vec::new()), |depth| runtime.thread_stacks(depth))?;
        self.began.get_or_insert(began);
        let Settings { view, period, .. } = self.sampler.settings;
        let suspended = view.coroutines.then(|| Suspended::new(runtime, period));
        let observed =
            Observed { runtime: runtime.clone(), began, cpu_ns, first_stacks, suspended };
        self.vms.insert(runtime.number(), observed);
        Ok(())
    }

    /// Takes what is new. Call it every few milliseconds.
    pub fn tick(&mut self) -> Result<Observations> {
        self.vms.values_mut().for_each(Observed::read_cpu_time);
        self.states.iter_mut().for_each(|states| states.tick(&mut self.pending));
        let (vms, pending) = (self.vms.len() as u32, &mut self.pending.suspended);
        let suspended = self.vms.values_mut().filter_map(|vm| vm.suspended.as_mut());
        suspended.for_each(|suspended| suspended.tick(vms, pending));
        self.sampler.receive()?;
        Ok(self.take())
    }

    /// When a tick would be of most use, if that is not left to the caller.
    pub fn next_tick(&self) -> Option<Instant> {
        self.vms.values().filter_map(|vm| Some(vm.suspended.as_ref()?.next_look)).min()
    }

    fn take(&mut self) -> Observations {
        self.quality.add(&self.sampler.samples);
        self.pending.samples.append(&mut self.sampler.samples);
        std::mem::take(&mut self.pending)
    }

    pub fn detach(&mut self, runtime: &dyn Runtime) -> Result<()> {
        let number = runtime.number();
        let Some(mut vm) = self.vms.remove(&number) else { return Ok(()) };
        self.sampler.stop(number)?;
        vm.read_cpu_time();
        if let [Some(first), Some(last)] = vm.cpu_ns {
            self.summary.cpu_ns += last.saturating_sub(first);
        }
        let (pending, notes) = (&mut self.pending, &mut self.summary.notes);
        let timed = self.states.as_mut().and_then(|states| states.detach(number, pending, notes));
        let span = timed.unwrap_or_else(|| vm.began..Instant::now());
        notes.extend(vm.suspended.and_then(|it| it.finish(span.end, &mut pending.suspended)));
        let elapsed = span.end.saturating_duration_since(self.began.unwrap_or(span.start));
        self.summary.duration_ns = self.summary.duration_ns.max(elapsed.as_nanos() as u64);
        self.sampler.detach(number, vm.first_stacks, span)
    }

    /// Takes the rest, and the totals. Call it after the last [`detach`](Self::detach).
    pub fn finish(&mut self) -> Result<(Observations, Summary)> {
        self.sampler.collect()?;
        let mut summary = std::mem::take(&mut self.summary);
        summary.kernel_ns = self.sampler.kernel_ns()?;
        if let Some(lost @ 1..) = self.states.as_ref().map(States::lost_ends).transpose()? {
            summary.notes.push(format!(
                "{} processes ended faster than their times could be read, which are missing.",
                count(lost)
            ));
        }
        let observations = self.take();
        summary.notes.extend(self.quality.notes(self.sampler.settings.period, summary.cpu_ns));
        summary.notes.extend(self.sampler.notes());
        Ok((observations, summary))
    }
}
