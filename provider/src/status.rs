//! The part of a process that other threads use: its state, its name, and messages sent to it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::control::{self, Interest, enabled};
use crate::layout::{self, PacketKind, ProcessState};
use crate::root::ROOT;
use crate::shared::{Shared, lock};
use crate::table::Table;
use crate::{Function, Words, now, probes};

static PROCESSES: Mutex<Table<Shared<layout::Process>>> = Mutex::new(Table::new());

/// A handle on a [`Process`](crate::Process) for those who wake it, name it or send to it.
///
/// The scheduler must order the changes of one process's state, as it does for its own sake.
#[derive(Clone)]
pub struct Status {
    pub(crate) shared: &'static Shared<layout::Process>,
    owner: Arc<Owner>,
}

/// Gives the entry back when the last handle goes.
struct Owner {
    id: u64,
    shared: &'static Shared<layout::Process>,
    entry: Mutex<Option<Function>>,
    name: Mutex<Option<Function>>,
}

/// What travels with a message, from [`Status::message_send`] to
/// [`Process::message_receive`](crate::Process::message_receive). One word, empty while untraced.
#[derive(Debug, Default)]
pub struct Stamp(pub(crate) Option<Box<Sent>>);

#[derive(Debug)]
pub struct Sent {
    pub id: u64,
    pub at: u64,
    /// The receiver's total wait for a worker, when the message was sent.
    pub runnable_ns: u64,
    pub queue_length: u64,
}

