//! A worker: a thread's loop of finding a task and running it, and the policy for whose turn it is.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::pool::{self, Sleeper};
use super::seat::Seat;
use super::thread::{self, ThreadId};
use super::timers::{self, MILLISECOND, NEVER, Time, now};
use crate::core::{Global, Unwind};
use crate::process::alert;
use crate::process::member::Member;
use crate::process::probes::{self, WorkerTrace};
use crate::process::task::{Reason, Task, Wait};

/// How long a process may keep others waiting. Processes that run next to one another share one.
const SLICE: Time = MILLISECOND;

/// The same for a pinned process, which takes a whole thread with it when it is preempted.
const PINNED_SLICE: Time = 10 * MILLISECOND;

/// Processes that wait before their budget is spent never poll, so the worker does after this many.
const TURNS_PER_POLL: u32 = 64;

/// The same for a look for tracers. Turns that do real work spend the budget, and so look sooner.
const TURNS_PER_LOOK: u32 = 8 * TURNS_PER_POLL;

/// How long a worker looks for work before it sleeps: about what it costs to sleep and be woken.
const SEARCH_TIME: Time = 20_000;

pub struct Worker {
    id: Cell<ThreadId>,
    /// The seat that it holds, or has lost without yet telling the pool.
    seat: Cell<Option<&'static Seat>>,
    /// When a poll first found others waiting in this slice, or [`NEVER`].
    slice_began: Cell<Time>,
    /// The seat's pulse when a poll last found a task waiting to run next.
    saw_next_at: Cell<u32>,
    trace: WorkerTrace,
}

/// What a poll says of the running process's turn.
pub enum Turn {
    GoesOn,
    /// A process waits to run next, and goes to another worker if it still does at the next poll.
    HoldsUpAnother,
    IsOver,
}

thread_local! {
    static WORKER: Worker = const {
        Worker {
            id: Cell::new(0),
            seat: Cell::new(None),
            slice_began: Cell::new(NEVER),
            saw_next_at: Cell::new(0),
            trace: WorkerTrace::new(),
        }
    };
}

/// Puts a task that is ready at the back of a queue.
pub fn enqueue(task: Arc<Task>) {
    Worker::with(|worker| worker.seat.get()).unwrap_or_else(|| &pool::seats()[0]).push(task);
    pool::call_for_help();
}

/// Makes a task that this thread has woken run as soon as the running one waits.
#[inline(always)]
pub fn run_next(task: Arc<Task>) {
    Worker::with(|worker| {
        let Some(seat) = worker.seat.get() else { return enqueue(task) };
        if let Some(displaced) = seat.replace_next(Some(task)) {
            enqueue(displaced);
        }
        // The watchdog empties the slot after it takes a seat, so one of the two sees the task.
        if !worker.holds(seat) {
            worker.share_next();
        }
    });
}

/// The life of a thread that was started for `seat`, or that has found it gone.
pub fn serve(seat: Option<&'static Seat>) {
    Worker::with(|worker| {
        seat.into_iter().for_each(|seat| worker.sit(seat));
        worker.work(true, true);
    });
}

/// Makes the main thread a worker. It holds `task`, which has just suspended for the first time.
pub fn adopt(task: Arc<Task>) -> ! {
    Worker::with(|worker| {
        // SAFETY: this thread holds the task.
        let global = unsafe { task.global() };
        if let Some(task) = worker.give_up(task, global, Member::of(global).wait.get()) {
            let is_doomed = task.is_doomed();
            worker.run(task, global, is_doomed);
        }
        worker.work(false, false);
    });
    unreachable!("the main thread never retires")
}

impl Worker {
    #[inline(always)]
    pub fn with<T>(action: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: it has no destructor, so it lasts as long as this thread.
        action(unsafe { &*WORKER.with(std::ptr::from_ref) })
    }

    pub fn id(&self) -> ThreadId {
        if self.id.get() == 0 {
            self.id.set(thread::current());
        }
        self.id.get()
    }

