//! The timelines of a process's coroutines. Only those that were seen while tracing have one.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::writer::timeline::Timeline;
use crate::writer::tracers::{Interest, enabled};

/// Control mostly passes between two coroutines, so the last two are found without a search.
#[derive(Default)]
pub struct Timelines {
    current: Option<Box<Timeline>>,
    previous: Option<Box<Timeline>>,
    others: HashMap<u64, Box<Timeline>, FixedState>,
}

impl Timelines {
    /// The coroutine's timeline, which is made if it has none.
    #[inline(always)]
    pub fn of(&mut self, coroutine: u64, process: impl FnOnce() -> u64) -> &mut Timeline {
        if self.current.as_ref().is_none_or(|timeline| timeline.coroutine != coroutine) {
            self.make_current(coroutine, process());
        }
        self.current.as_mut().expect("there is a current timeline")
    }

    #[inline(never)]
    fn make_current(&mut self, coroutine: u64, process: u64) {
        std::mem::swap(&mut self.current, &mut self.previous);
        if self.current.as_ref().is_some_and(|timeline| timeline.coroutine == coroutine) {
            return;
        }
        let wanted = self.others.remove(&coroutine);
        let wanted = wanted.unwrap_or_else(|| Box::new(Timeline::new(coroutine, process)));
        // With only the entry and return probes on, no switch says when a coroutine has finished.
        if let Some(old) = self.current.replace(wanted)
            && (!old.is_empty() || enabled(Interest::COROUTINES))
        {
            self.others.insert(old.coroutine, old);
        }
    }

    pub fn get(&self, coroutine: u64) -> Option<&Timeline> {
        let mut recent = self.current.iter().chain(&self.previous);
        let found = recent.find(|timeline| timeline.coroutine == coroutine);
        found.or_else(|| self.others.get(&coroutine)).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, coroutine: u64) -> Option<&mut Timeline> {
        let mut recent = self.current.iter_mut().chain(&mut self.previous);
        let found = recent.find(|timeline| timeline.coroutine == coroutine);
        found.or_else(|| self.others.get_mut(&coroutine)).map(Box::as_mut)
    }

    pub fn remove(&mut self, coroutine: u64) -> Option<Box<Timeline>> {
        let is_wanted = |timeline: &mut Box<Timeline>| timeline.coroutine == coroutine;
        let recent = self.current.take_if(is_wanted).or_else(|| self.previous.take_if(is_wanted));
        recent.or_else(|| self.others.remove(&coroutine))
    }

    /// Removes them all: the current one first, and the others in order of id.
    pub fn remove_all(&mut self) -> impl Iterator<Item = Box<Timeline>> + use<> {
        let Self { current, previous, others } = std::mem::take(self);
        let mut others = Vec::from_iter(others.into_values().chain(previous));
        others.sort_by_key(|timeline| timeline.coroutine);
        current.into_iter().chain(others)
    }

    /// Frees those that have no open call.
    pub fn remove_empty(&mut self) {
        self.current.take_if(|timeline| timeline.is_empty());
        self.previous.take_if(|timeline| timeline.is_empty());
        self.others.retain(|_, timeline| !timeline.is_empty());
        self.others.shrink_to_fit();
    }

    #[inline]
    pub fn len(&self) -> usize {
        usize::from(self.current.is_some())
            + usize::from(self.previous.is_some())
            + self.others.len()
    }
}
