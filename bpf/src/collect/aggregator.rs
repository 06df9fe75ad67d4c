//! Histograms of the records of any number of VMs, kept by `programs/aggregate.bpf.c`.
//!
//! Full batches never leave the kernel. This side takes only the few records that are waiting in
//! partial ones, and moves finished rows out of the kernel's map to keep room in it.

use std::collections::HashMap;
use std::mem::offset_of;
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytemuck::{Zeroable, bytes_of};
use libbpf_rs::{MapCore, MapFlags};
use vmtrace_provider::layout::{BATCH_RECORDS, Batch, GcKind, Record, RecordKind, Slot};
use vmtrace_provider::points::Message;
use vmtrace_provider::reader::{ProcessMemory, Reader};

use super::messages::{self, Messages};
use super::untimed::{Counted, Ledger};
use crate::kernel::{Loaded, decode};
use crate::model::histogram::{Histogram, bucket_of};
use crate::model::{Aggregates, Clock, Edge, Identity, Key, Sampling, Statistics};
use crate::runtime::Runtime;
use crate::runtime::provider::{Lease, Request, Vm};
use crate::wire::aggregate::{
    Counters, CursorKey, Row, RowKey, SPARE_SCRATCH, Settings, TABULATED_VALUES,
};

/// A row takes 4 KB of the kernel's memory from when it is first used.
const MOST_KERNEL_ROWS: u32 = 65536;
/// How often partial batches are read. It bounds what a killed VM's report lacks.
const DRAIN_INTERVAL: Duration = Duration::from_millis(50);
/// How long to wait for the BPF program to leave the rows of an old epoch.
const EPOCH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Aggregator {
    /// The lease on each VM, by its number. It comes first so that it is dropped before `loaded`.
    leases: HashMap<u32, Lease>,
    /// The pid of each VM, by its number, for as long as the kernel may have rows of that VM.
    pids: HashMap<u32, i32>,
    /// Each VM's total of the time that tracing has taken, as far as it has been reported.
    overheads: HashMap<u32, u64>,
    /// It is there if the request has a payload for the VMs to answer.
    messages: Option<Messages>,
    loaded: Loaded,
    request: Request,
    clock: Clock,
    edge: Edge,
    most_rows: usize,
    epoch: u32,
    /// The kernel's counters when its rows were last moved.
    counted: Counters,
    drained_at: Instant,
    pending: Aggregates,
    ledger: Ledger,
}

impl Aggregator {
    /// Loads the program. Records of more than `most_rows` subjects between two calls of
    /// [`collect`](Self::collect) count as lost. With 0, it loads in half the time.
    pub fn new(request: Request, clock: Clock, most_rows: u32) -> Result<Self> {
        Self::with_edge(request, clock, most_rows, Edge::Lower)
    }

    /// As [`new`](Self::new), with buckets that include this bound.
    pub fn with_edge(request: Request, clock: Clock, most_rows: u32, edge: Edge) -> Result<Self> {
        let buffers = SPARE_SCRATCH + libbpf_rs::num_possible_cpus().unwrap_or(1024) as u32;
        let mut sizes =
            vec![("rows", most_rows.clamp(1, MOST_KERNEL_ROWS)), ("scratch_buffers", buffers)];
        sizes.extend((!request.payload.is_empty()).then_some(("messages", messages::RING_BYTES)));
        let mut constants = vec![u8::from(most_rows > 0), edge as u8];
        constants.extend((0..TABULATED_VALUES).map(|value| bucket_of(value) as u8));
        let loaded = Loaded::tailored(object_code!("aggregate"), &sizes, Some(&constants), &[])?;
        let aggregator = Self {
            leases: HashMap::new(),
            pids: HashMap::new(),
            overheads: HashMap::new(),
            messages: (!request.payload.is_empty()).then(|| Messages::new(&loaded)).transpose()?,
            loaded,
            request,
            clock,
            edge,
            most_rows: most_rows as usize,
            epoch: 0,
            counted: Counters::zeroed(),
            drained_at: Instant::now(),
            pending: Aggregates::default(),
            ledger: Ledger::default(),
        };
        aggregator.write_settings()?;
        Ok(aggregator)
    }

    pub fn attach(&mut self, vm: &Rc<Vm>) -> Result<&Lease> {
        let overhead_ns = vm.reader()?.root.overhead_ns;
        let (cursors, key) = (self.loaded.map("cursors")?, state_key(vm));
        cursors.update(bytes_of(&key), &[0; 8], MapFlags::ANY)?;
        let lease = Lease::take(vm, &self.loaded.program("on_packet")?, &self.request)
            .inspect_err(|_| _ = cursors.delete(bytes_of(&key)))?;
        self.messages.iter_mut().for_each(|messages| messages.listen(vm.number(), lease.token));
        self.pids.insert(vm.number(), vm.pid());
        self.overheads.insert(vm.number(), overhead_ns);
        Ok(self.leases.entry(vm.number()).or_insert(lease))
    }

