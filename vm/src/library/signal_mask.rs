//! The VM's own threads block signals, so that each one goes to a thread of the program, or waits
//! until that unblocks it. A command or a fork that such a thread starts gets the program's mask.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Mutex;
use std::thread::{Builder, JoinHandle};

use libc::{SIG_BLOCK, SIG_SETMASK, sigset_t};

use crate::core::lock;

/// The signals that a thread causes by what it does itself. No other thread could take these, and
/// blocking them would change the meaning of a fault, a closed pipe or a read in the background.
const SYNCHRONOUS: [c_int; 10] = {
    use libc::*;
    [SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGTTIN, SIGTTOU, SIGXFSZ]
};

/// The mask of the program's thread, as it was when that last started one of the VM's.
static PROGRAM_MASK: Mutex<Option<sigset_t>> = Mutex::new(None);

thread_local! {
    static IS_OWN: Cell<bool> = const { Cell::new(false) };
}

/// Changes this thread's mask, and returns the old one.
fn change(how: c_int, set: &sigset_t) -> sigset_t {
    let mut old = *set;
    // SAFETY: both pointers are to sets.
    unsafe { libc::pthread_sigmask(how, set, &raw mut old) };
    old
}

fn asynchronous() -> sigset_t {
    // SAFETY: the calls fill in a local set.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigfillset(&raw mut set);
        SYNCHRONOUS.iter().for_each(|signal| _ = libc::sigdelset(&raw mut set, *signal));
        set
    }
}

/// Whether the VM started this thread.
pub fn is_own_thread() -> bool {
    IS_OWN.get()
}

/// Starts a thread of the VM's own. It has signals blocked from its first instruction.
pub fn spawn(
    builder: Builder,
    body: impl FnOnce() + Send + 'static,
) -> std::io::Result<JoinHandle<()>> {
    let mask = change(SIG_BLOCK, &asynchronous());
    if !is_own_thread() {
        *lock(&PROGRAM_MASK) = Some(mask);
    }
    let thread = builder.spawn(|| {
        IS_OWN.set(true);
        body();
    });
    change(SIG_SETMASK, &mask);
    thread
}

/// Gives a thread of the VM's the program's mask, and returns the one that it had.
fn take_program_mask() -> Option<sigset_t> {
    let mask = is_own_thread().then(|| *lock(&PROGRAM_MASK))??;
    Some(change(SIG_SETMASK, &mask))
}

/// Runs `action` with the program's mask, which a command that it starts will inherit.
pub fn as_program<T>(action: impl FnOnce() -> T) -> T {
    let own_mask = take_program_mask();
    let result = action();
    own_mask.inspect(|mask| _ = change(SIG_SETMASK, mask));
    result
}

/// Makes the only thread of a child of `fork` the program's.
pub fn after_fork() {
    take_program_mask();
    IS_OWN.set(false);
}
