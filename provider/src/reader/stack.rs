//! Coroutines and their frames.
//!
//! A stack that is in use changes between any two reads, and the pieces of two moments can make a
//! stack that never was. So a [`Chain`] holds only the calls on which several whole reads agree.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::{Error, Identity, Memory, Reader, Result, Visited};
use crate::layout::{Code, Coroutine, CoroutineStatus, Frame, Process, ProcessState};

pub(super) const COROUTINE_LIST: &str = "list of coroutines";
/// How many times a structure that keeps changing is read.
pub(super) const TRIES: usize = 4;
/// How many reads of a running stack must agree. Two would often agree by chance, in a program that
/// switches every few nanoseconds.
const AGREEING_READS: usize = 6;
const MOST_READS: usize = 32;
const MOST_FRAMES_READ: usize = 2 << 20;
/// The budget that a call costs, for the memory that it takes here.
const CALL_COST: usize = 128;
/// The most coroutines that may wait for one another.
const LONGEST_CHAIN: usize = 4096;

/// A frame, as reports show it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub function: Identity,
    /// The line that it has reached; 0 in a native function.
    pub line: u32,
}

/// The current coroutine of a process, and those that wait for it.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// The coroutines and their calls, both outermost first.
    pub coroutines: Vec<(Coroutine, Vec<Rc<Call>>)>,
    /// Whether deeper calls came and went too fast to be read.
    pub is_cut: bool,
}

/// One read of a chain: its coroutines and their frames, both outermost first.
type Links = Vec<(Coroutine, Vec<Frame>)>;

/// What `later` shares with `earlier`, and whether that is all of it. A caller's position must not
/// have moved, for then its callee is another call.
fn common_prefix(earlier: &Links, mut later: Links) -> (Links, bool) {
    for index in 0..later.len() {
        let (coroutine, frames) = &later[index];
        let Some((_, old)) = earlier.get(index).filter(|(old, _)| old.id == coroutine.id) else {
            later.truncate(index);
            return (later, false);
        };
        let pairs = || old.iter().zip(frames);
        let same =
            pairs().take_while(|(old, new)| (old.code, old.pc) == (new.code, new.pc)).count();
        let has_lost_its_resume = frames.len() < old.len() && index + 1 < later.len();
        if same < frames.len() || has_lost_its_resume {
            let has_moved_on = pairs().nth(same).is_some_and(|(old, new)| old.code == new.code);
            let kept = same + usize::from(has_moved_on);
            let is_whole = kept == frames.len() && index + 1 == later.len();
            later.truncate(index + 1);
            later[index].1.truncate(kept);
            return (later, is_whole);
        }
    }
    (later, true)
}

fn is_active(coroutine: &Coroutine) -> bool {
    let status = CoroutineStatus::from_code(coroutine.status);
    matches!(status, Some(CoroutineStatus::Running | CoroutineStatus::Normal))
}

