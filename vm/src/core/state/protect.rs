//! Catching errors: message handlers, unwinding, and closing variables on the way.

use super::{Continuation, Flags, Frame, Lua, Result, Status, Unwind, Wanted};
use crate::core::interpreter;
use crate::core::object::Value;
use crate::core::probes::{Ending, Stop};
use crate::front::limits::{MAX_NATIVE_NESTING, MAX_PROTECTED_NESTING, MAX_STACK_SLOTS};

/// What a protected call goes back to.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    pub depth: usize,
    /// The stack offset from which values are dropped.
    pub level: usize,
    /// The stack offset of the message handler, or 0.
    pub handler: usize,
}

impl Lua {
    #[inline(always)]
    fn checkpoint(&self, arguments: usize, handler: Option<usize>) -> Checkpoint {
        self.assert_holds(arguments + 1);
        debug_assert!(handler.is_none_or(|position| (1..=self.count()).contains(&position)));
        let level = self.offset_of(self.top.get()) - arguments - 1;
        let handler =
            handler.map_or(0, |position| self.offset_of(self.frame().base.get()) + position - 1);
        Checkpoint { depth: self.depth(), level, handler }
    }

    /// As [`call`](Self::call), but an error leaves its value in place of the results. `handler`
    /// is the position of a message handler in the current frame. Only a kill is passed on.
    pub fn pcall(
        &self,
        arguments: usize,
        wanted: Wanted,
        handler: Option<usize>,
    ) -> Result<Status> {
        self.pcall_inline(arguments, wanted, handler)
    }

    /// The body of [`pcall`](Self::pcall), for `lua_pcall`, which a host may call for each event.
    #[inline(always)]
    pub(in crate::core) fn pcall_inline(
        &self,
        arguments: usize,
        wanted: Wanted,
        handler: Option<usize>,
    ) -> Result<Status> {
        let checkpoint = self.checkpoint(arguments, handler);
        match self.call_inline(arguments, wanted).and_then(|()| self.check_memory_limit()) {
            Ok(()) => Ok(Status::Ok),
            Err(unwind) => self.unwind_to(checkpoint, unwind),
        }
    }

    /// Runs `body`. If it raises an error, the stack is as before, plus the error's value.
    pub fn protect<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<Result<T, Status>> {
        let checkpoint =
            Checkpoint { depth: self.depth(), level: self.offset_of(self.top.get()), handler: 0 };
        match body() {
            Ok(value) => Ok(Ok(value)),
            Err(unwind) => self.unwind_to(checkpoint, unwind).map(Err),
        }
    }

    /// As [`call_then`](Self::call_then), but protected as [`pcall`](Self::pcall) is. `then` finds
    /// the outcome in [`call_status`](Self::call_status).
    #[inline]
    pub fn pcall_then(
        &self,
        arguments: usize,
        wanted: Wanted,
        handler: Option<usize>,
        then: impl Continuation,
    ) -> Result<usize> {
        self.protect_frame(arguments, handler, then)?;
        self.continue_with(then);
        self.start_call(arguments, wanted, 0)?;
        Err(Unwind::Transfer)
    }

    /// Makes the current native's frame catch the errors of the call that follows, and go on in `then`.
    #[inline(always)]
    pub(in crate::core) fn protect_frame(
        &self,
        arguments: usize,
        handler: Option<usize>,
        then: impl Continuation,
    ) -> Result<()> {
        let (checkpoint, frame) = (self.checkpoint(arguments, handler), self.frame());
        frame.native_extra().catch_level.set(checkpoint.level as u32);
        frame.native_extra().message_handler.set(checkpoint.handler as u32);
        frame.status.set(Status::Ok);
        frame.set(Flags::PROTECTED);
        if self.protections.replace(self.protections.get() + 1) >= MAX_PROTECTED_NESTING {
            self.continue_with(then);
            return Err(self.runtime_error("C stack overflow"));
        }
        Ok(())
    }

    /// Ends the protection of `frame`, if it has any. Nothing else may clear that flag.
    #[inline(always)]
    pub(in crate::core) fn unprotect(&self, frame: &Frame) {
        if frame.has(Flags::PROTECTED) {
            frame.clear(Flags::PROTECTED);
            self.protections.set(self.protections.get() - 1);
        }
    }

    #[inline]
    pub fn call_status(&self) -> Status {
        self.frame().status.get()
    }

