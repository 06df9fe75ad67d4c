//! Channels, through which a tracer follows a VM's forks.
//!
//! A slot's probe is attached to one pid, and attaching takes the kernel tens of milliseconds, which
//! no fork should wait for. So channel n has a private probe, `vmtrace_fork:channelN`, to which a
//! tracer attaches once for every process that maps the VM's file. Its semaphore is the lease of all
//! that use the channel. It fires only in a VM that holds one of the channel's tokens, and each BPF
//! program drops the packets whose token is not its own.
//!
//! 1. The tracer writes a [`Follower`] in the VM's root, which a fork inherits.
//! 2. The fork withdraws its parent's requests, sends [`PacketKind::Fork`](super::PacketKind::Fork),
//!    and waits.
//! 3. The tracer writes a request in one of the fork's slots, with a token of the channel, and clears
//!    [`Follower::is_waiting`]. The slot's packets then go through the channel's probe.

/// How many channels there are. More tracers than that share them.
pub const CHANNELS: usize = 8;

/// The provider of the channels' probes.
pub const CHANNEL_PROVIDER: &str = "vmtrace_fork";

/// The channel that a token belongs to. An odd token belongs to none, and uses its slot's own probe.
#[inline(always)]
pub const fn channel_of(token: u64) -> Option<usize> {
    if token & 1 == 0 { Some((token >> 1) as usize % CHANNELS) } else { None }
}

/// A token of a channel. `number` has at most 60 bits, and is not 0.
pub const fn channel_token(channel: usize, number: u64) -> u64 {
    (number * CHANNELS as u64 + channel as u64) << 1
}

/// A tracer that follows the forks of this VM.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Follower {
    /// A token of the channel, or 0 if no tracer follows through it.
    pub token: u64,
    /// When the tracer last showed that it runs, in seconds since 1970. That clock is the same in
    /// every time namespace.
    pub heartbeat: u64,
    /// 1 while this VM is a new fork that waits for the tracer.
    pub is_waiting: u64,
}

impl Follower {
    /// The seconds after its last heartbeat for which forks still wait for a tracer.
    pub const HEARTBEAT_TIMEOUT: u64 = 2;

    /// The value for [`heartbeat`](Self::heartbeat) now.
    pub fn now() -> u64 {
        std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
    }

    /// Whether a heartbeat is recent. The clock may have been set either way since.
    pub fn is_recent(heartbeat: u64) -> bool {
        Self::now().abs_diff(heartbeat) <= Self::HEARTBEAT_TIMEOUT
    }
}

plain!(Follower { token, heartbeat, is_waiting });
