//! Coroutines: their calls, and the locals of each.
//!
//! The stack of a running coroutine changes as it is read, but only at its innermost end. So frames
//! are taken from the outermost for as long as they make sense.

use std::rc::Rc;

use vmtrace_provider::layout::{Coroutine, CoroutineStatus, Frame};

use super::functions::Function;
use super::{FREED, Objects, Walk};
use crate::model::heap::{Id, Kind, Label, Name};
use crate::os::ReadResult;
use crate::runtime::walk::Measure;

/// How often a stack that moves is read.
const TRIES: usize = 8;

/// Where the parts of a coroutine are.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Parts {
    stack: usize,
    stack_end: usize,
    frames: usize,
    last_frame: usize,
}

struct Call {
    function: Rc<Function>,
    pc: usize,
    /// The address of its first register.
    base: usize,
}

impl Objects<'_, '_> {
    fn parts(&self, walk: &mut Walk<'_, '_>, address: usize) -> ReadResult<Parts> {
        let (layout, pages) = (&self.layout.coroutine, &mut *walk.pages);
        Ok(Parts {
            stack: pages.field(address, layout.stack)?,
            stack_end: pages.field(address, layout.stack_end)?,
            frames: pages.read::<Coroutine>(address)?.frames,
            last_frame: pages.field(address, layout.last_frame)?,
        })
    }

    pub(super) fn coroutine(
        &mut self,
        walk: &mut Walk<'_, '_>,
        address: usize,
    ) -> ReadResult<Measure> {
        for _ in 1..TRIES {
            let parts = self.parts(walk, address)?;
            let outcome = self.read_coroutine(walk, address, parts);
            if walk.is_careful {
                walk.pages.refresh(address, self.layout.coroutine.size);
            }
            if self.parts(walk, address)? == parts {
                return outcome;
            }
            walk.start_over();
            walk.pages.forget();
        }
        walk.losses.unsteady += 1;
        let parts = self.parts(walk, address)?;
        self.read_coroutine(walk, address, parts)
    }

    fn read_coroutine(
        &mut self,
        walk: &mut Walk<'_, '_>,
        address: usize,
        parts: Parts,
    ) -> ReadResult<Measure> {
        let (layout, slot) = (self.layout.coroutine, self.layout.value.size);
        let span = |start: usize, end: usize| end.checked_sub(start).ok_or(FREED);
        let bytes = span(parts.stack, parts.stack_end)?
            .saturating_add(span(parts.frames, parts.last_frame)?)
            .saturating_add(layout.size + layout.extra_bytes);
        walk.check_size(bytes)?;

        let coroutine: Coroutine = walk.pages.read(address)?;
        let top =
            walk.pages.field::<usize>(address, layout.top)?.clamp(parts.stack, parts.stack_end);
        let calls = self.calls(walk, &coroutine, parts);
        let is_running = matches!(
            CoroutineStatus::from_code(coroutine.status),
            Some(CoroutineStatus::Running | CoroutineStatus::Normal)
        );
        // The program's own outermost call lasts, and so do the natives that led to it.
        let outermost_lua = calls.iter().position(|call| call.function.start != 0);
        let lasting = if address == self.main { outermost_lua.map_or(0, |it| it + 1) } else { 0 };

        let (mut frames, is_program) = (Vec::new(), self.process.is_hosted == 0);
        for (index, call) in calls.iter().enumerate() {
            let end = match calls.get(index + 1) {
                Some(callee) => callee.base - slot,
                None if call.function.start == 0 => top,
                // The registers above the locals keep what earlier instructions have left there. Only
                // the `pc` of a program's own chunk is sure not to be that of an earlier call.
                None if index + 1 == lasting && is_program && !call.function.locals.is_empty() => {
                    call.base.saturating_add(self.locals(call).count() * slot).min(parts.stack_end)
                }
                None => call.base.saturating_add(call.function.frame_bytes).min(parts.stack_end),
            };
            let label = if is_running && index >= lasting { Label::Active } else { Label::Frame };
            frames.push((label, self.frame(walk, call, end)?));
        }
        frames.into_iter().for_each(|(label, frame)| walk.link(label, frame));
        let end = calls.first().map_or(top, |call| call.base - slot);
        let count = (end.saturating_sub(parts.stack) / slot).saturating_sub(1);
        self.refer_to_values(walk, (parts.stack + slot, count), stack_slot)?;
        Ok(Measure { bytes, detail: 0 })
    }

    /// The calls of a coroutine, outermost first.
    fn calls(&mut self, walk: &mut Walk<'_, '_>, coroutine: &Coroutine, parts: Parts) -> Vec<Call> {
        let stride = (self.reader.root.frame_size as usize).max(1);
        let places = (parts.frames..=coroutine.top.min(parts.last_frame)).step_by(stride).skip(1);
        let mut below = parts.stack;
        let read = |place: usize| {
            let frame: Frame = walk.pages.read(place).ok()?;
            let base: usize = walk.pages.field(place, self.layout.coroutine.frame_base).ok()?;
            let lowest = std::mem::replace(&mut below, base).checked_add(self.layout.value.size)?;
            (lowest..=parts.stack_end).contains(&base).then_some(())?;
            Some(Call { function: self.function(walk, frame.code).ok()?, pc: frame.pc, base })
        };
        places.map_while(read).collect()
    }

    /// The names of the locals that are active in a call.
    fn locals<'c>(&self, call: &'c Call) -> impl Iterator<Item = Name> + use<'c> {
        let instruction_size = (self.reader.root.instruction_size as usize).max(1);
        let position = call.pc.wrapping_sub(call.function.start) / instruction_size;
        let position = u32::try_from(position.saturating_sub(1)).unwrap_or(0);
        let active =
            call.function.locals.iter().filter(move |(_, range)| range.contains(&position));
        active.map(|(name, _)| *name)
    }

    /// Adds the node of a call, whose values end at `end`.
    fn frame(&mut self, walk: &mut Walk<'_, '_>, call: &Call, end: usize) -> ReadResult<Id> {
        let (function, slot) = (&call.function, self.layout.value.size);
        let locals = Vec::from_iter(self.locals(call));
        let label = |walk: &mut Walk<'_, '_>, index: usize| match locals.get(index) {
            Some(name) => Label::Local(*name),
            None if function.start == 0 => stack_slot(walk, index),
            None => Label::Temporary,
        };
        self.refer_to_values(walk, (call.base, end.saturating_sub(call.base) / slot), label)?;
        self.refer_to_values(walk, (call.base - slot, 1), |_, _| Label::Callee)?;
        Ok(walk.add_synthetic(Kind::Frame, Measure { bytes: 0, detail: function.name }))
    }
}

/// The label of a value that C code keeps on a stack. Beyond the first few they are all alike.
fn stack_slot(walk: &mut Walk<'_, '_>, index: usize) -> Label {
    const NUMBERED: usize = 8;
    match index {
        ..NUMBERED => Label::Other(walk.name(&format!("stack slot #{}", index + 1))),
        _ => Label::Other(walk.name("stack slots")),
    }
}
