//! Safepoints: where the collector runs, and finalizers after it.

use super::{Event, Flags, Lua, Result, Status, Unwind, Wanted};
use crate::core::heap::{Mode, Pause};
use crate::core::object::Value;
use crate::core::probes;

impl Lua {
    /// Collects if it is due. Every live value must be on a stack, below its top.
    #[inline(always)]
    pub fn safepoint(&self) -> Result<()> {
        if self.heap().is_due() { self.collect_as_due() } else { Ok(()) }
    }

    #[inline(never)]
    fn collect_as_due(&self) -> Result<()> {
        self.heap().report_samples();
        self.check_memory_limit()?;
        if !self.heap().is_due() {
            return Ok(());
        }
        if self.heap().is_stopped() || !self.can_collect() {
            self.heap().postpone();
            return Ok(());
        }
        let (pause, finalizable) = (self.heap().next_pause(), self.heap().finalizable_count());
        self.collect(pause)?;
        // Near a limit, objects that have just been finalized cannot wait for the next cycle.
        if pause == Pause::Full && self.heap().finalizable_count() < finalizable {
            self.collect(pause)?;
        }
        Ok(())
    }

    /// Raises the memory error that is due if the heap has gone past its host's limit, and a full
    /// collection does not bring it back. A protected call does this before it ends.
    #[inline(always)]
    pub fn check_memory_limit(&self) -> Result<()> {
        if self.heap().is_in_debt() { self.pay_debt() } else { Ok(()) }
    }

    /// This collects even if the collector is stopped, as PUC Lua does in an emergency.
    #[cold]
    fn pay_debt(&self) -> Result<()> {
        let heap = self.heap();
        if heap.pay_debt() {
            return Ok(());
        }
        if self.can_collect() {
            let finalizable = heap.finalizable_count();
            self.collect(Pause::Full)?;
            // What has just been finalized is freed by one more collection.
            if !heap.pay_debt() && heap.finalizable_count() < finalizable {
                self.collect(Pause::Full)?;
            }
        }
        if heap.pay_debt() { Ok(()) } else { Err(Unwind::Memory) }
    }

    /// Whether the collector may run. It may not inside a finalizer.
    pub fn can_collect(&self) -> bool {
        !self.global().is_finalizing.get()
    }

    /// Runs `body` with no pause and no finalizer. What it allocates counts towards the next pause.
    pub(in crate::core) fn without_collecting<T>(&self, body: impl FnOnce() -> T) -> T {
        let was_finalizing = self.global().is_finalizing.replace(true);
        let result = self.heap().keeping_pace(body);
        self.global().is_finalizing.set(was_finalizing);
        result
    }

    /// Makes one pause, and calls the finalizers that are then due.
    pub fn collect(&self, pause: Pause) -> Result<()> {
        let global = self.global();
        let collect = || probes::collecting(self, pause, || global.heap.collect(global, pause));
        if global.is_in_host() {
            global.enter_from_host(collect)
        } else {
            collect()
        }
        global.foreign.collected();
        // Pauses come with allocation, however few calls and loops there are between them.
        if !self.estimates_count() {
            self.budget.set(0);
        }
        self.run_finalizers()
    }

    /// `collectgarbage("step")`: collects as if `kilobytes` had been allocated, or makes one pause
    /// for 0. Tells whether that ended a cycle.
    pub fn collect_step(&self, kilobytes: usize) -> Result<bool> {
        let heap = self.heap();
        heap.spend_credit(kilobytes.saturating_mul(1024));
        if kilobytes > 0 && !heap.is_due() {
            return Ok(false);
        }
        // In generational mode a step is a whole collection, of one kind or the other.
        self.collect(match (heap.next_pause(), heap.mode()) {
            (Pause::Step, Mode::Generational) => Pause::Full,
            (Pause::Minor, Mode::Incremental) => Pause::Step,
            (pause, _) => pause,
        })?;
        Ok(heap.is_between_cycles())
    }

    /// Switches the collector's mode, and returns the old one. `parameters` are those of
    /// `collectgarbage` for that mode; 0 leaves one as it is.
    pub fn set_collector_mode(&self, mode: Mode, parameters: [u32; 3]) -> Result<Mode> {
        let (heap, mut tuning) = (self.heap(), self.heap().tuning());
        let fields: &mut [&mut u32] = match mode {
            Mode::Incremental => {
                &mut [&mut tuning.pause, &mut tuning.step_multiplier, &mut tuning.step_size]
            }
            Mode::Generational => &mut [&mut tuning.minor_multiplier, &mut tuning.major_multiplier],
        };
        fields
            .iter_mut()
            .zip(parameters)
            .filter(|&(_, value)| value != 0)
            .for_each(|(field, value)| **field = value);
        heap.set_tuning(tuning);
        let previous = heap.set_mode(mode);
        if (previous, mode) == (Mode::Incremental, Mode::Generational) {
            self.collect(Pause::Full)?;
        }
        Ok(previous)
    }

    fn run_finalizers(&self) -> Result<()> {
        while let Some(object) = self.heap().next_to_finalize() {
            let finalizer = self.metamethod(object, Event::Gc);
            let is_barred = self.global().is_cut_short.get() && finalizer.native().is_none();
            if finalizer.is_nil() || is_barred {
                continue;
            }
            self.global().is_finalizing.set(true);
            self.frame().set(Flags::IN_FINALIZER);
            self.push(finalizer);
            self.push(object);
            let status = self.without_hooks(|| self.pcall(1, Wanted::NONE, None));
            self.frame().clear(Flags::IN_FINALIZER);
            self.global().is_finalizing.set(false);
            if status? != Status::Ok {
                self.warn_of_error("__gc", self.pop_pushed());
            }
        }
        Ok(())
    }

    pub(super) fn warn_of_error(&self, place: &str, error: Value) {
        let message = error
            .as_string()
            .map_or(&b"error object is not a string"[..], |message| message.bytes());
        // An error of the warning function itself has nowhere to go from here.
        for piece in [b"error in ", place.as_bytes(), b" (", message] {
            _ = self.global().warn(piece, true);
        }
        _ = self.global().warn(b")", false);
    }

    /// Ends the process in good order: closes the main coroutine's variables, and calls every
    /// finalizer. Only dropping the process, or leaving the program, may follow.
    pub fn shut_down(&self) -> Result<()> {
        let (global, main) = (self.global(), self.global().main());
        global.set_current(&main);
        main.close()?;
        main.set_count(0);
        global.is_closing.set(true);
        global.heap.finalize_all();
        main.run_finalizers()
    }

    /// From now on, the end of the process calls only the finalizers that are builtin or in C. Those
    /// give back its files and sockets.
    pub fn cut_short(&self) {
        self.global().is_cut_short.set(true);
        self.global().coroutines().for_each(|lua| while lua.take_to_close(0).is_some() {});
    }
}
