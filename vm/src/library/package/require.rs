//! `require`. Searchers and loaders are stackless calls, so a process can wait inside a module.

use super::package_field;
use crate::core::{Lua, Native, Result, Str, Value, Wanted, quoting};
use crate::front::limits::MAX_NESTING;
use crate::library::system::c_text;
use crate::library::trace;

pub static REQUIRE: [Native; 1] = [Native::new("require", require)];

// Positions in the native's frame, which keep their values between the steps.
const NAME: usize = 1;
const LOADED: usize = 2;
const SEARCHERS: usize = 3;
/// Where the searchers have looked, as a string.
const TRIED: usize = 4;
const LOADER: usize = 5;
const LOADER_DATA: usize = 6;

fn name(lua: &Lua) -> Result<&[u8]> {
    Ok(lua.check_c_text(NAME)?.to_bytes())
}

/// The modules that the running coroutine, and those that wait for it, are loading.
pub fn loading(lua: &Lua) -> impl Iterator<Item = Str> {
    let running = std::iter::successors(Some(lua.as_gc()), |lua| lua.resumer());
    running
        .flat_map(|lua| lua.first_arguments_of(&REQUIRE[0], usize::MAX))
        .filter_map(Value::as_string)
}

fn require(lua: &Lua) -> Result<usize> {
    let name = name(lua)?;
    lua.set_count(NAME);
    lua.push(lua.loaded()?);
    let module = lua.field(lua.arg(LOADED), name)?;
    if module.is_truthy() {
        return lua.give(module);
    }
    // Modules that require each other would otherwise be compiled again until the stack is full.
    if lua.first_arguments_of(&REQUIRE[0], usize::MAX).count() > MAX_NESTING {
        return Err(lua.error(
            [b"C stack overflow (is module '", name, b"' in a cycle of requires?)"].concat(),
        ));
    }
    lua.push(package_field(lua, "searchers")?);
    lua.push(lua.string("")?);
    ask_searcher(lua, 1)
}

fn ask_searcher(lua: &Lua, index: i64) -> Result<usize> {
    let searchers = lua
        .arg(SEARCHERS)
        .as_table()
        .ok_or_else(|| lua.error("'package.searchers' must be a table"))?;

    let searcher = searchers.get_integer(index);
    if searcher.is_nil() && name(lua)? == trace::NAME.as_bytes() {
        // A host's state has nothing preloaded, so that a module of its own with this name wins.
        lua.declare(&trace::LOADER);
        lua.push(&trace::LOADER);
        lua.push(Value::NIL);
        return after_searcher(lua, index);
    }
    if searcher.is_nil() {
        let tried = c_text(lua.check_string(TRIED)?).to_bytes();
        return Err(lua.error(quoting(&[b"module '", name(lua)?, b"' not found:", tried])));
    }
    lua.push(searcher);
    lua.push(lua.string(name(lua)?)?);
    lua.call_then(1, Wanted::Exactly(2), move |lua| after_searcher(lua, index))
}

fn after_searcher(lua: &Lua, index: i64) -> Result<usize> {
    if lua.arg(LOADER).is_function() {
        [LOADER, NAME, LOADER_DATA].into_iter().for_each(|position| lua.push(lua.arg(position)));
        return lua.call_then(2, Wanted::ONE, after_loader);
    }
    if let Some(report) = lua.coerce_to_string(lua.arg(LOADER))? {
        let pieces = [lua.check_bytes(TRIED)?, b"\n\t", report.bytes()];
        lua.set_arg(TRIED, lua.heap().join_strings(pieces.into_iter())?);
    }
    lua.set_count(TRIED);
    ask_searcher(lua, index + 1)
}

fn after_loader(lua: &Lua) -> Result<usize> {
    let (name, loaded) = (name(lua)?, lua.arg(LOADED));
    if !lua.peek().is_nil() {
        lua.set_field(loaded, name, lua.peek())?;
    }
    let mut module = lua.field(loaded, name)?;
    if module.is_nil() {
        module = Value::from(true);
        lua.set_field(loaded, name, module)?;
    }
    lua.push(module);
    lua.push(lua.arg(LOADER_DATA));
    Ok(2)
}
