//! One runtime's copy of `programs/sampler.h` in the kernel, with its timers and its maps.
//!
//! The kernel's totals only grow, and this side takes what they have grown by, so no update can race
//! with a removal.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::Result;
use bytemuck::{Zeroable, bytes_of};
use libbpf_rs::{Link, MapCore, MapFlags};

use super::Settings;
use super::cold_pages::ColdPages;
use crate::kernel::timer::Timers;
use crate::kernel::{Loaded, Ring, decode, explain};
use crate::os::OsProcess;
use crate::wire::sampler::{self as wire, Counters, Key, Location, Thread, ThreadKey};

/// Further stacks are counted in this process, at the price of a message for each sample.
const MOST_KERNEL_COUNTS: u32 = 16384;
const SCHEDULER_HOOKS: [&str; 2] = ["on_wakeup", "on_switch"];

pub struct Program {
    /// The timers and the scheduler's hooks come first, so that they are dropped before `loaded`.
    pub timers: Timers,
    _hooks: Vec<Link>,
    ring: Ring,
    cold_pages: ColdPages,
    loaded: Loaded,
    pub code: &'static [u8],
    /// Whether it has ever sampled a process.
    pub has_marked: bool,
    /// The totals as of the last call of [`new_amounts`](Self::new_amounts).
    collected: HashMap<Key, u64>,
}

impl Program {
    pub fn start(code: &'static [u8], settings: &Settings) -> Result<Self> {
        let sizes = [("counts", settings.most_stacks.min(MOST_KERNEL_COUNTS))];
        let unused = if settings.wait_depth.is_some() { &[][..] } else { &SCHEDULER_HOOKS };
        let loaded = Loaded::tailored(code, &sizes, None, unused)?;
        let chosen = wire::Settings {
            cpu_depth: settings.cpu_depth,
            wait_depth: settings.wait_depth.unwrap_or(0),
            by_process: settings.by_process.into(),
            detail: (u32::from(settings.view.lines) * wire::DETAIL_LINES)
                | (u32::from(settings.view.coroutines) * wire::DETAIL_COROUTINES)
                | (u32::from(settings.view.native) * wire::DETAIL_NATIVE),
        };
        loaded.write("settings", &chosen)?;
        let ring = Ring::new(&loaded, "messages")?;
        let timers = Timers::start(&loaded.program("on_timer")?, settings.period)?;
        let mut links = Vec::new();
        if settings.wait_depth.is_some() {
            for name in SCHEDULER_HOOKS {
                let link = loaded.program(name)?.attach_trace();
                links.push(
                    link.map_err(|error| explain("attach to the kernel's scheduler", &error))?,
                );
            }
        }
        Ok(Self {
            timers,
            _hooks: links,
            ring,
            cold_pages: ColdPages::default(),
            loaded,
            code,
            has_marked: false,
            collected: HashMap::new(),
        })
    }

    /// Starts sampling a process. `target` is its walker's `struct target`.
    pub fn mark(&mut self, process: &OsProcess, pidfd: &OwnedFd, target: &[u8]) -> Result<()> {
        let mark = [bytes_of(&u64::from(process.number)), target].concat();
        let marked = self.loaded.map("marks")?.update(&pidfd_key(pidfd), &mark, MapFlags::ANY);
        marked.map_err(|error| explain("mark the VM for sampling", &error))?;
        self.has_marked = true;
        self.cold_pages.add(process)
    }

    pub fn unmark(&mut self, pidfd: &OwnedFd, vm: u32) -> Result<()> {
        self.cold_pages.remove(vm);
        let (marks, key) = (self.loaded.map("marks")?, pidfd_key(pidfd));
        // The process has no mark if it has ended, and another VM's if it has run a new program.
        let mark = marks.lookup(&key, MapFlags::ANY).ok().flatten();
        if mark.and_then(|mark| decode(&mark)) == Some(u64::from(vm)) {
            let _ = marks.delete(&key);
        }
        Ok(())
    }

    /// Serves the program's requests for pages, and takes its messages.
    pub fn receive(&mut self) -> Result<Vec<Vec<u8>>> {
        self.cold_pages.refresh(&self.loaded)?;
        Ok(self.ring.take())
    }

    /// Removes the records of a VM's threads, and returns them by thread id.
    pub fn take_threads(&self, vm: u32) -> Result<HashMap<u32, Thread>> {
        let (map, mut threads) = (self.loaded.map("threads")?, HashMap::new());
        let keys = map.keys().filter_map(|key| decode::<ThreadKey>(&key));
        for key in keys.filter(|key| key.vm == vm).collect::<Vec<_>>() {
            let thread = map.lookup_and_delete(bytes_of(&key))?.and_then(|thread| decode(&thread));
            threads.extend(thread.map(|thread| (key.thread, thread)));
        }
        Ok(threads)
    }

    /// Returns what each total has grown by since the last call, the lost amounts included.
    pub fn new_amounts(&mut self) -> Result<Vec<(Key, u64)>> {
        let (counts, mut totals) = (self.loaded.map("counts")?, Vec::<(Key, u64)>::new());
        for key in counts.keys() {
            let total = counts.lookup(&key, MapFlags::ANY)?.and_then(|total| decode(&total));
            totals.extend(decode(&key).zip(total));
        }
        let lost = |activity| Key { location: Location::Lost as u16, activity, ..Key::zeroed() };
        totals.extend((0..).map(lost).zip(self.counters()?.lost));
        let growth = |(key, total): (Key, u64)| {
            let before = self.collected.insert(key, total).unwrap_or(0);
            (total > before).then(|| (key, total - before))
        };
        Ok(totals.into_iter().filter_map(growth).collect())
    }

    /// Reads the clock that the program's times are on.
    pub fn now(&self) -> Result<u64> {
        self.loaded.run("read_clock", &mut [])?;
        Ok(self.counters()?.now)
    }

    pub fn counters(&self) -> Result<Counters> {
        self.loaded.read("counters")
    }
}

fn pidfd_key(pidfd: &OwnedFd) -> [u8; 4] {
    pidfd.as_raw_fd().to_ne_bytes()
}
