//! A task: the part of a process that other threads see. It outlives the process's heap.
//!
//! A task that has not ended is in exactly one place: on a worker, in a run queue, or *parked* in
//! its own lock. Whoever takes it out of there must hand it to the scheduler, and whoever holds it
//! may use its heap. No thread holds the locks of two tasks at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{alert, lock};
use crate::core::{Global, room};
use vmtrace_provider::layout::ProcessState;

use super::copy::Fragment;
use super::mailbox::{Content, MailboxBytes, Message};
use super::outcome::Outcome;
use super::scheduler::{self, NEVER, Time, timers};
use super::settings::settings;
use crate::process::probes::{self, Stamp, TaskTrace};

pub type Pid = u64;

/// Why a process gives up its worker, numbered as the state that it is then in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Reason {
    #[default]
    Preempted = ProcessState::Runnable as u32,
    Receive = ProcessState::Receive as u32,
    Sleep = ProcessState::Sleep as u32,
    Join = ProcessState::Join as u32,
}

#[derive(Clone, Copy, Default)]
pub struct Wait {
    pub reason: Reason,
    pub deadline: Time,
}

pub struct Task {
    pub id: Pid,
    global: *const Global,
    /// Whether the process was killed and has yet to notice.
    has_pending_kill: AtomicBool,
    pub is_in_run_queue: AtomicBool,
    /// How many messages have been sent to the process and not received.
    pub queued: AtomicUsize,
    pub bytes: MailboxBytes,
    shared: Mutex<Shared>,
    pub trace: TaskTrace,
}

// SAFETY: the heap is used only by the thread that holds the task, and holds nothing that is bound
// to a thread. Every change of holder passes through a lock or an atomic swap.
unsafe impl Send for Task {}
// SAFETY: as above.
unsafe impl Sync for Task {}

pub type Tasks = BTreeMap<Pid, Arc<Task>>;

#[derive(Default)]
pub struct Shared {
    /// The task itself, while it waits.
    parked: Option<Arc<Task>>,
    pub wait: Wait,
    /// Messages that the process has not yet moved to its mailbox.
    pub inbox: VecDeque<Message>,
    delivered: usize,
    /// How the process ends. It is set once, and the process takes no messages after that.
    pub outcome: Option<Arc<Outcome>>,
    /// The time of the wake-up timer, which may be earlier than the wait's deadline.
    wake_at: Option<Time>,
    /// The outcome that a `join` of this process was waiting for.
    pub joined: Option<(Pid, Arc<Outcome>)>,
    pub exit: ExitState,
}

/// A process's name, links and monitors, and how far its exit has got.
#[derive(Default)]
pub struct ExitState {
    pub name: Option<Box<[u8]>>,
    pub links: Tasks,
    /// The processes that monitor this one, and those that this one monitors.
    pub monitored_by: Tasks,
    pub monitors: Tasks,
    pub joiners: Tasks,
    /// Whether the exit signals have been sent. No link or monitor can be made after that.
    pub has_signalled: bool,
    /// Whether the process has run its last code.
    pub is_retired: bool,
    /// When a killed process that has not ended is given up on.
    pub kill_deadline: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Queued,
    /// The message was queued, and its receiver will run next on this thread.
    Woke,
    Gone,
    /// The mailbox has as many messages as it may.
    Full,
    /// The message would bring the mailbox, which holds this many bytes, over its limit.
    FullOfBytes(usize),
    OutOfMemory,
}

impl Task {
    pub fn new(global: &Global) -> Arc<Self> {
        let task = Arc::new(Self {
            id: global.process_id,
            global,
            has_pending_kill: AtomicBool::new(false),
            is_in_run_queue: AtomicBool::new(false),
            queued: AtomicUsize::new(0),
            bytes: MailboxBytes::default(),
            shared: Mutex::default(),
            trace: TaskTrace::of(global),
        });
        probes::show_task(global, &task);
        task
    }

