//! A worker: a thread's loop of finding a task and running it, and the policy for preemption.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::pool::{self, ParkedThread};
use super::processor::Processor;
use super::thread::{self, ThreadId};
use super::timers::{self, MILLISECOND, NEVER, Time, now};
use crate::core::{Global, Unwind};
use crate::process::alert;
use crate::process::context::Context;
use crate::process::probes::{self, WorkerTrace};
use crate::process::task::{Reason, Task, Wait};

/// The time slice. Processes that hand off to one another share one.
const SLICE: Time = MILLISECOND;

/// The time slice of a pinned process, which takes a whole thread with it when it is preempted.
const PINNED_SLICE: Time = 10 * MILLISECOND;

/// How many turns a worker runs between two polls of its own. Processes that wait before their
/// budget is spent never poll.
const TURNS_PER_POLL: u32 = 64;

/// How many turns a worker runs between two polls for tracers. Turns that do real work spend the
/// budget, and so poll sooner.
const TURNS_PER_TRACER_POLL: u32 = 8 * TURNS_PER_POLL;

/// How long a worker looks for work before it sleeps: about what it costs to sleep and be woken.
const SEARCH_TIME: Time = 20_000;

pub struct Worker {
    id: Cell<ThreadId>,
    /// The processor that the thread holds, or has lost without yet telling the pool.
    processor: Cell<Option<&'static Processor>>,
    /// When a poll first found others waiting in this slice, or [`NEVER`].
    slice_began: Cell<Time>,
    /// The processor's tick count when a poll last found a task waiting to run next.
    saw_next_at: Cell<u32>,
    /// The task that the thread runs or ran last, or null.
    pub running: Cell<*const Task>,
    trace: WorkerTrace,
}

/// What a poll decides for the running process.
pub enum Decision {
    Continue,
    /// A process waits to run next, and goes to another worker if it still does at the next poll.
    NextIsWaiting,
    Preempt,
}

thread_local! {
    static WORKER: Worker = const {
        Worker {
            id: Cell::new(0),
            processor: Cell::new(None),
            slice_began: Cell::new(NEVER),
            saw_next_at: Cell::new(0),
            running: Cell::new(std::ptr::null()),
            trace: WorkerTrace::new(),
        }
    };
}

/// Puts a task that is ready at the back of a queue.
pub fn enqueue(task: Arc<Task>) {
    Worker::with(|worker| worker.processor.get())
        .unwrap_or_else(|| &pool::processors()[0])
        .push(task);
    pool::wake_worker();
}

/// Makes a task that this thread has woken run as soon as the running one waits.
#[inline(always)]
pub fn run_next(task: Arc<Task>) {
    Worker::with(|worker| {
        let Some(processor) = worker.processor.get() else { return enqueue(task) };
        if let Some(displaced) = processor.replace_next(Some(task)) {
            enqueue(displaced);
        }
        // The watchdog empties the slot after it takes a processor, so one of the two sees the task.
        if !worker.holds(processor) {
            worker.queue_next();
        }
    });
}

/// The task of the process whose C code is calling, if this thread is a worker.
pub fn running_task() -> Option<&'static Task> {
    // SAFETY: a worker runs foreign code only for a process, whose task lasts as long as it does.
    Worker::with(|worker| unsafe { worker.running.get().as_ref() })
}

/// The main loop of a thread that was started for `processor`, or that has found it gone.
pub fn serve(processor: Option<&'static Processor>) {
    Worker::with(|worker| {
        processor.into_iter().for_each(|processor| worker.acquire(processor));
        worker.work(true);
        worker.running.set(std::ptr::null());
    });
}

