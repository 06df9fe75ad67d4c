//! The counts of calls that were not timed, for a slot with [`Slot::SAMPLE`](super::Slot::SAMPLE).

/// Every call that takes this long is timed, even if its function is sampled.
pub const LONG_CALL_NS: u64 = 150_000;

/// The calls of one function in one process that are in no record yet. It fills a cache line, as
/// its neighbours may belong to other threads.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    /// The id of the function; 0 in a vacant entry.
    pub id: u64,
    /// The address of the [`Function`](super::Function).
    pub function: usize,
    /// The id of the process.
    pub process: u64,
    /// Bit n is set if it counts for slot n. A bit is stale if `since` is before
    /// [`Slot::since`](super::Slot::since).
    pub subscribers: u64,
    /// When it was made.
    pub since: u64,
    /// The pending calls, plus `countdown`.
    pub granted: u64,
    /// How many more calls may pass untimed.
    pub countdown: u64,
    /// It is 0 for as long as every call has been timed.
    pub has_sampled: u64,
}

impl Counter {
    /// How many calls have begun untimed, and are in no record. It can be a little below 0.
    pub fn pending(&self) -> i64 {
        self.granted.wrapping_sub(self.countdown) as i64
    }
}

plain!(Counter { id, function, process, subscribers, since, granted, countdown, has_sampled });
