//! How a process ended, and the store that keeps this for a later `join`, `monitor` or `link`.
//!
//! Nobody says whether a process will ever be joined, so the store is bounded. Outcomes that have
//! been joined get little of it, and a normal exit without results takes one bit.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use hashlink::LinkedHashMap;

use super::copy::Fragment;
use super::lock;
use super::task::Pid;
use crate::core::{Lua, Result};

/// The most outcomes, and bytes in them, that are kept before and after they are joined.
const UNJOINED: (usize, usize) = (250_000, 1 << 30);
const JOINED: (usize, usize) = (10_000, 16 << 20);

/// How many words of 64 pids are kept for normal exits without results.
const NORMAL_WORDS: usize = 250_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Normal,
    Error,
    Killed,
}

pub struct Outcome {
    pub status: ExitStatus,
    /// The results, or else the one reason.
    pub values: Arc<Fragment>,
    /// The reason, as reports show it.
    pub text: Box<[u8]>,
    pub traceback: Option<Box<[u8]>>,
    /// The process whose end killed this one through a link.
    pub linked: Option<Pid>,
}

impl Outcome {
    pub fn new(status: ExitStatus, values: Fragment, text: &[u8]) -> Self {
        Self { status, values: Arc::new(values), text: text.into(), traceback: None, linked: None }
    }

    /// A normal end without results.
    pub fn normal() -> Arc<Self> {
        static NORMAL: LazyLock<Arc<Outcome>> = LazyLock::new(|| {
            Arc::new(Outcome::new(ExitStatus::Normal, Fragment::Empty, b"normal"))
        });
        Arc::clone(&NORMAL)
    }

    /// The outcome of a pid that is unknown, or whose outcome is no longer stored.
    pub fn unknown() -> Arc<Self> {
        Arc::new(Self::new(ExitStatus::Error, Fragment::Empty, b"noproc"))
    }

    /// The outcome that the exit of process `id` gives the processes that are linked to it.
    pub fn propagated(&self, id: Pid) -> Arc<Self> {
        Arc::new(Self {
            status: ExitStatus::Killed,
            values: Arc::clone(&self.values),
            text: self.text.clone(),
            traceback: None,
            linked: Some(id),
        })
    }

    /// The reason for an abnormal end, unless that is only its text.
    pub fn reason(&self) -> Option<&Fragment> {
        (self.status != ExitStatus::Normal && self.values.bytes() > 0).then_some(&self.values)
    }

    pub fn reason_bytes(&self) -> usize {
        self.reason().map_or(self.text.len(), Fragment::bytes)
    }

    pub fn push_reason(&self, lua: &Lua) -> Result<usize> {
        match self.reason() {
            Some(reason) => reason.unpack(lua),
            None => lua.give(lua.string(&self.text)?),
        }
    }

    pub fn push_down_message(&self, lua: &Lua, id: Pid) -> Result<()> {
        let status = match self.status {
            ExitStatus::Normal => "normal",
            ExitStatus::Error => "error",
            ExitStatus::Killed => "killed",
        };
        let message = lua.new_table(0, 4)?;
        lua.set_raw_field(message, "down", id as i64)?;
        lua.set_raw_field(message, "status", lua.string(status)?)?;
        self.push_reason(lua)?;
        lua.set_raw_field(message, "reason", lua.pop())?;
        if let Some(traceback) = &self.traceback {
            lua.set_raw_field(message, "traceback", lua.string(traceback)?)?;
        }
        lua.push(message);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.values.bytes() + self.text.len() + self.traceback.as_ref().map_or(0, |text| text.len())
    }
}

/// A bounded cache of outcomes, which evicts the oldest first.
#[derive(Default)]
struct Cache {
    outcomes: LinkedHashMap<Pid, Arc<Outcome>>,
    bytes: usize,
}

impl Cache {
    fn put(&mut self, id: Pid, outcome: Arc<Outcome>, (count, bytes): (usize, usize)) {
        self.bytes += outcome.bytes();
        self.outcomes.insert(id, outcome);
        while (self.outcomes.len() > count || self.bytes > bytes && self.outcomes.len() > 1)
            && let Some((_, oldest)) = self.outcomes.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }

    fn take(&mut self, id: Pid) -> Option<Arc<Outcome>> {
        self.outcomes.remove(&id).inspect(|outcome| self.bytes -= outcome.bytes())
    }
}

#[derive(Default)]
struct Store {
    unjoined: Cache,
    joined: Cache,
    normal: BTreeMap<u64, u64>,
}

static STORE: LazyLock<Mutex<Store>> = LazyLock::new(Mutex::default);

pub fn store(id: Pid, outcome: &Arc<Outcome>) {
    let mut store = lock(&STORE);
    if outcome.status != ExitStatus::Normal || outcome.values.bytes() > 0 {
        return store.unjoined.put(id, Arc::clone(outcome), UNJOINED);
    }
    if store.normal.len() >= NORMAL_WORDS {
        store.normal.pop_first();
    }
    *store.normal.entry(id / 64).or_default() |= 1 << (id % 64);
}

pub fn find(id: Pid) -> Option<Arc<Outcome>> {
    let store = lock(&STORE);
    if store.normal.get(&(id / 64)).is_some_and(|word| word >> (id % 64) & 1 == 1) {
        return Some(Outcome::normal());
    }
    [&store.unjoined, &store.joined].iter().find_map(|cache| cache.outcomes.get(&id)).cloned()
}

/// Marks an outcome as joined, which lets it be evicted sooner.
pub fn mark_joined(id: Pid) {
    let mut store = lock(&STORE);
    if let Some(outcome) = store.unjoined.take(id) {
        store.joined.put(id, outcome, JOINED);
    }
}

/// Locks the stored outcomes for a fork.
pub fn hold() -> super::fork::Held {
    let store = lock(&STORE);
    Box::new(move |_| drop(store))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_keeps_the_newest_outcomes_that_fit() {
        let (mut random, mut cache) = (fastrand::Rng::with_seed(4), Cache::default());
        for id in 0..2000 {
            let outcome =
                Outcome::new(ExitStatus::Error, Fragment::Empty, &vec![0; random.usize(..150)]);
            cache.put(id, Arc::new(outcome), (4, 120));
            assert!(cache.outcomes.contains_key(&id));
            assert!(cache.outcomes.len() == 1 || cache.outcomes.len() <= 4 && cache.bytes <= 120);
            cache.take(id.saturating_sub(random.u64(..8)));
            assert!(cache.outcomes.keys().is_sorted());
            assert_eq!(cache.bytes, cache.outcomes.values().map(|it| it.bytes()).sum::<usize>());
        }
    }
}
