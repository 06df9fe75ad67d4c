//! The `debug` library: the arguments and results around [`crate::core::debug`].

mod hooks;
mod info;

pub use hooks::call_hook;

use super::stdio::File;
use super::system::c_text;
use crate::core::{
    Gc, Lua, Native, Result, SharedFields, Status, Table, Unwind, Value, Wanted, debug,
};

static FUNCTIONS: [Native; 17] = [
    Native::new("debug.debug", prompt),
    Native::new("debug.gethook", hooks::get_hook),
    Native::new("debug.getinfo", info::get_info),
    Native::new("debug.getlocal", get_local),
    Native::new("debug.getmetatable", |lua| lua.give(lua.metatable(lua.check_any(1)?))),
    Native::new("debug.getregistry", |lua| lua.give(lua.global().registry())),
    Native::new("debug.getupvalue", get_upvalue),
    Native::new("debug.getuservalue", get_user_value),
    // Lua 5.4 keeps this function, which only reports the fixed limit.
    Native::new("debug.setcstacklimit", |lua| {
        check_int(lua, 1).and_then(|_| lua.give(crate::front::limits::MAX_NESTING as i64))
    }),
    Native::new("debug.sethook", hooks::set_hook),
    Native::new("debug.setlocal", set_local),
    Native::new("debug.setmetatable", set_metatable),
    Native::new("debug.setupvalue", set_upvalue),
    Native::new("debug.setuservalue", set_user_value),
    Native::new("debug.traceback", traceback),
    Native::new("debug.upvalueid", upvalue_id),
    Native::new("debug.upvaluejoin", join_upvalue),
];

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    static FIELDS: SharedFields = SharedFields::new();
    lua.shared_table(&FIELDS, || lua.new_library(&FUNCTIONS, 0))
}

/// The coroutine that a function is asked about, and the position of its other arguments.
fn subject(lua: &Lua) -> (Gc<Lua>, usize) {
    lua.arg(1).as_coroutine().map_or((lua.as_gc(), 1), |coroutine| (coroutine, 2))
}

/// An argument that PUC Lua takes as a C `int`.
fn check_int(lua: &Lua, position: usize) -> Result<i64> {
    Ok((lua.check_integer(position)? as i32).into())
}

fn check_level(lua: &Lua, coroutine: &Lua, position: usize) -> Result<usize> {
    let level =
        usize::try_from(check_int(lua, position)?).ok().filter(|&level| level < coroutine.depth());
    level.ok_or_else(|| lua.argument_error(position, "level out of range"))
}

fn give_name(lua: &Lua, name: Option<&[u8]>) -> Result<usize> {
    lua.give(name.map(|name| lua.string(name)).transpose()?)
}

fn give_variable(lua: &Lua, name: &[u8], value: Value) -> Result<usize> {
    lua.push(lua.string(name)?);
    lua.push(value);
    Ok(2)
}

fn get_local(lua: &Lua) -> Result<usize> {
    let (coroutine, first) = subject(lua);
    let number = check_int(lua, first + 1)?;
    if lua.arg(first).is_function() {
        return give_name(lua, debug::parameter_name(lua.arg(first), number));
    }
    match coroutine.local(check_level(lua, &coroutine, first)?, number) {
        Some((name, value)) => give_variable(lua, name, value),
        None => lua.give(Value::NIL),
    }
}

fn set_local(lua: &Lua) -> Result<usize> {
    let (coroutine, first) = subject(lua);
    let (number, level) = (check_int(lua, first + 1)?, check_level(lua, &coroutine, first)?);
    let value = lua.check_any(first + 2)?;
    if coroutine.is_busy_native(level) {
        return lua.give(Value::NIL);
    }
    give_name(lua, coroutine.set_local(level, number, value))
}

fn set_metatable(lua: &Lua) -> Result<usize> {
    let metatable = lua.try_arg(2).filter(|value| value.is_nil() || value.as_table().is_some());
    let metatable = metatable.ok_or_else(|| lua.type_error(2, "nil or table"))?;
    lua.set_metatable(lua.arg(1), metatable.as_table());
    lua.give(lua.arg(1))
}

