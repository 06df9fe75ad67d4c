//! What a tracer that reads heaps starts from. Only `vmlua` fills it in.

use super::SLOTS;

/// What [`Root::heaps`](super::Root::heaps) points at.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Heaps {
    /// The version of the description at `layout`.
    pub version: u32,
    /// 1 if reports must leave out the contents of strings.
    pub withholds_text: u32,
    /// The address of the VM's description of its objects.
    pub layout: usize,
    /// The distance, which may wrap, from a [mailbox's length](super::Process::mailbox_at) to two
    /// words: the bytes that its messages have ever brought, and those that they have taken away.
    pub mailbox_bytes_distance: usize,
    /// The bytes that a message takes besides those.
    pub message_size: usize,
    /// The bytes that were allocated by the processes that have ended.
    pub allocated_by_ended: u64,
    /// For each slot, what the VM waits for its tracer to take a last look at: the id of a process,
    /// [`Heaps::ALL`], or 0. The tracer clears it.
    pub awaited: [u64; SLOTS],
}

impl Heaps {
    /// Stands for every process, as the program is ending.
    pub const ALL: u64 = u64::MAX;
}

plain!(Heaps {
    version,
    withholds_text,
    layout,
    mailbox_bytes_distance,
    message_size,
    allocated_by_ended,
    awaited
});
