//! What a call of a table function may change and is about to cost, for the [`sandbox`].

use super::SORT;
use crate::core::{Event, Lua, Result, Unwind, Value, sandbox};

pub fn concat(lua: &Lua) -> Result<()> {
    let items = spend_on_list(lua, "table.concat", lua.arg(3), lua.arg(4))?;
    let separators = sandbox::text_length([lua.arg(2)]).saturating_mul(items.len());
    sandbox::reserve(sandbox::text_length(items).saturating_add(separators))
}

pub fn unpack(lua: &Lua) -> Result<()> {
    spend_on_list(lua, "table.unpack", lua.arg(2), lua.arg(3)).map(drop)
}

pub fn insert(lua: &Lua) -> Result<()> {
    require_editable(lua, "table.insert")?;
    let is_append = lua.count() == 2;
    if is_append {
        Ok(())
    } else {
        spend_on_list(lua, "table.insert", Value::NIL, Value::NIL).map(drop)
    }
}

pub fn remove(lua: &Lua) -> Result<()> {
    require_editable(lua, "table.remove")?;
    spend_on_list(lua, "table.remove", Value::NIL, Value::NIL).map(drop)
}

pub fn sort(lua: &Lua) -> Result<()> {
    require_editable(lua, SORT.name)?;
    sandbox::spend_on_ordering(spend_on_list(lua, SORT.name, Value::NIL, Value::NIL)?)
}

/// Of the natives that store, only `table.sort` calls back between its stores, where its table
/// could be given a metatable.
pub fn require_not_being_sorted(lua: &Lua, table: Value) -> Result<()> {
    // The evaluation's calls are the innermost, and it has paid a step for each.
    let mut lists = lua.first_arguments_of(&SORT, sandbox::steps_taken());
    if lists.any(|list| list.raw_equals(table)) {
        Err(needs_plain_table(SORT.name))
    } else {
        Ok(())
    }
}

fn require_editable(lua: &Lua, name: &str) -> Result<()> {
    sandbox::require_own(lua.arg(1), "a table")?;
    lua.metatable(lua.arg(1)).map_or(Ok(()), |_| Err(needs_plain_table(name)))
}

/// A metatable could pass the native's stores on to the program's tables.
fn needs_plain_table(name: &str) -> Unwind {
    sandbox::refuse(format!("in an expression, '{name}' needs a plain table"))
}

/// Pays for the items of the first argument from `first` to `last`, either of which may be nil.
/// Returns those items, without metamethods.
fn spend_on_list(
    lua: &Lua,
    name: &str,
    first: Value,
    last: Value,
) -> Result<impl ExactSizeIterator<Item = Value> + use<>> {
    let (list, table) = (lua.arg(1), lua.arg(1).as_table());
    let last = match (last.to_integer(), table) {
        (Some(last), _) => last,
        (None, Some(table)) if lua.metamethod(list, Event::Length).is_nil() => table.length(),
        _ => {
            let reason = format!("in an expression, '{name}' needs a plain table or a last index");
            return Err(sandbox::refuse(reason));
        }
    };
    let first = first.to_integer().unwrap_or(1);
    let count = if first <= last { (last.abs_diff(first) as usize).saturating_add(1) } else { 0 };
    sandbox::spend(count)?;
    Ok((0..count)
        .map(move |offset| table.map(|table| table.get_integer(first + offset as i64)).into()))
}
