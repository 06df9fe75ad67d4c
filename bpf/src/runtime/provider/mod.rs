//! VMs that use `vmtrace-provider`, such as `vmlua`. They describe their own memory, and have probes.

mod attach;
mod channel;
mod forks;
mod image;
mod last_look;
mod lease;
mod objects;
mod suspended;
pub mod watched;

use std::cell::{Cell, OnceCell};
use std::mem::offset_of;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use procfs::process::MMPermissions;
use vmtrace_provider::layout::{MAGIC, Phase, Process, ProcessState, Root, SLOTS, VERSION};
use vmtrace_provider::reader::read_root;

pub use forks::{Event, Forks};
pub use image::{Image, Probe};
pub use last_look::{LastLook, Scope};
pub use lease::{Lease, Request};
pub use objects::HeapTotals;

use super::{Detector, Look, Runtime, Unsupported, Walker};
use crate::model::heap::{Heap, Losses};
use crate::model::{
    ProcessView, Snapshot, Stack, StackFrame, Text, ThreadStack, frames_of, pseudo_frame, stack_of,
};
use crate::os::{Candidate, FileCache, Memory, OsProcess, ProcessMemory, ReadError, ReadResult};
use crate::wire::provider::Target;

/// The sampler for this kind of runtime.
pub static SAMPLER_CODE: &[u8] = object_code!("sample_provider");

/// The states in which a process is on no worker.
pub const WAITING: [ProcessState; 4] =
    [ProcessState::Runnable, ProcessState::Receive, ProcessState::Join, ProcessState::Sleep];

pub type Reader<'a> = vmtrace_provider::reader::Reader<'a, ProcessMemory>;

#[derive(Default)]
pub(super) struct ProviderDetector {
    images: FileCache<Image>,
}

impl Detector for ProviderDetector {
    fn detect(&mut self, candidate: &Candidate) -> Result<Option<Rc<dyn Runtime>>> {
        // The root is writable data, so only files with a writable mapping are opened.
        let writable = MMPermissions::WRITE | MMPermissions::PRIVATE;
        for map in candidate.maps.iter().filter(|map| map.perms.contains(writable)) {
            let Some(image) = self.images.get(candidate, map, Image::parse)? else { continue };
            let inside = image.root_offset.checked_sub(map.offset);
            let address = inside.and_then(|inside| inside.checked_add(map.address.0));
            if let Some(address) = address.filter(|address| *address < map.address.1) {
                let vm = Vm::open(candidate.open()?, image, address as usize)?;
                return Ok(vm.map(|vm| Rc::new(vm) as _));
            }
        }
        Ok(None)
    }

    fn prune(&mut self) {
        self.images.prune();
    }
}

/// The provider in one OS process.
pub struct Vm {
    pub process: OsProcess,
    pub image: Rc<Image>,
    name: Text,
    root_address: usize,
    /// Whether it is a followed fork, whose leases go through its image's channel.
    is_followed_fork: Cell<bool>,
    /// How far its monotonic clock is ahead of ours, once that is needed.
    clock_shift: OnceCell<i64>,
}

impl Vm {
    /// Returns `None` if the VM has not filled in its root yet.
    fn open(process: OsProcess, image: Rc<Image>, root_address: usize) -> Result<Option<Self>> {
        let pid = process.pid;
        let root = read_root(&process.memory, root_address)
            .with_context(|| format!("cannot read pid {pid}"))?;
        if root.magic != MAGIC || root.phase == Phase::Starting as u32 {
            return Ok(None);
        }
        let (name, version) = (Text::until_nul(&root.runtime), root.version);
        ensure!(
            (1..=VERSION).contains(&version),
            Unsupported(format!(
                "pid {pid} ({name}) has layout version {version}, and this vmtrace knows only \
                 versions 1 to {VERSION}: use the vmtrace that was released with that VM"
            ))
        );
        let (is_followed_fork, clock_shift) = (Cell::new(false), OnceCell::new());
        Ok(Some(Self { process, image, name, root_address, is_followed_fork, clock_shift }))
    }