    /// # Safety
    /// The caller holds the task, or nothing runs at all; and the process has not finished.
    #[inline(always)]
    pub unsafe fn global<'a>(&self) -> &'a Global {
        // SAFETY: the caller's promise.
        unsafe { &*self.global }
    }

    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        lock(&self.shared)
    }

    #[inline(always)]
    pub fn has_pending_kill(&self) -> bool {
        self.has_pending_kill.load(Relaxed)
    }

    /// Sets or clears the pending kill, and returns the old value. The caller holds the task's
    /// lock.
    pub fn set_pending_kill(&self, has_pending_kill: bool) -> bool {
        let had_pending_kill = self.has_pending_kill.swap(has_pending_kill, Relaxed);
        if had_pending_kill != has_pending_kill {
            alert::count_pending_kills(if has_pending_kill { 1 } else { -1 });
        }
        had_pending_kill
    }

    #[inline(always)]
    pub fn send(&self, from: Pid, content: Content, is_alert: bool) -> Delivery {
        let mut shared = self.lock();
        if shared.outcome.is_some() {
            return Delivery::Gone;
        }
        if self.queued.load(Relaxed) >= settings().max_mailbox {
            return Delivery::Full;
        }
        // A mailbox that holds no bytes takes a message of any size.
        if let Content::Value(Fragment::Packed { items, .. }) = &content
            && let held @ 1.. = self.bytes.held()
            && held + items.len() > settings().max_mailbox_bytes
        {
            return Delivery::FullOfBytes(held);
        }
        if room::reserve_in_queue(&mut shared.inbox, 1).is_err()
            || is_alert && room::claim(size_of::<(Stamp, Content)>()).is_err()
        {
            return Delivery::OutOfMemory;
        }
        self.deliver(shared, from, content, is_alert)
    }

    /// Queues a message, for which the inbox has room, whatever the limits, and wakes the process if it waits for one.
    #[inline(always)]
    pub fn deliver(
        &self,
        mut shared: MutexGuard<'_, Shared>,
        from: Pid,
        mut content: Content,
        is_alert: bool,
    ) -> Delivery {
        let length = self.queued.fetch_add(1, Relaxed) + 1;
        if let Content::Value(fragment) = &content {
            self.bytes.count_queued(fragment);
        }
        if is_alert && let Some(stamp) = self.trace.message_sent(from, content.bytes(), length) {
            content = Content::Stamped(Box::new((stamp, content)));
        }
        shared.delivered += 1;
        let serial = shared.delivered;
        shared.inbox.push_back(Message { content, from, serial });
        if shared.wait.reason == Reason::Receive
            && let Some(task) = shared.parked.take()
        {
            if is_alert {
                self.trace.woken(Reason::Receive);
            }
            drop(shared);
            scheduler::run_next(task);
            return Delivery::Woke;
        }
        Delivery::Queued
    }

    pub fn unpark(&self, shared: &mut Shared) -> Option<Arc<Self>> {
        shared.parked.take().inspect(|_| self.trace.woken(shared.wait.reason))
    }

    /// Wakes the process whatever it waits for. Every wait rechecks its condition when woken.
    pub fn wake(&self, mut shared: MutexGuard<'_, Shared>) {
        if let Some(task) = self.unpark(&mut shared) {
            drop(shared);
            scheduler::enqueue(task);
        }
    }

    /// Parks the task until its wait is over. Returns the task if the wait is over already.
    #[inline(always)]
    pub fn park(task: Arc<Self>, global: &Global, wait: Wait) -> Option<Arc<Self>> {
        // SAFETY: the reference goes into the task's own lock, and no other thread can drop it
        // before the lock is released. The directory drops its own only after taking that lock.
        let this = unsafe { &*Arc::as_ptr(&task) };
        let mut shared = this.lock();
        let is_over = match wait.reason {
            Reason::Receive => !shared.inbox.is_empty(),
            Reason::Join => shared.joined.is_some(),
            Reason::Sleep | Reason::Preempted => false,
        };
        if is_over || alert::is_raised() && !this.may_park(global, wait.reason) {
            drop(shared);
            return Some(task);
        }
        // A timer that is too early stays, so a server's timeout costs nothing for each message.
        let is_timer_usable = match shared.wake_at {
            Some(wake_at) => wake_at <= wait.deadline && wait.deadline != NEVER,
            None => wait.deadline == NEVER,
        };
        if !is_timer_usable {
            task.set_wake_timer(&mut shared, wait.deadline);
        }
        shared.wait = wait;
        shared.parked = Some(task);
        None
    }

    /// The slow path of parking: a process with a pending kill must not wait, and tracers hear of
    /// one that does.
    #[cold]
    fn may_park(&self, global: &Global, reason: Reason) -> bool {
        let may_park = !self.has_pending_kill();
        if may_park {
            probes::unscheduled(global, reason);
        }
        may_park
    }

    pub fn set_wake_timer(self: &Arc<Self>, shared: &mut Shared, time: Time) {
        timers::reset(self, timers::Kind::Wake, &mut shared.wake_at, time);
    }

    /// Handles the wake-up timer that was set for `time`.
    pub fn on_wake_timer(self: &Arc<Self>, time: Time, now: Time) {
        let mut shared = self.lock();
        if shared.wake_at.take_if(|wake_at| *wake_at == time).is_none() || shared.parked.is_none() {
            return;
        }
        match shared.wait.deadline {
            deadline if deadline <= now => self.wake(shared),
            deadline => self.set_wake_timer(&mut shared, deadline),
        }
    }

    /// The process as messages name it: "5", or "5 (name)".
    pub fn label(&self) -> String {
        match &self.lock().exit.name {
            Some(name) => format!("{} ({})", self.id, String::from_utf8_lossy(name)),
            None => self.id.to_string(),
        }
    }
}

impl Shared {
    pub fn is_parked(&self) -> bool {
        self.parked.is_some()
    }

    /// The words from which tracers read whether the task is parked, and why.
    pub fn wait_words(&self) -> (*const usize, *const u32) {
        ((&raw const self.parked).cast(), (&raw const self.wait.reason).cast())
    }
}
