//! How a process ended, and the memory of that for a `join`, `monitor` or `link` that comes later.
//!
//! Nobody says whether a process will ever be joined, so that memory is bounded. Outcomes that have
//! been joined get little of it, and a normal end without results takes one bit.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use hashlink::LinkedHashMap;

use super::copy::Parcel;
use super::lock;
use super::task::Pid;
use crate::core::{Lua, Result};

/// The most outcomes, and the most bytes in them, that are kept until joined, and after that.
const UNCLAIMED: (usize, usize) = (250_000, 1 << 30);
const CLAIMED: (usize, usize) = (10_000, 16 << 20);

/// How many words of 64 pids are kept for the ends without results.
const PLAIN_WORDS: usize = 250_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Normal,
    Error,
    Killed,
}

pub struct Outcome {
    pub fate: Fate,
    /// The results, or else the one reason.
    pub values: Arc<Parcel>,
    /// The reason, as reports show it.
    pub text: Box<[u8]>,
    pub traceback: Option<Box<[u8]>>,
    /// The process whose end killed this one through a link.
    pub linked: Option<Pid>,
}

impl Outcome {
    pub fn new(fate: Fate, values: Parcel, text: &[u8]) -> Self {
        Self { fate, values: Arc::new(values), text: text.into(), traceback: None, linked: None }
    }

    /// A normal end without results.
    pub fn plain() -> Arc<Self> {
        static PLAIN: LazyLock<Arc<Outcome>> =
            LazyLock::new(|| Arc::new(Outcome::new(Fate::Normal, Parcel::Empty, b"normal")));
        Arc::clone(&PLAIN)
    }

    /// What is said of a pid whose end is not remembered, or that never was one.
    pub fn unknown() -> Arc<Self> {
        Arc::new(Self::new(Fate::Error, Parcel::Empty, b"noproc"))
    }

    /// What the end of process `id` does to those linked to it.
    pub fn passed_on(&self, id: Pid) -> Arc<Self> {
        Arc::new(Self {
            fate: Fate::Killed,
            values: Arc::clone(&self.values),
            text: self.text.clone(),
            traceback: None,
            linked: Some(id),
        })
    }

    /// The reason for an abnormal end, unless that is only its text.
    pub fn reason(&self) -> Option<&Parcel> {
        (self.fate != Fate::Normal && self.values.bytes() > 0).then_some(&self.values)
    }

    pub fn reason_bytes(&self) -> usize {
        self.reason().map_or(self.text.len(), Parcel::bytes)
    }

    pub fn push_reason(&self, lua: &Lua) -> Result<usize> {
        match self.reason() {
            Some(reason) => reason.unpack(lua),
            None => lua.give(lua.string(&self.text)?),
        }
    }

    pub fn push_down_message(&self, lua: &Lua, id: Pid) -> Result<()> {
        let status = match self.fate {
            Fate::Normal => "normal",
            Fate::Error => "error",
            Fate::Killed => "killed",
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

/// Outcomes, oldest first.
#[derive(Default)]
struct Shelf {
    outcomes: LinkedHashMap<Pid, Arc<Outcome>>,
    bytes: usize,
}

impl Shelf {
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
struct Memory {
    unclaimed: Shelf,
    claimed: Shelf,
    plain: BTreeMap<u64, u64>,
}

static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);

pub fn remember(id: Pid, outcome: &Arc<Outcome>) {
    let mut memory = lock(&MEMORY);
    if outcome.fate != Fate::Normal || outcome.values.bytes() > 0 {
        return memory.unclaimed.put(id, Arc::clone(outcome), UNCLAIMED);
    }
    if memory.plain.len() >= PLAIN_WORDS {
        memory.plain.pop_first();
    }
    *memory.plain.entry(id / 64).or_default() |= 1 << (id % 64);
}

pub fn recall(id: Pid) -> Option<Arc<Outcome>> {
    let memory = lock(&MEMORY);
    if memory.plain.get(&(id / 64)).is_some_and(|word| word >> (id % 64) & 1 == 1) {
        return Some(Outcome::plain());
    }
    [&memory.unclaimed, &memory.claimed].iter().find_map(|shelf| shelf.outcomes.get(&id)).cloned()
}

/// The outcome has been joined, and may be forgotten sooner.
pub fn claim(id: Pid) {
    let mut memory = lock(&MEMORY);
    if let Some(outcome) = memory.unclaimed.take(id) {
        memory.claimed.put(id, outcome, CLAIMED);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shelf_keeps_the_newest_outcomes_that_fit() {
        let (mut random, mut shelf) = (fastrand::Rng::with_seed(4), Shelf::default());
        for id in 0..2000 {
            let outcome = Outcome::new(Fate::Error, Parcel::Empty, &vec![0; random.usize(..150)]);
            shelf.put(id, Arc::new(outcome), (4, 120));
            assert!(shelf.outcomes.contains_key(&id));
            assert!(shelf.outcomes.len() == 1 || shelf.outcomes.len() <= 4 && shelf.bytes <= 120);
            shelf.take(id.saturating_sub(random.u64(..8)));
            assert!(shelf.outcomes.keys().is_sorted());
            assert_eq!(shelf.bytes, shelf.outcomes.values().map(|it| it.bytes()).sum::<usize>());
        }
    }
}