    /// Makes a reader for one pass over the VM's memory.
    pub fn reader(&self) -> ReadResult<Reader<'_>> {
        Reader::new(&self.process.memory, self.root_address)
    }

    /// Whether it measures what tracing costs, and can sample calls. The first layout has neither.
    pub fn measures_overhead(&self) -> ReadResult<bool> {
        Ok(self.reader()?.root.version > 1)
    }

    /// Fails unless the VM obeys an [order](vmtrace_provider::points::Order).
    pub fn require_points(&self) -> Result<()> {
        let (pid, runtime) = (self.pid(), &self.name);
        ensure!(
            runtime.as_bytes().starts_with(b"vmlua "),
            "pid {pid} runs {runtime}, and only vmlua has trace points; try `vmtrace latency`"
        );
        Ok(())
    }

    /// The time now on the VM's clock. `root` has just been read.
    pub fn now(&self, root: &Root) -> u64 {
        root.now(|| *self.clock_shift.get_or_init(|| crate::os::monotonic_shift(self.pid())))
    }

    /// The note for a report that lacks the VM's last events, because of `error`.
    pub fn missing_tail(&self, error: ReadError) -> String {
        let cause = match error {
            ReadError::Gone => "it was killed, called _exit, or ran another program".into(),
            error => error.to_string(),
        };
        format!("The tail of pid {} is missing: {cause}.", self.pid())
    }

    /// The note for a VM that never accepted a request.
    pub fn never_woke(&self) -> String {
        let pid = self.pid();
        format!(
            "Pid {pid} was blocked or stopped for the whole trace; `vmtrace stacks` shows where."
        )
    }

    /// How many tracers have a request in a slot.
    pub fn tracers(&self) -> usize {
        (0..SLOTS).filter(|slot| lease::has_request(self, *slot).unwrap_or(false)).count()
    }

    /// Whether any tracer is attached to a probe.
    pub fn is_attached(&self, probe: &Probe) -> ReadResult<bool> {
        let semaphore = self.root_address.wrapping_add(probe.semaphore_distance);
        Ok(self.process.memory.read::<u16>(semaphore)? != 0)
    }
}

impl Runtime for Vm {
    fn process(&self) -> &OsProcess {
        &self.process
    }

    fn name(&self) -> &Text {
        &self.name
    }

    fn is_running(&self) -> bool {
        let phase = self.process.memory.read(self.root_address + offset_of!(Root, phase));
        phase == Ok(Phase::Running as u32)
    }

    fn summaries(&self) -> ReadResult<Vec<ProcessView>> {
        let (mut reader, mut views) = (self.reader()?, Vec::new());
        for (address, process) in reader.processes()? {
            let process = reader.with_state(address, &process);
            let view = reader.process_summary(&process);
            // If the process has ended meanwhile, the sizes may be those of another.
            if process.state != ProcessState::Exited as u32
                && reader.read::<u64>(address)? == process.id
            {
                views.push(view);
            }
        }
        Ok(views)
    }

    fn snapshot(&self) -> ReadResult<Snapshot> {
        self.reader()?.snapshot()
    }

    fn process_view(&self, id: u64) -> ReadResult<Option<ProcessView>> {
        let mut reader = self.reader()?;
        let found = reader.processes()?.into_iter().find(|(_, process)| process.id == id);
        found.map_or(Ok(None), |(address, process)| reader.process_view(address, &process))
    }

    fn thread_stacks(&self, depth: u32) -> ReadResult<Vec<ThreadStack>> {
        let (mut reader, mut threads) = (self.reader()?, Vec::new());
        for (_, worker) in reader.workers()? {
            if worker.id != 0 && worker.process != 0 {
                let stored: Process = reader.read(worker.process)?;
                let process = reader.with_state(worker.process, &stored);
                if !is_waiting(&process) {
                    let stack = read_stack(&mut reader, &process, depth);
                    threads.push(ThreadStack { thread: worker.thread, process: process.id, stack });
                }
            }
        }
        Ok(threads)
    }

    fn suspended_coroutines(self: Rc<Self>) -> Look {
        let mut census = suspended::Census::default();
        Box::new(move || census.look(&mut self.reader()?))
    }

    fn walker(&self) -> Result<Walker> {
        let root = self.reader()?.root;
        let target = Target {
            root: self.root_address,
            frame_size: root.frame_size,
            instruction_size: root.instruction_size.max(1),
            native_entry_offset: root.native_entry_offset as u32,
            is_hosted: root.is_hosted as u32,
        };
        Ok(Walker {
            code: SAMPLER_CODE,
            target: bytemuck::bytes_of(&target).into(),
            namer: None,
            has_compiler: false,
            finds_native_entries: root.native_entry_offset != 0,
        })
    }

    fn require_heaps(&self) -> Result<()> {
        self.heap_layout().map(drop)
    }

    fn each_heap(&self, only: Option<u64>, visit: &mut dyn FnMut(Heap)) -> Result<Losses> {
        self.walk_heaps(only, &mut Default::default(), visit)
    }

    fn with_probes(self: Rc<Self>) -> Result<Rc<Self>> {
        Ok(self)
    }
}

pub fn is_waiting(process: &Process) -> bool {
    WAITING.iter().any(|state| *state as u32 == process.state)
}

/// Reads a process's innermost frames. One that has not begun is shown in its entry function.
pub fn read_stack(reader: &mut Reader<'_>, process: &Process, depth: u32) -> Stack {
    let Ok(chain) = reader.chain(process) else { return Rc::new([pseudo_frame("unreadable")]) };
    if process.is_in_host() {
        let identity = reader.process_identity(process);
        return Rc::new([StackFrame::of(identity), pseudo_frame("outside Lua")]);
    }
    let frames = chain
        .coroutines
        .iter()
        .flat_map(|(_, calls)| frames_of(&calls[calls.len().saturating_sub(depth as usize + 1)..]));
    let frames: Vec<_> = frames.collect();
    if frames.is_empty() {
        return Rc::new([StackFrame::of(reader.identity(process.entry))]);
    }
    stack_of(frames, depth)
}
