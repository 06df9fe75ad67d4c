//! The part of an order that is about single events: keys, slow calls and errors.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inquiry {
    /// Give a key to what the order's points count, or to each selected call if it has no points.
    By(By),
    /// Report the selected calls that last at least this long, at most `rate` in a second, with the
    /// values of some expressions.
    Slow { threshold_ns: u64, rate: u32, expressions: Vec<String> },
    /// Count errors, with a key for each line that raises them. The point of a
    /// [`Tally`](super::Tally) is 1 for those that were caught, and else 0.
    Errors { most_keys: u16, wants_samples: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct By {
    pub expression: String,
    pub most_keys: u16,
    /// Whether a span takes its key at its end, and not at its start.
    pub is_at_end: bool,
}

/// The numbers of keys, which go in the top of a record's id. The VM explains each number from
/// [`FIRST`](key::FIRST) up in a message, before it uses it.
pub mod key {
    pub const NONE: u16 = 0;
    /// There was no room for another key.
    pub const OTHER: u16 = 1;
    /// The expression failed.
    pub const FAILED: u16 = 2;
    pub const FIRST: u16 = 3;
}

/// A function, and a line of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub name: Vec<u8>,
    pub file: Vec<u8>,
    pub path: Vec<u8>,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// How many further frames there were.
    pub omitted: u64,
}

/// The first error that has a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Raised {
    pub place: Frame,
    /// What caught it, with the file and line from which that was called.
    pub catcher: Option<Frame>,
    pub message: Option<Vec<u8>>,
    pub stack: Stack,
}

/// A call that has ended, and was slow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowCall {
    pub unix_ns: u64,
    pub process: u64,
    pub coroutine: u64,
    /// Its line is that of the definition.
    pub function: Frame,
    pub ending: Ending,
    pub times: Times,
    pub arguments: Vec<Argument>,
    /// The text or the error of each of the inquiry's expressions.
    pub values: Vec<Result<Vec<u8>, Vec<u8>>>,
    pub callers: Stack,
    /// The call's own line that took the most time, after the callees in which most of that went,
    /// innermost first. It is empty if the call ended before it could be sampled.
    pub hottest: Vec<Frame>,
    pub hottest_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Returned,
    Error,
    Closed,
}

/// A stretch of wall time, and the parts of it in which a coroutine's code did not run. No two of
/// those overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Times {
    pub wall_ns: u64,
    pub gc_ns: u64,
    pub yielded_ns: u64,
    /// In the run queue.
    pub sched_ns: u64,
    /// In a receive, a sleep or a join.
    pub waiting_ns: u64,
}

impl std::ops::Sub for Times {
    type Output = Self;

    #[inline]
    fn sub(self, earlier: Self) -> Self {
        Self {
            wall_ns: self.wall_ns.wrapping_sub(earlier.wall_ns),
            gc_ns: self.gc_ns.wrapping_sub(earlier.gc_ns),
            yielded_ns: self.yielded_ns.wrapping_sub(earlier.yielded_ns),
            sched_ns: self.sched_ns.wrapping_sub(earlier.sched_ns),
            waiting_ns: self.waiting_ns.wrapping_sub(earlier.waiting_ns),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// It is empty for an extra argument, and in stripped code.
    pub name: Vec<u8>,
    /// What `type` says of the value.
    pub kind: String,
    pub value: Vec<u8>,
    /// The value is a table that is shown as it is now, and may have been different on entry.
    pub is_late: bool,
}
