//! The watchdog, like Go's `sysmon`: a thread that retakes processors from stalled workers, detects
//! deadlock, and gives the memory of ended processes back to the system.
//!
//! It checks each processor's tick count while any is held, and sleeps while none is.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::Thread;

use super::pool;
use super::processor::Processor;
use super::thread::{self, ThreadId};
use super::timers::{self, MILLISECOND, NEVER, Time, now};
use crate::core::{INTERRUPT, release, room};
use crate::library::signal_mask;
use crate::process::{MAIN_PROCESS, directory, report};

const STACK_BYTES: usize = 2 << 20;

/// The time between checks, and the time after one that found a stall, as more are then likely.
const INTERVAL: Time = 2 * MILLISECOND;
const SHORT_INTERVAL: Time = MILLISECOND / 5;

/// How long a thread that is not blocked may keep its processor without polling. It is in a long
/// native call or collection, or the machine is overloaded.
const STALL_TIMEOUT: Time = 20 * MILLISECOND;

/// How long a new thread may take to reach its processor. No other worker is woken meanwhile, and a
/// debugger or DTrace can keep a new thread stopped for good.
const START_TIMEOUT: Time = 200 * MILLISECOND;

/// How long the memory of ended processes is kept for new ones.
const RELEASE_DELAY: Time = 100 * MILLISECOND;

/// The leaked handle of the watchdog's thread, or null. A child of `fork` starts another.
static THREAD: AtomicPtr<Thread> = AtomicPtr::new(std::ptr::null_mut());

/// A processor's holder and tick count as last seen, and since when they have been so.
#[derive(Clone, Copy, Default)]
struct Observation {
    state: (ThreadId, u32),
    since: Time,
}

pub fn start() -> std::io::Result<()> {
    room::claim(STACK_BYTES).map_err(|_| std::io::ErrorKind::OutOfMemory)?;
    let builder = std::thread::Builder::new().name("vmlua watchdog".into()).stack_size(STACK_BYTES);
    let thread = signal_mask::spawn(builder, watch)?.thread().clone();
    THREAD.store(Box::leak(Box::new(thread)), SeqCst);
    Ok(())
}

/// Wakes the watchdog. A signal handler may call this: it is a swap and a system call.
pub fn notice_signal() {
    // SAFETY: the handle is never freed.
    if let Some(thread) = unsafe { THREAD.load(SeqCst).as_ref() } {
        thread.unpark();
    }
}

fn watch() {
    // The pool has its processors by the time that its lock is free.
    drop(pool::state());
    let mut observations = vec![Observation::default(); pool::processors().len()];
    let mut release_at = NEVER;
    loop {
        if release_at <= now() {
            release::of_ended_heaps();
            release_at = NEVER;
        }
        let now = now();
        let mut interval = INTERVAL;
        for (processor, observation) in pool::processors().iter().zip(&mut observations) {
            if retake_if_stalled(processor, observation, now) {
                interval = SHORT_INTERVAL;
            }
        }
        if INTERRUPT.load(Relaxed)
            && let Some(main) = directory::find(MAIN_PROCESS)
        {
            main.wake(main.lock());
        }
        if pool::has_queued_work() || timers::earliest() <= now {
            pool::wake_worker();
        }
        let next = next_check(now + interval);
        if release_at == NEVER && release::is_worthwhile(directory::count) {
            release_at = now + RELEASE_DELAY;
        }
        timers::park_until(next.min(release_at));
    }
}

fn retake_if_stalled(
    processor: &'static Processor,
    observation: &mut Observation,
    now: Time,
) -> bool {
    let observe = || (processor.holder.load(SeqCst), processor.ticks());
    let state @ (holder, _) = observe();
    if state != observation.state || holder == Processor::IDLE {
        *observation = Observation { state, since: now };
        return false;
    }
    if holder == Processor::RESERVED {
        if now - observation.since >= START_TIMEOUT {
            pool::cancel_reservation(processor);
        }
        return false;
    }
    if now - observation.since < STALL_TIMEOUT && thread::is_runnable(holder) {
        return false;
    }
    let mut pool = pool::state();
    let is_stalled = observe() == state;
    if is_stalled {
        pool.retake(processor);
    }
    is_stalled
}

/// The time of the next check. On a deadlock, this reports it and ends the program.
fn next_check(soon: Time) -> Time {
    let mut pool = pool::state();
    if pool.is_stopped() {
        return NEVER;
    }
    if !pool.is_idle() || pool::has_queued_work() {
        return soon;
    }
    if pool.without_processor == 0 && timers::earliest() == NEVER {
        if INTERRUPT.load(Relaxed) {
            return soon;
        }
        pool.stop();
        drop(pool);
        // SAFETY: no thread runs a process, none is queued, and no timer is left to wake one.
        unsafe { report::deadlock() };
        std::process::exit(1);
    }
    pool.is_watchdog_asleep = true;
    // A parked worker waits for the timers, unless it has just been woken for other work.
    timers::earliest().saturating_add(INTERVAL).max(soon)
}
