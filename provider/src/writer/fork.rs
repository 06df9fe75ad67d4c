//! What a child of `fork` must put right, and how it meets the tracers that follow forks.
//! `layout/fork.rs` has the protocol.

use std::sync::Once;
use std::time::{Duration, Instant};

use super::memory::{ROOT, Shared};
use super::{probes, worker};
use crate::layout::{Follower, PacketKind};

/// The longest that a tracer can delay a fork or an exit.
const WAIT_TIMEOUT: Duration = Duration::from_millis(500);

/// The OS process for which the requests in the slots were made.
static OWNER: Shared<u32> = Shared::zeroed();

/// Lets children of `fork` be traced. [`init`](crate::init) calls it.
pub fn follow_forks() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        OWNER.set(std::process::id());
        // SAFETY: the handler is async-signal-safe: it takes no lock and allocates nothing.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
}

extern "C" fn in_child() {
    worker::after_fork();
    withdraw_inherited_requests();
    for (follower, token) in followers() {
        let is_waiting = field!(follower, Follower.is_waiting);
        // A tracer that is stopped will hear of this fork later, and need not delay it.
        is_waiting.set(Follower::is_recent(field!(follower, Follower.heartbeat).get()).into());
        probes::send(0, token, PacketKind::Fork, ROOT.address(), 0);
        wait_while(|| is_waiting.get() != 0 && probes::is_leased(0, token));
        is_waiting.set(0);
    }
}

/// In a fork, withdraws the parent's requests, whose tracers would never answer. A fork that was made
/// by a bare system call ran no handler, so the exit calls this too.
pub fn withdraw_inherited_requests() {
    let pid = std::process::id();
    if OWNER.get() != pid {
        OWNER.set(pid);
        field!(ROOT, Root.tokens).items().iter().for_each(|token| token.set(0));
    }
}

/// Wakes the tracers that follow forks, so that they let this VM exit at once.
pub fn announce_exit() {
    followers().for_each(|(_, token)| probes::send(0, token, PacketKind::Exit, ROOT.address(), 0));
}

/// The followers whose channel is attached, each with its token.
fn followers() -> impl Iterator<Item = (&'static Shared<Follower>, u64)> {
    let all = field!(ROOT, Root.followers).items().iter();
    all.map(|follower| (follower, field!(follower, Follower.token).get()))
        .filter(|(_, token)| *token != 0 && probes::is_leased(0, *token))
}

/// Waits for a tracer. It spins, because a sandbox may forbid the system calls that sleep.
pub fn wait_while(is_pending: impl Fn() -> bool) {
    let began = Instant::now();
    while is_pending() && began.elapsed() < WAIT_TIMEOUT {
        std::hint::spin_loop();
    }
}