/// Makes the main thread a worker. It holds `task`, which has just suspended for the first time.
pub fn adopt(task: Arc<Task>) -> ! {
    Worker::with(|worker| {
        // SAFETY: this thread holds the task.
        let global = unsafe { task.global() };
        if let Some(task) = worker.deschedule(task, global, Context::of(global).wait.get()) {
            let has_pending_kill = task.has_pending_kill();
            worker.run(task, global, has_pending_kill);
        }
        worker.work(false);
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

    /// Forgets the thread's id and its processor, which were the parent's.
    pub fn after_fork(&self) {
        self.id.set(0);
        self.processor.set(None);
    }

    pub fn acquire(&self, processor: &'static Processor) {
        self.id();
        self.trace.register();
        self.processor.set(Some(processor));
        self.slice_began.set(NEVER);
    }

    #[inline(always)]
    fn holds(&self, processor: &Processor) -> bool {
        processor.holder.load(SeqCst) == self.id.get()
    }

    fn work(&self, mut is_searching: bool) {
        loop {
            while let Some(processor) = self.processor.get() {
                let task = match std::mem::take(&mut is_searching) {
                    true => self.search(processor),
                    false => self.take(processor).or_else(|| {
                        pool::begin_search();
                        self.search(processor)
                    }),
                };
                let Some(task) = task else { break };
                self.start(task, processor);
            }
            let Some(processor) = probes::idling(|| pool::park(self.processor.take())) else {
                return;
            };
            self.acquire(processor);
            is_searching = true;
        }
    }

    /// Takes the next task to run on this processor.
    #[inline(always)]
    fn take(&self, processor: &'static Processor) -> Option<Arc<Task>> {
        if !self.holds(processor) {
            return None;
        }
        if processor.tick().is_multiple_of(TURNS_PER_POLL) {
            self.poll_between_turns(processor);
        }
        processor.take_next().or_else(|| {
            self.slice_began.set(NEVER);
            processor.pop()
        })
    }

    #[inline(never)]
    fn poll_between_turns(&self, processor: &Processor) {
        if processor.ticks().is_multiple_of(TURNS_PER_TRACER_POLL) {
            probes::poll_tracers();
        }
        self.check_slice(processor, SLICE);
    }

    /// Searches every queue for a moment, and steals work. The worker counts as searching until
    /// this returns.
    #[inline(never)]
    fn search(&self, processor: &'static Processor) -> Option<Arc<Task>> {
        self.trace.searching();
        let (mut found, mut end) = (None, NEVER);
        while self.holds(processor) {
            timers::fire_due();
            if processor.len() == 0
                && let Some(victim) = busiest_processor()
            {
                victim.steal_into(processor, victim.len().div_ceil(2));
            }
            found = self.take(processor);
            // Only a running process can make work.
            if found.is_some() || !others_are_busy(processor) {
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
            pool::wake_worker();
        }
        found
    }

    #[inline(always)]
    fn start(&self, task: Arc<Task>, processor: &'static Processor) {
        // SAFETY: this thread has taken the task from a queue.
        let global = unsafe { task.global() };
        match Context::of(global).pinned_to.take() {
            None => {
                let has_pending_kill = if alert::is_raised() {
                    start_during_alert(&task, global)
                } else {
                    self.trace.take(&task.trace);
                    false
                };
                self.run(task, global, has_pending_kill);
            }
            Some(pinned_thread) => self.hand_off(processor, task, global, pinned_thread),
        }
    }

    #[cold]
    fn hand_off(
        &self,
        processor: &'static Processor,
        task: Arc<Task>,
        global: &Global,
        pinned_thread: Arc<ParkedThread>,
    ) {
        if pool::hand_off(processor, self.id(), &pinned_thread) {
            self.processor.set(None);
        } else {
            Context::of(global).pinned_to.set(Some(pinned_thread));
            enqueue(task);
        }
    }

    /// Runs a task that this thread holds, until it waits or ends.
    #[inline(always)]
    fn run(&self, mut task: Arc<Task>, global: &Global, mut has_pending_kill: bool) {
        let context = Context::of(global);
        self.running.set(Arc::as_ptr(&task));
        loop {
            let result = match has_pending_kill {
                true => Err(Unwind::Kill),
                false => global.main().run_process(),
            };
            if result != Err(Unwind::Suspend) {
                return context.on_exit.take().expect("a scheduled process has an exit handler")(
                    result,
                );
            }
            match self.deschedule(task, global, context.wait.get()) {
                Some(again) => (has_pending_kill, task) = (again.has_pending_kill(), again),
                None => return,
            }
        }
    }

    /// Parks or requeues a task that has stopped for `wait`. Returns it if it can go on at once.
    #[inline(always)]
    pub fn deschedule(&self, task: Arc<Task>, global: &Global, wait: Wait) -> Option<Arc<Task>> {
        if wait.reason == Reason::Preempted {
            self.requeue(task, global);
            return None;
        }
        Task::park(task, global, wait)
    }

    fn requeue(&self, task: Arc<Task>, global: &Global) {
        probes::unscheduled(global, Reason::Preempted);
        timers::fire_due();
        self.queue_next();
        match self.processor.get().filter(|processor| self.holds(processor) && processor.len() == 0)
        {
            // The task is about to be taken again, and needs no other worker.
            Some(_) => run_next(task),
            None => enqueue(task),
        }
    }

    /// Releases the processor, and parks until a worker hands one to `parked`.
    pub fn wait_for_processor(&self, parked: &ParkedThread) {
        self.processor.take().into_iter().for_each(|processor| pool::release(processor, self.id()));
        self.acquire(probes::idling(|| parked.wait()));
    }

    /// Moves the task that was to run next to the queue, where any worker can take it.
    pub fn queue_next(&self) {
        self.processor.get().and_then(Processor::take_next).into_iter().for_each(enqueue);
    }

    /// Shows the watchdog that the thread is alive. Returns false if the thread has lost its
    /// processor and no other is idle.
    pub fn keep_processor(&self) -> bool {
        match self.processor.get() {
            Some(processor) if self.holds(processor) => _ = processor.tick(),
            Some(_) => {
                return pool::reacquire(self.id())
                    .map(|processor| self.acquire(processor))
                    .is_some();
            }
            None => {}
        }
        true
    }

    pub fn poll(&self, is_pinned: bool) -> Decision {
        if !self.keep_processor() {
            return Decision::Preempt;
        }
        let Some(processor) = self.processor.get() else { return Decision::Continue };
        if self.check_slice(processor, if is_pinned { PINNED_SLICE } else { SLICE }) {
            return Decision::Preempt;
        }
        if processor.has_next() {
            if self.saw_next_at.replace(processor.ticks()) != processor.ticks().wrapping_sub(1) {
                return Decision::NextIsWaiting;
            }
            self.queue_next();
        }
        Decision::Continue
    }

    /// Fires timers and balances the queues. Returns whether the time slice is over.
    #[inline(never)]
    fn check_slice(&self, processor: &Processor, slice: Time) -> bool {
        timers::fire_due();
        // Queues are evened out, or a process alone on its processor would get more than its share.
        if let Some(victim) =
            busiest_processor().filter(|victim| victim.len() > processor.len() + 1)
        {
            victim.steal_into(processor, victim.len().saturating_sub(processor.len()) / 2);
        }
        if processor.len() == 0 {
            self.slice_began.set(NEVER);
            return false;
        }
        let now = now();
        self.slice_began.update(|began| began.min(now));
        let is_over = now - self.slice_began.get() >= slice;
        if is_over {
            self.queue_next();
        }
        is_over
    }
}

/// Tells tracers that a task is scheduled, and returns whether it has a pending kill.
#[cold]
fn start_during_alert(task: &Task, global: &Global) -> bool {
    probes::scheduled(global);
    task.has_pending_kill()
}

/// The processor with the longest queue, if any has work.
fn busiest_processor() -> Option<&'static Processor> {
    pool::processors()
        .iter()
        .filter(|processor| processor.len() > 0)
        .max_by_key(|processor| processor.len())
}

fn others_are_busy(own: &Processor) -> bool {
    let is_held = |processor: &Processor| processor.holder.load(Relaxed) != Processor::IDLE;
    pool::processors().iter().any(|processor| !std::ptr::eq(processor, own) && is_held(processor))
}
