//! What happened in order: the events of a trace, and the tracks of slices that they make.

mod nesting;
#[cfg(test)]
mod tests;
mod tracks;
mod window;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use vmtrace_provider::layout::GcKind;

pub use tracks::{Content, Owner, Slice, Track, Tracks, Wait};
pub use window::Window;

use super::{Identity, Text};

/// The events of a stretch of time.
#[derive(Default)]
pub struct Timeline {
    pub span: Range<u64>,
    /// In order of time.
    pub events: Vec<Event>,
    pub workers: Vec<Worker>,
    /// The names of the processes that were alive at the end, by VM and id.
    pub survivors: HashMap<(u32, u64), Rc<Identity>>,
}

/// A thread on which events happen.
#[derive(Clone, Copy, Debug)]
pub struct Worker {
    /// The number of its VM.
    pub vm: u32,
    pub os_pid: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// When it happened, or ended.
    pub at: u64,
    /// An index into [`Timeline::workers`].
    pub worker: u32,
    pub process: u64,
    /// 0 stands for whichever coroutine the process ran last.
    pub coroutine: u64,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    Call {
        start: u64,
        function: Rc<Identity>,
        ending: Ending,
    },
    Gc {
        start: u64,
        kind: GcKind,
        freed_bytes: u64,
    },
    Load {
        start: u64,
        file: Rc<Text>,
    },
    Create {
        body: Rc<Identity>,
    },
    /// Control has passed to the event's coroutine. `body` is that of the one that is resumed, or
    /// returns to its resumer.
    Switch {
        from: u64,
        why: Switch,
        body: Option<Rc<Identity>>,
    },
    Spawn {
        child: u64,
        entry: Rc<Identity>,
    },
    Scheduled {
        waited_ns: u64,
        name: Option<Rc<Identity>>,
    },
    /// The process has left its worker: to wait, or with `None` for good.
    Unscheduled(Option<Wait>),
    Exit {
        status: &'static str,
        reason: Text,
    },
    Send {
        message: u64,
        to: u64,
        bytes: u32,
    },
    /// `message` is 0 if it was sent before the trace.
    Receive {
        message: u64,
        from: u64,
        bytes: u32,
    },
    Error(Box<Raised>),
    User(Box<UserEvent>),
    /// Some of the worker's events since `start` are missing.
    Lost {
        start: u64,
        count: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Raised {
    pub function: Rc<Identity>,
    pub line: u64,
    pub message: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UserEvent {
    pub label: Text,
    pub text: Text,
    pub number: i64,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Return,
    Error,
    TailCall,
    /// Its coroutine was closed or collected, or its process was killed.
    Closed,
    /// It outlasted the trace.
    Unfinished,
}

/// Why control passes between coroutines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// To a coroutine that is resumed or closed.
    Resume,
    Yield,
    /// Back from a coroutine that is dead.
    End,
}
