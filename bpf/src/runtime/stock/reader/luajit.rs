//! The frames of a LuaJIT coroutine. `programs/stock_luajit.h` does the same in BPF.
//!
//! Frames are on the Lua stack. The two slots under a frame's base hold its function and its link,
//! which is either the caller's pc or the distance to the caller's base. So a walk needs only the
//! innermost base, but where that is depends on what the thread is doing:
//!
//! | The thread is in | The base is in |
//! |---|---|
//! | A trace | The global state, under the frames that the [trace](super::trace) has inlined |
//! | The interpreter | `rdx`, with the pc in `rbx` |
//! | A small helper of the interpreter | `rbp`, or wherever the helper has saved that |
//! | Any other C code | The coroutine |
//!
//! Each of these gives a [`Start`], and they are tried in order. A walk is accepted only if every
//! pc lies in its frame's function, and the last link leads exactly to the bottom of the stack.

use std::collections::HashMap;

use super::objects::{Function, Value, split_luajit};
use super::stacks::MAX_FRAMES;
use super::{Coroutine, Frame, Reader, Registers, ThreadState, optional};
use crate::os::{ReadError, ReadResult};
use crate::wire::stock::{
    JIT_HELPER_WORDS, JIT_LINK_CONTINUATION, JIT_LINK_VARARG, JIT_RESTORE_BASE,
    JIT_RESTORE_DISTANCE, JIT_THREAD, VALUE_BYTES,
};

const TORN: ReadError = ReadError::Changing("stack");
/// Where a C frame has the pc that the interpreter saved last, and the C frame before it.
const SAVED_PC: u32 = 24;
const PREVIOUS_C_FRAME: u32 = 32;
const MAX_C_FRAMES: usize = 256;

/// A guess at the innermost frame.
#[derive(Default)]
pub(super) struct Start {
    pub base: usize,
    /// 0 if it is not known.
    pub pc: usize,
    /// The link of a frame that a call has not finished making, or that a return has begun to
    /// overwrite. The frame itself is left out.
    pub link: Option<usize>,
    /// The slots that a trace has not stored yet, by address. `None` is a value that varies.
    pub unstored: HashMap<usize, Option<usize>>,
}

impl Start {
    fn at(base: usize) -> Self {
        Self { base, ..Self::default() }
    }
}

