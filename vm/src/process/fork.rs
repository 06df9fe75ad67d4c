//! What `fork` does to processes: only the one that called it lives on in the child, as with threads.
//!
//! Before a fork, the caller takes each lock that the child will need, so that no other thread is
//! halfway through a change. The parent just releases them. The child first forgets the other
//! processes, without touching their locks or heaps, and is left with a scheduler that has not
//! started. The next spawn or wait starts it again.

use std::cell::RefCell;
use std::mem::{forget, take};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::context::Context;
use super::task::{Pid, Task};
use super::{MAIN_PROCESS, directory, outcome, scheduler};
use crate::library::signal_mask;

/// Holds locks across a fork. The parent drops it, and the child calls it with the survivor's pid.
pub type Held = Box<dyn FnOnce(Pid)>;

/// The process whose end is the end of the program.
static LAST_PROCESS: AtomicU64 = AtomicU64::new(MAIN_PROCESS);

thread_local! {
    static HELD: RefCell<Vec<Held>> = const { RefCell::new(Vec::new()) };
}

/// Installs the handlers of `fork`. Call it once, before the first thread starts.
pub fn install_handlers() {
    // A thread may take the core's locks while it holds ours, so a fork must take those later.
    vmtrace_provider::lock::guard_forks();
    // SAFETY: the handlers are ordinary functions.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Whether this process made the fork that this program is, and so takes the main one's place.
pub fn ends_the_program(id: Pid) -> bool {
    LAST_PROCESS.load(Relaxed) == id
}

extern "C" fn before() {
    let mut held = vec![directory::hold()];
    held.extend(scheduler::running_task().map(hold_task));
    held.extend([outcome::hold(), scheduler::timers::hold(), scheduler::hold()]);
    HELD.set(held);
}

extern "C" fn in_parent() {
    HELD.take();
}

extern "C" fn in_child() {
    // No process has pid 0, so none survives a fork by a C library's own thread.
    let survivor = scheduler::running_task().map_or(0, |task| task.id);
    HELD.take().into_iter().rev().for_each(|held| held(survivor));
    LAST_PROCESS.store(survivor, Relaxed);
    signal_mask::after_fork();
}

fn hold_task(task: &'static Task) -> Held {
    let mut shared = task.lock();
    Box::new(move |_| {
        let exit = &mut shared.exit;
        forget(
            [&mut exit.links, &mut exit.monitored_by, &mut exit.monitors, &mut exit.joiners]
                .map(take),
        );
        // SAFETY: this thread runs the process.
        Context::of(unsafe { task.global() }).forget_peers();
    })
}
