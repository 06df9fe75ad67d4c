//! Where the threads of any number of VMs spend their time, as counted by `programs/sampler.h`.
//!
//! It asks nothing of a VM, which runs as it would untraced. Each kind of runtime brings its own
//! stack walker, and gets its own [`Program`].

pub mod allocations;
mod cold_pages;
mod native;
mod program;
mod quality;
mod stacks;
mod survivors;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::kernel::decode;
use crate::model::{Activity, Location, Sample, ThreadStack, View};
use crate::os::ReadError;
use crate::runtime::{Runtime, Walker, provider};
use crate::wire::sampler::{
    CountMessage, Header, Key, Message, NOT_YET, NativeMessage, StackMessage,
};
use native::Native;
use program::Program;
pub use quality::Quality;
use stacks::Stacks;

/// The kernel's description of its own types.
const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";

fn require_kernel_types() -> Result<()> {
    ensure!(
        Path::new(KERNEL_TYPES).exists(),
        "sampling needs {KERNEL_TYPES}: mount /sys, or use a kernel built with \
             CONFIG_DEBUG_INFO_BTF. `vmtrace stacks` works without it"
    );
    Ok(())
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub period: Duration,
    /// How many frames to walk on a CPU.
    pub cpu_depth: u32,
    /// How many frames to walk when a thread leaves its CPU; `None` leaves the scheduler alone.
    pub wait_depth: Option<u32>,
    pub by_process: bool,
    pub most_stacks: u32,
    pub view: View,
}

pub struct Sampler {
    pub settings: Settings,
    programs: Vec<Program>,
    /// The index of each VM's program and a pidfd of its process, by the VM's number.
    vms: HashMap<u32, (usize, OwnedFd)>,
    /// The numbers of the VMs that have a compiler.
    with_compiler: HashSet<u32>,
    stacks: Stacks,
    native: Native,
    /// What has been counted, for the owner to take.
    pub samples: Vec<Sample>,
}

impl Sampler {
    /// Starts the provider's program at once, so that a machine that cannot sample fails early.
    pub fn new(settings: Settings) -> Result<Self> {
        require_kernel_types()?;
        Ok(Self {
            settings,
            programs: vec![Program::start(provider::SAMPLER_CODE, &settings)?],
            vms: HashMap::new(),
            with_compiler: HashSet::new(),
            stacks: Stacks::new(settings.most_stacks as usize),
            native: Native::new(settings.most_stacks as usize),
            samples: Vec::new(),
        })
    }

    pub fn attach(&mut self, runtime: &dyn Runtime) -> Result<()> {
        let Walker { code, target, namer, has_compiler, finds_native_entries } =
            runtime.walker()?;
        if self.settings.view.native {
            self.native.attach(runtime, finds_native_entries)?;
        }
        let process = runtime.process().pidfd()?;
        // The first program may be for another kind of runtime, and its timers would interrupt this too.
        self.programs.retain(|program| program.has_marked || program.code == code);
        let loaded = self.programs.iter().position(|program| program.code == code);
        let index = loaded.unwrap_or(self.programs.len());
        if loaded.is_none() {
            self.programs.push(Program::start(code, &self.settings)?);
        }
        let marked = self.programs[index].mark(runtime.process(), &process, &target);
        marked
            .map_err(|error| if runtime.is_running() { error } else { ReadError::Gone.into() })?;
        self.vms.insert(runtime.number(), (index, process));
        self.stacks.namers.extend(namer.map(|namer| (runtime.number(), namer)));
        self.with_compiler.extend(has_compiler.then_some(runtime.number()));
        Ok(())
    }

    /// Stops counting a VM.
    pub fn stop(&mut self, vm: u32) -> Result<()> {
        let Some((index, process)) = self.vms.get(&vm) else { return Ok(()) };
        self.programs[*index].unmark(process, vm)
    }

    /// Forgets a VM, and adds the waits that the kernel has not counted: those that began before
    /// `span`, whose stacks are in `first_stacks`, and those that had not ended with it.
    pub fn detach(
        &mut self,
        vm: u32,
        first_stacks: Vec<ThreadStack>,
        span: Range<Instant>,
    ) -> Result<()> {
        self.stop(vm)?;
        let Some((index, _)) = self.vms.remove(&vm) else { return Ok(()) };
        let (kernel, ours) = (self.programs[index].now()?, Instant::now());
        let [start, end] = [span.start, span.end]
            .map(|then| kernel.saturating_sub((ours - then).as_nanos() as u64));
        self.receive()?;
        self.native.detach(vm);
        self.stacks.namers.get_mut(&vm).into_iter().for_each(|namer| namer.catch_up(true));

        let threads = self.programs[index].take_threads(vm)?;
        for ThreadStack { thread, process, stack } in first_stacks {
            // The timer meets a thread that is on a CPU, so one that was never seen never woke.
            let seen = threads.get(&thread).map(|thread| [thread.first_woken, thread.first_ran]);
            let [woken, ran] = seen.unwrap_or([NOT_YET; 2]).map(|time| time.min(end).max(start));
            let process = if self.settings.by_process { process } else { 0 };
            let (location, activity) = (Location::Native, Activity::Blocked);
            let sample =
                Sample { vm, process, location, has_compiler: false, activity, stack, ns: 0 };
            self.add_wait(sample, [start, woken, ran]);
        }
        for thread in threads.values().filter(|thread| thread.left != 0) {
            let woken = if thread.woken == 0 { end } else { thread.woken.min(end) };
            let times = [thread.left.max(start), woken.max(start), end];
            let sample = self.sample(&thread.key, 0);
            self.add_wait(sample, times);
        }
        Ok(())
    }

