//! Where the threads of any number of VMs spend their time, as counted by `programs/sample.bpf.c`.
//!
//! It asks nothing of a VM, which runs as it would untraced. The kernel's totals only grow, and a
//! harvest takes what they have grown by, so no update can race with a removal.

mod stacks;
mod timer;
mod wire;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytemuck::{Zeroable, bytes_of};
use libbpf_rs::{Link, MapCore, MapFlags, ProgramInput, RingBuffer, RingBufferBuilder};
use rustix::process::{Pid, PidfdFlags};
use vmtrace_provider::layout::{Process, Slot};

use super::{Lease, Loaded, Request, explain, object_code};
use crate::reader::{self, Identity};
use crate::target::Vm;
use stacks::Stacks;
pub use stacks::{Stack, pseudo_frame, stack_of};
pub use wire::DEEPEST;
use wire::{Count, Counters, End, Header, Key, Mark, NOT_YET, Name, StackHead, Thread, decode};

/// Further stacks are counted here, at the price of a message for each sample.
const MOST_KERNEL_COUNTS: u32 = 16384;
/// The kernel's description of its own types.
const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub period: Duration,
    /// How many frames to walk on a CPU.
    pub cpu_depth: u32,
    /// How many to walk when a thread leaves its CPU; `None` leaves the scheduler alone.
    pub wait_depth: Option<u32>,
    pub by_process: bool,
    pub most_stacks: u32,
}

/// What a thread is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Lua,
    Native,
    Gc,
    Scheduler,
    /// It is not a worker: a thread of a C library, or the VM's start.
    NoWorker,
    /// The kernel had no room to say.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Cpu,
    Blocked,
    OsWait,
}

const PLACES: [Place; 5] =
    [Place::Lua, Place::Native, Place::Gc, Place::Scheduler, Place::NoWorker];
const ACTIVITIES: [Activity; 3] = [Activity::Cpu, Activity::Blocked, Activity::OsWait];

/// Time that threads spent in one place.
#[derive(Clone, Debug)]
pub struct Slice {
    /// The VM's number.
    pub vm: u32,
    /// 0 unless counting by process.
    pub process: u64,
    pub place: Place,
    pub activity: Activity,
    pub stack: Stack,
    /// On a CPU, a whole number of periods.
    pub ns: u64,
}

/// A process that has left its VM's table.
pub struct Ended {
    pub vm: u32,
    pub process: Process,
    pub identity: Identity,
}

/// A thread that was in a process when its VM was attached, and may have been off its CPU already.
pub struct Sleeper {
    pub thread: u32,
    pub process: u64,
    pub stack: Stack,
}

pub struct Sampler {
    /// First, so that programs are detached before they are unloaded.
    _links: Vec<Link>,
    ring: RingBuffer<'static>,
    inbox: Rc<RefCell<Vec<Vec<u8>>>>,
    loaded: Loaded,
    pub settings: Settings,
    /// A pidfd of each VM, by its number.
    marked: HashMap<u32, OwnedFd>,
    stacks: Stacks,
    harvested: HashMap<Key, u64>,
    harvested_lost: [u64; 3],
    /// What has been learnt, for the owner to take.
    pub slices: Vec<Slice>,
    pub ended: Vec<Ended>,
}

impl Sampler {
    pub fn new(settings: Settings) -> Result<Self> {
        ensure!(
            Path::new(KERNEL_TYPES).exists(),
            "sampling needs {KERNEL_TYPES}: mount /sys, or use a kernel built with \
             CONFIG_DEBUG_INFO_BTF. `vmtrace stacks` works without it"
        );
        let sizes = [("counts", settings.most_stacks.min(MOST_KERNEL_COUNTS))];
        let loaded = Loaded::new(object_code!("sample"), &sizes)?;
        let chosen =
            [settings.cpu_depth, settings.wait_depth.unwrap_or(0), settings.by_process.into()];
        loaded.map("settings")?.update(bytes_of(&0u32), bytes_of(&chosen), MapFlags::ANY)?;

        let inbox = Rc::new(RefCell::new(Vec::new()));
        let (messages, sink, mut ring) =
            (loaded.map("messages")?, inbox.clone(), RingBufferBuilder::new());
        ring.add(&messages, move |message| {
            sink.borrow_mut().push(message.to_vec());
            0
        })?;
        let ring = ring.build()?;

        let mut links = timer::start(&loaded.program("on_timer")?, settings.period)?;
        for name in ["on_wakeup", "on_switch"].into_iter().filter(|_| settings.wait_depth.is_some())
        {
            let link = loaded.program(name)?.attach_trace();
            links.push(link.map_err(|error| explain("attach to the kernel's scheduler", &error))?);
        }
        Ok(Self {
            _links: links,
            ring,
            inbox,
            loaded,
            settings,
            marked: HashMap::new(),
            stacks: Stacks::new(settings.most_stacks as usize),
            harvested: HashMap::new(),
            harvested_lost: [0; 3],
            slices: Vec::new(),
            ended: Vec::new(),
        })
    }