pub fn next_message_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Status {
    pub(crate) fn new(id: u64) -> Self {
        let shared = lock(&PROCESSES).take(field!(ROOT, Root.processes));
        field!(shared, Process.state).set(ProcessState::Runnable as u32);
        let born = if enabled(Interest::PROCESSES) { now() } else { 0 };
        field!(shared, Process.born).set(born);
        field!(shared, Process.since).set(born);
        field!(shared, Process.spent).items().iter().for_each(|spent| spent.set(0));
        field!(shared, Process.entry).set(0);
        field!(shared, Process.name).set(0);
        field!(shared, Process.id).set(id);
        let owner = Owner { id, shared, entry: Mutex::default(), name: Mutex::default() };
        Self { shared, owner: Arc::new(owner) }
    }

    pub(crate) fn id(&self) -> u64 {
        self.owner.id
    }

    pub(crate) fn show(&self, words: Words) {
        field!(self.shared, Process.current_at).set(words.current as usize);
        field!(self.shared, Process.coroutines_at).set(words.coroutines as usize);
        field!(self.shared, Process.heap_bytes_at).set(words.heap_bytes as usize);
        field!(self.shared, Process.heap_credit_at).set(words.heap_credit as usize);
        field!(self.shared, Process.mailbox_at).set(words.mailbox as usize);
        field!(self.shared, Process.parked_at).set(words.parked as usize);
        field!(self.shared, Process.wait_at).set(words.wait as usize);
    }

    pub(crate) fn unlist(&self) {
        field!(self.shared, Process.id).set(0);
    }

    /// Hides the process from tracers, although other handles on it may live on.
    pub(crate) fn withdraw(&self) {
        if enabled(Interest::PROCESSES) && field!(self.shared, Process.id).get() != 0 {
            self.report_end();
        }
        self.unlist();
        self.show(Words::default());
    }

    /// Hands the final times to the tracers that keep accounts.
    #[cold]
    fn report_end(&self) {
        let state = ProcessState::from_code(field!(self.shared, Process.state).get());
        if let Some(state) = state.filter(|state| *state != ProcessState::Exited) {
            self.change_state(state, ProcessState::Exited, now());
        }
        for slot in control::slots_in(control::accountants()) {
            let token = control::token(slot);
            probes::send(slot, token, PacketKind::ProcessEnd, self.shared.address(), 0);
        }
    }

    /// Sets the function that the process runs, which names it in reports.
    pub fn set_entry(&self, entry: &Function) {
        field!(self.shared, Process.entry).set(entry.address());
        *lock(&self.owner.entry) = Some(entry.clone());
    }

    /// Sets or clears the registered name, which reports prefer to the name of the entry function.
    pub fn set_name(&self, name: Option<&[u8]>) {
        let name = name.map(|name| match &*lock(&self.owner.entry) {
            Some(entry) => entry.renamed(name),
            None => Function::new(name, b"", 0, Arc::default()),
        });
        field!(self.shared, Process.name).set(name.as_ref().map_or(0, Function::address));
        *lock(&self.owner.name) = name;
    }

    /// How a record refers to this process.
    pub(crate) fn subject(&self) -> (usize, u64) {
        match &*lock(&self.owner.name) {
            Some(name) => Function::subject(Some(name)),
            None => Function::subject(lock(&self.owner.entry).as_ref()),
        }
    }

    /// The process, which was `waiting`, joins the run queue.
    #[inline]
    pub fn wake(&self, waiting: ProcessState) {
        if enabled(Interest::PROCESSES) {
            self.change_state(waiting, ProcessState::Runnable, now());
        } else {
            self.set_state(ProcessState::Runnable);
        }
    }

    #[inline(always)]
    pub(crate) fn set_state(&self, state: ProcessState) {
        field!(self.shared, Process.state).set(state as u32);
    }

    /// Sets the state and keeps its times. Returns when the old state began: 0 if before any tracer
    /// wanted to know. The stored state may be older than `old`.
    pub(crate) fn change_state(&self, old: ProcessState, state: ProcessState, now: u64) -> u64 {
        let changes = field!(self.shared, Process.changes);
        let (since, age) = (field!(self.shared, Process.since).get(), self.age(now));
        let spent = &field!(self.shared, Process.spent).items()[old as usize];
        let odd = changes.get() | 1;
        changes.set(odd);
        spent.set(spent.get() + age);
        field!(self.shared, Process.since).set(now);
        self.set_state(state);
        changes.set(odd.wrapping_add(1));
        if since >= field!(ROOT, Root.states_since).get() { since } else { 0 }
    }

    /// For how long the process has been seen in its state.
    pub(crate) fn age(&self, now: u64) -> u64 {
        match field!(ROOT, Root.states_since).get() {
            0 => 0,
            watched => now.saturating_sub(field!(self.shared, Process.since).get().max(watched)),
        }
    }

    /// All the time for which the process has been seen waiting for a worker.
    pub(crate) fn runnable_ns(&self, now: u64) -> u64 {
        const RUNNABLE: u32 = ProcessState::Runnable as u32;
        let changes = field!(self.shared, Process.changes);
        loop {
            let before = changes.get();
            let past = field!(self.shared, Process.spent).items()[RUNNABLE as usize].get();
            // A state from before the timing began may be out of date.
            let is_waiting = field!(self.shared, Process.state).get() == RUNNABLE
                && field!(self.shared, Process.since).get()
                    >= field!(ROOT, Root.states_since).get();
            let total = past + if is_waiting { self.age(now) } else { 0 };
            if before.is_multiple_of(2) && changes.get() == before {
                return total;
            }
            std::thread::yield_now();
        }
    }

    /// A message from process `from` is about to join this one's mailbox, making `queue_length`.
    #[inline]
    pub fn message_send(&self, from: u64, bytes: usize, queue_length: usize) -> Stamp {
        if !enabled(Interest::MESSAGES) {
            return Stamp(None);
        }
        self.stamp(from, bytes as u64, queue_length as u64)
    }

    #[cold]
    fn stamp(&self, from: u64, bytes: u64, queue_length: u64) -> Stamp {
        let id = next_message_id();
        probes::message_send(id, from, self.id(), bytes, queue_length);
        let at = now();
        Stamp(Some(Box::new(Sent { id, at, runnable_ns: self.runnable_ns(at), queue_length })))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        lock(&PROCESSES).give_back(self.shared);
    }
}