    /// Lets the message handler see an error, and then drops the frames that it passed through.
    fn handle(&self, checkpoint: Checkpoint, unwind: Unwind) -> Result<(Status, Value)> {
        let stop = Stop::Frame(checkpoint.depth);
        let (mut status, mut error) = self.stop_error(unwind, stop)?;
        // An error in the handler goes to the handler again.
        let mut attempts = 0;
        while status == Status::Error && checkpoint.handler != 0 {
            attempts += 1;
            // The handler runs as if it were nested in the call that failed, which may be at the limit.
            let loops = &self.global().loops;
            let outer = loops.replace(loops.get() + u32::from(loops.get() == MAX_NATIVE_NESTING));
            let result = match self.ensure_room(2) {
                Ok(()) if attempts > MAX_NATIVE_NESTING => Err(Unwind::Handler),
                Ok(()) if attempts == MAX_NATIVE_NESTING => {
                    Err(self.runtime_error("C stack overflow"))
                }
                Ok(()) => self.call_one(self.place_at(checkpoint.handler).get(), &[error]),
                Err(unwind) => Err(unwind),
            };
            loops.set(outer);
            match result {
                Ok(handled) => {
                    error = handled;
                    break;
                }
                Err(unwind) => (status, error) = self.stop_error(unwind, stop)?,
            }
        }
        self.pop_frames(checkpoint.depth, Ending::Error);
        Ok((status, error))
    }

    fn unwind_to(&self, checkpoint: Checkpoint, unwind: Unwind) -> Result<Status> {
        let (status, error) = self.handle(checkpoint, unwind)?;
        self.close_after(checkpoint, status, error)
    }

    /// Closes the variables above the checkpoint, each protected, and leaves the last error there.
    pub(super) fn close_after(
        &self,
        checkpoint: Checkpoint,
        mut status: Status,
        mut error: Value,
    ) -> Result<Status> {
        while self.prepare_close_after_error(checkpoint.level, error) {
            if let Err(unwind) = self.call_pushed(2, Wanted::NONE) {
                (status, error) = self.handle(checkpoint, unwind)?;
            }
        }
        self.leave_error(checkpoint.level, error);
        Ok(status)
    }

    /// Pushes `error` just above the next variable to close, and then the call that closes it.
    fn prepare_close_after_error(&self, level: usize, error: Value) -> bool {
        self.close_upvalues(self.place_at(level));
        let Some(variable) = self.take_to_close(level) else { return false };
        self.top.set(variable + 1);
        self.push(error);
        self.push_close_call(variable.get(), error);
        true
    }

    fn leave_error(&self, level: usize, error: Value) {
        self.top.set(self.place_at(level));
        self.push(error);
        if self.stack_size() > MAX_STACK_SLOTS || self.heap().is_over_limit() {
            self.shrink();
        }
    }

    /// Gives an error to the innermost protected frame beyond depth `floor`. Returns what the
    /// interpreter does next, or `None` if there is no such frame.
    pub(in crate::core) fn catch(&self, floor: Option<usize>, unwind: Unwind) -> Option<Unwind> {
        let depth = self.frames().iter().rposition(|frame| frame.has(Flags::PROTECTED));
        let depth = depth.filter(|&depth| floor.is_none_or(|floor| depth > floor))?;
        let frame = &self.frames()[depth];
        let checkpoint = Checkpoint {
            depth,
            level: frame.native_extra().catch_level.get() as usize,
            handler: frame.native_extra().message_handler.get() as usize,
        };
        Some(match self.handle(checkpoint, unwind) {
            Ok((status, error)) => {
                self.frame().status.set(status);
                self.recover(error)
            }
            Err(unwind) => unwind,
        })
    }

    /// Goes on unwinding to the innermost frame, which has caught `error`. Each `__close` is a call
    /// that may yield, after which the interpreter comes back here.
    pub(in crate::core) fn recover(&self, error: Value) -> Unwind {
        let level = self.frame().native_extra().catch_level.get() as usize;
        if self.prepare_close_after_error(level, error) {
            self.frame().pc.set(interpreter::recover_word());
            return self.start_call(2, Wanted::NONE, 0).err().unwrap_or(Unwind::Transfer);
        }
        self.leave_error(level, error);
        self.frame().pc.set(interpreter::continue_word());
        Unwind::Transfer
    }
}
