//! `collectgarbage`.

use crate::core::{Lua, Mode, Pause, Result, Tuning, Value};

type Action = fn(&Lua) -> Result<Value>;

const ACTIONS: [(&str, Action); 10] = [
    ("collect", |lua| lua.collect(Pause::Full).map(|()| 0.into())),
    ("count", |lua| Ok((lua.heap().size() as f64 / 1024.0).into())),
    ("step", |lua| Ok(lua.collect_step(lua.integer_or(2, 0)?.max(0) as usize)?.into())),
    ("stop", |lua| set_stopped(lua, true)),
    ("restart", |lua| set_stopped(lua, false)),
    ("isrunning", |lua| Ok((!lua.heap().is_stopped()).into())),
    ("setpause", |lua| replace(lua, |tuning| &mut tuning.pause)),
    ("setstepmul", |lua| replace(lua, |tuning| &mut tuning.step_multiplier)),
    ("incremental", |lua| switch(lua, Mode::Incremental)),
    ("generational", |lua| switch(lua, Mode::Generational)),
];

pub fn collectgarbage(lua: &Lua) -> Result<usize> {
    let action = lua.check_option(1, Some("collect"), &ACTIONS)?;
    lua.give(if lua.can_collect() { action(lua)? } else { Value::NIL })
}

fn set_stopped(lua: &Lua, is_stopped: bool) -> Result<Value> {
    lua.heap().set_stopped(is_stopped);
    Ok(0.into())
}

fn parameter(lua: &Lua, position: usize) -> Result<u32> {
    Ok(lua.integer_or(position, 0)?.clamp(0, i32::MAX.into()) as u32)
}

fn replace(lua: &Lua, field: fn(&mut Tuning) -> &mut u32) -> Result<Value> {
    let mut tuning = lua.heap().tuning();
    let previous = std::mem::replace(field(&mut tuning), parameter(lua, 2)?);
    lua.heap().set_tuning(tuning);
    Ok(i64::from(previous).into())
}

fn switch(lua: &Lua, mode: Mode) -> Result<Value> {
    let parameters = [parameter(lua, 2)?, parameter(lua, 3)?, parameter(lua, 4)?];
    let name = match lua.set_collector_mode(mode, parameters)? {
        Mode::Incremental => "incremental",
        Mode::Generational => "generational",
    };
    Ok(lua.string(name)?.into())
}