/// A function at `position`, and the number of an upvalue after it.
fn check_upvalue(lua: &Lua, position: usize) -> Result<(Value, i64)> {
    let number = check_int(lua, position + 1)?;
    Ok((lua.check_function(position)?, number))
}

fn get_upvalue(lua: &Lua) -> Result<usize> {
    let (function, number) = check_upvalue(lua, 1)?;
    debug::upvalue(function, number).map_or(Ok(0), |(name, value)| give_variable(lua, name, value))
}

fn set_upvalue(lua: &Lua) -> Result<usize> {
    let value = lua.check_any(3)?;
    let (function, number) = check_upvalue(lua, 1)?;
    lua.set_upvalue(function, number, value).map_or(Ok(0), |name| give_name(lua, Some(name)))
}

fn upvalue_id(lua: &Lua) -> Result<usize> {
    let (function, number) = check_upvalue(lua, 1)?;
    lua.give(debug::upvalue_id(function, number).map(Value::light_userdata))
}

fn join_upvalue(lua: &Lua) -> Result<usize> {
    let check_existing = |position: usize| {
        let (function, number) = check_upvalue(lua, position)?;
        lua.check(
            debug::upvalue_id(function, number).is_some(),
            position + 1,
            "invalid upvalue index",
        )?;
        Ok::<_, Unwind>((function, number))
    };
    let ((target, target_number), (source, source_number)) =
        (check_existing(1)?, check_existing(3)?);
    let culprit = if target.as_closure().is_none() { 1 } else { 3 };
    let is_joined = lua.join_upvalue(target, target_number, source, source_number).is_some();
    lua.check(is_joined, culprit, "Lua function expected").map(|()| 0)
}

/// The index of the user value whose number is at `position`. It may be out of range.
fn user_value_index(lua: &Lua, position: usize) -> Result<usize> {
    Ok((lua.optional(position, check_int)?.unwrap_or(1) - 1) as usize)
}

fn get_user_value(lua: &Lua) -> Result<usize> {
    let index = user_value_index(lua, 2)?;
    match lua.arg(1).as_userdata().and_then(|userdata| Some(userdata.values().get(index)?.get())) {
        Some(value) => {
            lua.push(value);
            lua.push(true);
            Ok(2)
        }
        None => lua.give(Value::NIL),
    }
}

fn set_user_value(lua: &Lua) -> Result<usize> {
    let index = user_value_index(lua, 3)?;
    let (userdata, value) = (lua.check_with(1, "userdata", Value::as_userdata)?, lua.check_any(2)?);
    if index >= userdata.values().len() {
        return lua.give(Value::NIL);
    }
    userdata.set_value(lua.heap(), index, value);
    lua.give(userdata)
}

fn traceback(lua: &Lua) -> Result<usize> {
    let (coroutine, first) = subject(lua);
    let message = lua.coerce_to_string(lua.arg(first))?;
    if message.is_none() && !lua.arg(first).is_nil() {
        return lua.give(lua.arg(first));
    }
    let level = lua.optional(first + 1, check_int)?.unwrap_or((coroutine == lua.as_gc()).into());
    let level = usize::try_from(level).unwrap_or(usize::MAX);
    match message {
        Some(message) => lua.give(coroutine.with_traceback(c_text(message).to_bytes(), level)?),
        None => lua.give(lua.string(coroutine.traceback(level))?),
    }
}

/// `debug.debug`: runs lines from standard input until one says `cont`.
fn prompt(lua: &Lua) -> Result<usize> {
    loop {
        let line = lua.blocking(|| {
            File::errors().show(b"lua_debug> ");
            File::input().lock().read_line()
        })?;
        if line.is_empty() || line == b"cont\n" {
            return Ok(0);
        }
        lua.set_count(0);
        let problem = match lua.load(&line, b"=(debug command)", b"bt")? {
            Ok(function) => {
                lua.push(function);
                if lua.pcall(0, Wanted::NONE, None)? == Status::Ok {
                    continue;
                }
                lua.display(lua.peek())?.bytes().to_vec()
            }
            Err(message) => message,
        };
        lua.blocking(|| File::errors().show(&[&problem[..], b"\n"].concat()));
    }
}
