//! The counters of untimed calls.
//!
//! Each call of a sampled function is in exactly one place: in a record's weight, among the open
//! calls of a timeline, or *pending* in a counter. A tracer reads the pending calls in place, so a
//! VM that blocks hides none. Calls leave a counter before they enter a record, so a tracer that
//! reads records first and counters second never counts a call twice.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::layout::{self, Record, RecordKind};
use crate::writer::clock::now;
use crate::writer::function::Function;
use crate::writer::memory::{ROOT, Shared, Table, lock};
use crate::writer::records;
use crate::writer::tracers::{self, subscribers};

type Entry = Shared<layout::Counter>;

static COUNTERS: Mutex<Table<Entry>> = Mutex::new(Table::new());

/// Counts the calls of one [sampled](Function::is_sampled) function in one process.
///
/// It serves the tracers that there were when it was made. Drop it when [`poll`](crate::poll)
/// changes, after [`Process::restart_sampling`](crate::Process::restart_sampling).
#[derive(Clone)]
pub struct CallCounter {
    entry: &'static Entry,
    owner: Arc<Owner>,
}

struct Owner {
    entry: &'static Entry,
    function: Function,
    /// The pending calls that samples in progress will stand for.
    reserved: AtomicI64,
}

/// How many more calls of a function may pass untimed.
#[repr(transparent)]
pub struct Countdown(Shared<u64>);

impl Countdown {
    /// Counts a call, unless it must be timed. It then returns `false`, and changes nothing.
    #[inline(always)]
    pub fn pass(&self) -> bool {
        let Some(left) = self.0.get().checked_sub(1) else { return false };
        self.0.set(left);
        true
    }

    /// Takes back a call that has just [passed](Self::pass), and will come again by another way.
    #[inline(always)]
    pub fn undo(&self) {
        self.0.set(self.0.get() + 1);
    }
}

impl CallCounter {
    pub(crate) fn new(function: &Function, process: u64) -> Self {
        let entry = lock(&COUNTERS).take(field!(ROOT, Root.counters));
        field!(entry, Counter.function).set(function.address());
        field!(entry, Counter.process).set(process);
        field!(entry, Counter.subscribers)
            .set((function.subscribers() & subscribers::ALL_SLOTS).into());
        field!(entry, Counter.since).set(now());
        field!(entry, Counter.granted).set(0);
        field!(entry, Counter.countdown).set(0);
        field!(entry, Counter.has_sampled).set(0);
        field!(entry, Counter.id).set(function.descriptor().id());
        let owner = Owner { entry, function: function.clone(), reserved: AtomicI64::new(0) };
        Self { entry, owner: Arc::new(owner) }
    }

    /// The word that the VM counts down at each call. It is this counter's until that is dropped.
    #[inline(always)]
    pub fn countdown(&self) -> &'static Countdown {
        let word: &'static Shared<u64> = field!(self.entry, Counter.countdown);
        // SAFETY: `Countdown` is a transparent wrapper of such a word.
        unsafe { &*std::ptr::from_ref(word).cast() }
    }

    pub(crate) fn function(&self) -> &Function {
        &self.owner.function
    }

    /// When it was made.
    pub(crate) fn since(&self) -> u64 {
        field!(self.entry, Counter.since).get()
    }

    /// The slots that it was made for, less those whose tracers have gone.
    pub(crate) fn subscribers(&self) -> u32 {
        live_subscribers(self.entry)
    }

    /// Starts a sample, after which `gap` calls may pass untimed. Returns how many pending calls the
    /// sample stands for besides itself; they stay pending until it is [released](Self::release).
    pub(crate) fn begin_sample(&self, gap: u64) -> u32 {
        let reserved = self.owner.reserved.load(Relaxed);
        let others = (pending(self.entry) - reserved).clamp(0, Record::MOST_OTHERS.into());
        self.owner.reserved.store(reserved + others, Relaxed);
        // In this order, a tracer that reads between the two stores finds too few calls.
        let countdown = field!(self.entry, Counter.countdown);
        countdown.set(countdown.get() + gap);
        self.add_pending(gap as i64);
        if gap != 0 {
            field!(self.entry, Counter.has_sampled).set(1);
        }
        others as u32
    }

    /// Ends a sample's claim on the calls that it stood for.
    pub(crate) fn release(&self, others: u32) {
        let reserved = &self.owner.reserved;
        reserved.store(reserved.load(Relaxed) - i64::from(others), Relaxed);
    }

    /// Changes the number of pending calls. It may go below 0, if a call is adopted after a sample
    /// has stood for it.
    pub(crate) fn add_pending(&self, calls: i64) {
        let granted = field!(self.entry, Counter.granted);
        granted.set(granted.get().wrapping_add_signed(calls));
    }
}

fn pending(entry: &Entry) -> i64 {
    let (granted, countdown) = (field!(entry, Counter.granted), field!(entry, Counter.countdown));
    granted.get().wrapping_sub(countdown.get()) as i64
}

fn live_subscribers(entry: &Entry) -> u32 {
    let slots = field!(entry, Counter.subscribers).get() as u32;
    slots & !subscribers::newer_than(field!(entry, Counter.since).get(), slots)
}

/// Moves the pending calls into a record.
fn flush(entry: &Entry) {
    let (id, calls) = (field!(entry, Counter.id).get(), pending(entry));
    if id == 0 || calls == 0 {
        return;
    }
    field!(entry, Counter.granted).atomic().fetch_sub(calls as u64, Relaxed);
    let (function, kind) = (field!(entry, Counter.function).get(), RecordKind::Call as u32);
    let values = [calls as u64, 0, 0];
    for slot in tracers::slots_in(live_subscribers(entry)) {
        records::record(slot, Record { function, id, values, kind, flags: Record::UNTIMED });
    }
}

/// Moves the pending calls of every counter into records, as the OS process exits.
pub fn flush_counters() {
    let entries: Vec<_> = lock(&COUNTERS).entries().collect();
    entries.into_iter().for_each(flush);
}

impl Drop for Owner {
    fn drop(&mut self) {
        flush(self.entry);
        field!(self.entry, Counter.id).set(0);
        lock(&COUNTERS).give_back(self.entry);
    }
}