    /// Takes the VMs' answers to the request's payload, each with the number of its VM.
    pub fn take_messages(&mut self) -> Vec<(u32, Message)> {
        self.messages.as_mut().map(Messages::take).unwrap_or_default()
    }

    /// How many of those have been lost so far.
    pub fn lost_messages(&self) -> Result<u64> {
        self.messages.as_ref().map_or(Ok(0), Messages::lost)
    }

    pub fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.leases.values()
    }

    /// Takes a VM's last records and ends its lease. Returns a note if those records are missing.
    pub fn detach(&mut self, vm: &Vm) -> Result<Option<String>> {
        let unread = match self.drain(vm.number()) {
            Ok(()) => None,
            Err(error) => Some(error.downcast()?),
        };
        let Counted { ended, mut open } = self.read_counters(self.leases.get(&vm.number()));
        self.leases.remove(&vm.number());
        self.pending.open.append(&mut open);
        let state = self.loaded.map("cursors")?.lookup_and_delete(bytes_of(&state_key(vm)))?;
        let at_exit = state.and_then(|state| decode::<u64>(&state)?.checked_sub(1));
        at_exit.inspect(|total_ns| self.note_overhead(vm.number(), *total_ns));
        self.overheads.remove(&vm.number());
        // A VM that runs on may be in the program now, and needs its cursors until it has left.
        self.move_rows()?;
        self.messages.iter_mut().for_each(|messages| messages.forget(vm.number()));
        self.keep_untimed(ended);
        let cursors = self.loaded.map("cursors")?;
        let prefix = u64::from(vm.number()).to_ne_bytes();
        for key in cursors.keys().filter(|key| key.starts_with(&prefix)).collect::<Vec<_>>() {
            cursors.delete(&key)?;
        }
        Ok(unread.filter(|_| at_exit.is_none()).map(|error| vm.missing_tail(error)))
    }

    /// Reads partial batches and makes room in the kernel. Call it every few milliseconds.
    pub fn tick(&mut self) -> Result<()> {
        if self.drained_at.elapsed() >= DRAIN_INTERVAL {
            self.drain_all();
        }
        let due = (self.most_rows as u64).clamp(1, MOST_KERNEL_ROWS.into()).div_ceil(4);
        if self.counters()?.rows_created - self.counted.rows_created >= due {
            self.move_rows()?;
        }
        Ok(())
    }

    /// How many rows have been moved out of the kernel and not yet collected.
    pub fn pending_rows(&self) -> usize {
        self.pending.rows.len()
    }

    /// Takes everything that was recorded since the last call.
    pub fn collect(&mut self) -> Result<Aggregates> {
        self.drain_all();
        self.move_rows()?;
        let Counted { ended, mut open } = self.read_counters(self.leases.values());
        self.pending.open.append(&mut open);
        let new_calls = self.ledger.take(&ended);
        self.keep_untimed(new_calls);
        self.ledger.fill_in(&mut self.pending.rows, &ended);
        Ok(std::mem::take(&mut self.pending))
    }

    fn read_counters<'a>(&self, leases: impl IntoIterator<Item = &'a Lease>) -> Counted {
        let mut counted = Counted::default();
        if self.request.flags & Slot::SAMPLE != 0 {
            // The calls stay where they are, and `detach` tells if a VM can never be read.
            leases.into_iter().for_each(|lease| _ = counted.read(lease));
        }
        counted
    }

    fn keep_untimed(&mut self, calls: impl IntoIterator<Item = (Key, i64)>) {
        let calls = calls.into_iter().filter(|(_, calls)| *calls != 0);
        calls.for_each(|(key, calls)| self.keep(key, &Statistics::untimed(calls)));
    }

    fn note_overhead(&mut self, vm: u32, total_ns: u64) {
        let Some(reported) = self.overheads.get_mut(&vm) else { return };
        let new_ns = total_ns.saturating_sub(*reported);
        self.pending.overhead_ns = self.pending.overhead_ns.saturating_add(new_ns);
        *reported += new_ns;
    }

    fn drain_all(&mut self) {
        for number in self.leases.keys().copied().collect::<Vec<_>>() {
            // The records stay where they are, and `detach` tells if they can never be read.
            let _ = self.drain(number);
        }
        self.drained_at = Instant::now();
    }

    /// Takes the records that wait in a VM's partial batches.
    fn drain(&mut self, number: u32) -> Result<()> {
        let Some(Lease { vm, slot, token, .. }) = self.leases.get(&number) else { return Ok(()) };
        let (vm, slot, token) = (vm.clone(), *slot, *token);
        let mut reader = vm.reader()?;
        self.note_overhead(number, reader.root.overhead_ns);
        for (_, worker) in reader.workers()? {
            let batch = worker.batches[slot];
            if batch == 0 {
                continue;
            }
            let [found_token, written]: [u64; 2] = reader.read(batch)?;
            if found_token != token || written == 0 {
                continue;
            }
            // Read first and claim second: a record that is still unclaimed was not overwritten.
            let held = (written - 1) as usize % BATCH_RECORDS + 1;
            let address = batch.wrapping_add(offset_of!(Batch, records));
            let records: Vec<Record> = reader.array("batch", address, held, size_of::<Record>())?;
            let claimed = self.claim(number, batch, written)?;
            self.pending.lost += claimed.saturating_sub(held) as u64;
            for record in &records[held.saturating_sub(claimed)..] {
                let key = self.key_of(number, record.kind, record.id, name_of(&mut reader, record));
                self.keep(key, &Statistics::of(record, self.clock, self.edge));
            }
        }
        Ok(())
    }

    /// Moves a batch's cursor to `written`, and returns how many records that claims.
    fn claim(&self, vm: u32, batch: usize, written: u64) -> Result<usize> {
        Ok(self.loaded.run("claim", &mut [vm.into(), batch as u64, written])? as usize)
    }

    /// Starts a new epoch, and moves the rows of the old one out of the kernel.
    fn move_rows(&mut self) -> Result<()> {
        let old = self.epoch;
        self.epoch ^= 1;
        self.write_settings()?;
        fence(Ordering::SeqCst);
        let deadline = Instant::now() + EPOCH_TIMEOUT;
        while self.counters()?.busy[old as usize] != 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
        let counters = self.counters()?;
        self.lose(counters.lost.wrapping_sub(self.counted.lost) as i64);
        self.counted = counters;

        let keys: Vec<RowKey> =
            self.loaded.map("rows")?.keys().filter_map(|key| decode(&key)).collect();
        for key in keys.iter().filter(|key| key.epoch == old) {
            let Some(row) = self.loaded.map("rows")?.lookup_and_delete(bytes_of(key))? else {
                continue;
            };
            let row: Row = bytemuck::pod_read_unaligned(&row);
            let identity = super::identity(row.is_named, &row.name, &row.file, &row.path, row.line);
            let key = self.key_of(key.vm, key.kind, key.id, identity);
            self.keep(key, &Statistics::from(&row));
        }
        self.pids.retain(|number, _| self.leases.contains_key(number));
        Ok(())
    }

    /// The key of a record's row. `identity` is there if the subject is a function that could be named.
    fn key_of(&mut self, vm: u32, kind: u32, id: u64, identity: Option<Identity>) -> Key {
        let (number, id) = ((id >> Record::KEY_SHIFT) as u16, id & Record::SUBJECT_MASK);
        let identity = identity.unwrap_or_else(|| match RecordKind::from_code(kind) {
            Some(RecordKind::Gc) => GcKind::from_code(id as u32)
                .map_or_else(Identity::unknown, |kind| Identity::named(&kind.name())),
            Some(RecordKind::Custom) => Identity::named(&id.to_string()),
            _ => Identity::unknown(),
        });
        let group = self.messages.as_mut().map(|messages| messages.group(vm, number));
        let os_pid = self.pids.get(&vm).copied().unwrap_or(0);
        Key { os_pid, kind, identity, group: group.unwrap_or_default() }
    }

    /// Merges statistics into their pending row, or counts them as lost if there is no room.
    fn keep(&mut self, key: Key, new: &Statistics) {
        let rows = &mut self.pending.rows;
        if rows.len() < self.most_rows || rows.contains_key(&key) {
            rows.entry(key).or_default().merge(new);
        } else {
            self.lose(new.sampling.untimed.saturating_add_unsigned(new.histogram.count()));
            self.lose(new.before_attach as i64);
        }
    }

    /// Counts events as lost. Their number is negative if earlier records stood for too many.
    fn lose(&mut self, events: i64) {
        self.pending.lost = self.pending.lost.saturating_add_signed(events);
    }

    fn write_settings(&self) -> Result<()> {
        self.loaded.write("settings", &Settings { epoch: self.epoch, clock: self.clock as u32 })
    }

    fn counters(&self) -> Result<Counters> {
        self.loaded.read("counters")
    }
}

/// The cursor that tells the program to listen to a VM.
fn state_key(vm: &Vm) -> CursorKey {
    CursorKey { vm: vm.number().into(), batch: 0 }
}

fn name_of(reader: &mut Reader<'_, ProcessMemory>, record: &Record) -> Option<Identity> {
    let function = (record.function != 0).then(|| reader.function(record.function))?.ok()?;
    (function.descriptor.id == record.id & Record::SUBJECT_MASK).then_some(function.identity)
}

impl From<&Row> for Statistics {
    fn from(row: &Row) -> Self {
        let Row { sums, outermost, peak, before_attach, .. } = *row;
        let histogram = Histogram::from_counts(&row.buckets, row.max);
        let Row { others, untimed, long_sums, long_outermost, firm_self_ns, .. } = *row;
        let flags = row.flags as u32;
        let sampling = Sampling { others, untimed, long_sums, long_outermost, firm_self_ns, flags };
        Self { sums, outermost, peak, before_attach, histogram, sampling }
    }
}
