//! The frames that a running LuaJIT trace has inlined.
//!
//! A trace stores no frames. But it must be able to leave for the interpreter at any guard, so each
//! stretch of its machine code has a snapshot: the pc, and the slots that would have to be stored.
//! In those, every link is a constant, and so is every function that has had few closures.

use std::collections::HashMap;

use super::luajit::Start;
use super::objects::Function;
use super::{Coroutine, Reader, ThreadState, optional};
use crate::os::{ReadError, ReadResult};
use crate::wire::stock::{
    JIT_FIRST_HEADER_OPCODE, JIT_FIRST_VARIABLE, JIT_HEADER_SEARCH, JitPrototype, JitSnapshot,
    JitTrace, VALUE_BYTES,
};

impl Reader<'_> {
    /// The guesses at the innermost frame that the running trace gives, if one runs.
    pub(super) fn starts_on_trace(
        &mut self,
        coroutine: &Coroutine,
        thread: &ThreadState,
        base: usize,
    ) -> ReadResult<Vec<Start>> {
        let layout = &self.layout.global;
        let number: i32 = self.field(coroutine.global, layout.state)?;
        if number <= 0 || layout.traces == 0 {
            return Ok(Vec::new());
        }
        let traces: usize = self.field(coroutine.global, layout.traces)?;
        let address = self.read(traces.saturating_add(8 * number as usize))?;
        let trace: JitTrace = self.read(address)?;
        let offset = |ip: usize| ip.wrapping_sub(trace.machine_code);
        let is_inside = |ip| offset(ip) < trace.machine_code_size as usize;
        // Outside the trace's code, the thread is in a function that the trace has called.
        let ip = thread.registers.map(|registers| registers.ip).filter(|ip| is_inside(*ip));
        let ip = ip.or_else(|| Some(self.saved_by_helper(coroutine, thread, is_inside)? - 1));
        let mut starts = Vec::new();
        if let Some(ip) = ip {
            starts.extend(optional(self.start_in_snapshot(&trace, offset(ip), base))?);
        }
        starts.push(Start { base, pc: trace.start_pc.wrapping_add(4), ..Start::default() });
        Ok(starts)
    }

    fn start_in_snapshot(
        &mut self,
        trace: &JitTrace,
        offset: usize,
        base: usize,
    ) -> ReadResult<Start> {
        let snapshots = self.array::<JitSnapshot>(trace.snapshots, trace.snapshot_count.into())?;
        // Before March 2021 a snapshot had no offset, and a count that is never 0 was in its place.
        let has_offsets = snapshots.first().is_some_and(|first| first.machine_code_offset == 0);
        let begun =
            snapshots.iter().take_while(|each| usize::from(each.machine_code_offset) <= offset);
        let snapshot = begun.last().filter(|_| has_offsets).ok_or(ReadError::Corrupt("trace"))?;
        let address = trace.entries.saturating_add(4 * snapshot.first_entry as usize);
        let entries = self.array::<u32>(address, snapshot.entry_count.into())?;
        let pc_and_shift: usize = self.read(address.saturating_add(4 * entries.len()))?;

        // Slot 1 is the link of the frame at `base`, and is listed only after a tail call. Otherwise
        // the stored function in slot 0 is right, and exposes a base that has just moved.
        let has_tail_call = entries.iter().any(|entry| entry >> 24 == 1);
        let is_unstored = |entry: &u32| entry >> 24 > 1 || entry >> 24 == 0 && has_tail_call;
        let mut unstored = HashMap::new();
        for entry in entries.into_iter().filter(is_unstored) {
            let (slot, reference) = ((entry >> 24) as usize, entry & 0xffff);
            let value = trace.ir.saturating_add(8 * (reference as usize + 1));
            let constant =
                (reference < JIT_FIRST_VARIABLE).then(|| self.read(value)).transpose()?;
            unstored.insert(base - VALUE_BYTES + 8 * slot, constant);
        }
        // A snapshot has the instruction that is to run, and a frame has the one after it.
        let (pc, base) = ((pc_and_shift >> 8) + 4, base + 8 * (pc_and_shift & 0xff));
        Ok(Start { base, pc, link: None, unstored })
    }

    /// The Lua function that `pc` points into. Its prototype lies just before its first instruction.
    pub(super) fn function_around(&mut self, pc: usize) -> ReadResult<Option<Function>> {
        for instruction in (1..=JIT_HEADER_SEARCH).map(|back| pc.wrapping_sub(4 * back)) {
            let Some(opcode) = optional(self.read::<u8>(instruction))? else { break };
            if opcode >= JIT_FIRST_HEADER_OPCODE {
                let code = optional(self.code(instruction - size_of::<JitPrototype>()))?;
                let function = Function { address: 0, code, native: 0 };
                if function.has(pc) {
                    return Ok(Some(function));
                }
            }
        }
        Ok(None)
    }
}
