//! The pool: which seats are vacant, and which threads are asleep.
//!
//! Work is never left waiting beside a vacant seat. Whoever queues a task then looks for a vacancy,
//! and whoever leaves a seat then looks at the queues, so one of them sees the other. While some
//! worker is *searching* for work, no other is woken; it calls the next when it has found some.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock};
use std::thread::Thread;

use super::seat::Seat;
use super::thread::{self, ThreadId};
use super::timers::{self, MILLISECOND, NEVER, Time, now};
use super::watchdog;
use super::worker::{self, Worker};
use crate::library::flush;
use crate::process::settings::settings;
use crate::process::{lock, report};

/// What the main thread usually has, so that natives can nest as deeply on every thread.
const STACK_BYTES: usize = 8 << 20;

/// How long a thread sleeps before it ends, if enough others are asleep to fill every seat.
const SURPLUS_LIFETIME: Time = 5000 * MILLISECOND;

static SEATS: OnceLock<Box<[Seat]>> = OnceLock::new();
static IS_STARTED: AtomicBool = AtomicBool::new(false);
/// The operating system's process that has the threads.
static OWNER: AtomicU32 = AtomicU32::new(0);
static VACANCIES: AtomicUsize = AtomicUsize::new(0);
static SEARCHERS: AtomicUsize = AtomicUsize::new(0);
static ROSTER: Mutex<Roster> = Mutex::new(Roster {
    vacant: Vec::new(),
    asleep: Vec::new(),
    unseated: 0,
    is_watchdog_asleep: false,
    is_stopped: false,
});

pub struct Roster {
    vacant: Vec<&'static Seat>,
    /// The last is woken first, and meanwhile wakes itself for the earliest timer.
    asleep: Vec<Arc<Sleeper>>,
    /// How many threads have lost their seat and still run a process.
    pub unseated: usize,
    pub is_watchdog_asleep: bool,
    is_stopped: bool,
}

/// A thread that waits to be given a seat.
pub struct Sleeper {
    id: ThreadId,
    thread: Thread,
    seat: OnceLock<&'static Seat>,
}

impl Sleeper {
    pub fn new() -> Arc<Self> {
        let id = Worker::with(Worker::id);
        Arc::new(Self { id, thread: std::thread::current(), seat: OnceLock::new() })
    }

    fn wake(&self, seat: &'static Seat, roster: MutexGuard<'_, Roster>) {
        seat.holder.store(self.id, SeqCst);
        self.seat.get_or_init(|| seat);
        drop(roster);
        self.thread.unpark();
    }

    pub(super) fn wait(&self) -> &'static Seat {
        loop {
            match self.seat.get() {
                Some(seat) => return seat,
                None => std::thread::park(),
            }
        }
    }
}

impl Roster {
    fn occupy(&mut self, holder: ThreadId) -> Option<&'static Seat> {
        let seat = self.vacant.pop_if(|_| !self.is_stopped)?;
        VACANCIES.store(self.vacant.len(), SeqCst);
        seat.holder.store(holder, SeqCst);
        seat.beat();
        self.wake_watchdog();
        Some(seat)
    }

    fn vacate(&mut self, seat: &'static Seat) {
        seat.holder.store(Seat::VACANT, SeqCst);
        // A process that ran next here must now be within the reach of thieves.
        seat.take_next().into_iter().for_each(|task| seat.push(task));
        self.vacant.push(seat);
        VACANCIES.store(self.vacant.len(), SeqCst);
    }

    /// Thread `id` stops running processes on `seat`, which it may have lost.
    fn leave(&mut self, seat: &'static Seat, id: ThreadId) {
        if seat.holder.load(SeqCst) == id {
            self.vacate(seat);
        } else {
            self.unseated -= 1;
            self.wake_watchdog();
        }
    }

    /// Takes the seat from its holder.
    pub fn unseat(&mut self, seat: &'static Seat) {
        self.vacate(seat);
        self.unseated += 1;
    }

    fn wake_watchdog(&mut self) {
        if std::mem::take(&mut self.is_watchdog_asleep) {
            watchdog::notice_signal();
        }
    }

    pub fn is_idle(&self) -> bool {
        self.vacant.len() == seats().len()
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
        for seat in seats().iter().filter(|seat| seat.holder.load(SeqCst) != Seat::VACANT) {
            self.unseat(seat);
        }
    }
}

pub fn roster() -> MutexGuard<'static, Roster> {
    lock(&ROSTER)
}

#[inline]
pub fn seats() -> &'static [Seat] {
    SEATS.get().map_or(&[], |seats| seats)
}

#[inline(always)]
pub fn is_started() -> bool {
    IS_STARTED.load(Relaxed)
}

/// Seats the calling thread, which runs the only process there is, unless that has been done.
pub fn start() -> Result<(), String> {
    if is_started() {
        return Ok(());
    }
    let mut roster = roster();
    watchdog::start().map_err(|error| format!("cannot start the scheduler's thread: {error}"))?;
    let seats = SEATS.get_or_init(|| (0..settings().workers).map(|_| Seat::default()).collect());
    roster.vacant.extend(seats.iter().rev());
    Worker::with(|worker| roster.occupy(worker.id()).map(|seat| worker.sit(seat)));
    IS_STARTED.store(true, SeqCst);
    OWNER.store(std::process::id(), Relaxed);
    // SAFETY: the handler is an ordinary function.
    unsafe { libc::atexit(at_exit) };
    Ok(())
}

