//! The `coroutine` library.

use crate::core::{
    CoroutineStatus, Gc, Lua, Native, Result, Resumed, SharedFields, Status, Table, Unwind, Value,
    quoting,
};

static FUNCTIONS: [Native; 8] = [
    Native::new("coroutine.close", close),
    Native::new("coroutine.create", |lua| lua.give(create(lua)?)),
    Native::new("coroutine.isyieldable", is_yieldable),
    Native::new("coroutine.resume", resume),
    Native::new("coroutine.running", running).pure(),
    Native::new("coroutine.status", |lua| {
        lua.give(lua.string(status_name(lua, check_coroutine(lua)?))?)
    })
    .pure(),
    Native::new("coroutine.wrap", |lua| {
        lua.give(lua.new_closure(&WRAPPED, &[create(lua)?.into()])?)
    }),
    Native::new("coroutine.yield", |lua| lua.yield_then(lua.count(), |lua| Ok(lua.transferred()))),
];

static WRAPPED: Native = Native::new("coroutine.wrapped", call_wrapped);

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    static FIELDS: SharedFields = SharedFields::new();
    lua.declare(&WRAPPED);
    lua.shared_table(&FIELDS, || lua.new_library(&FUNCTIONS, 0))
}

#[inline(always)]
fn check_coroutine(lua: &Lua) -> Result<Gc<Lua>> {
    lua.check_with(1, "thread", Value::as_coroutine)
}

fn create(lua: &Lua) -> Result<Gc<Lua>> {
    lua.new_coroutine(Some(lua.check_function(1)?))
}

fn resume(lua: &Lua) -> Result<usize> {
    let coroutine = check_coroutine(lua)?;
    if let Some(obstacle) = lua.resume_error(&coroutine, 0) {
        return lua.refuse_resume(obstacle);
    }
    lua.resume_then(&coroutine, lua.count() - 1, |lua| {
        let has_failed = matches!(check_coroutine(lua)?.resumed(), Resumed::Failed(_));
        lua.set_arg(1, !has_failed);
        Ok(lua.count())
    })
}

#[inline(always)]
fn wrapped(lua: &Lua) -> Result<Gc<Lua>> {
    lua.closure_value(0)
        .as_coroutine()
        .ok_or_else(|| lua.error("the wrapped coroutine was replaced"))
}

fn call_wrapped(lua: &Lua) -> Result<usize> {
    let coroutine = wrapped(lua)?;
    if let Some(obstacle) = lua.resume_error(&coroutine, 0) {
        return lua.refuse_resume(obstacle);
    }
    lua.resume_then(&coroutine, lua.count(), |lua| {
        let coroutine = wrapped(lua)?;
        if coroutine.failure() == Status::Ok {
            Ok(lua.count())
        } else {
            Err(propagate(lua, &coroutine)?)
        }
    })
}

/// Closes a wrapped coroutine that has failed, and raises its error in the caller.
#[cold]
fn propagate(lua: &Lua, coroutine: &Lua) -> Result<Unwind> {
    let status = coroutine.close()?;
    let error = coroutine.pop();
    Ok(match error.as_string() {
        Some(message) if status != Status::Memory => {
            lua.rethrow(lua.string(quoting(&[&lua.location(1), message.bytes()]))?.into())
        }
        _ => lua.rethrow(error),
    })
}

fn status_name(lua: &Lua, coroutine: Gc<Lua>) -> &'static str {
    match coroutine.status() {
        _ if coroutine == lua.as_gc() => "running",
        CoroutineStatus::Suspended => "suspended",
        CoroutineStatus::Running | CoroutineStatus::Normal => "normal",
        CoroutineStatus::Dead => "dead",
    }
}

fn is_yieldable(lua: &Lua) -> Result<usize> {
    let coroutine = if lua.count() == 0 { lua.as_gc() } else { check_coroutine(lua)? };
    lua.give(coroutine.is_yieldable())
}

fn running(lua: &Lua) -> Result<usize> {
    lua.push(lua.as_gc());
    lua.push(lua.is_main());
    Ok(2)
}

fn close(lua: &Lua) -> Result<usize> {
    let coroutine = check_coroutine(lua)?;
    if let status @ ("running" | "normal") = status_name(lua, coroutine) {
        return Err(lua.error(format!("cannot close a {status} coroutine")));
    }
    if coroutine.close()? == Status::Ok {
        return lua.give(true);
    }
    lua.push(false);
    lua.push(coroutine.pop());
    Ok(2)
}
