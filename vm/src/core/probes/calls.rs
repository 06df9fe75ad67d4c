//! Calls, and switches between coroutines.

use std::ptr::NonNull;

use vmtrace_provider::{self as provider, Chain, Function, Interest, Switch, enabled};

use super::functions::{code_function, function_of, with_frame};
use super::{Ending, sampling, watch};
use crate::core::interpreter::Code;
use crate::core::object::{Gc, Value};
use crate::core::state::{CoroutineStatus, Flags, Lua, Status};

impl From<Ending> for provider::Ending {
    #[inline(always)]
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Returned => Self::Return,
            Ending::Error => Self::Error,
            Ending::Closed => Self::Closed,
        }
    }
}

/// The innermost frame has just been pushed, for traced code or a native that has not passed. The
/// stack and the frames may move.
#[inline(never)]
pub fn enter(lua: &Lua) {
    let trace = &lua.global().trace;
    if trace.sampling.is_on() && lua.frame().code().is_some() {
        lua.frame().number_call(0);
    }
    if trace.watch.is_on() && watch::enter(lua) {
        lua.frame().set(Flags::TRACED);
        trace.settled_frame.take();
        return;
    }
    let frame = lua.frame();
    let report = |function: &Function| {
        if trace.sampling.is_on() && function.is_sampled() {
            sampling::enter_sample(lua, function);
            return true;
        }
        trace.reporter().enter(lua.id, lua.depth() as u32, function)
    };
    if with_frame(frame, report) == Some(true) {
        frame.set(Flags::TRACED);
        trace.settled_frame.take();
    }
}

/// The innermost frame, which has [`Flags::TRACED`], is about to be popped. The stack and the frames
/// may move, unless the call ends as [`Ending::Closed`].
#[inline(never)]
pub fn leave(lua: &Lua, ending: Ending) {
    lua.global().trace.reporter().leave(lua.id, lua.depth() as u32, ending.into());
    watch::leave(lua, lua.depth(), ending);
}

/// The innermost frame, which has [`Flags::TRACED`], is about to be taken over by `callee`.
#[inline(always)]
pub fn tail_call(lua: &Lua, callee: &Code) {
    if lua.global().trace.settled_frame.get() != Some(NonNull::from(lua.frame())) {
        report_tail_call(lua, callee);
    }
}

#[inline(never)]
fn report_tail_call(lua: &Lua, callee: &Code) {
    let (trace, depth) = (&lua.global().trace, lua.depth() as u32);
    match trace.reporter().tail_call_to(lua.id, depth, code_function(callee)) {
        Chain::Ended if lua.trace.is_empty() => lua.frame().clear(Flags::TRACED),
        Chain::Ended | Chain::Open => {}
        Chain::Settled => trace.settled_frame.set(Some(lua.frame().into())),
    }
}

/// The coroutine has died, and keeps its frames for a traceback. Their calls end now.
pub fn abandon(lua: &Lua, ending: Ending) {
    let mut process = lua.global().trace.provider();
    if process.tracks_coroutines() {
        process.leave(lua.id, 0, ending.into());
        drop(process);
        watch::leave(lua, 0, ending);
        lua.frames().iter().for_each(|frame| frame.clear(Flags::TRACED));
    }
}

/// `parent`, which is traced or has a hook, has made a coroutine.
pub fn coroutine_created(parent: &Lua, coroutine: &Lua) {
    if enabled(Interest::COROUTINES) {
        let trace = &parent.global().trace;
        if coroutine.count() == 0 {
            // C makes a coroutine empty. It is reported when it first runs, and has a body.
            trace.unreported_coroutines.borrow_mut().insert(coroutine.id, parent.id);
        } else {
            trace.provider().coroutine_create(
                coroutine.id,
                parent.id,
                &function_of(coroutine.peek()),
            );
        }
    }
}

/// Reports the creation of a coroutine that was made empty, unless that has been done.
#[inline]
fn report_late_creation(coroutine: &Lua, body: &Function) {
    let trace = &coroutine.global().trace;
    if let Some(parent) = trace.unreported_coroutines.borrow_mut().remove(&coroutine.id) {
        trace.provider().coroutine_create(coroutine.id, parent, body);
    }
}

/// These coroutines are garbage, and their calls end here.
#[inline]
pub fn coroutines_freed(coroutines: impl Iterator<Item = Gc<Lua>>) {
    // The generation is 0 until the first tracer comes.
    if provider::generation() != 0 {
        coroutines.for_each(|coroutine| forget_coroutine(&coroutine));
    }
}

#[inline(never)]
fn forget_coroutine(coroutine: &Lua) {
    coroutine.pop_frames(0, Ending::Closed);
    coroutine.trace.clear();
    if coroutine.global().trace.unreported_coroutines.borrow().contains_key(&coroutine.id) {
        report_late_creation(coroutine, &function_of(Value::NIL));
    }
    let mut process = coroutine.global().trace.provider();
    if process.tracks_coroutines() {
        process.coroutine_drop(coroutine.id);
    }
}

/// Control has passed between two coroutines; the status of `from` tells why. The plain handlers
/// do not call this.
#[inline]
pub fn switched(from: &Lua, to: &Lua) {
    if enabled(Interest::COROUTINES) && from.id != to.id {
        report_switch(from, to);
    }
}

#[inline(never)]
fn report_switch(from: &Lua, to: &Lua) {
    let (why, resumed) = match from.raw_status() {
        CoroutineStatus::Normal | CoroutineStatus::Running => (Switch::Resume, to),
        CoroutineStatus::Suspended => (Switch::Yield, from),
        CoroutineStatus::Dead if from.failure() == Status::Ok => (Switch::Finished, from),
        CoroutineStatus::Dead => (Switch::Error, from),
    };
    let report = |body: Option<&Function>| {
        body.inspect(|body| report_late_creation(resumed, body));
        from.global().trace.reporter().coroutine_switch(from.id, to.id, why, body);
    };
    match resumed.frames().get(1) {
        Some(frame) => _ = with_frame(frame, |body| report(Some(body))),
        // The body has no frame yet, and lies below its arguments.
        None if why == Switch::Resume => {
            report(Some(&function_of(to.arg(to.count() - to.transferred()))));
        }
        None => report(None),
    }
    match why {
        Switch::Resume => watch::resumed(to),
        Switch::Yield => watch::yielded(from),
        _ => {}
    }
    sampling::after_switch(to);
}

/// Control passes between coroutines with no resume, as C code calls a function on another.
pub fn called_on(from: &Lua, to: &Lua) {
    if enabled(Interest::COROUTINES) {
        to.frames().get(1).map(|frame| with_frame(frame, |body| report_late_creation(to, body)));
        from.global().trace.reporter().coroutine_call(from.id, to.id);
        sampling::after_switch(to);
    }
}

/// Control passes to a coroutine that is being closed, or back from it.
#[inline]
pub fn closing(from: &Lua, to: &Lua) {
    if enabled(Interest::COROUTINES) {
        let why =
            if from.raw_status() == CoroutineStatus::Dead { Switch::Closed } else { Switch::Close };
        from.global().trace.reporter().coroutine_switch(from.id, to.id, why, None);
        sampling::after_switch(to);
    }
}
