//! One process of the VM, as the thread that runs it reports on it.

use std::collections::BTreeMap;

use crate::control::{self, Interest, enabled};
use crate::layout::{GcKind, ProcessState, Record, RecordKind};
use crate::status::next_message_id;
use crate::timeline::{Moment, Timeline};
use crate::{Ending, Function, Stamp, Status, now, probes, worker};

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

/// Why control passes from one coroutine to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// To a coroutine that is new or has yielded.
    Resume = 0,
    /// Back to the resumer, to be continued.
    Yield = 1,
    /// Back to the resumer, because the body returned.
    Finished = 2,
    /// Back to the resumer, because of an error.
    Error = 3,
    /// To a coroutine that is to be closed.
    Close = 4,
    /// Back to the closer. The probe shows it as a close too.
    Closed,
}

/// Why a process gives up its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unscheduled {
    /// Its turn is over, and it joins the run queue.
    Preempted = 0,
    /// It waits for a message.
    Receive = 1,
    /// It waits for a time.
    Sleep = 2,
    /// It has ended.
    Exit = 3,
    /// It waits for another process to end.
    Join = 4,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Its function returned.
    Normal = 0,
    /// An error was not caught.
    Error = 1,
    /// Another process killed it.
    Killed = 2,
}

/// One heap with its coroutines. An interpreter without processes has one for each thread.
///
/// Coroutines are known by ids of the VM's choosing, above 0. The outermost call of a coroutine
/// has depth 1.
pub struct Process {
    status: Status,
    stops: Stops,
    /// The timeline last used, and the others. Only coroutines seen while tracing have one.
    current: Option<Box<Timeline>>,
    parked: BTreeMap<u64, Box<Timeline>>,
    unscheduled_at: Option<u64>,
    /// When the collector's pause began, and the size of the heap then.
    pause: Option<(u64, usize)>,
}

/// For how long the process's run clock and self clock have stood still.
#[derive(Clone, Copy, Default)]
struct Stops {
    unscheduled_ns: u64,
    gc_ns: u64,
}

impl Stops {
    #[inline(always)]
    fn now(self) -> Moment {
        let wall = now();
        let run = wall.wrapping_sub(self.unscheduled_ns);
        Moment { wall, run, own: run.wrapping_sub(self.gc_ns) }
    }
}

impl Process {
    /// A process that waits for its first [`schedule`](Self::schedule). The id is above 0.
    pub fn new(id: u64) -> Self {
        Self {
            status: Status::new(id),
            stops: Stops::default(),
            current: None,
            parked: BTreeMap::new(),
            unscheduled_at: None,
            pause: None,
        }
    }

    /// Leaves the process out of stacks, profiles and accounts. It is for a heap that native code
    /// runs, and that is never scheduled. Its calls and pauses are still reported.
    pub fn unlist(&self) {
        self.status.unlist();
    }

    /// Shows the VM's own words to tracers. They should stay in place until this is dropped.
    pub fn show(&self, words: Words) {
        self.status.show(words);
    }

    /// The handle that other threads may clone.
    #[inline]
    pub fn status(&self) -> &Status {
        &self.status
    }

    #[inline(always)]
    fn timeline(&mut self, coroutine: u64) -> &mut Timeline {
        if self.current.as_ref().is_none_or(|timeline| timeline.coroutine != coroutine) {
            self.change_timeline(coroutine);
        }
        self.current.as_mut().expect("there is a current timeline")
    }

    #[cold]
    fn change_timeline(&mut self, coroutine: u64) {
        let wanted = self.parked.remove(&coroutine);
        let wanted = wanted.unwrap_or_else(|| Box::new(Timeline::new(coroutine, self.status.id())));
        // With only the entry and return probes on, no switch says when a coroutine has finished.
        if let Some(old) = self.current.replace(wanted)
            && (!old.is_empty() || enabled(Interest::COROUTINES))
        {
            self.parked.insert(old.coroutine, old);
        }
    }

    /// A call begins. Returns whether it is traced. If so, the end of its frame must be reported
    /// with [`leave`](Self::leave), whatever is enabled by then.
    #[inline]
    pub fn enter(&mut self, coroutine: u64, depth: u32, function: &Function) -> bool {
        let (audience, stops) = (function.audience(), self.stops);
        if audience != 0 {
            self.timeline(coroutine).enter(function, audience, depth, || stops.now());
        }
        audience != 0
    }

    /// A traced frame is about to be reused by a tail call. Returns whether its end must still be
    /// reported, even if the callee is not traced.
    pub fn tail_call(&mut self, coroutine: u64, depth: u32) -> bool {
        let stops = self.stops;
        self.timeline(coroutine).tail_call(depth, || stops.now())
    }

    /// The frames at `depth` and deeper end.
    #[inline]
    pub fn leave(&mut self, coroutine: u64, depth: u32, how: Ending) {
        let stops = self.stops;
        self.timeline(coroutine).leave(depth, how, || stops.now());
    }

