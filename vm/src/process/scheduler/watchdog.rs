//! The watchdog: a thread that takes seats from stalled workers, and notices a deadlock.
//!
//! It looks at each seat's pulse while any seat is held, and sleeps while none is.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::Thread;

use super::pool;
use super::seat::Seat;
use super::thread::{self, ThreadId};
use super::timers::{self, MILLISECOND, NEVER, Time, now};
use crate::core::INTERRUPT;
use crate::process::{MAIN_PROCESS, directory, report};

/// The time between looks; and after one that found a stall, as more are then likely.
const INTERVAL: Time = 2 * MILLISECOND;
const SHORT_INTERVAL: Time = MILLISECOND / 5;

/// How long a thread that is not blocked may keep its seat without polling. It is in a long native
/// call or collection, or the machine is overloaded.
const PATIENCE: Time = 20 * MILLISECOND;

/// How long a new thread may take to reach its seat. No other worker is woken meanwhile, and a
/// debugger or DTrace can keep a new thread stopped for good.
const PATIENCE_WITH_START: Time = 200 * MILLISECOND;

static THREAD: OnceLock<Thread> = OnceLock::new();

/// What was last seen of a seat, and since when.
#[derive(Clone, Copy, Default)]
struct Sighting {
    state: (ThreadId, u32),
    since: Time,
}

pub fn start() -> std::io::Result<()> {
    let handle = std::thread::Builder::new().name("vmlua watchdog".into()).spawn(watch)?;
    THREAD.get_or_init(|| handle.thread().clone());
    Ok(())
}

/// Makes the watchdog look now. A signal handler may call this: it is a swap and a system call.
pub fn notice_signal() {
    if let Some(thread) = THREAD.get() {
        thread.unpark();
    }
}

fn watch() {
    // The pool has its seats by the time that its lock is free.
    drop(pool::roster());
    let mut sightings = vec![Sighting::default(); pool::seats().len()];
    loop {
        let now = now();
        let mut interval = INTERVAL;
        for (seat, sighting) in pool::seats().iter().zip(&mut sightings) {
            if unseat_if_stalled(seat, sighting, now) {
                interval = SHORT_INTERVAL;
            }
        }
        if INTERRUPT.load(Relaxed)
            && let Some(main) = directory::find(MAIN_PROCESS)
        {
            main.rouse(main.lock());
        }
        if pool::has_queued_work() || timers::earliest() <= now {
            pool::call_for_help();
        }
        timers::park_until(next_look(now + interval));
    }
}

fn unseat_if_stalled(seat: &'static Seat, sighting: &mut Sighting, now: Time) -> bool {
    let look = || (seat.holder.load(SeqCst), seat.pulse());
    let state @ (holder, _) = look();
    if state != sighting.state || holder == Seat::VACANT {
        *sighting = Sighting { state, since: now };
        return false;
    }
    if holder == Seat::RESERVED {
        if now - sighting.since >= PATIENCE_WITH_START {
            pool::cancel_reservation(seat);
        }
        return false;
    }
    if now - sighting.since < PATIENCE && thread::is_runnable(holder) {
        return false;
    }
    let mut roster = pool::roster();
    let is_stalled = look() == state;
    if is_stalled {
        roster.unseat(seat);
    }
    is_stalled
}

/// When to look again. If nothing can ever happen again, this ends the program.
fn next_look(soon: Time) -> Time {
    let mut roster = pool::roster();
    if roster.is_stopped() {
        return NEVER;
    }
    if !roster.is_idle() || pool::has_queued_work() {
        return soon;
    }
    if roster.unseated == 0 && timers::earliest() == NEVER {
        if INTERRUPT.load(Relaxed) {
            return soon;
        }
        roster.stop();
        drop(roster);
        // SAFETY: no thread runs a process, none is queued, and no timer is left to wake one.
        unsafe { report::deadlock() };
        std::process::exit(1);
    }
    roster.is_watchdog_asleep = true;
    // A sleeping worker minds the timers, unless it has just been called away.
    timers::earliest().saturating_add(INTERVAL).max(soon)
}
