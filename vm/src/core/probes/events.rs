//! Errors, pauses of the collector, loads and the program's own events.
//!
//! None of this runs Lua code or touches the Lua heap, so a program cannot tell that it is traced.

use std::sync::Arc;

use vmtrace_provider::layout::GcKind;
use vmtrace_provider::{self as provider, Interest, enabled};

use super::files;
use super::functions::{file_name, with_frame};
use crate::core::heap::Pause;
use crate::core::object::Value;
use crate::core::sandbox;
use crate::core::state::Lua;
use crate::front::bytecode::Prototype;

#[inline]
pub fn raised(lua: &Lua, error: Value) {
    if enabled(Interest::ERRORS) && !sandbox::is_active() {
        report_error(lua, error);
    }
}

/// An error in a native, `error` itself included, is placed at the line of Lua that led to it.
#[cold]
fn report_error(lua: &Lua, error: Value) {
    let message = match (error.as_string(), error.as_number()) {
        (Some(text), _) => text.bytes().to_vec(),
        (_, Some(number)) => Lua::number_text(number).to_vec(),
        _ => format!("(a {} value)", error.type_name()).into_bytes(),
    };
    let frame = lua.frames().iter().rfind(|frame| frame.code().is_some()).unwrap_or(lua.frame());
    let line = frame.line().unwrap_or(0);
    let debugger = lua.global().trace.debugger.get().filter(|_| error.as_string().is_none());
    let describe = || debugger.map(|debugger| debugger.describe(lua, error));
    with_frame(frame, |function| {
        provider::error_raise_described(function, line, lua.id, &message, describe)
    });
}

#[inline]
pub fn wants_user_events() -> bool {
    enabled(Interest::USER_EVENTS)
}

#[inline]
pub fn user_event(lua: &Lua, label: &[u8], text: &[u8], number: i64) {
    provider::user_event(label, text, number, lua.id);
}

/// The native in the innermost frame has matched a pattern. That can take any time without spending
/// the budget, so a watched call would otherwise charge the time to a later line.
#[inline(always)]
pub fn matched_pattern(lua: &Lua) {
    if lua.is_traced() {
        super::watch::sample(lua.global());
    }
}

/// Wraps a pause of the collector.
#[inline]
pub fn collecting(lua: &Lua, pause: Pause, collect: impl FnOnce()) {
    let kind = match pause {
        Pause::Step => GcKind::Step,
        Pause::Minor => GcKind::Minor,
        Pause::Full => GcKind::Full,
    };
    let trace = &lua.global().trace;
    if trace.sampling.is_on() {
        super::sampling::checkpoint(lua.global());
    }
    trace.reporter().gc_start(kind, lua.heap().size());
    collect();
    trace.provider().gc_done(kind, lua.heap().size());
    super::watch::sample(lua.global());
}

/// Wraps the compiling of the chunk `code`, and settles what tracers know its functions by.
#[inline]
pub fn loading<E>(
    code: &[u8],
    compile: impl FnOnce() -> Result<Arc<Prototype>, E>,
) -> Result<Arc<Prototype>, E> {
    let started = enabled(Interest::LOADS).then(provider::now);
    let chunk = compile()?;
    let elapsed = started.map(|started| provider::now().saturating_sub(started));
    files::settle(&chunk, code);
    if let Some(elapsed) = elapsed {
        provider::code_load(&file_name(&chunk), code.len(), elapsed);
    }
    Ok(chunk)
}