    /// Coroutine `parent` creates another. Needed while [`Interest::COROUTINES`] is enabled.
    pub fn coroutine_create(&mut self, coroutine: u64, parent: u64, body: &Function) {
        let (file, name, line) = body.descriptor().arguments();
        probes::coroutine_create(coroutine, parent, file, name, line, self.status.id());
    }

    /// Control passes between coroutines. Needed while [`Interest::COROUTINES`] is enabled.
    ///
    /// `body` names the one that is resumed or returns to its resumer, if that is still known.
    pub fn coroutine_switch(&mut self, from: u64, to: u64, why: Switch, body: Option<&Function>) {
        probes::coroutine_switch(from, to, (why as u64).min(Switch::Close as u64));
        let now = self.stops.now();
        let left = self.timeline(from);
        left.pause(now);
        let returns = !matches!(why, Switch::Resume | Switch::Close);
        let uncharged_ns = if returns { left.take_uncharged() } else { 0 };
        if matches!(why, Switch::Yield | Switch::Finished | Switch::Error) {
            left.yielded_at = Some(now);
            let began = left.resumed_at.take().unwrap_or_default();
            let values =
                [now.wall.saturating_sub(began.wall), now.run.saturating_sub(began.run), 0];
            let subject = Function::subject(left.body.as_ref().or(body));
            if control::listeners(RecordKind::Resume) != 0 {
                let flags = if self.runs_within(to, subject) { 0 } else { Record::OUTERMOST };
                worker::publish_flagged(RecordKind::Resume, subject, began.wall, values, flags);
            }
        }
        if matches!(why, Switch::Finished | Switch::Error | Switch::Closed) {
            let how = if why == Switch::Error { Ending::Error } else { Ending::Closed };
            self.end_timeline(from, how);
        }

        let entered = self.timeline(to);
        entered.add_self_time(uncharged_ns);
        let yielded_at = entered.carry_on(now);
        if why == Switch::Resume {
            (entered.resumed_at, entered.resumer) = (Some(now), from);
            if entered.body.is_none() {
                entered.body = body.cloned();
            }
            if let Some(Moment { wall, .. }) = yielded_at {
                let subject = Function::subject(entered.body.as_ref());
                let values = [now.wall.saturating_sub(wall), 0, 0];
                worker::publish(RecordKind::Suspension, subject, wall, values);
            }
        }
    }

    /// Native code calls a function on the stack of another coroutine, or that call ends. Neither
    /// is resumed or yields. Needed while [`Interest::COROUTINES`] is enabled.
    pub fn coroutine_call(&mut self, from: u64, to: u64) {
        let now = self.stops.now();
        self.timeline(from).pause(now);
        self.timeline(to).charge_from(now);
    }

    /// Whether `coroutine`, or one that waits for it, is in a timed resume of this body.
    fn runs_within(&self, coroutine: u64, body: (usize, u64)) -> bool {
        let resumed = |id| self.parked.get(&id).filter(|timeline| timeline.resumed_at.is_some());
        let chain = std::iter::successors(resumed(coroutine), |inner| resumed(inner.resumer));
        // Switches that were missed between two tracers can leave a cycle.
        chain.take(self.parked.len()).any(|outer| Function::subject(outer.body.as_ref()) == body)
    }

    /// Whether any coroutine needs [`coroutine_drop`](Self::coroutine_drop). False until traced.
    #[inline]
    pub fn tracks_coroutines(&self) -> bool {
        self.current.is_some() || !self.parked.is_empty()
    }

    /// Frees what was kept for tracers that have gone. Call it when [`poll`](crate::poll) changes.
    pub fn tidy(&mut self) {
        if !enabled(Interest::ANYTHING) {
            self.current.take_if(|timeline| timeline.is_empty());
            self.parked.retain(|_, timeline| !timeline.is_empty());
        }
    }

    /// A coroutine is freed or reset. Its open calls end as [`Ending::Closed`].
    pub fn coroutine_drop(&mut self, coroutine: u64) {
        self.end_timeline(coroutine, Ending::Closed);
    }

    fn end_timeline(&mut self, coroutine: u64, how: Ending) {
        let current = self.current.take_if(|timeline| timeline.coroutine == coroutine);
        if let Some(mut timeline) = current.or_else(|| self.parked.remove(&coroutine)) {
            timeline.leave(0, how, || self.stops.now());
        }
    }

    /// The collector pauses the process. No code may run until [`gc_done`](Self::gc_done).
    #[inline]
    pub fn gc_start(&mut self, kind: GcKind, heap_bytes: usize) {
        if enabled(Interest::GC) {
            self.time_gc_start(kind, heap_bytes);
        }
        self.status.set_state(ProcessState::Gc);
    }

    #[cold]
    fn time_gc_start(&mut self, kind: GcKind, heap_bytes: usize) {
        probes::gc_start(self.status.id(), kind as u64, heap_bytes as u64);
        let now = now();
        self.status.change_state(ProcessState::Running, ProcessState::Gc, now);
        self.pause = Some((now, heap_bytes));
    }