    pub fn sit(&self, seat: &'static Seat) {
        self.id();
        self.trace.enrol();
        self.seat.set(Some(seat));
        self.slice_began.set(NEVER);
    }

    #[inline(always)]
    fn holds(&self, seat: &Seat) -> bool {
        seat.holder.load(SeqCst) == self.id.get()
    }

    fn work(&self, mut is_searching: bool, may_end: bool) {
        loop {
            while let Some(seat) = self.seat.get() {
                let task = match std::mem::take(&mut is_searching) {
                    true => self.search(seat),
                    false => self.take(seat).or_else(|| {
                        pool::begin_search();
                        self.search(seat)
                    }),
                };
                let Some(task) = task else { break };
                self.start(task, seat);
            }
            let Some(seat) = probes::idling(|| pool::rest(self.seat.take(), may_end)) else {
                return;
            };
            self.sit(seat);
            is_searching = true;
        }
    }

    /// The task whose turn it is on this seat.
    #[inline(always)]
    fn take(&self, seat: &'static Seat) -> Option<Arc<Task>> {
        if !self.holds(seat) {
            return None;
        }
        if seat.beat().is_multiple_of(TURNS_PER_POLL) {
            self.poll_between_turns(seat);
        }
        seat.take_next().or_else(|| {
            self.slice_began.set(NEVER);
            seat.pop()
        })
    }

    #[inline(never)]
    fn poll_between_turns(&self, seat: &Seat) {
        if seat.pulse().is_multiple_of(TURNS_PER_LOOK) {
            probes::look_for_tracers();
        }
        self.look_around(seat, SLICE);
    }

    /// Looks for work in every queue for a moment. The worker is counted as searching, until this
    /// returns.
    #[inline(never)]
    fn search(&self, seat: &'static Seat) -> Option<Arc<Task>> {
        self.trace.searching();
        let (mut found, mut end) = (None, NEVER);
        while self.holds(seat) {
            timers::fire_due();
            if seat.len() == 0
                && let Some(victim) = busiest_seat()
            {
                victim.give(seat, victim.len().div_ceil(2));
            }
            found = self.take(seat);
            // Only a running process can make work.
            if found.is_some() || !others_are_busy(seat) {
                break;
            }
            let now = now();
            end = end.min(now + SEARCH_TIME);
            if now >= end {
                break;
            }
            (0..16).for_each(|_| std::hint::spin_loop());
        }
        pool::end_search();
        if found.is_some() && pool::has_queued_work() {
            pool::call_for_help();
        }
        found
    }

    #[inline(always)]
    fn start(&self, task: Arc<Task>, seat: &'static Seat) {
        // SAFETY: this thread has taken the task from a queue.
        let global = unsafe { task.global() };
        match Member::of(global).pinned_to.take() {
            None => {
                let is_doomed = if alert::is_raised() {
                    start_during_alert(&task, global)
                } else {
                    self.trace.take(&task.trace);
                    false
                };
                self.run(task, global, is_doomed);
            }
            Some(heir) => self.pass_seat(seat, task, global, heir),
        }
    }

    #[cold]
    fn pass_seat(&self, seat: &'static Seat, task: Arc<Task>, global: &Global, heir: Arc<Sleeper>) {
        if pool::pass(seat, self.id(), &heir) {
            self.seat.set(None);
        } else {
            Member::of(global).pinned_to.set(Some(heir));
            enqueue(task);
        }
    }

    /// Runs a task that this thread holds, until it waits or ends.
    #[inline(always)]
    fn run(&self, mut task: Arc<Task>, global: &Global, mut is_doomed: bool) {
        let member = Member::of(global);
        loop {
            let result = match is_doomed {
                true => Err(Unwind::Kill),
                false => global.main().run_process(),
            };
            if result != Err(Unwind::Suspend) {
                return member.ending.take().expect("a scheduled process has an ending")(result);
            }
            match self.give_up(task, global, member.wait.get()) {
                Some(again) => (is_doomed, task) = (again.is_doomed(), again),
                None => return,
            }
        }
    }