impl Reader<'_> {
    /// The frames, innermost first. `thread` is given if it runs this very coroutine.
    pub(super) fn luajit_frames(
        &mut self,
        coroutine: &Coroutine,
        thread: Option<&ThreadState>,
    ) -> ReadResult<Vec<Frame>> {
        let mut starts = thread.map_or(Ok(Vec::new()), |thread| self.starts(coroutine, thread))?;
        starts.push(Start::at(coroutine.frame));
        if thread.is_some() {
            starts.extend(self.start_below(coroutine.frame));
        }
        for start in starts {
            if let Some(mut frames) = optional(self.walk(coroutine, &start))? {
                self.find_pcs(&mut frames, coroutine, thread, &start);
                return Ok(frames);
            }
        }
        Err(TORN)
    }

    /// The guesses that are better than the base in the coroutine.
    fn starts(&mut self, coroutine: &Coroutine, thread: &ThreadState) -> ReadResult<Vec<Start>> {
        let mut starts = Vec::new();
        let trace_base = self.field(coroutine.global, self.layout.global.trace_base)?;
        if coroutine.stack.contains(&trace_base) {
            starts.extend(
                optional(self.starts_on_trace(coroutine, thread, trace_base))?.unwrap_or_default(),
            );
            starts.push(Start::at(trace_base));
        }
        let Some(Registers { rbx, rbp, rdx, .. }) = thread.registers else { return Ok(starts) };
        // The interpreter pushes nothing, so its stack pointer is its C frame.
        let pushed = coroutine.anchor.wrapping_sub(thread.stack.start);
        if pushed != 0 && self.is_in_small_helper(coroutine) {
            starts.push(Start::at(rbp));
            let saved =
                self.saved_by_helper(coroutine, thread, |word| coroutine.stack.contains(&word));
            starts.extend(saved.map(Start::at));
        }
        // The interpreter's own subroutines push only their return address.
        if pushed <= 8 {
            starts.push(Start { pc: rbx, ..Start::at(rdx) });
        }
        if pushed == 0 {
            starts.push(Start { link: Some(rbx), ..Start::at(rdx) });
            starts.extend(self.start_below(rdx));
            starts.push(Start::at(rbp));
        }
        Ok(starts)
    }

    /// A start that leaves out the frame at `base`, and trusts only its link.
    fn start_below(&mut self, base: usize) -> Option<Start> {
        Some(Start { link: Some(self.read(base.wrapping_sub(8)).ok()?), ..Start::at(base) })
    }

    /// Whether the interpreter has called a helper after which it takes its base back from `rbp`.
    fn is_in_small_helper(&mut self, coroutine: &Coroutine) -> bool {
        let return_address = self.read(coroutine.anchor.wrapping_sub(8));
        let code = return_address.and_then(|at| self.array::<u8>(at, JIT_RESTORE_DISTANCE + 3));
        let restore = &JIT_RESTORE_BASE.to_le_bytes()[..3];
        code.is_ok_and(|code| code.windows(3).any(|bytes| bytes == restore))
    }

    /// The oldest word under the coroutine's C frame that `is_wanted`.
    pub(super) fn saved_by_helper(
        &mut self,
        coroutine: &Coroutine,
        thread: &ThreadState,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let slots = (1..=JIT_HELPER_WORDS).map(|index| coroutine.anchor.wrapping_sub(8 * index));
        let slots = slots.take_while(|slot| thread.stack.contains(slot));
        slots.map_while(|slot| self.read(slot).ok()).find(|word| is_wanted(*word))
    }

    fn walk(&mut self, coroutine: &Coroutine, start: &Start) -> ReadResult<Vec<Frame>> {
        let (mut frames, mut base, mut pc) = (Vec::new(), start.base, start.pc);
        let (mut given_link, mut must_be_lua) = (start.link, false);
        for _ in 0..MAX_FRAMES {
            if base == coroutine.first_frame && given_link.is_none() && !must_be_lua {
                return Ok(frames);
            }
            if base <= coroutine.first_frame || !coroutine.stack.contains(&(base - VALUE_BYTES)) {
                return Err(TORN);
            }
            let link = match given_link.take() {
                Some(link) => link,
                None => {
                    let link = self.slot(base - 8, start)?.ok_or(TORN)?;
                    if link & 7 == JIT_LINK_VARARG {
                        base = base.checked_sub(link & !7).filter(|_| link > 8).ok_or(TORN)?;
                        continue;
                    }
                    let function = self.frame_function(base, pc, start)?;
                    let has_pc = function.as_ref().is_some_and(|function| function.has(pc));
                    let is_lua = function.as_ref().is_some_and(|function| function.code.is_some());
                    if !has_pc && (must_be_lua || is_lua && pc != 0) {
                        return Err(TORN);
                    }
                    frames.extend(function.map(|function| Frame::new(function, pc)));
                    link
                }
            };
            must_be_lua = link & 3 == 0;
            let distance = if must_be_lua {
                // The call instruction's operand A is the slot of the function in the caller's frame.
                pc = link;
                VALUE_BYTES + 8 * usize::from(self.read::<u8>(link.wrapping_sub(3))?)
            } else {
                let continues = link & 7 == JIT_LINK_CONTINUATION;
                pc = if continues { self.slot(base - 24, start)?.unwrap_or(0) } else { 0 };
                link & !7
            };
            base = base.checked_sub(distance).filter(|_| distance > 0).ok_or(TORN)?;
        }
        Err(TORN)
    }

    fn slot(&mut self, address: usize, start: &Start) -> ReadResult<Option<usize>> {
        start.unstored.get(&address).map_or_else(|| self.read(address).map(Some), |word| Ok(*word))
    }

    /// Returns `None` for a frame that has no function to show.
    fn frame_function(
        &mut self,
        base: usize,
        pc: usize,
        start: &Start,
    ) -> ReadResult<Option<Function>> {
        let slot = base - VALUE_BYTES;
        let value = match start.unstored.get(&slot) {
            // A trace's constant is a bare pointer.
            Some(Some(constant)) => Value::Closure(*constant),
            Some(None) => return self.function_around(pc),
            None => match self.read(slot)? {
                // An error leaves a frame with the coroutine in place of a function.
                word if split_luajit(word).0 == Some(JIT_THREAD) => return Ok(None),
                word => Value::of_luajit(word),
            },
        };
        self.function(value).map(Some)
    }

    /// Finds the pcs that no link holds: that of the innermost function, and those of functions
    /// that a hook, a finalizer or an error handler has interrupted.
    fn find_pcs(
        &mut self,
        frames: &mut [Frame],
        coroutine: &Coroutine,
        thread: Option<&ThreadState>,
        start: &Start,
    ) {
        let mut saved = Vec::new();
        if let Some((innermost, thread)) = frames.first_mut().zip(thread) {
            innermost.may_have_jumped = start.link.is_none() && start.unstored.is_empty();
            if start.pc == 0 && self.is_in_small_helper(coroutine) {
                saved.extend(thread.registers.map(|registers| registers.rbx));
                saved.extend(
                    self.saved_by_helper(coroutine, thread, |pc| innermost.function.has(pc)),
                );
            }
        }
        let mut c_frame = coroutine.anchor;
        while let Ok(pc) = self.field(c_frame, SAVED_PC)
            && saved.len() < MAX_C_FRAMES
        {
            saved.push(pc);
            c_frame = self.field::<usize>(c_frame, PREVIOUS_C_FRAME).unwrap_or(0) & !3;
        }
        for frame in
            frames.iter_mut().filter(|frame| frame.pc == 0 && frame.function.code.is_some())
        {
            frame.pc = saved.iter().copied().find(|pc| frame.function.has(*pc)).unwrap_or(0);
        }
    }
}
