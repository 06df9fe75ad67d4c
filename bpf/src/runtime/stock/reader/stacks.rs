//! The stacks of coroutines: first as addresses, which are quick to read, and then as calls.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use super::objects::Function;
use super::prototype::Prototype;
use super::{Coroutine, Names, Progress, Reader, ThreadState, Vm, optional};
use crate::model::{Call, Identity, Text};
use crate::os::ReadResult;

/// A stack of more frames is taken for corrupt. No release lets one grow this deep.
pub const MAX_FRAMES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub(super) function: Function,
    /// The address of the instruction after the one that runs, or 0 if it is not known.
    pub(super) pc: usize,
    /// Whether the function replaced the one that its caller called.
    pub(super) is_tail_call: bool,
    /// Whether the function is running, so that a jump may just have set `pc`.
    pub(super) may_have_jumped: bool,
}

impl Frame {
    pub(super) fn new(function: Function, pc: usize) -> Self {
        let pc = if function.code.is_some() { pc } else { 0 };
        Self { function, pc, is_tail_call: false, may_have_jumped: false }
    }

    fn prototype(&self) -> Option<usize> {
        self.function.code.as_ref().map(|code| code.prototype)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    pub coroutine: Coroutine,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// A function at one call site: its closure, its prototype, and its caller's pc.
type Site = (usize, Option<usize>, usize);

impl Reader<'_> {
    /// Reads a coroutine's frames. `thread` is given if it runs this very coroutine.
    fn stack(&mut self, coroutine: Coroutine, thread: Option<&ThreadState>) -> ReadResult<Stack> {
        let frames = match coroutine.progress {
            Progress::Unstarted | Progress::Empty => Vec::new(),
            _ if self.release.is_luajit() => self.luajit_frames(&coroutine, thread)?,
            _ => self.puc_frames(&coroutine, thread)?,
        };
        Ok(Stack { coroutine, frames })
    }

    /// Reads the stack of a coroutine that is not running.
    pub fn stack_at(&mut self, address: usize) -> ReadResult<Stack> {
        let coroutine = self.coroutine(address)?;
        self.stack(coroutine, None)
    }

    /// Reads the stack of the coroutine that a thread runs, and then those of its resumers.
    pub fn thread_stacks(&mut self, thread: &ThreadState) -> ReadResult<Vec<Stack>> {
        let chain = self.chain(thread)?.into_iter().enumerate();
        chain
            .map(|(index, coroutine)| self.stack(coroutine, (index == 0).then_some(thread)))
            .collect()
    }

    /// Names the frames of some of one VM's stacks, and finds their lines. `place_of` names the
    /// address of a C function.
    pub fn calls(
        &mut self,
        vm: &Vm,
        stacks: &[Stack],
        place_of: &dyn Fn(usize) -> Text,
    ) -> ReadResult<Vec<Vec<Rc<Call>>>> {
        let mut naming = Naming {
            names: Names::new(self.release.dialect),
            ids: HashMap::new(),
            prototypes: HashMap::new(),
            calls: HashMap::new(),
            place_of,
        };
        let ids = stacks.iter().map(|stack| naming.add_stack(self, stack));
        let ids = ids.collect::<ReadResult<Vec<_>>>()?;
        let closures: Vec<_> =
            naming.ids.iter().map(|((closure, ..), id)| (*id, *closure)).collect();
        naming.names.add_paths(self, vm, &closures)?;
        let calls = |(stack, ids): (&Stack, Vec<u64>)| {
            stack.frames.iter().zip(ids).map(|(frame, id)| naming.call(id, frame)).collect()
        };
        Ok(stacks.iter().zip(ids).map(calls).collect())
    }
}

/// A function gets an id for each place that calls it, as a traceback names it by that.
struct Naming<'a> {
    names: Names,
    ids: HashMap<Site, u64>,
    /// Each prototype with its number in `names`, unless it was collected before it could be read.
    prototypes: HashMap<usize, Option<(Prototype, usize)>>,
    /// Equal frames share one call.
    calls: HashMap<(u64, usize, bool), Rc<Call>>,
    place_of: &'a dyn Fn(usize) -> Text,
}

impl Naming<'_> {
    /// Returns the id of each frame's function.
    fn add_stack(&mut self, reader: &mut Reader, stack: &Stack) -> ReadResult<Vec<u64>> {
        let (mut ids, mut caller) = (Vec::new(), None);
        for frame in stack.frames.iter().rev() {
            let (caller_id, pc) = caller.filter(|_| !frame.is_tail_call).unwrap_or((u64::MAX, 0));
            let next_id = self.ids.len() as u64;
            let id =
                *self.ids.entry((frame.function.address, frame.prototype(), pc)).or_insert(next_id);
            if id == next_id {
                self.add_function(reader, id, frame)?;
                self.names.add_call(id, caller_id, pc);
            }
            ids.push(id);
            caller = Some((id, frame.pc));
        }
        ids.reverse();
        Ok(ids)
    }

    fn add_function(&mut self, reader: &mut Reader, id: u64, frame: &Frame) -> ReadResult<()> {
        let Some(address) = frame.prototype() else {
            let Function { address, native, .. } = frame.function;
            self.names.add_native(id, native, (self.place_of)(native));
            self.names.add_wrapper(reader, address, native);
            return Ok(());
        };
        if let Entry::Vacant(entry) = self.prototypes.entry(address) {
            let prototype = optional(reader.prototype(address))?;
            let code =
                prototype.as_ref().map(|each| self.names.add_code(reader, each)).transpose()?;
            entry.insert(prototype.zip(code));
        }
        if let Some((_, code)) = self.prototypes[&address] {
            self.names.add_closure(id, code);
        }
        Ok(())
    }

    fn call(&mut self, id: u64, frame: &Frame) -> Rc<Call> {
        let call = self.calls.entry((id, frame.pc, frame.may_have_jumped)).or_insert_with(|| {
            let prototype =
                frame.prototype().and_then(|address| self.prototypes[&address].as_ref());
            let line = prototype.map_or(0, |(code, _)| code.line(frame.pc, frame.may_have_jumped));
            Rc::new(Call {
                function: self.names.identity(id).unwrap_or_else(Identity::unknown),
                line,
            })
        });
        call.clone()
    }
}
