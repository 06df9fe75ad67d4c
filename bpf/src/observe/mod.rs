//! Where all of a VM's time goes, for `profile` and `account`. Three sources meet here:
//!
//! - A timer finds the stacks that are on a CPU.
//! - The kernel's scheduler gives the exact time that a worker spends off its CPU inside a process.
//! - The VM times each state of each process, and [`timesheet`] finds the stacks that they wait in.

mod timesheet;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use crate::kernel::Lease;
use crate::kernel::sampler::{Sampler, Settings, Sleeper, Slice};
use crate::render::count;
use crate::target::Vm;
use timesheet::Timesheet;
pub use timesheet::{Life, Shift, share};

/// The pause between two looks at a VM is at least this many times as long as a look.
const LOOK_RESTRAINT: u32 = 9;

/// What has been learnt since it was last taken.
#[derive(Default)]
pub struct Findings {
    pub slices: Vec<Slice>,
    /// Each process once, when it ends or its VM is detached.
    pub lives: Vec<Life>,
    pub shifts: Vec<Shift>,
}

/// What is known once every VM is detached.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// From the first attach to the last detach.
    pub duration_ns: u64,
    /// The CPU time of the VMs by the kernel's own count, to hold the samples against.
    pub cpu_ns: u64,
    /// How much of that was spent walking stacks.
    pub kernel_ns: u64,
    pub notes: Vec<String>,
}

struct Watch {
    vm: Rc<Vm>,
    began: Instant,
    cpu: CpuClock,
    waits: Option<Waits>,
}

impl Watch {
    fn span(&self) -> Range<Instant> {
        self.waits
            .as_ref()
            .map_or_else(|| self.began..Instant::now(), |waits| waits.timesheet.span())
    }
}

struct Waits {
    timesheet: Timesheet,
    sleepers: Vec<Sleeper>,
    next_look: Instant,
    _lease: Lease,
}

pub struct Observer {
    /// By the VM's number. First, so that the leases end before their program is unloaded.
    watches: HashMap<u32, Watch>,
    sampler: Sampler,
    findings: Findings,
    began: Option<Instant>,
    summary: Summary,
}

impl Observer {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self {
            watches: HashMap::new(),
            sampler: Sampler::new(settings)?,
            findings: Findings::default(),
            began: None,
            summary: Summary::default(),
        })
    }

    pub fn attach(&mut self, vm: &Rc<Vm>, is_starting: bool) -> Result<()> {
        let depth = self.sampler.settings.wait_depth;
        let lease = depth.map(|_| self.sampler.time_states(vm)).transpose()?;
        lease.iter().filter(|_| !is_starting).for_each(Lease::await_acceptance);
        self.sampler.attach(vm)?;
        let mut watch =
            Watch { vm: vm.clone(), began: Instant::now(), cpu: CpuClock::start(vm), waits: None };
        if let Some((depth, lease)) = depth.zip(lease) {
            let (timesheet, sleepers) = Timesheet::open(vm, depth)?;
            watch.waits =
                Some(Waits { timesheet, sleepers, next_look: Instant::now(), _lease: lease });
        }
        self.began.get_or_insert(watch.span().start);
        self.watches.insert(vm.number, watch);
        Ok(())
    }

    /// Call it every few milliseconds.
    pub fn tick(&mut self) -> Result<Findings> {
        for Watch { vm, cpu, waits, .. } in self.watches.values_mut() {
            cpu.read(vm);
            let started = Instant::now();
            if let Some(waits) = waits.as_mut().filter(|waits| started >= waits.next_look) {
                // The next look makes up for it, and `detach` tells if none can.
                let _ = waits.timesheet.look(vm);
                waits.next_look = Instant::now() + started.elapsed() * LOOK_RESTRAINT;
            }
        }
        self.receive()?;
        Ok(self.take())
    }

    fn receive(&mut self) -> Result<()> {
        self.sampler.receive()?;
        for ended in self.sampler.ended.drain(..) {
            if let Some(waits) =
                self.watches.get_mut(&ended.vm).and_then(|watch| watch.waits.as_mut())
            {
                waits.timesheet.end(ended);
            }
        }
        for waits in self.watches.values_mut().filter_map(|watch| watch.waits.as_mut()) {
            self.findings.lives.append(&mut waits.timesheet.finished);
        }
        Ok(())
    }

    fn take(&mut self) -> Findings {
        self.findings.slices.append(&mut self.sampler.slices);
        std::mem::take(&mut self.findings)
    }

    pub fn detach(&mut self, vm: &Vm) -> Result<()> {
        let Some(watch) = self.watches.get_mut(&vm.number) else { return Ok(()) };
        self.sampler.detach(vm)?;
        watch.cpu.read(vm);
        if let Some(Err(error)) = watch.waits.as_mut().map(|waits| waits.timesheet.look(vm)) {
            self.summary.notes.push(vm.missing_tail(error));
        }
        let span = watch.span();
        let elapsed = span.end.saturating_duration_since(self.began.unwrap_or(span.start));
        self.summary.duration_ns = self.summary.duration_ns.max(elapsed.as_nanos() as u64);
        let sleepers = watch.waits.as_mut().map(|waits| std::mem::take(&mut waits.sleepers));
        self.sampler.settle(vm, sleepers.unwrap_or_default(), span)?;
        self.receive()?;
        if let Some(Watch { cpu, waits, .. }) = self.watches.remove(&vm.number) {
            self.summary.cpu_ns += cpu.used_ns;
            if let Some(waits) = waits {
                waits.timesheet.close(&mut self.findings);
            }
        }
        Ok(())
    }

    /// Call it after the last `detach`.
    pub fn finish(&mut self) -> Result<(Findings, Summary)> {
        self.sampler.harvest()?;
        let mut summary = std::mem::take(&mut self.summary);
        summary.kernel_ns = self.sampler.kernel_ns()?;
        if let lost @ 1.. = self.sampler.lost_ends()? {
            summary.notes.push(format!(
                "{} processes ended faster than their times could be read, which are missing.",
                count(lost)
            ));
        }
        Ok((self.take(), summary))
    }
}

/// The CPU time that a VM has used since the attach, as of when it could last be read.
struct CpuClock {
    start: Option<u64>,
    used_ns: u64,
}

impl CpuClock {
    fn start(vm: &Vm) -> Self {
        Self { start: Self::now(vm), used_ns: 0 }
    }

    fn read(&mut self, vm: &Vm) {
        if let Some((start, now)) = self.start.zip(Self::now(vm)) {
            self.used_ns = self.used_ns.max(now.saturating_sub(start));
        }
    }

    fn now(vm: &Vm) -> Option<u64> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call gets a place for its result.
        let is_read = unsafe {
            libc::clock_getcpuclockid(vm.pid, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        // That it can still be read shows that the pid still meant this VM.
        (is_read && vm.reader().is_ok())
            .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}
