//! The root, from which a tracer reaches everything else.

use super::{CHANNELS, Clock, Follower, SLOTS};

/// The ELF section that starts with the [`Root`]. Sections survive `strip`; symbols do not.
pub const ROOT_SECTION: &str = ".vmtrace";

/// The first bytes of every [`Root`].
pub const MAGIC: [u8; 8] = *b"vmtrace\0";

/// The version of the layout in this module. A tracer refuses a version that it does not know.
///
/// Version 1 lacks only fields at the ends of types, and flags. Its root ends with `tokens`.
pub const VERSION: u32 = 2;

/// How far the VM is in its life.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Only the magic and the version are valid.
    Starting = 0,
    /// The root is filled in.
    Running = 1,
    /// The OS process is about to exit, and has handed over all its records.
    Exiting = 2,
}

/// One VM. The first four fields keep their place in every version.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Root {
    /// [`MAGIC`].
    pub magic: [u8; 8],
    /// [`VERSION`].
    pub version: u32,
    /// A [`Phase`].
    pub phase: u32,
    /// The interpreter's name and version, padded with NULs.
    pub runtime: [u8; 48],
    /// The distance in bytes from one [`Frame`](super::Frame) to the next.
    pub frame_size: u32,
    /// The distance in bytes from one instruction to the next.
    pub instruction_size: u32,
    /// The clock of every time in the layout.
    pub clock: Clock,
    /// The address of the first [`Chunk`] of [`Worker`](super::Worker)s, or 0.
    pub workers: usize,
    /// The address of the first chunk of [`Process`](super::Process)es, or 0.
    pub processes: usize,
    /// The address of the first chunk of [`Timeline`](super::Timeline)s, or 0.
    pub timelines: usize,
    /// The address of the first chunk of [`Function`](super::Function)s, or 0.
    pub functions: usize,
    /// The address of an array of [`SLOTS`] [`Slot`](super::Slot)s.
    pub slots: usize,
    /// When processes began to keep [`spent`](super::Process::spent); 0 while they do not.
    pub states_since: u64,
    /// For each slot, the random token of the request in it, or 0. The tracer writes it.
    pub tokens: [u64; SLOTS],
    /// For each channel, the tracer that follows this VM's forks through it.
    pub followers: [Follower; CHANNELS],
    /// 1 if the VM is a library, so that a thread which runs no process is running its host.
    pub is_hosted: u64,
    /// The address of the [`Heaps`](super::Heaps), or 0 in a VM that does not describe its objects.
    pub heaps: usize,
    /// The address of the first chunk of [`Counter`](super::Counter)s, or 0.
    pub counters: usize,
    /// The distance in bytes from one [`OpenCall`](super::OpenCall) to the next.
    pub call_size: usize,
    /// All the time that tracing has taken from the VM's threads, by the VM's own measurements.
    pub overhead_ns: u64,
    /// The cycle counter is not used if it reads less than this, which means that it has jumped back.
    pub clock_floor: u64,
    /// What is added to the VM's monotonic clock, with wrapping, when the counter is not used.
    pub clock_offset: u64,
    /// The distance in bytes from a native's [`Code`](super::Code) to the address of its C function,
    /// or 0 if the VM keeps none.
    pub native_entry_offset: u64,
}

impl Root {
    /// The time now on the VM's clock. `shift_ns` gives how far the VM's monotonic clock is ahead of
    /// the caller's, which is 0 unless their time namespaces differ.
    pub fn now(&self, shift_ns: impl FnOnce() -> i64) -> u64 {
        self.clock.by_counter(self.clock_floor).unwrap_or_else(|| {
            Clock::monotonic().wrapping_add_signed(shift_ns()).wrapping_add(self.clock_offset)
        })
    }
}

/// A piece of a table.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    /// The address of the next chunk, or 0.
    pub next: usize,
    /// The address of the first entry.
    pub entries: usize,
    /// How many entries there are, vacant ones included.
    pub count: u32,
    /// The distance in bytes from one entry to the next.
    pub stride: u32,
}

codes!(Phase { Starting, Running, Exiting });
plain!(Chunk { next, entries, count, stride });
plain!(Root {
    magic,
    version,
    phase,
    runtime,
    frame_size,
    instruction_size,
    clock,
    workers,
    processes,
    timelines,
    functions,
    slots,
    states_since,
    tokens,
    followers,
    is_hosted,
    heaps,
    counters,
    call_size,
    overhead_ns,
    clock_floor,
    clock_offset,
    native_entry_offset
});
