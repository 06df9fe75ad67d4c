//! The `table` library.

pub(super) mod cost;
mod list;
mod sort;

use list::List;

use super::buffer::Buffer;
use crate::core::{Event, Frameless, Gc, Lua, Native, Result, SharedFields, Table, Value};
use crate::front::limits::NATIVE_SLOTS;

static FUNCTIONS: [Native; 6] = [
    Native::new("table.concat", concat).costs(cost::concat),
    Native::new("table.insert", insert).costs(cost::insert).quick_statement(quick_insert),
    Native::new("table.move", r#move),
    Native::new("table.pack", pack).pure().gives_new_object(),
    Native::new("table.remove", remove).costs(cost::remove).quick(quick_remove),
    Native::new("table.unpack", unpack).costs(cost::unpack),
];

static SORT: Native = Native::new("table.sort", sort::sort).costs(cost::sort);

/// What a value that is not a table needs, to be changed as a list.
const EDITING: &[Event] = &[Event::Index, Event::NewIndex, Event::Length];

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    static FIELDS: SharedFields = SharedFields::new();
    lua.shared_table(&FIELDS, || build(lua))
}

fn build(lua: &Lua) -> Result<Gc<Table>> {
    let library = lua.new_library(&FUNCTIONS, 1)?;
    lua.add_natives(library, std::slice::from_ref(&SORT))?;
    Ok(library)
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

fn quick_insert(lua: &Frameless, arguments: &[Value]) -> Option<Value> {
    let [table, item] = arguments else { return None };
    let table = table
        .as_table()
        .filter(|&table| lua.lacks(table, Event::Length) && lua.lacks(table, Event::NewIndex))?;
    let (end, item) = (table.nearby_border()? + 1, *item);
    table.set_item(lua.heap(), end, item).or_else(|| grow_short_list(lua, table, end, item))?;
    Some(Value::NIL)
}

/// Growing takes time in proportion to the table, so only a small one may do it without a frame.
#[inline(never)]
fn grow_short_list(lua: &Frameless, table: Gc<Table>, end: i64, item: Value) -> Option<()> {
    const SHORT: usize = 64;
    let grow = || table.set_integer(lua.heap(), end, item).ok();
    (table.capacity() < SHORT).then(|| lua.heap().growing_frameless(grow))?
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

fn quick_remove(lua: &Frameless, arguments: &[Value]) -> Option<Value> {
    let (table, position) = match arguments {
        [table] => (table, None),
        [table, position] => (table, Some(position.as_integer()?)),
        _ => return None,
    };
    let table = table.as_table().filter(|&table| lua.lacks(table, Event::Length))?;
    let length = table
        .nearby_border()
        .filter(|&length| position.is_none_or(|position| position == length))?;
    // The last item is not nil, so no other metamethod applies.
    table.take_item(length)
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
    if let Some(table) = list.readable_table()
        && let Some(string) = lua.join_items(table, first, last, separator)?
    {
        return lua.give(string);
    }
    let mut buffer = Buffer::new(lua);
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
    lua.give(buffer.finish()?)
}

fn pack(lua: &Lua) -> Result<usize> {
    let table = lua.list_of_args(1)?;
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

    if count > NATIVE_SLOTS && !lua.try_reserve(count)? {
        return Err(lua.error("too many results to unpack"));
    }
    lua.charge(count);
    if list.readable_table().and_then(|table| lua.push_items(table, first, last)).is_none() {
        (first..=last).try_for_each(|index| list.get(index).map(|item| lua.push(item)))?;
    }
    Ok(count)
}