/// However the program ends, the other processes must not run on through the rest of `exit`.
extern "C" fn at_exit() {
    // A child of `fork` has no other threads, but may have the locks that they held.
    if OWNER.load(Relaxed) == std::process::id() {
        stop();
        flush::guard_the_exit();
    }
}

/// Makes every process stop at its next poll, for good, as the program is ending.
pub fn stop() {
    roster().stop();
}

pub fn has_queued_work() -> bool {
    seats().iter().any(|seat| seat.len() > 0)
}

/// Must follow the queueing of a task.
#[inline]
pub fn call_for_help() {
    if VACANCIES.load(SeqCst) > 0 && SEARCHERS.load(SeqCst) == 0 {
        fill_seat();
    }
}

/// The thread that gets the seat counts as searching.
fn fill_seat() {
    let mut roster = roster();
    if SEARCHERS.load(SeqCst) > 0 {
        return;
    }
    let Some(seat) = roster.occupy(Seat::RESERVED) else { return };
    begin_search();
    if let Some(sleeper) = roster.asleep.pop() {
        return sleeper.wake(seat, roster);
    }
    drop(roster);
    let builder = std::thread::Builder::new().name("vmlua worker".into()).stack_size(STACK_BYTES);
    if let Err(error) = builder.spawn(move || work_at(seat)) {
        // The watchdog tries again for as long as work is waiting.
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            let text = format!("processes wait because no thread can be started for them: {error}");
            report::complain(&[text.as_bytes()]);
        });
        cancel_reservation(seat);
    }
}

/// Stops waiting for a new thread to come to `seat`, unless one has.
pub fn cancel_reservation(seat: &'static Seat) {
    let mut roster = roster();
    if seat.holder.compare_exchange(Seat::RESERVED, Seat::VACANT, SeqCst, SeqCst).is_ok() {
        roster.vacate(seat);
        end_search();
    }
}

/// A thread that comes too late for its seat joins those that sleep.
fn work_at(seat: &'static Seat) {
    let taken = seat.holder.compare_exchange(Seat::RESERVED, thread::current(), SeqCst, SeqCst);
    worker::serve(taken.is_ok().then_some(seat));
}

pub fn begin_search() {
    SEARCHERS.fetch_add(1, SeqCst);
}

/// The caller must then look at the queues, for work whose owner called no help on its account.
pub fn end_search() {
    SEARCHERS.fetch_sub(1, SeqCst);
}

/// A vacant seat for thread `id`, which has lost its own and still runs a process.
pub fn reseat(id: ThreadId) -> Option<&'static Seat> {
    let mut roster = roster();
    roster.occupy(id).inspect(|_| roster.unseated -= 1)
}

/// Thread `id` leaves `seat` to wait with a pinned process.
pub fn leave(seat: &'static Seat, id: ThreadId) {
    roster().leave(seat, id);
    if has_queued_work() || timers::earliest() != NEVER {
        call_for_help();
    }
}

/// Thread `id` passes `seat` to a pinned process's thread, unless it has lost it.
pub fn pass(seat: &'static Seat, id: ThreadId, heir: &Sleeper) -> bool {
    let roster = roster();
    let is_held = seat.holder.load(SeqCst) == id;
    if is_held {
        heir.wake(seat, roster);
    }
    is_held
}

/// Leaves `seat`, if any, and sleeps until there is work. Returns `None` if the thread should end.
pub fn rest(seat: Option<&'static Seat>, may_end: bool) -> Option<&'static Seat> {
    let sleeper = Sleeper::new();
    let is_me = |other: &Arc<Sleeper>| Arc::ptr_eq(other, &sleeper);
    let mut entry = roster();
    seat.into_iter().for_each(|seat| entry.leave(seat, sleeper.id));
    let is_surplus = may_end && entry.asleep.len() >= seats().len();
    entry.asleep.push(Arc::clone(&sleeper));
    drop(entry);
    if has_queued_work() {
        call_for_help();
    }

    let end = if is_surplus { now() + SURPLUS_LIFETIME } else { NEVER };
    let mut alarm = timers::earliest();
    while sleeper.seat.get().is_none() {
        timers::park_until(alarm.min(end));
        if sleeper.seat.get().is_some() {
            break;
        }
        let now = now();
        if timers::earliest() <= now {
            // If that wakes nobody, a worker is about, and it minds the timers from now on.
            alarm = NEVER;
            call_for_help();
            continue;
        }
        let mut roster = roster();
        alarm = if roster.asleep.last().is_some_and(is_me) { timers::earliest() } else { NEVER };
        if now >= end && sleeper.seat.get().is_none() {
            roster.asleep.retain(|other| !is_me(other));
            return None;
        }
    }
    sleeper.seat.get().copied()
}
