//! The part of a process that other threads use: its state and its name.

use std::sync::{Arc, Mutex};

use crate::layout::{self, PacketKind, ProcessState};
use crate::writer::clock::now;
use crate::writer::function::Function;
use crate::writer::memory::{ROOT, Shared, Table, lock};
use crate::writer::overhead::Hook;
use crate::writer::probes;
use crate::writer::records::Subject;
use crate::writer::tracers::{self, Interest, enabled};

static PROCESSES: Mutex<Table<Shared<layout::Process>>> = Mutex::new(Table::new());

/// Where the VM keeps some words of its own, for tracers to read in place. Any may be null.
/// This crate never reads them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words {
    /// The address of the current [`Coroutine`](crate::layout::Coroutine).
    pub current: *const usize,
    /// The address of the first coroutine in the list of them.
    pub coroutines: *const usize,
    /// The size of the heap.
    pub heap_bytes: *const usize,
    /// A number to subtract from that size, in a VM that counts down to a collection.
    pub heap_credit: *const isize,
    /// The number of queued messages.
    pub mailbox: *const usize,
    /// A word that is 0 unless the process waits for something other than a worker.
    pub parked: *const usize,
    /// The [`ProcessState`] of that wait.
    pub wait: *const u32,
}

/// A handle on a [`Process`](crate::Process) for those who wake it, name it or send to it.
///
/// The scheduler must order the changes of one process's state, as it does for its own sake.
#[derive(Clone)]
pub struct Status {
    pub(super) shared: &'static Shared<layout::Process>,
    owner: Arc<Owner>,
}

/// Owns the process's entry in the table, and gives it back when the last handle is dropped.
struct Owner {
    id: u64,
    shared: &'static Shared<layout::Process>,
    entry: Mutex<Option<Function>>,
    name: Mutex<Option<Function>>,
}

impl Status {
    pub(super) fn new(id: u64) -> Self {
        let shared = lock(&PROCESSES).take(field!(ROOT, Root.processes));
        field!(shared, Process.state).set(ProcessState::Runnable as u32);
        let born = if enabled(Interest::PROCESSES) { now() } else { 0 };
        field!(shared, Process.born).set(born);
        field!(shared, Process.since).set(born);
        field!(shared, Process.spent).items().iter().for_each(|spent| spent.set(0));
        field!(shared, Process.is_hosted).set(0);
        field!(shared, Process.entry).set(0);
        field!(shared, Process.name).set(0);
        field!(shared, Process.id).set(id);
        let owner = Owner { id, shared, entry: Mutex::default(), name: Mutex::default() };
        Self { shared, owner: Arc::new(owner) }
    }

    pub(super) fn id(&self) -> u64 {
        self.owner.id
    }

    pub(super) fn show(&self, words: Words) {
        field!(self.shared, Process.current_at).set(words.current as usize);
        field!(self.shared, Process.coroutines_at).set(words.coroutines as usize);
        field!(self.shared, Process.heap_bytes_at).set(words.heap_bytes as usize);
        field!(self.shared, Process.heap_credit_at).set(words.heap_credit as usize);
        field!(self.shared, Process.mailbox_at).set(words.mailbox as usize);
        field!(self.shared, Process.parked_at).set(words.parked as usize);
        field!(self.shared, Process.wait_at).set(words.wait as usize);
    }

    /// Hides the process from tracers for good, as a child of `fork` must for those that it has lost.
    pub fn unlist(&self) {
        field!(self.shared, Process.id).set(0);
    }

    /// Hides the process from tracers, although other handles on it may live on.
    pub(super) fn withdraw(&self) {
        if enabled(Interest::PROCESSES) && field!(self.shared, Process.id).get() != 0 {
            self.report_end();
        }
        self.unlist();
        self.show(Words::default());
    }

    /// Sends the final times to the tracers that time states.
    #[cold]
    fn report_end(&self) {
        let state = ProcessState::from_code(field!(self.shared, Process.state).get());
        if let Some(state) = state.filter(|state| *state != ProcessState::Exited) {
            self.change_state(state, ProcessState::Exited, now());
        }
        for slot in tracers::slots_in(tracers::state_subscribers()) {
            let token = tracers::token(slot);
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
    pub(super) fn subject(&self) -> Subject {
        match &*lock(&self.owner.name) {
            Some(name) => Function::subject(Some(name)),
            None => Function::subject(lock(&self.owner.entry).as_ref()),
        }
    }

    /// The process, which was `waiting`, joins the run queue.
    #[inline]
    pub fn wake(&self, waiting: ProcessState) {
        if enabled(Interest::PROCESSES) {
            Hook::Turn.run(|| self.change_state(waiting, ProcessState::Runnable, now()));
        } else {
            self.set_state(ProcessState::Runnable);
        }
    }

    #[inline(always)]
    pub(super) fn set_state(&self, state: ProcessState) {
        field!(self.shared, Process.state).set(state as u32);
    }

    /// Sets the state, and adds the time of the `old` one to its total. The caller names that one
    /// because the stored state may be stale. Returns when it began, or 0 if that was not timed.
    pub(super) fn change_state(&self, old: ProcessState, state: ProcessState, now: u64) -> u64 {
        let (since, age) = (field!(self.shared, Process.since).get(), self.time_in_state(now));
        let spent = &field!(self.shared, Process.spent).items()[old as usize];
        field!(self.shared, Process.changes).write_sequenced(|| {
            spent.set(spent.get() + age);
            field!(self.shared, Process.since).set(now);
            self.set_state(state);
        });
        if since >= field!(ROOT, Root.states_since).get() { since } else { 0 }
    }

    /// For how long the process has been seen in its state.
    pub(super) fn time_in_state(&self, now: u64) -> u64 {
        tracers::timed_since(field!(self.shared, Process.since).get(), now)
    }

    /// All the time for which the process has been seen waiting for a worker.
    pub(super) fn runnable_ns(&self, now: u64) -> u64 {
        const RUNNABLE: u32 = ProcessState::Runnable as u32;
        let changes = field!(self.shared, Process.changes);
        loop {
            let before = changes.get();
            let past = field!(self.shared, Process.spent).items()[RUNNABLE as usize].get();
            // A state from before the timing began may be out of date.
            let is_waiting = field!(self.shared, Process.state).get() == RUNNABLE
                && field!(self.shared, Process.since).get()
                    >= field!(ROOT, Root.states_since).get();
            let total = past + if is_waiting { self.time_in_state(now) } else { 0 };
            if before.is_multiple_of(2) && changes.get() == before {
                return total;
            }
            std::hint::spin_loop();
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        lock(&PROCESSES).give_back(self.shared);
    }
}