    /// Asks a VM to time the states of its processes, and to tell of those that end.
    pub fn time_states(&self, vm: &Rc<Vm>) -> Result<Lease> {
        let request = Request { flags: Slot::TIME_STATES | Slot::LINGER, ..Request::default() };
        Lease::take(vm, &self.loaded.program("on_packet")?, &request)
    }

    pub fn attach(&mut self, vm: &Vm) -> Result<()> {
        let pid = Pid::from_raw(vm.pid).ok_or(reader::Error::Gone)?;
        let process = rustix::process::pidfd_open(pid, PidfdFlags::empty());
        // That it can still be read shows that the pid still meant this VM.
        let frame_size = vm.reader()?.root.frame_size;
        let process = process.with_context(|| format!("cannot open pid {pid}"))?;
        let mark = Mark { root: vm.root_address, vm: vm.number, frame_size };
        let marking = self.loaded.map("marks")?.update(
            bytes_of(&process.as_raw_fd()),
            bytes_of(&mark),
            MapFlags::ANY,
        );
        marking.map_err(|error| match vm.is_running() {
            true => explain("mark the VM for sampling", &error),
            false => reader::Error::Gone.into(),
        })?;
        self.marked.insert(vm.number, process);
        Ok(())
    }

    /// Stops counting a VM.
    pub fn detach(&mut self, vm: &Vm) -> Result<()> {
        let Some(process) = self.marked.remove(&vm.number) else { return Ok(()) };
        let (marks, process_key) = (self.loaded.map("marks")?, process.as_raw_fd().to_ne_bytes());
        // It has no mark if it has ended, and another VM's if it has run a new program.
        let mark = marks.lookup(&process_key, MapFlags::ANY).ok().flatten();
        if mark.and_then(|mark| decode::<Mark>(&mark)).is_some_and(|mark| mark.vm == vm.number) {
            let _ = marks.delete(&process_key);
        }
        Ok(())
    }

    /// Forgets the threads of a VM that is detached, and adds the waits that only this side knows
    /// of: those that began before `span`, and those that had not ended with it.
    pub fn settle(&mut self, vm: &Vm, sleepers: Vec<Sleeper>, span: Range<Instant>) -> Result<()> {
        let (kernel, ours) = (self.kernel_time()?, Instant::now());
        let [start, end] = [span.start, span.end]
            .map(|then| kernel.saturating_sub((ours - then).as_nanos() as u64));
        self.receive()?;

        let (map, mut threads) = (self.loaded.map("threads")?, HashMap::new());
        for key in map.keys().filter(|key| decode(key) == Some(vm.number)).collect::<Vec<_>>() {
            let thread = map.lookup_and_delete(&key)?.and_then(|thread| decode::<Thread>(&thread));
            threads.extend(decode::<[u32; 2]>(&key).map(|[_, id]| id).zip(thread));
        }
        for Sleeper { thread, process, stack } in sleepers {
            // A thread on a CPU meets the timer, so one that was never seen never woke.
            let seen = threads.get(&thread).map(|thread| [thread.first_woken, thread.first_ran]);
            let [woken, ran] = seen.unwrap_or([NOT_YET; 2]).map(|time| time.min(end).max(start));
            let process = if self.settings.by_process { process } else { 0 };
            let (place, activity) = (Place::Native, Activity::Blocked);
            self.add_wait(
                Slice { vm: vm.number, process, place, activity, stack, ns: 0 },
                [start, woken, ran],
            );
        }
        for thread in threads.values().filter(|thread| thread.left != 0) {
            let woken = if thread.woken == 0 { end } else { thread.woken.min(end) };
            self.add_wait(
                self.slice(&thread.key, 0),
                [thread.left.max(start), woken.max(start), end],
            );
        }
        Ok(())
    }

