//! The calls that no record has told of yet: those that are open, and those that were only counted.

use std::collections::{HashMap, HashSet};

use super::{Memory, Reader, Result};
use crate::layout::{Code, Counter, OpenCall, Timeline};

/// The timed calls of one coroutine that have not ended, outermost first.
#[derive(Clone, Debug)]
pub struct OpenCalls {
    pub timeline: Timeline,
    pub calls: Vec<OpenCall>,
}

/// The calls of one function that began untimed, and are in no record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Untimed {
    /// The address of the function's descriptor.
    pub function: usize,
    /// How many have ended. It can be a little below 0, if records have stood for open calls.
    pub ended: i64,
    pub open: u64,
    /// A moment shortly before which the oldest open one began.
    pub running_at: Option<u64>,
}

impl Untimed {
    /// Sums the pending calls of some counters, by the id of the function. They all count as ended.
    pub fn of(counters: &[(usize, Counter)]) -> HashMap<u64, Self> {
        let mut untimed = HashMap::<u64, Self>::new();
        for (_, counter) in counters {
            let entry = untimed.entry(counter.id).or_default();
            entry.function = counter.function;
            entry.ended = entry.ended.saturating_add(counter.pending());
        }
        untimed
    }
}

impl<M: Memory> Reader<'_, M> {
    /// The open calls of every coroutine that has a timeline.
    pub fn open_calls(&mut self) -> Result<Vec<OpenCalls>> {
        const WHAT: &str = "list of open calls";
        let stride = self.root.call_size.max(size_of::<OpenCall>());
        let mut found = Vec::new();
        for (address, timeline) in self.table::<Timeline>(WHAT, self.root.timelines)? {
            if timeline.id == 0 || timeline.length == 0 {
                found.extend((timeline.id != 0).then(|| OpenCalls { timeline, calls: Vec::new() }));
                continue;
            }
            let calls = self.array::<OpenCall>(WHAT, timeline.calls, timeline.length, stride);
            // Calls that moved or ended meanwhile are no longer there to read.
            let [id, _, array, length]: [usize; 4] = self.read(address)?;
            if (id as u64, array) == (timeline.id, timeline.calls) {
                let mut calls = calls?;
                calls.truncate(length);
                found.push(OpenCalls { timeline, calls });
            }
        }
        Ok(found)
    }

    /// The counters for the request that a slot accepted at `since`, with their addresses.
    pub fn counters(&mut self, slot: usize, since: u64) -> Result<Vec<(usize, Counter)>> {
        let mut counters = self.table::<Counter>("table of counters", self.root.counters)?;
        counters
            .retain(|(_, it)| it.id != 0 && it.subscribers >> slot & 1 != 0 && it.since >= since);
        Ok(counters)
    }

    /// Moves the calls that still have frames from `ended` to `open`, as a counter counts a call when
    /// it begins. Stacks that cannot be read are passed over.
    pub fn find_open(
        &mut self,
        counters: &[(usize, Counter)],
        untimed: &mut HashMap<u64, Untimed>,
    ) -> Result<()> {
        let ids = counters.iter().map(|(_, it)| ((it.process, it.function), it.id));
        let ids: HashMap<_, _> = ids.collect();
        let processes = counters.iter().map(|(_, counter)| counter.process).collect();
        for (process, function, running_at) in self.untimed_frames(&processes)? {
            if let Some(entry) = ids.get(&(process, function)).and_then(|id| untimed.get_mut(id)) {
                entry.ended = entry.ended.saturating_sub(1);
                entry.open += 1;
                entry.running_at =
                    Some(entry.running_at.map_or(running_at, |at| at.min(running_at)));
            }
        }
        Ok(())
    }

    /// The process and the function of each counted frame that has no open call, and the time of its
    /// coroutine's last event.
    fn untimed_frames(&mut self, processes: &HashSet<u64>) -> Result<Vec<(u64, usize, u64)>> {
        let timelines =
            self.open_calls()?.into_iter().filter(|open| open.timeline.counted_from != 0);
        let timelines: HashMap<_, _> =
            timelines.map(|open| ((open.timeline.process, open.timeline.id), open)).collect();
        let (mut found, mut functions) = (Vec::new(), HashMap::new());
        for (_, process) in self.processes()?.iter().filter(|(_, it)| processes.contains(&it.id)) {
            for (address, coroutine) in self.coroutines(process).unwrap_or_default() {
                let Some(OpenCalls { timeline, calls }) =
                    timelines.get(&(process.id, coroutine.id))
                else {
                    continue;
                };
                let timed = calls.iter().filter(|call| call.audience & OpenCall::TAIL_CALLED == 0);
                let timed: HashSet<usize> = timed.map(|call| call.depth as usize).collect();
                for (depth, frame) in (1..).zip(self.frames(address).unwrap_or_default()) {
                    if depth >= timeline.counted_from && !timed.contains(&depth) {
                        let read = || self.read::<Code>(frame.code).unwrap_or_default().function;
                        let function = *functions.entry(frame.code).or_insert_with(read);
                        found.push((process.id, function, timeline.checked_at));
                    }
                }
            }
        }
        Ok(found)
    }
}
