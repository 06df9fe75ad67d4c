//! A ready-made call stack, for an interpreter that does not share its own frames with tracers.

use crate::control::{Interest, enabled, poll};
use crate::layout::{Coroutine, CoroutineStatus, Frame};
use crate::shared::Shared;
use crate::{Ending, Function, Process, Unscheduled, Words};

/// How many calls and instructions pass between two looks for tracers.
const POLL_INTERVAL: u32 = 1024;
const FRAME_SIZE: usize = size_of::<Frame>();

/// The calls of one thread: a [`Process`] with one coroutine, which polls for tracers by itself.
///
/// Use it on the thread that made it, with a [`Runtime::new`](crate::Runtime::new).
pub struct Stack {
    /// First, so that it is withdrawn from tracers before the memory that it shows is freed.
    process: Process,
    id: u64,
    coroutine: Box<Shared<Coroutine>>,
    coroutine_address: Box<Shared<usize>>,
    /// The first stands for no function, so a call's depth is its index.
    frames: Vec<Shared<Frame>>,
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
        let base = self.frames.as_ptr().expose_provenance();
        field!(self.coroutine, Coroutine.top).set(base + (self.frames.len() - 1) * FRAME_SIZE);
    }

    #[cold]
    fn grow(&mut self) {
        let moves = field!(self.coroutine, Coroutine.moves);
        moves.set(moves.get().wrapping_add(1));
        self.frames.reserve(64);
        field!(self.coroutine, Coroutine.frames).set(self.frames.as_ptr().expose_provenance());
        self.publish_top();
        moves.set(moves.get().wrapping_add(1));
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.process.unschedule(Unscheduled::Exit);
    }
}
