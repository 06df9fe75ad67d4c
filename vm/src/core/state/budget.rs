//! The budget: the one countdown by which a running process notices the world outside.
//!
//! Calls and backward jumps each spend a unit, and so do the calls that natives and hooks make. When
//! none is left the process polls: for tracers that have attached, for an interrupt, and for other
//! processes that wait for its thread.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Continuation, Flags, Lua, MAIN_PROCESS, Result, Unwind};

use crate::core::probes;

/// The units between two polls: some 20 µs of a tight loop, and under 10 ms of a loop whose turn
/// takes 2 µs. Whatever takes longer than that charges for itself.
const BUDGET: i32 = 4096;

/// Set by a signal handler to raise "interrupted!" in the main process.
pub static INTERRUPT: AtomicBool = AtomicBool::new(false);

impl Lua {
    /// Spends one unit, and tells whether it is time to poll.
    #[inline(always)]
    pub fn tick(&self) -> bool {
        let budget = self.budget.get().wrapping_sub(1);
        self.budget.set(budget);
        budget < 0
    }

    /// Spends for work in proportion to `size`: the bytes or items that a native goes through.
    #[inline]
    pub fn charge(&self, size: usize) {
        /// The bytes or items that take about as long as a turn of a loop. Fewer are covered by the
        /// unit that the call itself spends.
        const UNIT: usize = 32;
        if size >= UNIT {
            self.budget
                .set((self.budget.get() - (size / UNIT).min(BUDGET as usize) as i32).max(-1));
        }
    }

    /// Spends a unit on the call that has just begun, and that the interpreter is about to run.
    #[inline(always)]
    pub(in crate::core) fn spend_on_call(&self) -> Result<()> {
        if self.tick() { self.poll_at_entry() } else { Ok(()) }
    }

    /// A native's frame leaves the poll to the next unit that is spent.
    #[cold]
    #[inline(never)]
    fn poll_at_entry(&self) -> Result<()> {
        let Some(code) = self.frame().code() else {
            self.budget.set(0);
            return Ok(());
        };
        let outcome = self.poll();
        // The poll may have found a tracer that wants this very call.
        self.frame().pc.set(code.entry());
        outcome
    }

    /// Spends a unit in Rust or C code: on a call that it will wait for, or on a turn of a loop that
    /// may have no end. A host polls as it enters the state.
    #[inline(always)]
    pub fn spend_in_place(&self) -> Result<()> {
        if !self.global().is_in_host() && self.tick() { self.poll_in_place() } else { Ok(()) }
    }

    /// A poll that does not suspend the process, as Rust code waits for it on the native stack.
    #[cold]
    #[inline(never)]
    fn poll_in_place(&self) -> Result<()> {
        let global = self.global();
        // An interrupt would cancel a finalizer, and then be lost as a warning.
        if self.frame().has(Flags::IN_FINALIZER) || global.current() != self.as_gc() {
            self.budget.set(0);
            return Ok(());
        }
        global.loops.set(global.loops.get() + 1);
        let outcome = self.poll();
        global.loops.set(global.loops.get() - 1);
        outcome
    }

    /// Runs `wait`, which may block, and must not touch the heap or the stack except to read them.
    #[inline]
    pub fn blocking<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.before_blocking();
        let result = wait();
        self.after_blocking();
        result
    }

    /// Raises the interrupt, if one has come. It is for a native whose system call has failed.
    #[inline]
    pub fn check_interrupt(&self) -> Result<()> {
        if self.take_interrupt() { Err(self.error("interrupted!")) } else { Ok(()) }
    }

    #[inline]
    fn take_interrupt(&self) -> bool {
        INTERRUPT.load(Ordering::Relaxed)
            && self.global().process_id == MAIN_PROCESS
            && INTERRUPT.swap(false, Ordering::Relaxed)
    }

    /// Tells the scheduler that the thread may block, so that a process that this one has woken
    /// need not wait for it.
    #[inline(always)]
    pub fn before_blocking(&self) {
        if let Some(scheduler) = self.global().scheduler() {
            scheduler.before_blocking();
        }
    }

    /// Catches up with tracers, interrupts and the scheduler. It must follow anything that may have
    /// blocked or taken long.
    pub fn after_blocking(&self) {
        probes::poll_after_blocking(self);
        if INTERRUPT.load(Ordering::Relaxed) {
            self.budget.set(0);
        }
        if let Some(scheduler) = self.global().scheduler() {
            scheduler.after_blocking(self);
        }
    }

    /// Renews the budget. If the process can be suspended, the innermost frame is a Lua function's,
    /// between two instructions, or that of a native with its continuation set.
    #[inline(never)]
    pub(in crate::core) fn poll(&self) -> Result<()> {
        self.budget.set(BUDGET);
        probes::poll(self);
        let granted = &self.global().granted_budget;
        self.poll_hook(granted.get());
        granted.set(self.budget.get());
        if self.take_interrupt() {
            self.keep_registers();
            return Err(self.error("interrupted!"));
        }
        self.global().scheduler().map_or(Ok(()), |scheduler| scheduler.poll(self))
    }

    /// A poll in a native, which must return what this returns; `then` takes its place.
    #[cold]
    pub fn poll_then(&self, then: impl Continuation) -> Result<usize> {
        self.continue_with(then);
        self.poll()?;
        Err(Unwind::Transfer)
    }

    /// Makes the next poll come after exactly so many units, which it will take as spent.
    pub(super) fn restart_budget(&self, units: i32) {
        let (global, units) = (self.global(), units.min(BUDGET));
        global.current().budget.set(units);
        global.granted_budget.set(units);
    }

    /// Makes the next poll come within so many calls and backward jumps.
    #[inline(always)]
    pub fn poll_within(&self, units: i32) {
        self.budget.set(self.budget.get().min(units));
    }

    /// Sets the top above the registers of a Lua function that has been stopped at a poll.
    pub(in crate::core) fn keep_registers(&self) {
        let frame = self.frame();
        if frame.code().is_some() {
            let arguments_end = frame.base.get() + frame.shape.get().arguments();
            self.top.set(self.frame_end(frame).max(arguments_end).min(self.stack_end.get()));
        }
    }
}
