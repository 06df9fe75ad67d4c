//! Worker threads, the VM's processes, and the calls being timed in them.

use super::SLOTS;

/// What a worker thread is doing.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkerState {
    /// Choosing a process, or not yet running one.
    Scheduling = 0,
    /// Running [`Worker::process`].
    Running = 1,
    /// Waiting for work.
    Idle = 2,
}

/// A thread that runs processes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Worker {
    /// Unique in the VM, and never reused; 0 once the thread has ended.
    pub id: u64,
    /// The thread's id in the VM's own pid namespace.
    pub thread: u32,
    /// 1 while it waits for work, [`IN_HOST`](Self::IN_HOST) while it runs a host's code, else 0.
    pub is_idle: u32,
    /// The address of the [`Process`] that it runs, or 0. A VM that shows
    /// [`parked_at`](Process::parked_at) may leave it here for the moment that it takes to choose
    /// the next.
    pub process: usize,
    /// For each slot, the address of a [`Batch`](super::Batch), or 0. Batches are never freed, and
    /// pass to the next thread that takes this entry.
    pub batches: [usize; SLOTS],
    /// When the state began, unless [`Root::states_since`](super::Root::states_since) is later.
    pub since: u64,
    /// The time spent in each state before `since`, counted only while states are timed.
    pub spent: [u64; 3],
}

impl Worker {
    /// The value of [`is_idle`](Self::is_idle) for a host's thread between two calls into the VM.
    pub const IN_HOST: u32 = 2;
}

impl WorkerState {
    /// The state that [`Worker::is_idle`] and [`Worker::process`] stand for.
    pub fn of(is_idle: u32, process: usize) -> Self {
        match (is_idle, process) {
            (0, 0) => Self::Scheduling,
            (0, _) => Self::Running,
            _ => Self::Idle,
        }
    }
}

/// What a process is doing.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessState {
    /// Waiting for a worker.
    Runnable = 0,
    /// On a worker. The innermost frame tells interpreted code from native code, and only the
    /// kernel knows whether the thread is on a CPU.
    Running = 1,
    /// On a worker, paused by its collector.
    Gc = 2,
    /// Waiting for a message.
    Receive = 3,
    /// Waiting for another process to end.
    Join = 4,
    /// Waiting for a time.
    Sleep = 5,
    /// Ended.
    Exited = 6,
}

/// How much work a pause of the collector does.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GcKind {
    /// One step of an incremental collection.
    Step = 0,
    /// A collection of the young objects.
    Minor = 1,
    /// A whole collection.
    Full = 2,
}

/// One heap with its coroutines.
///
/// A field that ends in `_at` is the address of a `usize` that the VM keeps for its own needs, or 0
/// if it has none. Showing such a word to tracers costs the VM nothing.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Process {
    /// Unique in the VM, and never reused; 0 in a vacant entry.
    pub id: u64,
    /// A [`ProcessState`]. While states are not timed, a VM that shows `parked_at` stores only
    /// `Gc` and `Exited` reliably, and a reader works the others out.
    pub state: u32,
    /// A sequence counter, which is odd while `state`, `since` and `spent` change together.
    pub changes: u32,
    /// Points at the address of the current [`Coroutine`](super::Coroutine).
    pub current_at: usize,
    /// Points at the head of the list of coroutines.
    pub coroutines_at: usize,
    /// Points at the size of the heap in bytes.
    pub heap_bytes_at: usize,
    /// Points at a number to subtract from that size, in a VM that counts down to a collection.
    pub heap_credit_at: usize,
    /// Points at the number of queued messages.
    pub mailbox_at: usize,
    /// Points at a word that is 0 unless the process waits for something other than a worker.
    pub parked_at: usize,
    /// Points at the [`ProcessState`] of that wait, as a `u32`.
    pub wait_at: usize,
    /// The address of the [`Function`](super::Function) that the process was started with, or 0.
    pub entry: usize,
    /// The address of a descriptor whose name is the process's registered name, or 0.
    pub name: usize,
    /// When the state began, unless [`Root::states_since`](super::Root::states_since) is later.
    pub since: u64,
    /// The time spent in each state before `since`, counted only while states are timed.
    pub spent: [u64; 7],
    /// When the process was made, or 0 if states were not timed then.
    pub born: u64,
    /// 1 if a host calls into the process, in which `Sleep` then stands for the time outside it.
    pub is_hosted: u64,
}

impl Process {
    /// What reports call the state of a process that [is in its host](Self::is_in_host).
    pub const IN_HOST: &str = "host";

    /// Whether the process waits for its host to call it.
    pub fn is_in_host(&self) -> bool {
        self.is_hosted != 0 && self.state == ProcessState::Sleep as u32
    }
}

/// The traced calls of one coroutine that have not ended.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Timeline {
    /// The coroutine's id; 0 in a vacant entry.
    pub id: u64,
    /// The id of its process.
    pub process: u64,
    /// The address of an array of [`OpenCall`]s, outermost first and
    /// [`Root::call_size`](super::Root::call_size) apart. It changes when the array grows.
    pub calls: usize,
    /// The number of open calls.
    pub length: usize,
    /// The frames at this depth and deeper were counted in a [`Counter`](super::Counter), unless they
    /// have an open call. It is 0 if no frames were.
    pub counted_from: usize,
    /// When the coroutine was last searched for such frames, or was paused with them.
    pub checked_at: u64,
}

/// A traced call that has not ended.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct OpenCall {
    /// The address of its [`Function`](super::Function).
    pub function: usize,
    /// When it began.
    pub started: u64,
    /// The coroutine's run clock at that moment.
    pub run_started: u64,
    /// Its self time, up to the last call or switch.
    pub self_ns: u64,
    /// The depth of its frame. Calls chained by tail calls share one.
    pub depth: u32,
    /// For the provider's own use.
    pub link: u32,
    /// The call's subscribers: bit n is set if slot n selected it. A bit is stale if the call began
    /// before [`Slot::since`](super::Slot::since). The bits from [`SLOTS`] up are the provider's
    /// own.
    pub audience: u32,
    /// The subscribers that see no call of this function further up the stack.
    pub outermost: u32,
}

impl OpenCall {
    /// A flag in `audience`: the call has made a tail call, and waits for that to return.
    pub const TAIL_CALLED: u32 = 1 << 31;
    /// A flag in `audience`: its function has been called again in the same chain of tail calls.
    pub const RECURS: u32 = 1 << 30;
}

codes!(WorkerState { Scheduling, Running, Idle });
codes!(ProcessState { Runnable, Running, Gc, Receive, Join, Sleep, Exited });
codes!(GcKind { Step, Minor, Full });
plain!(Worker { id, thread, is_idle, process, batches, since, spent });
plain!(Timeline { id, process, calls, length, counted_from, checked_at });
plain!(OpenCall { function, started, run_started, self_ns, depth, link, audience, outermost });
plain!(Process {
    id,
    state,
    changes,
    current_at,
    coroutines_at,
    heap_bytes_at,
    heap_credit_at,
    mailbox_at,
    parked_at,
    wait_at,
    entry,
    name,
    since,
    spent,
    born,
    is_hosted
});
