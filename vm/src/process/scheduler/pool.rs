//! The pool of idle processors and parked threads.
//!
//! Work is never left waiting beside an idle processor. A thread that queues a task then checks for
//! idle processors, and one that releases a processor then checks the queues, so one of them sees
//! the other. While some worker is *searching* for work, no other is woken; the searcher wakes the
//! next when it has found some.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock};
use std::thread::Thread;

use super::processor::Processor;
use super::thread::{self, ThreadId};
use super::timers::{self, MILLISECOND, NEVER, Time, now};
use super::watchdog;
use super::worker::{self, Worker};
use crate::core::room;
use crate::library::{flush, signal_mask};
use crate::process::fork::{self, Held};
use crate::process::settings::settings;
use crate::process::task::Task;
use crate::process::{lock, report};

/// The usual stack size of a main thread, so that natives can nest as deeply on every thread.
const STACK_BYTES: usize = 8 << 20;

/// How long a parked thread lives, if enough others are parked to run every processor.
const SURPLUS_LIFETIME: Time = 5000 * MILLISECOND;

static PROCESSORS: OnceLock<Box<[Processor]>> = OnceLock::new();
static IS_STARTED: AtomicBool = AtomicBool::new(false);
/// The OS process that has the threads.
static OWNER: AtomicU32 = AtomicU32::new(0);
static IDLE_PROCESSORS: AtomicUsize = AtomicUsize::new(0);
/// The threads that can run processes, and do not wait with a pinned one.
static UNPINNED_THREADS: AtomicUsize = AtomicUsize::new(1);
static SEARCHERS: AtomicUsize = AtomicUsize::new(0);
static POOL: Mutex<Pool> = Mutex::new(Pool::NEW);

pub struct Pool {
    idle: Vec<&'static Processor>,
    /// The parked threads. The last is woken first, and meanwhile waits for the earliest timer.
    parked_threads: Vec<Arc<ParkedThread>>,
    /// How many threads have lost their processor and still run a process.
    pub without_processor: usize,
    pub is_watchdog_asleep: bool,
    is_stopped: bool,
}

/// A thread that waits to be given a processor.
pub struct ParkedThread {
    id: ThreadId,
    thread: Thread,
    processor: OnceLock<&'static Processor>,
}

impl ParkedThread {
    pub fn new() -> Arc<Self> {
        let id = Worker::with(Worker::id);
        Arc::new(Self { id, thread: std::thread::current(), processor: OnceLock::new() })
    }

    fn wake(&self, processor: &'static Processor, pool: MutexGuard<'_, Pool>) {
        processor.holder.store(self.id, SeqCst);
        self.processor.get_or_init(|| processor);
        drop(pool);
        self.thread.unpark();
    }

    pub(super) fn wait(&self) -> &'static Processor {
        loop {
            match self.processor.get() {
                Some(processor) => return processor,
                None => std::thread::park(),
            }
        }
    }
}

impl Pool {
    const NEW: Self = Self {
        idle: Vec::new(),
        parked_threads: Vec::new(),
        without_processor: 0,
        is_watchdog_asleep: false,
        is_stopped: false,
    };

    fn acquire(&mut self, holder: ThreadId) -> Option<&'static Processor> {
        let processor = self.idle.pop_if(|_| !self.is_stopped)?;
        IDLE_PROCESSORS.store(self.idle.len(), SeqCst);
        processor.holder.store(holder, SeqCst);
        processor.tick();
        self.wake_watchdog();
        Some(processor)
    }

    fn make_idle(&mut self, processor: &'static Processor) {
        processor.holder.store(Processor::IDLE, SeqCst);
        // A process that ran next here must now be within the reach of thieves.
        processor.take_next().into_iter().for_each(|task| processor.push(task));
        self.idle.push(processor);
        IDLE_PROCESSORS.store(self.idle.len(), SeqCst);
    }

    /// Takes thread `id` off `processor`, which it may have lost already.
    fn release(&mut self, processor: &'static Processor, id: ThreadId) {
        if processor.holder.load(SeqCst) == id {
            self.make_idle(processor);
        } else {
            self.without_processor -= 1;
            self.wake_watchdog();
        }
    }

    /// Takes the processor from its holder.
    pub fn retake(&mut self, processor: &'static Processor) {
        self.make_idle(processor);
        self.without_processor += 1;
    }

    fn wake_watchdog(&mut self) {
        if std::mem::take(&mut self.is_watchdog_asleep) {
            watchdog::notice_signal();
        }
    }

    pub fn is_idle(&self) -> bool {
        self.idle.len() == processors().len()
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
        for processor in
            processors().iter().filter(|processor| processor.holder.load(SeqCst) != Processor::IDLE)
        {
            self.retake(processor);
        }
    }
}

