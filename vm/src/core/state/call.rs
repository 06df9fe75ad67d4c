//! Starting and ending calls. The interpreter has quicker forms of the usual cases.

use super::{Continuation, Event, Flags, Lua, Origin, Result, Shape, StackPtr, Unwind};
use crate::core::interpreter;
use crate::core::object::{Header, Native, Value, View};
use crate::core::probes;
use crate::front::limits::{MAX_NATIVE_NESTING, NATIVE_SLOTS};

/// How many results a caller takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    All,
    Exactly(u16),
}

impl Wanted {
    pub const NONE: Self = Self::Exactly(0);
    pub const ONE: Self = Self::Exactly(1);
}

impl Lua {
    /// As [`begin_call`](Self::begin_call), for a caller that then returns to the interpreter. The
    /// call spends from the budget, so the process may be suspended at its start.
    #[inline(always)]
    pub(in crate::core) fn start_call(
        &self,
        arguments: usize,
        wanted: Wanted,
        flags: u64,
    ) -> Result<()> {
        self.begin_call(arguments, wanted, flags)?;
        self.spend_on_call()
    }

    /// Pushes the frame for a call of the function below the top `arguments` values. The
    /// interpreter runs it when it next continues this coroutine.
    #[inline(always)]
    pub(super) fn begin_call(
        &self,
        arguments: usize,
        wanted: Wanted,
        mut flags: u64,
    ) -> Result<()> {
        if wanted != Wanted::All {
            flags |= Flags::EXACT;
        }
        let base = self.top.get() - arguments;
        debug_assert!(self.is_on_stack(base - 1));
        let shape = Shape::new(flags, wanted, arguments);
        if let Some(closure) = (base - 1).get().as_closure()
            && base.add_bytes(closure.code.frame_bytes()) <= self.stack_end.get()
            && self.has_room_for_frame()
            && self.event_mask.get() == 0
        {
            let code = closure.code;
            self.top.get().clear_to(base + code.parameters());
            self.push_frame(self.frame(), code.erase().as_ptr(), base, shape).pc.set(code.entry());
            return Ok(());
        }
        self.begin_any_call(shape)
    }

    #[inline(never)]
    fn begin_any_call(&self, shape: Shape) -> Result<()> {
        let arguments = self.resolve_callee(shape.arguments())?;
        let native = |native: &Native| {
            (
                std::ptr::from_ref(native).cast::<Header>(),
                interpreter::invoke_word(),
                NATIVE_SLOTS,
                0,
            )
        };
        let (code, entry, room, parameters) = match (self.top.get() - arguments - 1).get().view() {
            View::Closure(closure) => {
                let code = closure.code;
                let room = usize::from(code.prototype.frame_size).saturating_sub(arguments);
                (code.erase().as_ptr().cast_const(), code.entry(), room, code.parameters())
            }
            View::Native(function) => native(function),
            View::NativeClosure(closure) => native(closure.native),
            _ => unreachable!("the callee was resolved"),
        };
        self.ensure_room(room)?;
        if !self.has_room_for_frame() {
            self.resize_frames(self.frame_capacity() * 2)?;
        }
        let base = self.top.get() - arguments;
        self.top.get().clear_to(base + parameters);
        let frame = self.push_frame(self.frame(), code, base, shape.with_arguments(arguments));
        frame.pc.set(entry);
        if self.is_hooked() {
            frame.set(Flags::FRESH);
        }
        Ok(())
    }

    /// Puts `__call` metamethods in front of a callee until it is a function. Returns the new
    /// number of arguments.
    #[inline(always)]
    pub(in crate::core) fn resolve_callee(&self, arguments: usize) -> Result<usize> {
        let is_function = (self.top.get() - arguments - 1).get().is_function();
        if is_function { Ok(arguments) } else { self.insert_call_metamethods(arguments) }
    }

    #[cold]
    fn insert_call_metamethods(&self, mut arguments: usize) -> Result<usize> {
        loop {
            let callee = (self.top.get() - arguments - 1).get();
            if callee.is_function() {
                return Ok(arguments);
            }
            let handler = self.metamethod(callee, Event::Call);
            if handler.is_nil() {
                return Err(self.operand_error(callee, "call", Origin::Callee));
            }
            self.spend_on_link(Value::NIL, arguments)?;
            self.ensure_room(1)?;
            let top = self.top.replace(self.top.get() + 1);
            (0..=arguments).for_each(|index| (top - index).set((top - index - 1).get()));
            arguments += 1;
            (top - arguments).set(handler);
        }
    }

    /// Moves the results of the innermost call to its destination, sets the top after them, and
    /// pops its frame.
    #[inline(always)]
    pub(in crate::core) fn deliver_results(&self, first: StackPtr, count: usize) {
        let frame = self.frame();
        let destination = frame.destination();
        let wanted = match frame.shape.get().wanted() {
            Wanted::All => count,
            Wanted::Exactly(wanted) => wanted.into(),
        };
        destination.copy_from(first, count.min(wanted));
        (destination + count).clear_to(destination + wanted);
        self.top.set(destination + wanted);
        self.pop_frame(frame);
    }

