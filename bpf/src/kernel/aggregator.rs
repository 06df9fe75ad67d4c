//! Histograms of the records of any number of VMs, kept by `programs/aggregate.bpf.c`.
//!
//! Full batches never leave the kernel. This side takes only the few records that are waiting in
//! partial ones, and moves finished rows out of the kernel's map to keep room in it.

use std::collections::HashMap;
use std::mem::offset_of;
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable, bytes_of};
use libbpf_rs::{MapCore, MapFlags, ProgramInput};
use vmtrace_provider::layout::{BATCH_RECORDS, Batch, GcKind, Record, RecordKind, TEXT_LIMIT};

use super::inbox::RING_BYTES;
use super::{Inbox, Lease, Loaded, Request, object_code};
use crate::histogram::{BUCKETS, Histogram};
use crate::reader::{Identity, ProcessMemory, Reader};
use crate::render::Text;
use crate::target::Vm;

/// A row takes 4 KB of the kernel's memory from when it is first used.
const MOST_KERNEL_ROWS: u32 = 65536;
/// The places at which the program can work on a batch, besides one for each CPU.
const SPARE_DESKS: u32 = 64;
/// The most that a killed VM's report lacks, and how long a name must outlive its code.
const DRAIN_INTERVAL: Duration = Duration::from_millis(50);
const QUIET_PATIENCE: Duration = Duration::from_secs(2);

/// Which time of a call or a resume goes in its histogram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// From entry to exit
    Wall,
    /// Less the time for which the coroutine had yielded or the process was unscheduled
    Run,
    /// Run time, less callees and GC pauses
    #[value(name = "self")]
    #[serde(rename = "self")]
    Own,
}

/// What a row is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub os_pid: i32,
    /// The code of a [`RecordKind`].
    pub kind: u32,
    pub identity: Identity,
}

#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// The sum of each of the records' values.
    pub sums: [u64; 3],
    /// The sum of the histogram's values, without those inside another call of the same function.
    pub outermost: u64,
    /// The largest third value.
    pub peak: u64,
    /// Records that began before the attach, and are in none of the other fields.
    pub before_attach: u64,
    pub histogram: Histogram,
}

