//! Collects records in batches, one for each thread and slot, and sends the full ones.
//!
//! Only the thread that holds a worker's entry writes its batches, so adding a record needs no lock.

use super::memory::Shared;
use super::tracers::{self, Request};
use super::worker::{self, Entry};
use super::{overhead, probes};
use crate::layout::{BATCH_RECORDS, Batch, PacketKind, Record, RecordKind};

/// What a record is about: the values of [`Record::function`] and [`Record::id`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    pub function: usize,
    pub id: u64,
}

impl Request {
    /// Adds a [`RecordKind::Custom`] record to this thread's batch for the tracer.
    pub fn record(&self, id: u64, values: [u64; 3]) {
        if tracers::token(self.slot) == self.token {
            let kind = RecordKind::Custom as u32;
            record(self.slot, Record { function: 0, id, values, kind, flags: 0 });
        }
    }
}

#[inline(always)]
fn batch_of(worker: &Entry, slot: usize) -> Option<&'static Shared<Batch>> {
    let address = field!(worker, Worker.batches).items()[slot].get();
    // SAFETY: the word is 0 or the address of a leaked batch.
    unsafe { std::ptr::with_exposed_provenance::<Shared<Batch>>(address).as_ref() }
}

/// Adds a record to this thread's batch for a slot. If that fills it, returns how long it took to send.
#[inline(always)]
pub fn record(slot: usize, record: Record) -> Option<u64> {
    let (worker, token) = (worker::current(), tracers::token(slot));
    let batch = match batch_of(worker, slot) {
        Some(batch) if field!(batch, Batch.token).get() == token => batch,
        _ => start_batch(worker, slot, token),
    };
    let written = field!(batch, Batch.written).get();
    let place = &field!(batch, Batch.records).items()[written as usize % BATCH_RECORDS];
    // SAFETY: in this OS process, only the thread that holds the worker touches the records.
    unsafe { place.pointer().write(record) };
    field!(batch, Batch.written).set(written + 1);
    (written as usize + 1).is_multiple_of(BATCH_RECORDS).then(|| send(slot, token, batch))
}

#[cold]
#[inline(never)]
fn send(slot: usize, token: u64, batch: &Shared<Batch>) -> u64 {
    overhead::measure_send(|| probes::send(slot, token, PacketKind::Batch, batch.address(), 0))
}

/// Makes or empties the batch, for a request that this thread has not yet answered.
#[cold]
fn start_batch(worker: &Entry, slot: usize, token: u64) -> &'static Shared<Batch> {
    let batch = batch_of(worker, slot).unwrap_or_else(|| Box::leak(Box::default()));
    field!(batch, Batch.written).set(0);
    field!(batch, Batch.token).set(token);
    field!(worker, Worker.batches).items()[slot].set(batch.address());
    batch
}

/// Records something that began at `started`, for every slot that wants its kind.
pub fn publish(kind: RecordKind, subject: Subject, started: u64, values: [u64; 3]) {
    publish_flagged(kind, subject, started, values, Record::OUTERMOST);
}

/// As [`publish`], with the caller's flags, for something that may lie inside another record of its
/// subject.
pub fn publish_flagged(
    kind: RecordKind,
    subject: Subject,
    started: u64,
    values: [u64; 3],
    flags: u32,
) {
    let Subject { function, id } = subject;
    for slot in tracers::slots_in(tracers::subscribers_of(kind)) {
        let began_in_trace = started >= tracers::accepted_at(slot);
        let flags = if began_in_trace { flags } else { Record::BEFORE_ATTACH };
        record(slot, Record { function, id, values, kind: kind as u32, flags });
    }
}

/// Hands every thread's batch for a slot to its tracer.
pub fn flush_all(slot: usize, token: u64) {
    worker::for_each(|worker| {
        if let Some(batch) = batch_of(worker, slot) {
            probes::send(slot, token, PacketKind::Batch, batch.address(), 0);
        }
    });
}

/// Empties this thread's batch for slot 0.
#[cfg(test)]
pub fn take_records() -> Vec<Record> {
    let Some(batch) = batch_of(worker::current(), 0) else { return Vec::new() };
    let written = field!(batch, Batch.written)
        .atomic()
        .swap(0, std::sync::atomic::Ordering::Relaxed) as usize;
    // SAFETY: this thread holds the worker.
    unsafe { (&(*batch.pointer()).records)[..written].to_vec() }
}