pub fn state() -> MutexGuard<'static, Pool> {
    lock(&POOL)
}

#[inline]
pub fn processors() -> &'static [Processor] {
    PROCESSORS.get().map_or(&[], |processors| processors)
}

#[inline(always)]
pub fn is_started() -> bool {
    IS_STARTED.load(Relaxed)
}

/// Seats the calling thread, which runs the only process there is, unless that has been done.
pub fn start(task: &Task) -> Result<(), String> {
    if is_started() {
        return Ok(());
    }
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        room::expect_threads();
        fork::install_handlers();
        // SAFETY: the handler is an ordinary function.
        unsafe { libc::atexit(at_exit) };
    });
    Worker::with(|worker| worker.running.set(task));
    let mut pool = state();
    watchdog::start().map_err(|error| format!("cannot start the scheduler's thread: {error}"))?;
    let processors =
        PROCESSORS.get_or_init(|| (0..settings().workers).map(|_| Processor::default()).collect());
    pool.idle.extend(processors.iter().rev());
    Worker::with(|worker| pool.acquire(worker.id()).map(|processor| worker.acquire(processor)));
    IS_STARTED.store(true, SeqCst);
    OWNER.store(std::process::id(), Relaxed);
    Ok(())
}

/// Locks the pool and the run queues for a fork. In the child, the scheduler has then not started.
pub fn hold() -> Held {
    let mut pool = state();
    let queues: Vec<_> = processors().iter().map(Processor::hold).collect();
    Box::new(move |_| {
        queues.into_iter().for_each(|empty| empty());
        *pool = Pool::NEW;
        IDLE_PROCESSORS.store(0, SeqCst);
        SEARCHERS.store(0, SeqCst);
        UNPINNED_THREADS.store(1, SeqCst);
        IS_STARTED.store(false, SeqCst);
        Worker::with(Worker::after_fork);
    })
}

/// However the program ends, the other processes must not run on through the rest of `exit`.
extern "C" fn at_exit() {
    // A child of `fork` has no other threads. After a bare `clone`, it may have locks that they held.
    if OWNER.load(Relaxed) == std::process::id() {
        stop();
        flush::prepare_exit();
    }
}

/// Makes every process stop for good at its next poll, as the program is ending.
pub fn stop() {
    state().stop();
}

pub fn has_queued_work() -> bool {
    processors().iter().any(|processor| processor.len() > 0)
}

/// Wakes a worker for an idle processor, unless one is searching. It must follow the queueing of a
/// task.
#[inline]
pub fn wake_worker() {
    if IDLE_PROCESSORS.load(SeqCst) > 0 && SEARCHERS.load(SeqCst) == 0 {
        start_worker();
    }
}

/// Wakes or starts a thread for an idle processor. That thread counts as searching.
fn start_worker() {
    let mut pool = state();
    if SEARCHERS.load(SeqCst) > 0 {
        return;
    }
    let Some(processor) = pool.acquire(Processor::RESERVED) else { return };
    begin_search();
    if let Some(parked) = pool.parked_threads.pop() {
        return parked.wake(processor, pool);
    }
    drop(pool);
    if let Err(error) = start_thread(move || work_at(processor)) {
        // The watchdog tries again for as long as work is waiting.
        warn_of_no_thread(&error);
        cancel_reservation(processor);
    }
}

fn start_thread(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    room::claim(STACK_BYTES).map_err(|_| io::ErrorKind::OutOfMemory)?;
    let builder = std::thread::Builder::new().name("vmlua worker".into()).stack_size(STACK_BYTES);
    signal_mask::spawn(builder, work)?;
    UNPINNED_THREADS.fetch_add(1, SeqCst);
    Ok(())
}

