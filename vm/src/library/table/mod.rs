//! The `table` library.

mod list;
mod sort;
mod sort_keys;

use list::{List, lacks};

use super::buffer::Buffer;
use crate::limits::NATIVE_SLOTS;
use crate::object::{Gc, Native, Slot, Str, Table, Value};
use crate::state::{Event, Lua, Result};

static FUNCTIONS: [Native; 7] = [
    Native::new("table.concat", concat),
    Native::new("table.insert", insert).quick_statement(quick_insert),
    Native::new("table.move", r#move),
    Native::new("table.pack", pack),
    Native::new("table.remove", remove).quick(quick_remove),
    Native::new("table.sort", sort::sort),
    Native::new("table.unpack", unpack),
];

/// What a value that is not a table needs, to be changed as a list.
const EDITING: &[Event] = &[Event::Index, Event::NewIndex, Event::Length];

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    lua.new_library(&FUNCTIONS, 0)
}

fn insert(lua: &Lua) -> Result<usize> {
    let list = List::check(lua, 1, EDITING)?;
    let end = list.length()?.wrapping_add(1);
    let position = match lua.count() {
        2 => end,
        3 => {
            let position = lua.check_integer(2)?;
            lua.check((position as u64).wrapping_sub(1) < end as u64, 2, "position out of bounds")?;
            if position < end {
                list.copy(position, end.wrapping_sub(position), list, position + 1, false)?;
            }
            position
        }
        _ => return Err(lua.error("wrong number of arguments to 'insert'")),
    };
    list.set(position, lua.peek())?;
    Ok(0)
}

fn quick_insert(lua: &Lua, arguments: &[Slot]) -> Option<Value> {
    let [table, item] = arguments else { return None };
    let table = table
        .get()
        .as_table()
        .filter(|&table| lacks(lua, table, Event::Length) && lacks(lua, table, Event::NewIndex))?;
    let (end, item) = (table.nearby_border()? + 1, item.get());
    match table.array_slot(end) {
        Some(slot) => {
            slot.set(item);
            lua.heap().barrier(table, item);
        }
        None => grow_short_list(lua, table, end, item)?,
    }
    Some(Value::NIL)
}

/// Growing takes time in proportion to the table, so only a small one may do it without a frame.
#[inline(never)]
fn grow_short_list(lua: &Lua, table: Gc<Table>, end: i64, item: Value) -> Option<()> {
    const SHORT: usize = 64;
    (table.array().len() + table.nodes().len() < SHORT)
        .then(|| table.set_integer(lua.heap(), end, item).ok())?
}

fn remove(lua: &Lua) -> Result<usize> {
    let list = List::check(lua, 1, EDITING)?;
    let length = list.length()?;
    let position = lua.integer_or(2, length)?;
    lua.check(
        position == length || (position as u64).wrapping_sub(1) <= length as u64,
        2,
        "position out of bounds",
    )?;
    lua.push(list.get(position)?);
    if position < length {
        list.copy(position + 1, length.wrapping_sub(position), list, position, true)?;
    }
    list.set(position.max(length), Value::NIL)?;
    Ok(1)
}

fn quick_remove(lua: &Lua, arguments: &[Slot]) -> Option<Value> {
    let (table, position) = match arguments {
        [table] => (table, None),
        [table, position] => (table, Some(position.get().as_integer()?)),
        _ => return None,
    };
    let table = table.get().as_table().filter(|&table| lacks(lua, table, Event::Length))?;
    let length = table
        .nearby_border()
        .filter(|&length| position.is_none_or(|position| position == length))?;
    // The last item is not nil, so no other metamethod has a say.
    let slot = table.array_slot(length)?;
    let item = slot.get();
    slot.clear();
    Some(item)
}

fn r#move(lua: &Lua) -> Result<usize> {
    let (first, last, to) = (lua.check_integer(2)?, lua.check_integer(3)?, lua.check_integer(4)?);
    let target_position = if lua.arg(5).is_nil() { 1 } else { 5 };
    let source = List::check(lua, 1, &[Event::Index])?;
    let target = List::check(lua, target_position, &[Event::NewIndex])?;
    if first <= last {
        let count = last.checked_sub(first).and_then(|span| span.checked_add(1));
        let count = count.ok_or_else(|| lua.argument_error(3, "too many elements to move"))?;
        lua.check(to.checked_add(count - 1).is_some(), 4, "destination wrap around")?;
        let overlaps = first < to && to <= last && lua.equals(source.value, target.value)?;
        source.copy(first, count, target, to, !overlaps)?;
    }
    lua.give(target.value)
}

fn concat(lua: &Lua) -> Result<usize> {
    let list = List::check(lua, 1, &[Event::Index, Event::Length])?;
    let length = list.length()?;
    let (separator, first, last) =
        (lua.bytes_or(2, b"")?, lua.integer_or(3, 1)?, lua.integer_or(4, length)?);
    if let Some(slots) = list.slots(first, last)
        && let Some(string) = join(lua, slots, separator)?
    {
        return lua.give(string);
    }
    let mut buffer = Buffer::new();
    for index in first..=last {
        let item = list.get(index)?;
        if !buffer.append_text(item)? {
            return Err(lua.error(format!(
                "invalid value ({}) at index {index} in table for 'concat'",
                item.type_name()
            )));
        }
        if index < last {
            buffer.append(separator)?;
        }
    }
    lua.give(buffer.finish(lua)?)
}

/// Joins items that are all strings, straight into the result.
fn join(lua: &Lua, slots: &[Slot], separator: &[u8]) -> Result<Option<Str>> {
    let string = lua.heap().join_slots(slots, separator)?;
    lua.charge(slots.len() + string.map_or(0, |string| string.len()));
    Ok(string)
}

fn pack(lua: &Lua) -> Result<usize> {
    let table = lua.new_table(lua.count(), 1)?;
    table.copy_into_array(lua.heap(), 0, lua.slots());
    lua.set_raw_field(table, "n", lua.count() as i64)?;
    lua.give(table)
}

fn unpack(lua: &Lua) -> Result<usize> {
    let (list, first) = (List::unchecked(lua, 1), lua.integer_or(2, 1)?);
    let last = lua.optional(3, Lua::check_integer)?.map_or_else(|| list.length(), Ok)?;
    if first > last {
        return Ok(0);
    }
    let count = (last.abs_diff(first) as usize).saturating_add(1);

    if count > NATIVE_SLOTS && !lua.try_reserve(count) {
        return Err(lua.error("too many results to unpack"));
    }
    lua.charge(count);
    match list.slots(first, last) {
        Some(slots) => slots.iter().for_each(|slot| lua.push(slot.get())),
        None => (first..=last).try_for_each(|index| list.get(index).map(|item| lua.push(item)))?,
    }
    Ok(count)
}
