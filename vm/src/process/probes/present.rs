//! The probe hooks for spawns, exits, scheduling and messages.
//!
//! Without an [`alert`], all that is stored for tracers is which process a worker takes. They read
//! the rest of a state from the words of the task itself.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

pub use vmtrace_provider::Stamp;
use vmtrace_provider::layout::ProcessState;
use vmtrace_provider::{self as provider, Exit, Interest, Status, Unscheduled, Words, enabled};

use crate::core::probes::{catch_up, function_of, words};
use crate::core::{Global, Lua, Value};
use crate::process::alert;
use crate::process::mailbox::Message;
use crate::process::outcome::{ExitStatus, Outcome};
use crate::process::task::{Reason, Task};

/// What tracing keeps for the part of a process that other threads see.
pub struct TaskTrace(Status);

impl TaskTrace {
    pub fn of(global: &Global) -> Self {
        Self(global.trace.provider().status().clone())
    }

    pub fn named(&self, name: &[u8]) {
        self.0.set_name(Some(name));
    }

    /// Hides a process that a fork has left behind.
    pub fn lost(&self) {
        self.0.unlist();
    }

    /// Reports a wake-up. It is needed only during an alert.
    pub fn woken(&self, reason: Reason) {
        self.0.wake(match reason {
            Reason::Preempted => ProcessState::Runnable,
            Reason::Receive => ProcessState::Receive,
            Reason::Sleep => ProcessState::Sleep,
            Reason::Join => ProcessState::Join,
        });
    }

    /// Reports a message that is about to join the mailbox, making it `length` long.
    pub fn message_sent(&self, from: u64, bytes: usize, length: usize) -> Option<Stamp> {
        enabled(Interest::MESSAGES).then(|| self.0.message_send(from, bytes, length))
    }
}

/// What tracing keeps for a thread.
pub struct WorkerTrace(Cell<Option<provider::Worker>>);

impl WorkerTrace {
    pub const fn new() -> Self {
        Self(Cell::new(None))
    }

    /// Registers the thread as a worker, which must precede any scheduling on it.
    pub fn register(&self) {
        self.0.set(Some(provider::Worker::current()));
    }

    #[inline(always)]
    pub fn take(&self, task: &TaskTrace) {
        self.get().take(&task.0);
    }

    /// Reports that the thread has no process to run next.
    pub fn searching(&self) {
        self.get().release();
    }

    #[inline(always)]
    fn get(&self) -> provider::Worker {
        // SAFETY: a thread registers when it first gets a processor, and schedules only after that.
        unsafe { self.0.get().unwrap_unchecked() }
    }
}

#[inline(always)]
pub fn message_received(
    global: &Global,
    stamp: Option<Stamp>,
    from: u64,
    bytes: impl FnOnce() -> usize,
) {
    if enabled(Interest::MESSAGES) {
        global.trace.provider().message_receive(stamp.unwrap_or_default(), from, bytes());
    }
}

pub fn show_task(global: &Global, task: &Task) {
    let ((parked, wait), mailbox) = (task.lock().wait_words(), task.queued.as_ptr());
    let bytes_distance = std::ptr::from_ref(&task.bytes).addr().wrapping_sub(mailbox.addr());
    provider::heaps::describe_mailboxes(bytes_distance, size_of::<Message>());
    global.trace.provider().show(Words { mailbox, parked, wait, ..words(global) });
}

/// Reports that `parent` has spawned `child`, to run a copy of `function`.
pub fn spawned(parent: &Lua, child: &Global, function: Value) {
    child.trace.provider().spawned(parent.global().process_id, &function_of(function));
}

/// Reports that this thread runs the process. Without an alert, [`WorkerTrace::take`] is enough.
pub fn scheduled(global: &Global) {
    catch_up(global);
    global.trace.provider().schedule(global.current().id);
}

/// Reports that the process leaves its worker, before any other thread can wake it. A wait needs
/// this only during an alert.
pub fn unscheduled(global: &Global, reason: Reason) {
    global.trace.provider().unschedule(match reason {
        Reason::Preempted => Unscheduled::Preempted,
        Reason::Receive => Unscheduled::Receive,
        Reason::Sleep => Unscheduled::Sleep,
        Reason::Join => Unscheduled::Join,
    });
}

/// Reports the exit of a process that leaves `undelivered` messages.
pub fn exited(global: &Global, outcome: &Outcome, undelivered: &AtomicUsize) {
    let status = match outcome.status {
        ExitStatus::Normal => Exit::Normal,
        ExitStatus::Error => Exit::Error,
        ExitStatus::Killed => Exit::Killed,
    };
    let mut process = global.trace.provider();
    process.exit(status, &outcome.text, undelivered.load(Ordering::Relaxed));
    process.unschedule(Unscheduled::Exit);
}

/// Wraps the sleep of a thread that has no work.
pub fn idling<T>(sleep: impl FnOnce() -> T) -> T {
    provider::set_idle(true);
    let result = sleep();
    provider::set_idle(false);
    poll_tracers();
    result
}

/// Polls for tracers between processes. Each process catches up when it is next scheduled.
pub fn poll_tracers() {
    if provider::poll() != ALERTED.load(Ordering::Acquire) {
        update_alert();
    }
}

/// The provider's generation that the alert is set for.
static ALERTED: AtomicU32 = AtomicU32::new(0);

#[cold]
pub fn update_alert() {
    // Without the lock, an old answer could overwrite a newer one.
    static ORDER: Mutex<()> = Mutex::new(());
    let _order = crate::core::lock(&ORDER);
    let generation = provider::generation();
    alert::set_traced(enabled(Interest::ANYTHING));
    ALERTED.store(generation, Ordering::Release);
}
