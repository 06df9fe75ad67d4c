//! Reads a fair sample of a VM's suspended coroutines, at a cost that does not grow with their number.
//!
//! A process lists its newest coroutine first. So a look finds the new ones by following each list
//! only as far as the last look began. It then reads a few of all that are known, chosen at random.

use std::collections::HashMap;
use std::mem::offset_of;

use vmtrace_provider::layout::{Coroutine, CoroutineStatus};

use super::Reader;
use crate::model::{MAX_DEPTH, Stack, frames_of, stack_of};
use crate::os::{ReadError, ReadResult, random_fraction};

/// How many suspended coroutines one look aims to read.
const SAMPLE: usize = 64;
/// The most coroutines that it tries. A server may have many finished ones for each that is suspended.
const MOST_PICKS: usize = 4096;
/// A list is read anew, to drop what has been collected, when it has doubled and grown by this many.
const SLACK: usize = 256;
/// How many times a list that keeps changing is followed in one look.
const TRIES: usize = 4;
const LONGEST_LIST: usize = 4 << 20;

#[derive(Default)]
pub struct Census {
    /// The coroutines of each process, by its id.
    lists: HashMap<u64, List>,
    /// How many coroutines would have given the last look a full sample.
    picks: usize,
}

#[derive(Default)]
struct List {
    /// The address of the word that points to the newest coroutine.
    head_at: usize,
    /// The address and id of each coroutine, oldest first. Some may have been collected.
    known: Vec<(usize, u64)>,
    /// How many there were when the list was last read whole.
    whole_length: usize,
}

impl Census {
    pub fn look(&mut self, reader: &mut Reader<'_>) -> ReadResult<Vec<(Stack, f64)>> {
        let mut earlier = std::mem::take(&mut self.lists);
        for (_, process) in reader.processes()? {
            let list = earlier.remove(&process.id).unwrap_or_default();
            let mut list = List { head_at: process.coroutines_at, ..list };
            // A list that cannot be followed now is as it was, and the next look catches up.
            let _ = (0..TRIES).any(|_| list.update(reader).is_ok());
            self.lists.insert(process.id, list);
        }
        let total: usize = self.lists.values().map(|list| list.known.len()).sum();
        let picks = self.picks.clamp(SAMPLE, MOST_PICKS);
        let step = (total as f64 / picks as f64).max(1.0);
        let (mut place, mut seen) = (step * random_fraction(), Vec::new());
        for list in self.lists.values() {
            while let Some(&(address, id)) = list.known.get(place as usize) {
                match list.suspended_stack(reader, address, id) {
                    Err(error @ (ReadError::Gone | ReadError::OverBudget)) => return Err(error),
                    stack => seen.extend(stack.ok().flatten().map(|stack| (stack, step))),
                }
                place += step;
            }
            place -= list.known.len() as f64;
        }
        self.picks = picks.min(total) * SAMPLE / seen.len().max(1);
        Ok(seen)
    }
}

impl List {
    /// Adds the new coroutines. Ids fall along a list, unless it has changed under the walk.
    fn update(&mut self, reader: &mut Reader<'_>) -> ReadResult<()> {
        let is_whole = self.known.is_empty() || self.known.len() > 2 * self.whole_length + SLACK;
        let newest = self.known.last().filter(|_| !is_whole).map_or(0, |(_, id)| *id);
        let (mut found, mut next) = (Vec::<(usize, u64)>::new(), reader.word_at(self.head_at)?);
        while next != 0 {
            let coroutine: Coroutine = reader.read(next)?;
            if coroutine.id <= newest {
                break;
            }
            if found.last().is_some_and(|(_, id)| *id <= coroutine.id) || found.len() > LONGEST_LIST
            {
                return Err(ReadError::Changing("list of coroutines"));
            }
            found.push((next, coroutine.id));
            next = coroutine.next;
        }
        if is_whole {
            (self.known, self.whole_length) = (Vec::new(), found.len());
        }
        self.known.extend(found.into_iter().rev());
        Ok(())
    }

    /// Returns `None` unless the coroutine is suspended, and stays so while it is read.
    fn suspended_stack(
        &self,
        reader: &mut Reader<'_>,
        address: usize,
        id: u64,
    ) -> ReadResult<Option<Stack>> {
        let is_suspended =
            |it: &Coroutine| it.id == id && it.status == CoroutineStatus::Suspended as u32;
        let before: Coroutine = reader.read(address)?;
        // The remains of a collected coroutine keep its id, but nothing links to them.
        let link_at = match before.previous {
            0 => self.head_at,
            previous => previous.wrapping_add(offset_of!(Coroutine, next)),
        };
        if !is_suspended(&before) || reader.word_at(link_at)? != address {
            return Ok(None);
        }
        let frames = reader.frames(address)?;
        let after: Coroutine = reader.read(address)?;
        if !is_suspended(&after) || after.top != before.top {
            return Ok(None);
        }
        let calls = reader.calls(&frames[frames.len().saturating_sub(MAX_DEPTH as usize + 1)..])?;
        Ok(Some(stack_of(frames_of(&calls).collect(), MAX_DEPTH)))
    }
}
