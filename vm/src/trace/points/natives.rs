//! The natives that an expression may call, and what each costs. Any other is refused.
//!
//! A native cannot be stopped once it runs, so its work is worked out from its arguments first. What
//! it calls back is judged as it runs, and a buffer asks the [`guard`] before it grows.

use super::guard;
use crate::library;
use crate::object::{Native, Value};
use crate::state::{Event, Lua, Result, Unwind};

/// The slots or pattern items that are gone through for the price of a step.
const ITEMS_PER_STEP: usize = 8;

pub fn call(lua: &Lua, native: &'static Native) -> Result<usize> {
    if native.foreign.is_some() {
        return Err(guard::refuse("an expression cannot call a C function"));
    }
    judge(lua, native.name)?;
    let count = (native.function)(lua)?;
    if matches!(native.name, "table.pack" | "string.gmatch") {
        guard::adopt(lua.peek());
    }
    Ok(count)
}

fn judge(lua: &Lua, name: &str) -> Result<()> {
    let refuse = || Err(guard::refuse(format!("an expression cannot call '{name}'")));
    let (first, arguments) = (lua.arg(1), || lua.slots().iter().map(|slot| slot.get()));
    guard::spend(lua.count() / ITEMS_PER_STEP)?;
    match name {
        "assert" | "error" | "rawequal" | "rawget" | "tonumber" => {
            guard::spend_on_text(arguments())
        }
        "coroutine.running" | "coroutine.status" | "file:__tostring" | "getmetatable"
        | "io.type" | "ipairs" | "ipairs.next" | "os.clock" | "os.difftime" | "pairs" | "pcall"
        | "process.self" | "rawlen" | "select" | "string.len" | "table.pack" | "tostring"
        | "type" => Ok(()),
        // With a table, it rewrites the fields.
        "os.time" if first.is_nil() => Ok(()),
        "next" => spend_on_next(first, lua.arg(2)),

        "rawset" => guard::require_storable(lua, first, lua.arg(2), lua.arg(3)),
        "setmetatable" => {
            guard::require_own(first, "a table")?;
            if is_being_sorted(lua, first) {
                return Err(needs_plain_table("table.sort"));
            }
            match lua.arg(2).as_table().map(|table| lua.global().event_of(table, Event::Gc)) {
                Some(finalizer) if !finalizer.is_nil() => {
                    Err(guard::refuse("an expression cannot make a table that has '__gc'"))
                }
                _ => Ok(()),
            }
        }
        "table.insert" | "table.remove" | "table.sort" => {
            guard::require_own(first, "a table")?;
            let is_append = name == "table.insert" && lua.count() == 2;
            match lua.metatable(first) {
                Some(_) => Err(needs_plain_table(name)),
                None if is_append => Ok(()),
                None => spend_on_list(lua, name, Value::NIL, Value::NIL, 0),
            }
        }
        "table.concat" => {
            spend_on_list(lua, name, lua.arg(3), lua.arg(4), guard::text_length([lua.arg(2)]))
        }
        "table.unpack" => spend_on_list(lua, name, lua.arg(2), lua.arg(3), 0),

        "math.random" | "math.randomseed" | "string.dump" => refuse(),
        "string.gmatch iterator" => guard::require_own(lua.frame().function(), "an iterator"),
        // It decodes one character.
        "utf8.codes iterator" => Ok(()),
        "string.byte" => guard::spend(library::string::slice_length(lua, false) / ITEMS_PER_STEP),
        "string.sub" => guard::reserve(library::string::slice_length(lua, true)),
        "string.rep" => {
            let parts = [lua.coerce_to_string(first)?, lua.coerce_to_string(lua.arg(3))?];
            let count = lua.arg(2).to_integer().map_or(0, |count| count.max(0) as usize);
            guard::reserve(guard::text_length(parts.map(Value::from)).saturating_mul(count))
        }
        "string.find" | "string.match" | "string.gmatch" | "string.gsub" => {
            guard::spend_on_text(arguments())?;
            let limit = guard::steps_left() * ITEMS_PER_STEP;
            guard::spend(library::string::search_work(lua, name, limit)?.div_ceil(ITEMS_PER_STEP))
        }
        "string.unpack" | "utf8.codepoint" => {
            guard::spend(guard::text_length(arguments()) / ITEMS_PER_STEP)
        }
        _ => match name.split_once('.') {
            Some(("math" | "string" | "utf8", _)) => guard::spend_on_text(arguments()),
            _ => refuse(),
        },
    }
}

/// A metatable could pass the native's stores on to the program's tables.
fn needs_plain_table(name: &str) -> Unwind {
    guard::refuse(format!("in an expression, '{name}' needs a plain table"))
}

/// Of the natives that store, only `table.sort` calls back between its stores.
fn is_being_sorted(lua: &Lua, table: Value) -> bool {
    // The evaluation's frames are the innermost, and it has paid a step for each.
    lua.frames().iter().rev().take(guard::steps_taken()).any(|frame| {
        frame.native().is_some_and(|native| native.name == "table.sort")
            && frame.base.get().get().raw_equals(table)
    })
}

/// A table that has been emptied has a long way from one entry to the next.
fn spend_on_next(table: Value, key: Value) -> Result<()> {
    let Some(table) = table.as_table() else { return Ok(()) };
    guard::spend_on_text([key])?;
    let Some(position) = table.position_after(key) else { return Ok(()) };
    let array = table.array().get(position..).unwrap_or_default();
    let nodes =
        table.nodes().get(position.saturating_sub(table.array().len())..).unwrap_or_default();
    let vacancies = array.iter().chain(nodes.iter().map(|node| node.slot()));
    let vacancies = vacancies.take_while(|slot| slot.is_nil());
    guard::spend(
        vacancies.take((guard::steps_left() + 1) * ITEMS_PER_STEP).count() / ITEMS_PER_STEP,
    )
}

/// Pays for the items of the first argument from `first` to `last`, either of which may be nil.
fn spend_on_list(lua: &Lua, name: &str, first: Value, last: Value, separator: usize) -> Result<()> {
    let list = lua.arg(1);
    let table = list.as_table();
    let last = match (last.to_integer(), table) {
        (Some(last), _) => last,
        (None, Some(table)) if lua.metamethod(list, Event::Length).is_nil() => table.length(),
        _ => {
            let reason = format!("in an expression, '{name}' needs a plain table or a last index");
            return Err(guard::refuse(reason));
        }
    };
    let first = first.to_integer().unwrap_or(1);
    let count = if first <= last { (last.abs_diff(first) as usize).saturating_add(1) } else { 0 };
    guard::spend(count)?;
    let items = (first..=last).filter_map(|index| Some(table?.get_integer(index)));
    match name {
        "table.concat" => guard::reserve(
            guard::text_length(items).saturating_add(separator.saturating_mul(count)),
        ),
        "table.sort" => guard::spend_on_text(items),
        _ => Ok(()),
    }
}
