//! The scheduler's clock, and the timers of tasks. A task's lock is taken before theirs.
//!
//! Only a thread with a processor fires timers: a busy one when it polls, an idle one when it wakes.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::process::fork::Held;
use crate::process::lock;
use crate::process::task::{Pid, Task};

/// Nanoseconds on the monotonic clock.
pub type Time = u64;

pub const NEVER: Time = Time::MAX;
pub const MILLISECOND: Time = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The end of a sleep, or a timeout.
    Wake,
    /// A killed process should have ended by now.
    KillDeadline,
}

type Timers = BTreeMap<(Time, Pid, Kind), Arc<Task>>;

static TIMERS: Mutex<Timers> = Mutex::new(BTreeMap::new());
static EARLIEST: AtomicU64 = AtomicU64::new(NEVER);

#[inline]
pub fn now() -> Time {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as Time * 1000 * MILLISECOND + time.tv_nsec as Time
}

/// Parks this thread until `time` at the latest.
pub fn park_until(time: Time) {
    match time {
        NEVER => std::thread::park(),
        _ => std::thread::park_timeout(Duration::from_nanos(time.saturating_sub(now()))),
    }
}

#[inline]
pub fn earliest() -> Time {
    EARLIEST.load(SeqCst)
}

fn change<T>(change: impl FnOnce(&mut Timers) -> T) -> T {
    let mut timers = lock(&TIMERS);
    let result = change(&mut timers);
    note_earliest(&timers);
    result
}

fn note_earliest(timers: &Timers) {
    EARLIEST.store(timers.first_key_value().map_or(NEVER, |(&(time, ..), _)| time), SeqCst);
}

/// Locks the timers for a fork, whose child keeps only the survivor's.
pub fn hold() -> Held {
    let mut timers = lock(&TIMERS);
    Box::new(move |survivor| {
        timers.extract_if(.., |&(_, id, _), _| id != survivor).for_each(std::mem::forget);
        note_earliest(&timers);
    })
}

/// Moves the timer whose time is in `record` to `time`, which may be [`NEVER`].
pub fn reset(task: &Arc<Task>, kind: Kind, record: &mut Option<Time>, time: Time) {
    let new = (time != NEVER).then_some(time);
    let old = std::mem::replace(record, new);
    if old != new {
        change(|timers| {
            old.map(|time| timers.remove(&(time, task.id, kind)));
            new.map(|time| timers.insert((time, task.id, kind), Arc::clone(task)));
        });
    }
}

#[inline]
pub fn fire_due() {
    if earliest() != NEVER {
        fire_until(now());
    }
}

fn fire_until(now: Time) {
    let take = |timers: &mut Timers| {
        timers.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove_entry())
    };
    while earliest() <= now
        && let Some(((time, _, kind), task)) = change(take)
    {
        match kind {
            Kind::Wake => task.on_wake_timer(time, now),
            Kind::KillDeadline => task.on_kill_deadline(time),
        }
    }
}
