//! Hooks that are Lua functions. The registry keeps each coroutine's in a table with weak keys.

use super::subject;
use crate::core::{Gc, Hook, HookEvent, HookFunction, HookMask, Lua, Result, Table, Value, Wanted};

const LETTERS: [(u8, u8); 3] =
    [(b'c', HookMask::CALL), (b'r', HookMask::RETURN), (b'l', HookMask::LINE)];

fn functions(lua: &Lua) -> Result<Gc<Table>> {
    let table = lua.subtable(lua.global().registry(), Hook::registry_key().bytes())?;
    if table.metatable().is_none() {
        lua.set_raw_field(table, "__mode", lua.string("k")?)?;
        lua.set_metatable(table.into(), Some(table));
    }
    Ok(table)
}

pub fn call_hook(lua: &Lua, event: HookEvent, line: Option<u32>) -> Result<()> {
    let functions = lua.global().registry().get_short(Hook::registry_key()).as_table();
    let function = functions.map_or(Value::NIL, |functions| functions.get(lua.as_gc().into()));
    if !function.is_function() {
        return Ok(());
    }
    lua.push(function);
    lua.push(event.name());
    lua.push(line.map(i64::from));
    lua.call(2, Wanted::NONE)
}

pub fn set_hook(lua: &Lua) -> Result<usize> {
    let (coroutine, first) = subject(lua);
    let mut hook = None;
    if !lua.arg(first).is_nil() {
        let letters = lua.check_bytes(first + 1)?;
        lua.check_function(first)?;
        let count = lua.integer_or(first + 2, 0)? as i32;
        let counting = if count > 0 { HookMask::COUNT } else { 0 };
        let mask = LETTERS
            .iter()
            .filter(|(letter, _)| letters.contains(letter))
            .fold(counting, |mask, (_, bit)| mask | bit);
        hook = Some(Hook { function: HookFunction::Rust(call_hook), mask, count });
    }
    lua.raw_set(functions(lua)?, coroutine.as_gc(), lua.arg(first))?;
    coroutine.set_hook(hook);
    Ok(0)
}

pub fn get_hook(lua: &Lua) -> Result<usize> {
    let (coroutine, _) = subject(lua);
    let Some(hook) = coroutine.hook() else { return lua.give(Value::NIL) };
    lua.push(match hook.function {
        HookFunction::Rust(_) => functions(lua)?.get(coroutine.as_gc().into()),
        _ => lua.string("external hook")?.into(),
    });
    let letters: Vec<u8> =
        LETTERS.iter().filter(|(_, bit)| hook.mask & bit != 0).map(|&(letter, _)| letter).collect();
    lua.push(lua.string(letters)?);
    lua.push(i64::from(hook.count));
    Ok(3)
}
