//! What C code needs of coroutines, as it waits on the machine's stack for the Lua code it runs.

use super::{Continuation, CoroutineStatus, Flags, Lua, Result, Wanted};
use crate::core::interpreter;
use crate::front::limits::MAX_NATIVE_NESTING;

impl Lua {
    /// As [`call`](Self::call) if the callee returns without yielding. Otherwise as
    /// [`call_then`](Self::call_then): the native must pass the `Err` on, and `then` takes its
    /// place. The coroutine is the running one, and can yield.
    pub(in crate::core) fn call_or_continue(
        &self,
        arguments: usize,
        wanted: Wanted,
        then: impl Continuation,
    ) -> Result<()> {
        let (global, depth, resumer) = (self.global(), self.depth(), self.resumer.get());
        self.assert_holds(arguments + 1);
        self.continue_with(then);
        if global.loops.get() >= MAX_NATIVE_NESTING {
            self.check_nesting()?;
        }
        self.spend_in_place()?;
        self.begin_call(arguments, wanted, Flags::BOUNDARY)?;
        // A yield then ends the loop below, and leaves its values where they are.
        let was_resumed_natively = self.is_resumed_natively.replace(true);
        let outcome = interpreter::run(self, depth);
        self.is_resumed_natively.set(was_resumed_natively);
        if outcome.is_err() || global.current() == self.as_gc() {
            return outcome;
        }
        // The callee has yielded. That yield is repeated here, to the real resumer.
        self.frames()[depth + 1].clear(Flags::BOUNDARY);
        self.resumer.set(resumer);
        Err(self.switch_back(self.transferred.get(), CoroutineStatus::Suspended))
    }

    /// Runs `body`, during which this coroutine cannot yield.
    #[inline(always)]
    pub fn without_yields<T>(&self, body: impl FnOnce() -> T) -> T {
        self.recursions.set(self.recursions.get() + 1);
        let result = body();
        self.recursions.set(self.recursions.get() - 1);
        result
    }

    /// Runs `resume` while this main coroutine, of a process that is not running, is like any other.
    /// An empty coroutine stands for the host that resumes it.
    pub(in crate::core) fn as_resumable<T>(&self, resume: impl FnOnce() -> Result<T>) -> Result<T> {
        let host = self.new_coroutine(None)?;
        self.global().set_current(&host);
        self.status.set(CoroutineStatus::Suspended);
        let recursions = self.recursions.replace(0);
        let result = resume();
        self.recursions.set(recursions);
        self.global().set_current(self);
        if self.depth() == 0 {
            self.status.set(CoroutineStatus::Running);
        }
        result
    }
}
