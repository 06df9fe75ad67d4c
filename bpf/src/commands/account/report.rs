//! The report, in the shape of its JSON.

use std::ops::{Index, IndexMut};

use serde::{Serialize, Serializer};

use crate::model::Identity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Lua,
    NativeCpu,
    NativeBlocked,
    Gc,
    Runnable,
    OsWait,
    Receive,
    Join,
    Sleep,
    Host,
}

impl State {
    pub const NAMES: [&str; 10] = [
        "lua",
        "native_cpu",
        "native_blocked",
        "gc",
        "runnable",
        "os_wait",
        "receive",
        "join",
        "sleep",
        "host",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Nanoseconds in each [`State`].
#[derive(Clone, Copy, Debug, Default)]
pub struct States(pub [u64; State::NAMES.len()]);

impl States {
    pub fn add(&mut self, state: State, ns: u64) {
        self[state] = self[state].saturating_add(ns);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ns, more)| *ns = ns.saturating_add(more));
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, ns| sum.saturating_add(*ns))
    }
}

impl Index<State> for States {
    type Output = u64;

    fn index(&self, state: State) -> &u64 {
        &self.0[state as usize]
    }
}

impl IndexMut<State> for States {
    fn index_mut(&mut self, state: State) -> &mut u64 {
        &mut self.0[state as usize]
    }
}

impl Serialize for States {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(State::NAMES.iter().zip(self.0))
    }
}

#[derive(Serialize)]
pub struct Report {
    pub schema: u32,
    pub duration_ns: u64,
    pub workers: Vec<WorkerRow>,
    pub processes: Vec<ProcessRow>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct WorkerRow {
    pub os_pid: i32,
    pub worker: u64,
    /// The thread's id in the VM's own pid namespace.
    pub thread: u32,
    pub states: WorkerStates,
}

#[derive(Serialize)]
pub struct WorkerStates {
    pub running: u64,
    pub scheduling: u64,
    pub idle: u64,
}

#[derive(Serialize)]
pub struct ProcessRow {
    pub os_pid: i32,
    pub process: u64,
    #[serde(flatten)]
    pub identity: Identity,
    pub alive_ns: u64,
    pub states: States,
    /// Where the process waited, longest wait first.
    pub waited_in: Vec<WaitRow>,
}

#[derive(Serialize)]
pub struct WaitRow {
    #[serde(flatten)]
    pub place: WaitPlace,
    pub ns: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct WaitPlace {
    pub state: State,
    /// The innermost function, such as `io.read`.
    #[serde(flatten)]
    pub function: Identity,
    /// The nearest Lua function, if the innermost one is native.
    pub caller: Option<Identity>,
}
