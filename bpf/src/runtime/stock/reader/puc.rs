//! The frames of a PUC Lua coroutine. `programs/stock_puc.h` does the same in BPF.
//!
//! Each call has a `CallInfo`, which points to its function on the Lua stack. A call, a tail call
//! and a return each change those in several steps, so one of the two innermost frames may be half
//! made. Such a frame is left out, which leaves a stack that existed just before or just after.

use super::objects::Function;
use super::stacks::MAX_FRAMES;
use super::{Coroutine, CycleCheck, Frame, Progress, Reader, ThreadState, at, optional};
use crate::os::{ReadError, ReadResult};

const TORN: ReadError = ReadError::Changing("stack");
/// How many of an active coroutine's innermost frames can be half made.
const UNSETTLED_FRAMES: usize = 2;

impl Reader<'_> {
    /// The frames, innermost first. `thread` is given if it runs this very coroutine.
    pub(super) fn puc_frames(
        &mut self,
        coroutine: &Coroutine,
        thread: Option<&ThreadState>,
    ) -> ReadResult<Vec<Frame>> {
        let layout = &self.layout.call;
        let is_active = coroutine.progress == Progress::Active;
        let (mut frames, mut address) = (Vec::new(), coroutine.frame);
        let mut cycle = CycleCheck::default();
        for depth in 0..MAX_FRAMES {
            if address == coroutine.first_frame {
                if let Some((innermost, thread)) = frames.first_mut().zip(thread) {
                    self.find_pc(innermost, coroutine, thread)?;
                }
                return Ok(frames);
            }
            if cycle.has_met(address) {
                break;
            }
            let call = self.record(address, layout.size)?;
            match optional(self.puc_frame(coroutine, &call, depth == 0))?.flatten() {
                Some(frame) => frames.push(frame),
                None if is_active && depth < UNSETTLED_FRAMES => {}
                None => return Err(TORN),
            }
            address = match layout.previous {
                0 => address - layout.size as usize,
                previous => at(&call, previous),
            };
        }
        Err(ReadError::Corrupt("stack"))
    }

    /// Returns `None` if the parts of the frame disagree.
    fn puc_frame(
        &mut self,
        coroutine: &Coroutine,
        call: &[u8],
        is_innermost: bool,
    ) -> ReadResult<Option<Frame>> {
        let layout = &self.layout.call;
        let has_yielded = is_innermost && coroutine.progress == Progress::Yielded;
        let slot = match layout.yielded_function {
            offset @ 1.. if has_yielded => coroutine.stack.start.wrapping_add(at(call, offset)),
            _ => at(call, layout.function),
        };
        let value = self.value(slot)?;
        let function = self.function(value)?;
        let pc = if is_innermost && coroutine.pc != 0 { coroutine.pc } else { at(call, layout.pc) };
        let (flags, is_lua) = (at::<u32>(call, layout.flags), function.code.is_some());
        let is_whole = slot >= coroutine.stack.start
            && (layout.kind_mask == 0 || is_lua == (flags & layout.kind_mask == layout.lua_kind))
            && (!is_lua || function.has(pc));
        let is_tail_call = is_lua && flags & layout.tail_mask != 0;
        Ok(is_whole.then(|| Frame { is_tail_call, ..Frame::new(function, pc) }))
    }

    /// Replaces the saved pc of the running function, which a loop may never update.
    ///
    /// The real one is in a register, or on the C stack if the interpreter has called a helper.
    /// Earlier helpers have left old ones there, so the saved pc is trusted if the stack has it too.
    fn find_pc(
        &mut self,
        frame: &mut Frame,
        coroutine: &Coroutine,
        thread: &ThreadState,
    ) -> ReadResult<()> {
        let Function { code: Some(code), .. } = &frame.function else { return Ok(()) };
        frame.may_have_jumped = true;
        if !self.release.keeps_pc_in_register() {
            return Ok(());
        }
        // A register may hold the start of the code for another reason.
        let is_pc = |word: &usize| frame.function.has(*word) && word != code.pcs.start();
        let mut registers = thread.registers.iter().flat_map(|registers| registers.values());
        if let Some(pc) = registers.find(is_pc) {
            frame.pc = pc;
            return Ok(());
        }
        let slots = thread.slots().take_while(|slot| *slot != coroutine.anchor);
        let saved: Vec<usize> =
            slots.map_while(|slot| self.read(slot).ok()).filter(is_pc).collect();
        if let Some(pc) = saved.first().filter(|_| !saved.contains(&frame.pc)) {
            frame.pc = *pc;
        }
        Ok(())
    }
}