    /// The pause is over.
    #[inline]
    pub fn gc_done(&mut self, kind: GcKind, heap_bytes: usize) {
        if self.pause.is_some() || enabled(Interest::PROCESSES) {
            self.time_gc_done(kind, heap_bytes);
        }
        self.status.set_state(ProcessState::Running);
    }

    #[cold]
    fn time_gc_done(&mut self, kind: GcKind, heap_bytes: usize) {
        let now = now();
        self.status.change_state(ProcessState::Gc, ProcessState::Running, now);
        // Another thread may have heard of the tracer in the middle of this pause.
        let Some((started, heap_before)) = self.pause.take() else { return };
        let pause_ns = now.saturating_sub(started);
        let freed = heap_before.saturating_sub(heap_bytes) as u64;
        self.stops.gc_ns += pause_ns;
        worker::publish(RecordKind::Gc, (0, kind as u64), started, [pause_ns, pause_ns, freed]);
        probes::gc_done(self.status.id(), kind as u64, heap_bytes as u64, freed, pause_ns);
    }

    /// Process `parent` has spawned this one to run `entry`.
    pub fn spawned(&self, parent: u64, entry: &Function) {
        self.status.set_entry(entry);
        let (file, name, line) = entry.descriptor().arguments();
        probes::process_spawn(self.status.id(), parent, file, name, line);
    }

    /// This thread takes the process, and carries on with `coroutine`.
    #[inline]
    pub fn schedule(&mut self, coroutine: u64) {
        if enabled(Interest::PROCESSES) {
            self.time_schedule(coroutine);
        }
        self.status.set_state(ProcessState::Running);
        worker::run(self.status.shared.address());
    }

    #[cold]
    fn time_schedule(&mut self, coroutine: u64) {
        let now = now();
        let waited = self.status.age(now);
        let since = self.status.change_state(ProcessState::Runnable, ProcessState::Running, now);
        self.stops.unscheduled_ns +=
            self.unscheduled_at.take().map_or(0, |at| now.saturating_sub(at));
        if control::listeners(RecordKind::Schedule) != 0 {
            worker::publish(RecordKind::Schedule, self.status.subject(), since, [waited, 0, 0]);
        }
        probes::process_scheduled(self.status.id(), waited, coroutine);
    }

    /// This thread gives the process up. Call it before any other thread can wake the process.
    #[inline]
    pub fn unschedule(&mut self, why: Unscheduled) {
        let state = match why {
            Unscheduled::Preempted => ProcessState::Runnable,
            Unscheduled::Receive => ProcessState::Receive,
            Unscheduled::Sleep => ProcessState::Sleep,
            Unscheduled::Exit => ProcessState::Exited,
            Unscheduled::Join => ProcessState::Join,
        };
        if enabled(Interest::PROCESSES) {
            self.time_unschedule(why, state);
        }
        self.status.set_state(state);
        worker::run(0);
    }

    #[cold]
    fn time_unschedule(&mut self, why: Unscheduled, state: ProcessState) {
        let now = now();
        self.unscheduled_at = Some(now);
        self.status.change_state(ProcessState::Running, state, now);
        probes::process_unscheduled(self.status.id(), why as u64);
    }

    /// The process takes a message from its mailbox.
    #[inline]
    pub fn message_receive(&self, stamp: Stamp, from: u64, bytes: usize) {
        if enabled(Interest::MESSAGES) {
            self.time_receive(stamp, from, bytes as u64);
        }
    }

    #[cold]
    fn time_receive(&self, stamp: Stamp, from: u64, bytes: u64) {
        let (to, subject) = (self.status.id(), self.status.subject());
        let Some(sent) = stamp.0 else {
            worker::publish(RecordKind::Message, subject, 0, [0; 3]);
            return probes::message_receive(next_message_id(), from, to, bytes, -1, -1);
        };
        let now = now();
        let latency = now.saturating_sub(sent.at);
        let sched = self.status.runnable_ns(now).saturating_sub(sent.runnable_ns).min(latency);
        worker::publish(RecordKind::Message, subject, sent.at, [latency, sched, sent.queue_length]);
        probes::message_receive(sent.id, from, to, bytes, latency as i64, sched as i64);
    }

    /// The process ends with `undelivered` messages in its mailbox. Its open calls end too.
    pub fn exit(&mut self, status: Exit, reason: &[u8], undelivered: usize) {
        self.end_timelines();
        if !enabled(Interest::PROCESSES) {
            return;
        }
        if undelivered > 0 {
            let values = [undelivered as u64, 0, 0];
            worker::publish(RecordKind::Undelivered, self.status.subject(), now(), values);
        }
        probes::with_text(reason, |reason| {
            probes::process_exit(self.status.id(), status as u64, reason);
        });
    }

    fn end_timelines(&mut self) {
        let parked = std::mem::take(&mut self.parked).into_values();
        for mut timeline in self.current.take().into_iter().chain(parked) {
            // A process that is killed while it waits was not running meanwhile.
            let mut stops = self.stops;
            stops.unscheduled_ns += self.unscheduled_at.map_or(0, |at| now().saturating_sub(at));
            timeline.leave(0, Ending::Closed, || stops.now());
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end_timelines();
        self.status.withdraw();
    }
}