/// Everything recorded since the last harvest.
#[derive(Debug, Default)]
pub struct Harvest {
    pub rows: HashMap<Key, Statistics>,
    /// Records that are in no row.
    pub lost: u64,
    /// How long the BPF program ran, on the VMs' threads.
    pub kernel_ns: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct RowKey {
    id: u64,
    vm: u32,
    thread: u32,
    kind: u32,
    epoch: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Row {
    sums: [u64; 3],
    outermost: u64,
    max: u64,
    peak: u64,
    before_attach: u64,
    line: u32,
    is_named: u32,
    buckets: [u64; BUCKETS],
    name: [u8; TEXT_LIMIT],
    file: [u8; TEXT_LIMIT],
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct Counters {
    busy: [u64; 2],
    lost: u64,
    rows_created: u64,
    spent_ns: u64,
}

pub struct Aggregator {
    /// By the VM's number. First, so that programs are detached before they are unloaded.
    leases: HashMap<u32, Lease>,
    /// By the VM's number, for as long as the kernel may have rows of that VM.
    pids: HashMap<u32, i32>,
    loaded: Loaded,
    request: Request,
    clock: Clock,
    most_rows: usize,
    epoch: u32,
    /// The kernel's counters when its rows were last moved.
    counted: Counters,
    drained_at: Instant,
    harvest: Harvest,
}

impl Aggregator {
    /// Records of more than `most_rows` subjects between two harvests are counted as lost. With
    /// 0, it loads in half the time.
    pub fn new(request: Request, clock: Clock, most_rows: u32) -> Result<Self> {
        let desks = SPARE_DESKS + libbpf_rs::num_possible_cpus().unwrap_or(1024) as u32;
        let mut sizes = vec![("rows", most_rows.clamp(1, MOST_KERNEL_ROWS)), ("desks", desks)];
        sizes.extend((!request.payload.is_empty()).then_some(("messages", RING_BYTES)));
        let has_rows = [u8::from(most_rows > 0)];
        let loaded = Loaded::with_constants(object_code!("aggregate"), &sizes, Some(&has_rows))?;
        ensure!(
            loaded.map("rows")?.value_size() as usize == size_of::<Row>(),
            "BPF rows differ from ours"
        );
        let aggregator = Self {
            leases: HashMap::new(),
            pids: HashMap::new(),
            loaded,
            request,
            clock,
            most_rows: most_rows as usize,
            epoch: 0,
            counted: Counters::default(),
            drained_at: Instant::now(),
            harvest: Harvest::default(),
        };
        aggregator.write_settings()?;
        Ok(aggregator)
    }

    pub fn attach(&mut self, vm: &Rc<Vm>) -> Result<&Lease> {
        let (cursors, key) = (self.loaded.map("cursors")?, state_key(vm));
        cursors.update(bytes_of(&key), &[0; 8], MapFlags::ANY)?;
        let lease = Lease::take(vm, &self.loaded.program("on_packet")?, &self.request)
            .inspect_err(|_| _ = cursors.delete(bytes_of(&key)))?;
        self.pids.insert(vm.number, vm.pid);
        Ok(self.leases.entry(vm.number).or_insert(lease))
    }

    /// Where the VMs' answers to the request's payload arrive.
    pub fn inbox(&self) -> Result<Inbox> {
        Inbox::new(&self.loaded)
    }

    pub fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.leases.values()
    }

    /// Takes a VM's last records and lets it go. If they could neither be read nor were handed
    /// over, returns the note that says so.
    pub fn detach(&mut self, vm: &Vm) -> Result<Option<String>> {
        let unread = match self.drain(vm.number) {
            Ok(()) => None,
            Err(error) => Some(error.downcast()?),
        };
        self.leases.remove(&vm.number);
        let state = self.loaded.map("cursors")?.lookup_and_delete(bytes_of(&state_key(vm)))?;
        let has_exited = state.is_some_and(|state| state != [0; 8]);
        // A VM that runs on may be in the program now, and needs its cursors until it has left.
        self.move_rows()?;
        let cursors = self.loaded.map("cursors")?;
        let prefix = u64::from(vm.number).to_ne_bytes();
        for key in cursors.keys().filter(|key| key.starts_with(&prefix)).collect::<Vec<_>>() {
            cursors.delete(&key)?;
        }
        Ok(unread.filter(|_| !has_exited).map(|error| vm.missing_tail(error)))
    }

    /// Call it every few milliseconds.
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

    /// How many rows the next harvest has already, besides those in the kernel.
    pub fn rows_in_hand(&self) -> usize {
        self.harvest.rows.len()
    }

    pub fn harvest(&mut self) -> Result<Harvest> {
        self.drain_all();
        self.move_rows()?;
        Ok(std::mem::take(&mut self.harvest))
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
            self.harvest.lost += claimed.saturating_sub(held) as u64;
            for record in &records[held.saturating_sub(claimed)..] {
                let identity = name_of(&mut reader, record);
                self.keep(
                    vm.pid,
                    record.kind,
                    record.id,
                    identity,
                    &Statistics::of(record, self.clock),
                );
            }
        }
        Ok(())
    }

    fn claim(&self, vm: u32, batch: usize, written: u64) -> Result<usize> {
        let mut arguments = [u64::from(vm), batch as u64, written];
        let context_in = Some(bytemuck::bytes_of_mut(&mut arguments));
        let input = ProgramInput { context_in, ..ProgramInput::default() };
        Ok(self.loaded.program("claim")?.test_run(input)?.return_value as usize)
    }

    /// Starts a new epoch, and moves the rows of the old one out of the kernel.
    fn move_rows(&mut self) -> Result<()> {
        let old = self.epoch;
        self.epoch ^= 1;
        self.write_settings()?;
        fence(Ordering::SeqCst);
        let deadline = Instant::now() + QUIET_PATIENCE;
        while self.counters()?.busy[old as usize] != 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
        let counters = self.counters()?;
        self.harvest.lost += counters.lost - self.counted.lost;
        self.harvest.kernel_ns += counters.spent_ns - self.counted.spent_ns;
        self.counted = counters;

        let keys = self
            .loaded
            .map("rows")?
            .keys()
            .map(|key| bytemuck::pod_read_unaligned(&key))
            .collect::<Vec<RowKey>>();
        for key in keys.iter().filter(|key| key.epoch == old) {
            let Some(row) = self.loaded.map("rows")?.lookup_and_delete(bytes_of(key))? else {
                continue;
            };
            let row: Row = bytemuck::pod_read_unaligned(&row);
            let (name, file) = (Text::until_nul(&row.name), Text::until_nul(&row.file));
            let identity = (row.is_named != 0).then_some(Identity { name, file, line: row.line });
            let pid = self.pids.get(&key.vm).copied().unwrap_or(0);
            self.keep(pid, key.kind, key.id, identity, &Statistics::from(&row));
        }
        self.pids.retain(|number, _| self.leases.contains_key(number));
        Ok(())
    }

    fn keep(
        &mut self,
        os_pid: i32,
        kind: u32,
        id: u64,
        identity: Option<Identity>,
        new: &Statistics,
    ) {
        let identity = identity.unwrap_or_else(|| match RecordKind::from_code(kind) {
            Some(RecordKind::Gc) => GcKind::from_code(id as u32)
                .map_or_else(Identity::unknown, |kind| Identity::named(&kind.name())),
            Some(RecordKind::Custom) => Identity::named(&id.to_string()),
            _ => Identity::unknown(),
        });
        let (key, rows) = (Key { os_pid, kind, identity }, &mut self.harvest.rows);
        if rows.len() < self.most_rows || rows.contains_key(&key) {
            rows.entry(key).or_default().merge(new);
        } else {
            self.harvest.lost += new.histogram.count() + new.before_attach;
        }
    }

    fn write_settings(&self) -> Result<()> {
        let settings = [self.epoch, self.clock as u32];
        Ok(self.loaded.map("settings")?.update(
            bytes_of(&0u32),
            bytes_of(&settings),
            MapFlags::ANY,
        )?)
    }

    fn counters(&self) -> Result<Counters> {
        let mut counters = Counters::default();
        let place = bytemuck::bytes_of_mut(&mut counters);
        self.loaded.map("counters")?.lookup_into(bytes_of(&0u32), place, MapFlags::ANY)?;
        Ok(counters)
    }
}

/// The cursor that tells the program to listen to a VM.
fn state_key(vm: &Vm) -> [u64; 2] {
    [vm.number.into(), 0]
}

fn name_of(reader: &mut Reader<'_, ProcessMemory>, record: &Record) -> Option<Identity> {
    let function = (record.function != 0).then(|| reader.function(record.function))?.ok()?;
    (function.descriptor.id == record.id).then_some(function.identity)
}

impl Statistics {
    /// What the BPF program makes of one record.
    fn of(record: &Record, clock: Clock) -> Self {
        if record.flags & Record::BEFORE_ATTACH != 0 {
            return Self { before_attach: 1, ..Self::default() };
        }
        let kind = RecordKind::from_code(record.kind);
        let has_clocks = matches!(kind, Some(RecordKind::Call | RecordKind::Resume));
        let value = record.values[if has_clocks { clock as usize } else { 0 }];
        let outermost = if record.flags & Record::OUTERMOST != 0 { value } else { 0 };
        let mut histogram = Histogram::default();
        histogram.add(value);
        Self { sums: record.values, outermost, peak: record.values[2], before_attach: 0, histogram }
    }

    pub fn merge(&mut self, other: &Self) {
        for (sum, more) in self.sums.iter_mut().zip(other.sums) {
            *sum = sum.saturating_add(more);
        }
        self.outermost = self.outermost.saturating_add(other.outermost);
        self.peak = self.peak.max(other.peak);
        self.before_attach += other.before_attach;
        self.histogram.merge(&other.histogram);
    }
}

impl From<&Row> for Statistics {
    fn from(row: &Row) -> Self {
        let Row { sums, outermost, peak, before_attach, .. } = *row;
        let histogram = Histogram::from_counts(&row.buckets, row.max);
        Self { sums, outermost, peak, before_attach, histogram }
    }
}