    /// Lets go of a task that has stopped for `wait`. Returns it if it can go on at once.
    #[inline(always)]
    pub fn give_up(&self, task: Arc<Task>, global: &Global, wait: Wait) -> Option<Arc<Task>> {
        if wait.reason == Reason::Preempted {
            self.requeue(task, global);
            return None;
        }
        Task::park(task, global, wait)
    }

    fn requeue(&self, task: Arc<Task>, global: &Global) {
        probes::unscheduled(global, Reason::Preempted);
        timers::fire_due();
        self.share_next();
        match self.seat.get().filter(|seat| self.holds(seat) && seat.len() == 0) {
            // It is about to be taken again, and needs no other worker.
            Some(_) => run_next(task),
            None => enqueue(task),
        }
    }

    /// Leaves the seat until a worker passes one to `sleeper`.
    pub fn wait_for_seat(&self, sleeper: &Sleeper) {
        self.seat.take().into_iter().for_each(|seat| pool::leave(seat, self.id()));
        self.sit(probes::idling(|| sleeper.wait()));
    }

    /// Lets any worker have the task that was to run next.
    pub fn share_next(&self) {
        self.seat.get().and_then(Seat::take_next).into_iter().for_each(enqueue);
    }

    /// Shows that the thread is alive. Tells whether it has a seat, its own or a vacant one, or
    /// needs none.
    pub fn keep_seat(&self) -> bool {
        match self.seat.get() {
            Some(seat) if self.holds(seat) => _ = seat.beat(),
            Some(_) => return pool::reseat(self.id()).map(|seat| self.sit(seat)).is_some(),
            None => {}
        }
        true
    }

    pub fn poll(&self, is_pinned: bool) -> Turn {
        if !self.keep_seat() {
            return Turn::IsOver;
        }
        let Some(seat) = self.seat.get() else { return Turn::GoesOn };
        if self.look_around(seat, if is_pinned { PINNED_SLICE } else { SLICE }) {
            return Turn::IsOver;
        }
        if seat.has_next() {
            if self.saw_next_at.replace(seat.pulse()) != seat.pulse().wrapping_sub(1) {
                return Turn::HoldsUpAnother;
            }
            self.share_next();
        }
        Turn::GoesOn
    }

    /// Fires timers, and tells whether the slice is over. If so, the queue has the next turn.
    #[inline(never)]
    fn look_around(&self, seat: &Seat, slice: Time) -> bool {
        timers::fire_due();
        // Queues are evened out, or a process alone on its seat would get more than its share.
        if let Some(victim) = busiest_seat().filter(|victim| victim.len() > seat.len() + 1) {
            victim.give(seat, victim.len().saturating_sub(seat.len()) / 2);
        }
        if seat.len() == 0 {
            self.slice_began.set(NEVER);
            return false;
        }
        let now = now();
        self.slice_began.update(|began| began.min(now));
        let is_over = now - self.slice_began.get() >= slice;
        if is_over {
            self.share_next();
        }
        is_over
    }
}

/// Tells tracers of a turn, and returns whether the task has been killed.
#[cold]
fn start_during_alert(task: &Task, global: &Global) -> bool {
    probes::scheduled(global);
    task.is_doomed()
}

/// The seat with the longest queue, if any has work.
fn busiest_seat() -> Option<&'static Seat> {
    pool::seats().iter().filter(|seat| seat.len() > 0).max_by_key(|seat| seat.len())
}

fn others_are_busy(own: &Seat) -> bool {
    let is_held = |seat: &Seat| seat.holder.load(Relaxed) != Seat::VACANT;
    pool::seats().iter().any(|seat| !std::ptr::eq(seat, own) && is_held(seat))
}