impl<M: Memory> Reader<'_, M> {
    /// The coroutines of a process, with their addresses.
    pub fn coroutines(&mut self, process: &Process) -> Result<Vec<(usize, Coroutine)>> {
        let (mut coroutines, mut visited) = (Vec::new(), Visited::of(COROUTINE_LIST));
        let mut next = self.word_at(process.coroutines_at)?;
        while next != 0 {
            visited.add(next)?;
            let coroutine: Coroutine = self.read(next)?;
            coroutines.push((next, coroutine));
            next = coroutine.next;
        }
        Ok(coroutines)
    }

    /// The frames of the coroutine at `address` that stand for functions, outermost first.
    pub fn frames(&mut self, address: usize) -> Result<Vec<Frame>> {
        Ok(self.coroutine(address)?.1)
    }

    /// The coroutine at `address`, and its [`frames`](Self::frames).
    pub(super) fn coroutine(&mut self, address: usize) -> Result<(Coroutine, Vec<Frame>)> {
        const WHAT: &str = "call stack";
        let stride = self.root.frame_size as usize;
        for _ in 0..TRIES {
            let before: Coroutine = self.read(address)?;
            let span = before.top.checked_sub(before.frames);
            let frames = match span.and_then(|span| span.checked_div(stride)) {
                Some(below) => {
                    self.array::<Frame>(WHAT, before.frames, below.saturating_add(1), stride)
                }
                None => Err(Error::Corrupt(WHAT)),
            };
            let after: Coroutine = self.read(address)?;
            if before.moves.is_multiple_of(2)
                && (after.id, after.moves) == (before.id, before.moves)
            {
                return Ok((before, frames?.into_iter().filter(|frame| frame.code != 0).collect()));
            }
        }
        Err(Error::Changing(WHAT))
    }

    /// The calls in progress in a process, across the coroutines that resumed its current one.
    /// It must come [with its state](Self::with_state).
    pub fn chain(&mut self, process: &Process) -> Result<Chain> {
        // A coroutine that yields while it is read looks the same each time, and has no resumer.
        // But if no read finds anything else, C code is calling on a coroutine that is suspended.
        let (links, is_cut) = match self.stable_links(process, is_active) {
            Err(Error::Changing(_)) => self.stable_links(process, |_| true),
            found => found,
        }?;
        let mut coroutines = Vec::new();
        for (coroutine, frames) in links {
            coroutines.push((coroutine, self.calls(&frames)?));
        }
        Ok(Chain { coroutines, is_cut })
    }

    /// The stack, if enough reads in a row agree on it. Else `true`, and what the reads share that
    /// have the usual outermost coroutine: one that is read in the middle of a switch seems to run
    /// with no resumer. A read counts only if its outermost coroutine `is_plausible`.
    fn stable_links(
        &mut self,
        process: &Process,
        is_plausible: fn(&Coroutine) -> bool,
    ) -> Result<(Links, bool)> {
        let is_running = process.state == ProcessState::Running as u32;
        let needed = if is_running { AGREEING_READS } else { 2 };
        let size = |links: &Links| links.iter().map(|(_, frames)| frames.len() + 1).sum::<usize>();
        // For the id of each outermost coroutine, how many reads had it and what they share.
        let (mut shared, mut failure) = (BTreeMap::new(), Error::Changing("call stack"));
        let (mut last, mut streak, mut frames_read) = (Links::new(), 0, 0);
        for _ in 0..MOST_READS {
            let links = match self.links(process) {
                Ok(links) if links.first().is_none_or(|(root, _)| is_plausible(root)) => links,
                Ok(_) => {
                    streak = 0;
                    continue;
                }
                Err(error) => {
                    (failure, streak) = (error, 0);
                    continue;
                }
            };
            let is_same = size(&last) == size(&links) && common_prefix(&last, links.clone()).1;
            streak = if is_same { streak + 1 } else { 1 };
            if streak == needed {
                return Ok((links, false));
            }
            let root = links.first().map(|(root, _)| root.id);
            let (reads, prefix) = shared.entry(root).or_insert_with(|| (0, links.clone()));
            (*reads, *prefix) = (*reads + 1, common_prefix(prefix, links.clone()).0);
            frames_read += size(&links);
            if frames_read > MOST_FRAMES_READ {
                break;
            }
            last = links;
        }
        let usual = shared.into_values().max_by_key(|(reads, _)| *reads);
        usual.map(|(_, links)| (links, true)).ok_or(failure)
    }

    fn links(&mut self, process: &Process) -> Result<Links> {
        const WHAT: &str = "chain of resumers";
        let (mut links, mut visited) = (Links::new(), Visited::of(WHAT));
        let mut next = self.word_at(process.current_at)?;
        while next != 0 {
            visited.add(next)?;
            if links.len() == LONGEST_CHAIN {
                return Err(Error::Corrupt(WHAT));
            }
            let (coroutine, frames) = self.coroutine(next)?;
            next = coroutine.resumer;
            links.push((coroutine, frames));
        }
        links.reverse();
        Ok(links)
    }

    /// The function and line of each frame.
    pub fn calls(&mut self, frames: &[Frame]) -> Result<Vec<Rc<Call>>> {
        self.spend(frames.len() * CALL_COST)?;
        let (mut codes, mut calls) = (HashMap::new(), Vec::with_capacity(frames.len()));
        for frame in frames {
            let code: Code = *codes
                .entry(frame.code)
                .or_insert_with(|| self.read(frame.code).unwrap_or_default());
            let size = (self.root.instruction_size as usize).max(1);
            let index = match code.start {
                0 => usize::MAX,
                start => (frame.pc.wrapping_sub(start) / size).wrapping_sub(1),
            };
            let call = match self.calls.get(&(code.function, index)) {
                Some(call) => call.clone(),
                None => self.call(code.function, index),
            };
            calls.push(call);
        }
        Ok(calls)
    }

    fn call(&mut self, address: usize, index: usize) -> Rc<Call> {
        let Ok(function) = self.function(address) else {
            return Rc::new(Call { function: Identity::unknown(), line: 0 });
        };
        let line = (index < function.descriptor.line_count as usize).then(|| {
            self.read(function.descriptor.lines.wrapping_add(index * size_of::<u32>())).ok()
        });
        let line = line.flatten().unwrap_or(function.identity.line);
        let call = Rc::new(Call { function: function.identity, line });
        self.calls.insert((address, index), call.clone());
        call
    }

    /// The function that runs in a frame.
    pub fn frame_identity(&mut self, frame: &Frame) -> Identity {
        match self.read::<Code>(frame.code) {
            Ok(code) => self.identity(code.function),
            Err(_) => Identity::unknown(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Sketch<'a> = &'a [(u64, &'a [(usize, usize)])];

    fn check(earlier: Sketch, later: Sketch, depths: &[usize], is_whole: bool) {
        let links = |sketch: Sketch| -> Links {
            let frames =
                |frames: &[_]| frames.iter().map(|&(code, pc)| Frame { code, pc }).collect();
            sketch
                .iter()
                .map(|&(id, list)| (Coroutine { id, ..Coroutine::default() }, frames(list)))
                .collect()
        };
        let (shared, whole) = common_prefix(&links(earlier), links(later));
        let found: Vec<_> = shared.iter().map(|(_, frames)| frames.len()).collect();
        assert_eq!((&found[..], whole), (depths, is_whole));
    }

    #[test]
    fn only_what_two_reads_share_is_kept() {
        let spinning: Sketch = &[(1, &[(1, 1), (2, 5)])];
        check(spinning, &[(1, &[(1, 1), (2, 9)])], &[2], true);
        check(spinning, &[(1, &[(1, 2), (2, 5)])], &[1], false);
        check(spinning, &[(1, &[(1, 1), (3, 5)])], &[1], false);
        check(spinning, &[(1, &[(1, 1), (2, 5), (3, 1)])], &[2], false);
        check(&[(1, &[(1, 1)]), (2, &[(4, 1)])], &[(1, &[(1, 1)]), (3, &[(4, 1)])], &[1], false);
        let resumed: Sketch = &[(1, &[(1, 1), (2, 0)]), (2, &[(4, 1)])];
        check(resumed, &[(1, &[(1, 1)]), (2, &[(4, 1)])], &[1], false);
    }
}
