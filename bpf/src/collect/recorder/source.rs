//! One VM that is being recorded: the streams of its threads, and what can be read only in its memory.

use std::rc::Rc;

use anyhow::Result;
use foldhash::HashMap;
use libbpf_rs::ProgramMut;
use vmtrace_provider::layout::{BATCH_RECORDS, Batch, OpenCall};

use super::stream::Stream;
use super::{Tape, now};
use crate::model::Identity;
use crate::model::timeline::{Ending, Event, What, Worker};
use crate::os::ReadResult;
use crate::runtime::Runtime;
use crate::runtime::provider::{Lease, Request, Vm};

/// A program may load functions without end, so the names that are kept start afresh at this many.
const MOST_NAMES: usize = 100_000;

pub struct Source {
    pub lease: Lease,
    attached_at: u64,
    /// Whether the VM has exited, and sent all its batches.
    pub has_handed_over: bool,
    /// What takes a time from the VM's clock to the timeline's.
    shift_ns: i64,
    /// The VM's total of the time that tracing has taken, at the attach.
    first_overhead_ns: u64,
    /// Each thread's stream, by the address of its batch.
    streams: HashMap<usize, Stream>,
    /// The functions, by the address of their descriptor and the low half of its id.
    names: HashMap<(u64, u32), Rc<Identity>>,
}

impl Source {
    pub fn attach(vm: &Rc<Vm>, program: &ProgramMut<'_>, request: &Request) -> Result<Self> {
        let root = vm.reader()?.root;
        let shift_ns = now().wrapping_sub(vm.now(&root)) as i64;
        let (attached_at, lease) = (now(), Lease::take(vm, program, request)?);
        Ok(Self {
            attached_at,
            lease,
            has_handed_over: false,
            shift_ns,
            first_overhead_ns: root.overhead_ns,
            streams: HashMap::default(),
            names: HashMap::default(),
        })
    }

    /// When the VM began to log events. If that cannot be read, it is the time of the attach.
    pub fn began(&self) -> u64 {
        let accepted_at = self.lease.accepted_at().ok().flatten();
        accepted_at.map_or(self.attached_at, |time| time.wrapping_add_signed(self.shift_ns))
    }

    /// The time that tracing has taken from the VM since the attach, if it can still be read.
    pub fn overhead_ns(&self) -> u64 {
        let total_ns = self.lease.vm.reader().map_or(0, |reader| reader.root.overhead_ns);
        total_ns.saturating_sub(self.first_overhead_ns)
    }

    /// Copies of the batches that the VM's threads are filling, with their addresses.
    pub fn partial_batches(&self) -> ReadResult<Vec<(usize, Box<Batch>)>> {
        let (mut reader, mut batches) = (self.lease.vm.reader()?, Vec::new());
        for (_, worker) in reader.workers()? {
            let address = worker.batches[self.lease.slot];
            if address == 0 {
                continue;
            }
            let batch: Box<Batch> = Box::new(reader.read(address)?);
            // A batch that has begun again meanwhile was overwritten, and has been sent.
            let [_, written]: [u64; 2] = reader.read(address)?;
            let lap = |written: u64| written.saturating_sub(1) / BATCH_RECORDS as u64;
            if lap(written) == lap(batch.written) {
                batches.push((address, batch));
            }
        }
        Ok(batches)
    }

    /// Whether a batch has new events, and none is missing before them.
    pub fn continues_with(&self, address: usize, batch: &Batch) -> bool {
        let stream = self.streams.get(&address);
        stream.unwrap_or(&Stream::new(0, 0)).continues_with(batch.written)
    }

    /// Puts the new events of a batch on the tape. `see` sees each.
    pub fn take(
        &mut self,
        address: usize,
        batch: &Batch,
        tape: &mut Tape,
        see: &mut impl FnMut(&Event),
    ) {
        if batch.token != self.lease.token {
            return;
        }
        let Self { lease: Lease { vm, .. }, streams, names, shift_ns, .. } = self;
        if names.len() >= MOST_NAMES {
            names.clear();
        }
        let stream = streams.entry(address);
        let stream = stream.or_insert_with(|| Stream::new(add_worker(tape, vm), *shift_ns));
        let mut name = |function: u64, id: u32| {
            names.entry((function, id)).or_insert_with(|| read_name(vm, function, id)).clone()
        };
        stream.take(batch, &mut name, &mut |event| {
            see(&event);
            tape.add(event);
        });
    }

    /// The selected calls that are under way and at least `least_ns` old, as events that end now.
    pub fn open_calls(&mut self, tape: &mut Tape, least_ns: u64) -> ReadResult<Vec<Event>> {
        let Lease { vm, slot, .. } = &self.lease;
        let Some(since) = self.lease.accepted_at()? else { return Ok(Vec::new()) };
        let mut reader = vm.reader()?;
        let (timelines, now) = (reader.open_calls()?, vm.now(&reader.root));
        let is_wanted = |call: &&OpenCall| {
            call.audience & (1 << slot | OpenCall::RECURS) == 1 << slot
                && (since..=now.saturating_sub(least_ns)).contains(&call.started)
        };
        let mut events = Vec::new();
        for open in &timelines {
            for call in open.calls.iter().filter(is_wanted) {
                // The worker only tells the VM. Address 0 stands in if no thread has had an event.
                let worker =
                    self.streams.values().next().map(Stream::worker).unwrap_or_else(|| {
                        let worker = add_worker(tape, vm);
                        self.streams.insert(0, Stream::new(worker, 0));
                        worker
                    });
                let [start, at] =
                    [call.started, now].map(|time| time.wrapping_add_signed(self.shift_ns));
                let function = Rc::new(reader.identity(call.function));
                let what = What::Call { start, function, ending: Ending::Unfinished };
                let (process, coroutine) = (open.timeline.process, open.timeline.id);
                events.push(Event { at, worker, process, coroutine, what });
            }
        }
        Ok(events)
    }
}

fn add_worker(tape: &mut Tape, vm: &Vm) -> u32 {
    tape.timeline.workers.push(Worker { vm: vm.number(), os_pid: vm.pid() });
    tape.timeline.workers.len() as u32 - 1
}

fn read_name(vm: &Vm, address: u64, id: u32) -> Rc<Identity> {
    let function = vm.reader().and_then(|mut reader| reader.function(address as usize)).ok();
    let function = function.filter(|function| function.descriptor.id as u32 == id);
    Rc::new(function.map_or_else(Identity::unknown, |function| function.identity))
}