    fn add_wait(&mut self, slice: Slice, [left, woken, ran]: [u64; 3]) {
        let parts = [
            (Activity::Blocked, woken.saturating_sub(left)),
            (Activity::OsWait, ran.saturating_sub(woken)),
        ];
        let parts = parts.into_iter().filter(|(_, ns)| *ns > 0);
        self.slices.extend(parts.map(|(activity, ns)| Slice { activity, ns, ..slice.clone() }));
    }

    /// Reads the kernel's messages. Call it every few milliseconds.
    pub fn receive(&mut self) -> Result<()> {
        self.ring.consume()?;
        for message in self.inbox.take() {
            self.accept(&message).context("the BPF program's messages differ from ours")?;
        }
        Ok(())
    }

    fn accept(&mut self, message: &[u8]) -> Option<()> {
        match decode::<Header>(message)?.kind {
            wire::MESSAGE_NAME => self.stacks.learn_name(&decode::<Name>(message)?),
            wire::MESSAGE_STACK => {
                let ids = bytemuck::pod_collect_to_vec(message.get(size_of::<StackHead>()..)?);
                self.stacks.learn_stack(&decode(message)?, &ids);
            }
            wire::MESSAGE_COUNT => {
                let Count { key, amount, .. } = decode(message)?;
                self.slices.push(self.slice(&key, amount));
            }
            wire::MESSAGE_END => {
                let End { name, process } = decode(message)?;
                self.ended.push(Ended { vm: name.header.vm, process, identity: name.identity() });
            }
            _ => return None,
        }
        Some(())
    }

    /// Adds what the kernel has counted since the last harvest to [`slices`](Self::slices).
    pub fn harvest(&mut self) -> Result<()> {
        let (counts, mut totals) = (self.loaded.map("counts")?, Vec::<(Key, u64)>::new());
        for key in counts.keys() {
            let total = counts.lookup(&key, MapFlags::ANY)?.and_then(|total| decode(&total));
            totals.extend(decode(&key).zip(total));
        }
        // A stack is told of before it is counted.
        self.receive()?;
        for (key, total) in totals {
            let before = self.harvested.insert(key, total).unwrap_or(0);
            if total > before {
                self.slices.push(self.slice(&key, total - before));
            }
        }
        let lost = self.counters()?.lost;
        for (activity, before) in (0..).zip(std::mem::replace(&mut self.harvested_lost, lost)) {
            let key = Key { place: u16::MAX, activity, ..Key::zeroed() };
            let amount = lost[usize::from(activity)] - before;
            self.slices.extend((amount > 0).then_some(self.slice(&key, amount)));
        }
        Ok(())
    }

    fn slice(&self, key: &Key, amount: u64) -> Slice {
        let activity = ACTIVITIES[usize::from(key.activity) % ACTIVITIES.len()];
        let unit =
            if activity == Activity::Cpu { self.settings.period.as_nanos() as u64 } else { 1 };
        Slice {
            vm: key.vm,
            process: key.process,
            place: PLACES.get(usize::from(key.place)).copied().unwrap_or(Place::Lost),
            activity,
            stack: self.stacks.get(key.stack),
            ns: amount.saturating_mul(unit),
        }
    }

    /// Whether new stacks are counted as `[too many stacks]`.
    pub fn is_full(&self) -> bool {
        self.stacks.is_full()
    }

    /// How long the walks have taken, on the VMs' threads.
    pub fn kernel_ns(&self) -> Result<u64> {
        Ok(self.counters()?.spent_ns)
    }

    /// How many processes ended while the ring had no room.
    pub fn lost_ends(&self) -> Result<u64> {
        Ok(self.counters()?.lost_ends)
    }

    fn kernel_time(&self) -> Result<u64> {
        self.loaded.program("read_clock")?.test_run(ProgramInput::default())?;
        Ok(self.counters()?.now)
    }

    fn counters(&self) -> Result<Counters> {
        let mut counters = Counters::zeroed();
        let place = bytemuck::bytes_of_mut(&mut counters);
        self.loaded.map("counters")?.lookup_into(bytes_of(&0u32), place, MapFlags::ANY)?;
        Ok(counters)
    }
}

impl Slice {
    /// The stack, with a last frame for a place that is not a function.
    pub fn frames(&self) -> Stack {
        let last = match self.place {
            Place::Lua | Place::Native if !self.stack.is_empty() => return self.stack.clone(),
            Place::Lua | Place::Native => "outside any call",
            Place::Gc => "gc",
            Place::Scheduler => "scheduler",
            Place::NoWorker => "other thread",
            Place::Lost => "lost",
        };
        self.stack.iter().cloned().chain([pseudo_frame(last)]).collect()
    }
}