    fn add_wait(&mut self, sample: Sample, [left, woken, ran]: [u64; 3]) {
        let parts = [
            (Activity::Blocked, woken.saturating_sub(left)),
            (Activity::OsWait, ran.saturating_sub(woken)),
        ];
        let parts = parts.into_iter().filter(|(_, ns)| *ns > 0);
        self.samples.extend(parts.map(|(activity, ns)| Sample { activity, ns, ..sample.clone() }));
    }

    /// Reads the kernel's messages. Call it every few milliseconds.
    pub fn receive(&mut self) -> Result<()> {
        let messages = self.programs.iter_mut().map(Program::receive);
        let messages = messages.collect::<Result<Vec<_>>>()?;
        let mut messages = messages.iter().flatten();
        messages
            .try_for_each(|message| self.accept(message))
            .context("a BPF message is malformed")?;
        self.stacks.namers.values_mut().for_each(|namer| namer.catch_up(false));
        Ok(())
    }

    fn accept(&mut self, message: &[u8]) -> Option<()> {
        let Header { kind, vm } = decode(message)?;
        match Message::from_code(kind)? {
            Message::Name => self.stacks.add_name(&decode(message)?),
            Message::Stack => {
                let frames =
                    bytemuck::pod_collect_to_vec(message.get(size_of::<StackMessage>()..)?);
                self.stacks.add_stack(&decode(message)?, frames);
            }
            Message::Count => {
                let CountMessage { key, amount, .. } = decode(message)?;
                self.add_amount(&key, amount);
            }
            Message::Page => self.native.add_page(&decode(message)?),
            Message::Native => {
                let message: NativeMessage = decode(message)?;
                if !self.native.add_sample(&message) {
                    self.add_amount(&message.key, 1);
                }
            }
            kind @ (Message::Function | Message::Call) => {
                if let Some(namer) = self.stacks.namers.get_mut(&vm) {
                    namer.accept(kind, message)?;
                }
            }
        }
        Some(())
    }

    /// Adds what the kernel has counted since the last call to [`samples`](Self::samples).
    pub fn collect(&mut self) -> Result<()> {
        let amounts = self.programs.iter_mut().map(Program::new_amounts);
        let amounts = amounts.collect::<Result<Vec<_>>>()?;
        // The kernel sends a stack before it counts it, so in this order every stack is known.
        self.receive()?;
        self.stacks.refresh_names();
        amounts.concat().iter().for_each(|(key, amount)| self.add_amount(key, *amount));
        for (key, c_stack, amount) in self.native.take() {
            let (sample, frames) = (self.sample(&key, amount), self.stacks.with_entries(key.stack));
            let stack = self.native.merge(&sample, frames, &c_stack);
            self.samples.push(Sample { stack, ..sample });
        }
        // Nothing more is counted for a VM that has been detached.
        self.stacks.namers.retain(|vm, _| self.vms.contains_key(vm));
        self.with_compiler.retain(|vm| self.vms.contains_key(vm));
        Ok(())
    }

    /// Goes on at another rate. What has been counted so far is [collected](Self::collect).
    pub fn set_period(&mut self, period: Duration) -> Result<()> {
        self.collect()?;
        self.programs.iter().for_each(|program| program.timers.set_period(period));
        self.settings.period = period;
        Ok(())
    }

    fn add_amount(&mut self, key: &Key, amount: u64) {
        let sample = self.sample(key, amount);
        self.samples.push(sample);
    }

    fn sample(&mut self, key: &Key, amount: u64) -> Sample {
        let activity = Activity::from_code(key.activity).unwrap_or(Activity::Cpu);
        let unit =
            if activity == Activity::Cpu { self.settings.period.as_nanos() as u64 } else { 1 };
        let namer = self.stacks.namers.get(&key.vm).filter(|_| key.process != 0);
        Sample {
            vm: key.vm,
            process: namer.map_or(key.process, |namer| namer.process(key.process)),
            has_compiler: self.with_compiler.contains(&key.vm),
            location: Location::from_code(key.location).unwrap_or(Location::Lost),
            activity,
            stack: self.stacks.get(key.stack),
            ns: amount.saturating_mul(unit),
        }
    }

    /// What a reader should know of the C frames.
    pub fn notes(&self) -> Vec<String> {
        self.native.notes()
    }

    /// Whether new stacks are counted as `[too many stacks]`.
    pub fn is_full(&self) -> bool {
        self.stacks.is_full()
    }

    /// How long the walks have taken, on the VMs' threads.
    pub fn kernel_ns(&self) -> Result<u64> {
        self.programs.iter().map(|program| Ok(program.counters()?.spent_ns)).sum()
    }
}
