//! A ready-made call stack, for an interpreter that does not share its own frames with tracers.

use super::function::Function;
use super::memory::Shared;
use super::process::{Process, Unscheduled, Words};
use super::timeline::Ending;
use super::tracers::{Interest, enabled, poll};
use crate::layout::{Coroutine, CoroutineStatus, Frame};

/// How many calls and instructions pass between two polls for tracers.
const POLL_INTERVAL: u32 = 1024;
const FRAME_SIZE: usize = size_of::<Frame>();

/// The calls of one thread: a [`Process`] with one coroutine, which polls for tracers by itself.
///
/// Use it on the thread that made it, with a [`Runtime::new`](crate::Runtime::new).
pub struct Stack {
    /// This field is dropped first, which hides it from tracers before the memory below is freed.
    process: Process,
    id: u64,
    coroutine: Box<Shared<Coroutine>>,
    coroutine_address: Box<Shared<usize>>,
    /// The first frame stands for no function, so a call's depth is its index.
    frames: Vec<Shared<Frame>>,
    /// How many more calls and instructions may pass before the next poll.
    budget: u32,
}

impl Stack {
    /// An empty stack. `id`, above 0, is the id of both the process and the coroutine.
    pub fn new(id: u64) -> Self {
        let status = CoroutineStatus::Running as u32;
        let coroutine = Box::new(Shared::new(Coroutine { id, status, ..Coroutine::default() }));
        let coroutine_address = Box::new(Shared::new(coroutine.address()));
        let (process, frames) = (Process::new(id), vec![Shared::zeroed()]);
        let mut stack = Self { process, id, coroutine, coroutine_address, frames, budget: 1 };
        stack.grow();
        let current = stack.coroutine_address.pointer().cast_const();
        stack.process.show(Words { current, coroutines: current, ..Words::default() });
        stack.process.schedule(id);
        stack
    }

    /// The process, to report pauses of the collector and the like.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// A call begins. Keep `function` until it ends, or tracers may lose its name.
    #[inline]
    pub fn call(&mut self, function: &Function) {
        self.tick();
        if self.frames.len() == self.frames.capacity() {
            self.grow();
        }
        self.frames.push(Shared::new(Frame { code: function.address(), pc: 0 }));
        self.publish_top();
        if enabled(Interest::CALLS) {
            self.process.enter(self.id, self.depth(), function);
        }
    }

    /// The innermost call ends by calling `function` in its place.
    pub fn tail_call(&mut self, function: &Function) {
        if self.process.tracks_coroutines() {
            self.process.tail_call(self.id, self.depth());
        }
        self.pop();
        self.call(function);
    }

    /// The innermost call ends.
    #[inline]
    pub fn leave(&mut self, how: Ending) {
        if self.process.tracks_coroutines() {
            self.process.leave(self.id, self.depth(), how);
        }
        self.pop();
    }

    /// The innermost call starts the instruction with this index in its function's lines.
    #[inline]
    pub fn at(&mut self, instruction: usize) {
        self.tick();
        // A descriptor's own code starts at address 1, and a pc points past its instruction.
        field!(self.frames[self.frames.len() - 1], Frame.pc).set(instruction.wrapping_add(2));
    }

    #[inline]
    fn depth(&self) -> u32 {
        self.frames.len() as u32 - 1
    }

    #[inline]
    fn tick(&mut self) {
        self.budget -= 1;
        if self.budget == 0 {
            self.budget = POLL_INTERVAL;
            poll();
            self.process.tidy();
        }
    }

    #[inline]
    fn pop(&mut self) {
        self.frames.truncate((self.frames.len() - 1).max(1));
        self.publish_top();
    }

    #[inline]
    fn publish_top(&self) {
        field!(self.coroutine, Coroutine.top).set(top_of(&self.frames));
    }

    #[cold]
    fn grow(&mut self) {
        field!(self.coroutine, Coroutine.moves).write_sequenced(|| {
            self.frames.reserve(64);
            field!(self.coroutine, Coroutine.frames).set(self.frames.as_ptr().expose_provenance());
            field!(self.coroutine, Coroutine.top).set(top_of(&self.frames));
        });
    }
}

/// The address of the innermost frame.
#[inline]
fn top_of(frames: &[Shared<Frame>]) -> usize {
    frames.as_ptr().expose_provenance() + (frames.len() - 1) * FRAME_SIZE
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.process.unschedule(Unscheduled::Exit);
    }
}
