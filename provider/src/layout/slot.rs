//! Slots, through which tracers tell the VM what they want.
//!
//! Slot n has a private probe, `vmtrace:slotN`, whose semaphore is its lease: the kernel raises it
//! while a tracer is attached and lowers it however that tracer dies. A tracer picks a slot whose
//! semaphore is down, clears its token, attaches, writes the request, and writes a new token last.
//! The VM obeys a request only while it has both a token and a lease.

/// How many tracers a VM serves at once, besides any number that use the public probes.
pub const SLOTS: usize = 8;

/// The provider of the slots' probes.
pub const SLOT_PROVIDER: &str = "vmtrace";

/// An environment variable that lists abstract Unix sockets, separated by colons. A starting VM
/// connects to each and waits until it closes, so that a tracer can attach before the first call.
/// No data passes in either direction.
pub const GATE_VARIABLE: &str = "VMTRACE_GATE";

/// One tracer's request, and the VM's answer.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// From the VM: the token of the request that it obeys.
    pub accepted: u64,
    /// From the VM: when it accepted the request.
    pub since: u64,
    /// The [`RecordKind::bit`](super::RecordKind::bit)s of the records wanted.
    pub kinds: u32,
    /// The flags that this type defines, such as [`Slot::TIME_ALL`].
    pub flags: u32,
    /// How many bytes of `globs` are used.
    pub globs_length: u32,
    /// How many bytes of `payload` are used.
    pub payload_length: u32,
    /// Globs, each followed by a NUL, that select the functions whose calls are recorded.
    /// Without any, all are.
    pub globs: [u8; Slot::GLOBS_SIZE],
    /// A request that only this kind of VM understands, such as trace points.
    pub payload: [u8; Slot::PAYLOAD_SIZE],
}

impl Slot {
    /// Time unselected calls too, so that self times are right.
    pub const TIME_ALL: u32 = 1;
    /// Keep [`Process::spent`](super::Process::spent).
    pub const TIME_STATES: u32 = 2;
    /// At exit, wait a moment for the tracer to read what is still open and clear its token.
    pub const LINGER: u32 = 4;
    /// Before the program ends, wait for the tracer to look at its [heaps](super::Heaps::awaited).
    pub const LOOK_AT_END: u32 = 1 << 16;
    /// Wait in the same way before C code closes a state.
    pub const LOOK_AT_CLOSE: u32 = 1 << 17;
    /// Send an [`Allocation`](super::Allocation) for a sample of what the VM allocates.
    pub const SAMPLE_ALLOCATIONS: u32 = 1 << 18;
    /// Follow each of those samples until it dies.
    pub const FOLLOW_SAMPLES: u32 = 1 << 19;
    /// Count every call, but time only as many as is cheap. It has no effect with globs.
    pub const SAMPLE: u32 = 256;
    /// The machine's cycle counter may serve as the clock. The VM cannot find that out itself, as it
    /// may have given up opening files.
    pub const SOUND_COUNTER: u32 = 1 << 31;

    /// The room for globs.
    pub const GLOBS_SIZE: usize = 4096;
    /// The room for a payload.
    pub const PAYLOAD_SIZE: usize = 32768;
}

plain!(Slot { accepted, since, kinds, flags, globs_length, payload_length, globs, payload });
