//! Each thread's entry in the table of workers, and its batches of records.
//!
//! A thread takes an entry when it first needs one and gives it back when it ends. Only the holder
//! writes an entry's batches, so adding a record needs no lock.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, Once};

use crate::layout::{BATCH_RECORDS, Batch, PacketKind, Record, RecordKind, Worker, WorkerState};
use crate::root::ROOT;
use crate::shared::{Shared, lock};
use crate::table::Table;
use crate::{Interest, control, enabled, now, probes};

static WORKERS: Mutex<Table<Shared<Worker>>> = Mutex::new(Table::new());

thread_local! {
    static CURRENT: Cell<Option<&'static Shared<Worker>>> = const { Cell::new(None) };
    static RETIREMENT: Retirement = const { Retirement };
}

/// Gives the thread's entry back when the thread ends.
struct Retirement;

impl Drop for Retirement {
    fn drop(&mut self) {
        // The main thread's destructors run before the exit handlers, while tracers still look.
        // SAFETY: neither call has a precondition.
        if unsafe { libc::gettid() == libc::getpid() } {
            return;
        }
        if let Some(worker) = CURRENT.take() {
            field!(worker, Worker.id).set(0);
            lock(&WORKERS).give_back(worker);
        }
    }
}

#[inline(always)]
pub fn current() -> &'static Shared<Worker> {
    CURRENT.get().unwrap_or_else(enrol)
}

#[cold]
fn enrol() -> &'static Shared<Worker> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let worker = lock(&WORKERS).take(field!(ROOT, Root.workers));
    // SAFETY: the call has no precondition.
    field!(worker, Worker.thread).set(unsafe { libc::gettid() } as u32);
    field!(worker, Worker.is_idle).set(0);
    field!(worker, Worker.process).set(0);
    field!(worker, Worker.since).set(if enabled(Interest::PROCESSES) { now() } else { 0 });
    field!(worker, Worker.spent).items().iter().for_each(|spent| spent.set(0));
    field!(worker, Worker.id).set(NEXT_ID.fetch_add(1, Ordering::Relaxed));
    CURRENT.set(Some(worker));
    // A thread that is already ending keeps the entry.
    let _ = RETIREMENT.try_with(|_| ());
    worker
}

/// Lets a child of `fork` be profiled. Call it, any number of times, before anything can fork.
pub fn follow_forks() {
    /// The child's one thread keeps its entry, and has a new id.
    extern "C" fn in_child() {
        if let Some(worker) = CURRENT.get() {
            // SAFETY: the call has no precondition.
            field!(worker, Worker.thread).set(unsafe { libc::gettid() } as u32);
        }
    }
    static DONE: Once = Once::new();
    // SAFETY: the handler makes one system call and one store.
    DONE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Says that this thread begins or ends a wait for work.
#[inline]
pub fn set_idle(is_idle: bool) {
    change_state(0, is_idle);
}

/// This thread runs the process at an address, or none.
#[inline]
pub fn run(process: usize) {
    change_state(process, false);
}

#[inline(always)]
fn change_state(process: usize, is_idle: bool) {
    let worker = current();
    if enabled(Interest::PROCESSES) {
        time_state(worker);
    }
    field!(worker, Worker.process).set(process);
    field!(worker, Worker.is_idle).set(is_idle.into());
}

#[cold]
fn time_state(worker: &Shared<Worker>) {
    let (now, since) = (now(), field!(worker, Worker.since));
    let began = match field!(ROOT, Root.states_since).get() {
        0 => now,
        watched => since.get().max(watched),
    };
    let old =
        WorkerState::of(field!(worker, Worker.is_idle).get(), field!(worker, Worker.process).get());
    let spent = &field!(worker, Worker.spent).items()[old as usize];
    since.set(now);
    spent.set(spent.get() + now.saturating_sub(began));
}

#[inline(always)]
fn batch_of(worker: &Shared<Worker>, slot: usize) -> Option<&'static Shared<Batch>> {
    let address = field!(worker, Worker.batches).items()[slot].get();
    // SAFETY: the word is 0 or the address of a leaked batch.
    unsafe { std::ptr::with_exposed_provenance::<Shared<Batch>>(address).as_ref() }
}

/// Adds a record to this thread's batch for a slot.
#[inline(always)]
pub fn record(slot: usize, record: Record) {
    let (worker, token) = (current(), control::token(slot));
    let batch = match batch_of(worker, slot) {
        Some(batch) if field!(batch, Batch.token).get() == token => batch,
        _ => start_batch(worker, slot, token),
    };
    let written = field!(batch, Batch.written).get();
    let place = &field!(batch, Batch.records).items()[written as usize % BATCH_RECORDS];
    // SAFETY: in this OS process, only the thread that holds the worker touches the records.
    unsafe { place.pointer().write(record) };
    field!(batch, Batch.written).set(written + 1);
    if (written as usize + 1).is_multiple_of(BATCH_RECORDS) {
        probes::send(slot, token, PacketKind::Batch, batch.address(), 0);
    }
}

#[cold]
fn start_batch(worker: &Shared<Worker>, slot: usize, token: u64) -> &'static Shared<Batch> {
    let batch = batch_of(worker, slot).unwrap_or_else(|| Box::leak(Box::default()));
    field!(batch, Batch.written).set(0);
    field!(batch, Batch.token).set(token);
    field!(worker, Worker.batches).items()[slot].set(batch.address());
    batch
}

/// Records something that began at `started`, for every slot that wants its kind.
pub fn publish(kind: RecordKind, subject: (usize, u64), started: u64, values: [u64; 3]) {
    publish_flagged(kind, subject, started, values, Record::OUTERMOST);
}

/// The same for something that may lie inside another record of its subject.
pub fn publish_flagged(
    kind: RecordKind,
    subject: (usize, u64),
    started: u64,
    values: [u64; 3],
    flags: u32,
) {
    let (function, id) = subject;
    for slot in control::slots_in(control::listeners(kind)) {
        let is_whole = started >= control::since(slot);
        let flags = if is_whole { flags } else { Record::BEFORE_ATTACH };
        record(slot, Record { function, id, values, kind: kind as u32, flags });
    }
}

/// Hands every thread's batch for a slot to its tracer.
pub fn flush_all(slot: usize, token: u64) {
    for batch in lock(&WORKERS).entries().filter_map(|worker| batch_of(worker, slot)) {
        probes::send(slot, token, PacketKind::Batch, batch.address(), 0);
    }
}

/// Empties this thread's batch for slot 0.
#[cfg(test)]
pub fn take_records() -> Vec<Record> {
    let Some(batch) = batch_of(current(), 0) else { return Vec::new() };
    let written = field!(batch, Batch.written).atomic().swap(0, Ordering::Relaxed) as usize;
    // SAFETY: this thread holds the worker.
    unsafe { (&(*batch.pointer()).records)[..written].to_vec() }
}
