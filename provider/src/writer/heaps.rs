//! What tracers that read heaps need besides the heaps: their layout, and time for a last look.
//!
//! This module is private to `vmlua`, and no part of the crate's stable interface.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::memory::{ROOT, Shared};
use super::tracers;
use crate::layout::{Heaps, Slot};
use crate::objects::{Layout, VERSION};

/// The longest that a tracer's last look can delay a program.
const LAST_LOOK_TIMEOUT: Duration = Duration::from_secs(60);

static HEAPS: Shared<Heaps> = Shared::new(Heaps { version: VERSION, ..bytemuck::zeroed() });

/// Shows tracers how objects are laid out, and whether they may report the contents of strings.
pub fn describe(layout: &'static Layout, withholds_text: bool) {
    field!(HEAPS, Heaps.layout).set(std::ptr::from_ref(layout).expose_provenance());
    field!(HEAPS, Heaps.withholds_text).set(withholds_text.into());
    field!(ROOT, Root.heaps).set(HEAPS.address());
}

/// Fills in [`Heaps::mailbox_bytes_distance`] and [`Heaps::message_size`].
pub fn describe_mailboxes(bytes_distance: usize, message_size: usize) {
    field!(HEAPS, Heaps.mailbox_bytes_distance).set(bytes_distance);
    field!(HEAPS, Heaps.message_size).set(message_size);
}

/// A process that allocated so many bytes in all is about to be freed.
pub fn count_ended(allocated_bytes: usize) {
    field!(HEAPS, Heaps.allocated_by_ended).atomic().fetch_add(allocated_bytes as u64, Relaxed);
}

/// The program is ending. Waits for the tracers that asked to see its heaps first.
pub fn before_end() {
    await_look(Slot::LOOK_AT_END, Heaps::ALL);
}

/// C code is closing a state. Waits for the tracers that asked to see its heap first.
pub fn before_close(process: u64) {
    await_look(Slot::LOOK_AT_CLOSE, process);
}

fn await_look(flag: u32, subject: u64) {
    if field!(ROOT, Root.heaps).get() == 0 || tracers::poll() == 0 {
        return;
    }
    for request in tracers::requests().iter().filter(|request| request.flags & flag != 0) {
        let awaited = field!(HEAPS, Heaps.awaited).items()[request.slot].atomic();
        let began = Instant::now();
        // It spins, because a sandbox may forbid the system calls that sleep.
        let wait_while = |is_pending: &dyn Fn() -> bool| {
            while is_pending()
                && tracers::leased_token(request.slot) == request.token
                && began.elapsed() < LAST_LOOK_TIMEOUT
            {
                std::hint::spin_loop();
            }
        };
        // Another thread may be waiting for the same tracer.
        wait_while(&|| awaited.compare_exchange(0, subject, SeqCst, SeqCst).is_err());
        wait_while(&|| awaited.load(SeqCst) == subject);
        let _ = awaited.compare_exchange(subject, 0, SeqCst, SeqCst);
    }
}
