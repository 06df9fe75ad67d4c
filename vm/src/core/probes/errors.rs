//! Follows errors to where they stop, for a debugger that counts them.
//!
//! Frames stay as they are until an error is caught, so one hook at that point sees both where the
//! error arose and what catches it. Only `coroutine.wrap` passes an error on after its frames are
//! gone, and for that case they are kept here.

use std::cell::{Cell, RefCell};

use super::Stop;
use super::places::{Backtrace, Place, lua_frame};
use crate::core::object::Value;
use crate::core::sandbox;
use crate::core::state::{Flags, Lua};

/// What a process keeps for following errors.
#[derive(Default)]
pub(super) struct ErrorTrace {
    is_on: Cell<bool>,
    /// Whether the outermost frame is the VM's own, which only reports what nothing has caught.
    has_body: Cell<bool>,
    /// Whether the error under way has stopped once already.
    is_rethrown: Cell<bool>,
    /// The errors that wrapped coroutines have died of, until they are thrown again.
    passing: RefCell<Vec<Origin>>,
}

/// Where an error was raised, and the stack there.
struct Origin(Place, Backtrace);

/// What has caught an error.
pub enum Catcher {
    /// A native, and the line that called it.
    Native(Place, Option<Place>),
    /// Something that has no frame.
    Other(&'static str),
}

/// An error that has stopped. None of its frames has been popped.
pub struct StoppedError<'a> {
    pub lua: &'a Lua,
    pub value: Value,
    /// The innermost line of Lua at the time of the raise.
    pub place: Place,
    stop: Stop,
    backtrace: Cell<Option<Backtrace>>,
}

impl StoppedError<'_> {
    pub fn is_caught(&self) -> bool {
        match self.stop {
            Stop::Frame(depth) => {
                let has_body = self.lua.global().trace.errors.has_body.get();
                !(depth == 1 && has_body && self.lua.is_main())
            }
            Stop::Resumer { .. } => true,
            Stop::Nowhere => false,
        }
    }

    pub fn catcher(&self) -> Option<Catcher> {
        let (lua, depth) = match self.stop {
            _ if !self.is_caught() => return None,
            Stop::Frame(depth) => (self.lua, depth),
            _ => self.lua.resumer().map(|resumer| (resumer.borrow(), resumer.depth()))?,
        };
        let frame = &lua.frames()[depth];
        Some(match Place::of(frame) {
            _ if frame.has(Flags::IN_FINALIZER) => Catcher::Other("the collector"),
            Some(native) => Catcher::Native(native, lua_frame(lua, depth).and_then(Place::of)),
            None if lua.is_main() || lua.resumer().is_none() => Catcher::Other("the host"),
            None => Catcher::Other("coroutine.close"),
        })
    }

    pub fn backtrace(&self) -> Backtrace {
        self.backtrace.take().unwrap_or_else(|| Backtrace::of(self.lua, self.lua.depth()))
    }
}

/// The process is about to make the call that is its whole life.
pub fn process_started(lua: &Lua) {
    lua.global().trace.errors.has_body.set(true);
}

/// An error is thrown, for the first time or again.
#[inline]
pub fn throwing(lua: &Lua, is_rethrown: bool) {
    let errors = &lua.global().trace.errors;
    if errors.is_on.get() && !sandbox::is_active() {
        errors.is_rethrown.set(is_rethrown);
    }
}

/// An error has got as far as `stop`, and none of its frames has been popped.
#[inline]
pub fn error_stopped(lua: &Lua, value: Value, stop: Stop) {
    if lua.global().trace.errors.is_on.get() && !sandbox::is_active() {
        follow(lua, value, stop);
    }
}

#[cold]
fn follow(lua: &Lua, value: Value, stop: Stop) {
    let trace = &lua.global().trace;
    let (place, backtrace) = if trace.errors.is_rethrown.take() {
        let Some(Origin(place, backtrace)) = trace.errors.passing.borrow_mut().pop() else {
            return;
        };
        (place, Some(backtrace))
    } else {
        let frame = lua_frame(lua, lua.depth()).unwrap_or(lua.frame());
        let nowhere = || Place { function: super::function_of(Value::NIL), line: 0 };
        (Place::of(frame).unwrap_or_else(nowhere), None)
    };
    let error = StoppedError { lua, value, place, stop, backtrace: backtrace.into() };
    // A wrapped coroutine is the only closure that resumes without C.
    let is_wrapper = |resumer: &Lua| resumer.frame().function().as_native_closure().is_some();
    if matches!(stop, Stop::Resumer { is_native: false })
        && lua.resumer().is_some_and(|resumer| is_wrapper(&resumer))
    {
        let backtrace = error.backtrace();
        trace.errors.passing.borrow_mut().push(Origin(error.place, backtrace));
    } else if let Some(debugger) = trace.debugger.get() {
        super::overhead(|| debugger.error_stopped(&error));
    }
}

impl ErrorTrace {
    pub fn turn(&self, is_on: bool) {
        if self.is_on.replace(is_on) != is_on {
            self.is_rethrown.set(false);
            self.passing.take();
        }
    }
}
