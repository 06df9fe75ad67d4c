//! Coroutines and their frames.

use std::collections::HashSet;

use vmtrace_provider::layout::{Code, Coroutine, Frame, Process};

use super::{Error, Identity, Memory, Reader, Result};

const TRIES: usize = 4;

impl<M: Memory> Reader<'_, M> {
    /// The coroutines of a process, with their addresses.
    pub fn coroutines(&mut self, process: &Process) -> Result<Vec<(usize, Coroutine)>> {
        let (mut coroutines, mut seen) = (Vec::new(), HashSet::new());
        let mut next = self.word_at(process.coroutines_at)?;
        while next != 0 {
            if !seen.insert(next) {
                return Err(Error::Corrupt("list of coroutines"));
            }
            let coroutine: Coroutine = self.read(next)?;
            coroutines.push((next, coroutine));
            next = coroutine.next;
        }
        Ok(coroutines)
    }

    /// The frames of the coroutine at `address` that stand for functions, outermost first.
    pub fn frames(&mut self, address: usize) -> Result<Vec<Frame>> {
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
                return Ok(frames?.into_iter().filter(|frame| frame.code != 0).collect());
            }
        }
        Err(Error::Changing(WHAT))
    }

    /// The function that runs in a frame.
    pub fn frame_identity(&mut self, frame: &Frame) -> Identity {
        match self.read::<Code>(frame.code) {
            Ok(code) => self.identity(code.function),
            Err(_) => Identity::unknown(),
        }
    }
}