pub fn warn_of_no_thread(error: &io::Error) {
    static IS_SAID: AtomicBool = AtomicBool::new(false);
    if !IS_SAID.swap(true, Relaxed) {
        let text = format!("processes wait because no thread can be started for them: {error}");
        report::print_error(&[text.as_bytes()]);
    }
}

/// The right of a thread to wait with a pinned process. One thread is always left to run the others.
pub struct Pin(());

impl Pin {
    /// Fails if this is the last thread that is not pinned, and no other can be started.
    pub fn new() -> io::Result<Self> {
        while !leave_unpinned() {
            start_thread(|| worker::serve(None))?;
        }
        Ok(Self(()))
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        UNPINNED_THREADS.fetch_add(1, SeqCst);
    }
}

/// Takes this thread off the count of unpinned ones, unless it is the last.
fn leave_unpinned() -> bool {
    UNPINNED_THREADS.fetch_update(SeqCst, SeqCst, |count| (count > 1).then(|| count - 1)).is_ok()
}

/// Stops waiting for a new thread to come to `processor`, unless one has.
pub fn cancel_reservation(processor: &'static Processor) {
    let mut pool = state();
    if processor
        .holder
        .compare_exchange(Processor::RESERVED, Processor::IDLE, SeqCst, SeqCst)
        .is_ok()
    {
        pool.make_idle(processor);
        end_search();
    }
}

/// Starts a new thread's work. If its reservation has timed out, the thread parks.
fn work_at(processor: &'static Processor) {
    let taken =
        processor.holder.compare_exchange(Processor::RESERVED, thread::current(), SeqCst, SeqCst);
    worker::serve(taken.is_ok().then_some(processor));
}

pub fn begin_search() {
    SEARCHERS.fetch_add(1, SeqCst);
}

/// Ends a search. The caller must then check the queues, for work that woke nobody because of it.
pub fn end_search() {
    SEARCHERS.fetch_sub(1, SeqCst);
}

/// Finds an idle processor for thread `id`, which has lost its own and still runs a process.
pub fn reacquire(id: ThreadId) -> Option<&'static Processor> {
    let mut pool = state();
    pool.acquire(id).inspect(|_| pool.without_processor -= 1)
}

/// Releases the processor of thread `id`, which is about to wait with a pinned process.
pub fn release(processor: &'static Processor, id: ThreadId) {
    state().release(processor, id);
    if has_queued_work() || timers::earliest() != NEVER {
        wake_worker();
    }
}

/// Hands the processor of thread `id` to a pinned process's thread. Returns false if `id` has lost
/// it.
pub fn hand_off(processor: &'static Processor, id: ThreadId, pinned_thread: &ParkedThread) -> bool {
    let pool = state();
    let is_held = processor.holder.load(SeqCst) == id;
    if is_held {
        pinned_thread.wake(processor, pool);
    }
    is_held
}

/// Releases `processor`, if any, and parks until there is work. Returns `None` if the thread should
/// end.
pub fn park(processor: Option<&'static Processor>) -> Option<&'static Processor> {
    let parked = ParkedThread::new();
    let is_own = |other: &Arc<ParkedThread>| Arc::ptr_eq(other, &parked);
    let mut pool = state();
    processor.into_iter().for_each(|processor| pool.release(processor, parked.id));
    let is_surplus =
        signal_mask::is_own_thread() && pool.parked_threads.len() >= processors().len();
    pool.parked_threads.push(Arc::clone(&parked));
    drop(pool);
    if has_queued_work() {
        wake_worker();
    }

    let mut end = if is_surplus { now() + SURPLUS_LIFETIME } else { NEVER };
    let mut wake_at = timers::earliest();
    while parked.processor.get().is_none() {
        timers::park_until(wake_at.min(end));
        if parked.processor.get().is_some() {
            break;
        }
        let now = now();
        if timers::earliest() <= now {
            // If this wakes nobody, some worker is running, and that one fires the timers.
            wake_at = NEVER;
            wake_worker();
            continue;
        }
        let mut pool = state();
        wake_at =
            if pool.parked_threads.last().is_some_and(is_own) { timers::earliest() } else { NEVER };
        if now >= end && parked.processor.get().is_none() {
            if leave_unpinned() {
                pool.parked_threads.retain(|other| !is_own(other));
                return None;
            }
            end = NEVER;
        }
    }
    parked.processor.get().copied()
}