    /// Ends the innermost call, with the top `count` values as its results. Returns what the
    /// interpreter does next.
    #[inline(never)]
    pub(in crate::core) fn end_call(&self, count: usize) -> Unwind {
        if self.is_hooked()
            && let Err(unwind) = self.run_return_hook(count)
        {
            return unwind;
        }
        let shape = self.frame().shape.get();
        if shape.has(Flags::TRACED) {
            probes::leave(self, probes::Ending::Returned);
        }
        if shape.has(Flags::STORE | Flags::BRANCH) {
            interpreter::complete_metamethod(self, shape, (self.top.get() - count).first_of(count));
            return Unwind::Transfer;
        }
        self.deliver_results(self.top.get() - count, count);
        if shape.has(Flags::BOUNDARY) {
            Unwind::Returned
        } else if shape.has(Flags::FINISH) {
            interpreter::finish_instruction(self, shape)
        } else {
            Unwind::Transfer
        }
    }

    /// Calls the function below the top `arguments` values, and replaces them all with its results.
    /// On an error the callee's frames stay, for a traceback, until something catches it.
    #[inline]
    pub fn call(&self, arguments: usize, wanted: Wanted) -> Result<()> {
        self.assert_holds(arguments + 1);
        self.call_pushed(arguments, wanted)
    }

    /// As [`call`](Self::call), for a caller in the core that has just pushed the values.
    #[inline]
    pub(in crate::core) fn call_pushed(&self, arguments: usize, wanted: Wanted) -> Result<()> {
        self.call_inline(arguments, wanted)
    }

    #[inline(always)]
    pub(super) fn call_inline(&self, arguments: usize, wanted: Wanted) -> Result<()> {
        let (global, depth) = (self.global(), self.depth());
        if global.loops.get() >= MAX_NATIVE_NESTING {
            self.check_nesting()?;
        }
        self.spend_in_place()?;
        self.begin_call(arguments, wanted, Flags::BOUNDARY)?;
        if global.current() != self.as_gc() {
            return self.run_for(&global.current(), depth);
        }
        let result = self.without_yields(|| interpreter::run(self, depth));
        // A kill may have come from a coroutine that this one resumed.
        global.set_current(self);
        result
    }

    /// Runs a call that `caller`, which is the current coroutine, has begun on this one.
    #[cold]
    fn run_for(&self, caller: &Lua, depth: usize) -> Result<()> {
        // The link lets a stack walk go on to the caller. It is left out if it would make a cycle.
        let is_at_rest = self.resumer.get().is_none() && !self.is_main();
        if is_at_rest {
            self.resumer.set(Some(caller.as_gc()));
        }
        self.global().set_current(self);
        probes::called_on(caller, self);
        let result = self.without_yields(|| interpreter::run(self, depth));
        probes::called_on(self, caller);
        self.global().set_current(caller);
        if is_at_rest {
            self.resumer.set(None);
        }
        result
    }

    /// Raises the overflow at the limit, and leaves a message handler a few levels beyond it.
    #[cold]
    pub(super) fn check_nesting(&self) -> Result<()> {
        let loops = self.global().loops.get();
        if loops >= MAX_NATIVE_NESTING + MAX_NATIVE_NESTING / 10 {
            Err(Unwind::Handler)
        } else if loops == MAX_NATIVE_NESTING {
            Err(self.runtime_error("C stack overflow"))
        } else {
            Ok(())
        }
    }

    /// Calls `function` with a few arguments, and returns its first result.
    #[inline]
    pub fn call_one(&self, function: Value, arguments: &[Value]) -> Result<Value> {
        self.push(function);
        arguments.iter().for_each(|&argument| self.push(argument));
        self.call_pushed(arguments.len(), Wanted::ONE)?;
        Ok(self.pop_pushed())
    }

    /// As [`call`](Self::call), but the callee may yield or be suspended. The native must return
    /// what this returns; `then` takes its place, in the same frame, when the results are there.
    #[inline]
    pub fn call_then(
        &self,
        arguments: usize,
        wanted: Wanted,
        then: impl Continuation,
    ) -> Result<usize> {
        self.assert_holds(arguments + 1);
        self.continue_with(then);
        self.start_call(arguments, wanted, 0)?;
        Err(Unwind::Transfer)
    }

    /// Prepares the call that is a process's whole life: the main coroutine's function below the
    /// top `arguments` values. [`run_process`](Self::run_process) runs it.
    pub fn start_process(&self, arguments: usize) -> Result<()> {
        probes::process_started(self);
        self.assert_holds(arguments + 1);
        self.begin_call(arguments, Wanted::All, Flags::BOUNDARY)
    }

    /// Runs the process of this main coroutine until its call returns or fails. After
    /// [`Unwind::Suspend`] it can be run again, on any thread.
    pub fn run_process(&self) -> Result<()> {
        interpreter::run(self, 0)
    }

    /// Whether the process has no state on the Rust stack, so that [`Unwind::Suspend`] may be used.
    #[inline]
    pub fn can_suspend(&self) -> bool {
        self.global().loops.get() == 1 && self.global().main().recursions.get() == 1
    }
}
