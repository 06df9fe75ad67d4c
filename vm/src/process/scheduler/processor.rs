//! A processor, like Go's `P`: the right to run processes, with a queue of tasks.
//!
//! The watchdog may retake a processor at any moment, so every operation here is safe for any
//! thread. A thread that has lost its processor finds that out at its next poll.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::thread::ThreadId;
use crate::process::lock;
use crate::process::task::Task;

/// The most tasks that one steal moves, which bounds how long it holds the victim's lock.
const MAX_STEAL: usize = 128;

// Two processors never share a pair of cache lines.
#[repr(align(128))]
#[derive(Default)]
pub struct Processor {
    /// A [`ThreadId`], or one of the two constants. Only the pool changes it.
    pub holder: AtomicU32,
    /// A count that grows whenever the holder polls or takes a task.
    ticks: AtomicU32,
    /// A task that runs before the queue, or null. It cannot be stolen.
    next: AtomicPtr<Task>,
    length: AtomicUsize,
    queue: Mutex<VecDeque<Arc<Task>>>,
}

impl Processor {
    pub const IDLE: ThreadId = 0;
    /// The holder while a thread is being started for the processor.
    pub const RESERVED: ThreadId = ThreadId::MAX;

    #[inline(always)]
    pub fn tick(&self) -> u32 {
        let ticks = self.ticks().wrapping_add(1);
        self.ticks.store(ticks, Relaxed);
        ticks
    }

    #[inline(always)]
    pub fn ticks(&self) -> u32 {
        self.ticks.load(Relaxed)
    }

    #[inline(always)]
    pub fn has_next(&self) -> bool {
        !self.next.load(SeqCst).is_null()
    }

    #[inline(always)]
    pub fn replace_next(&self, task: Option<Arc<Task>>) -> Option<Arc<Task>> {
        let new = task.map_or(std::ptr::null(), Arc::into_raw);
        let old = self.next.swap(new.cast_mut(), SeqCst);
        // SAFETY: what is not null came from `into_raw`, and the swap has made it ours alone.
        (!old.is_null()).then(|| unsafe { Arc::from_raw(old) })
    }

    #[inline(always)]
    pub fn take_next(&self) -> Option<Arc<Task>> {
        if self.has_next() { self.replace_next(None) } else { None }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length.load(SeqCst)
    }

    fn with_queue<T>(&self, change: impl FnOnce(&mut VecDeque<Arc<Task>>) -> T) -> T {
        let mut queue = lock(&self.queue);
        let result = change(&mut queue);
        self.length.store(queue.len(), SeqCst);
        result
    }

    pub fn push(&self, task: Arc<Task>) {
        task.is_in_run_queue.store(true, Relaxed);
        self.with_queue(|queue| queue.push_back(task));
    }

    pub fn pop(&self) -> Option<Arc<Task>> {
        let task = if self.len() == 0 { None } else { self.with_queue(VecDeque::pop_front) };
        task.inspect(|task| task.is_in_run_queue.store(false, Relaxed))
    }

    /// Locks the queue for a fork. In the child, the result leaves the processor idle and empty.
    pub fn hold(&self) -> impl FnOnce() {
        let mut queue = lock(&self.queue);
        move || {
            std::mem::forget((std::mem::take(&mut *queue), self.take_next()));
            self.length.store(0, SeqCst);
            self.holder.store(Self::IDLE, SeqCst);
        }
    }

    /// Moves up to `most` of the tasks that have waited longest to the queue of `thief`.
    pub fn steal_into(&self, thief: &Self, most: usize) {
        let tasks: Vec<_> =
            self.with_queue(|queue| queue.drain(..most.min(MAX_STEAL).min(queue.len())).collect());
        thief.with_queue(|queue| queue.extend(tasks));
    }
}
