//! The basic functions.

mod chunks;
mod collector;

use crate::core::probes::Stop;
use crate::core::{
    Event, Frameless, Gc, IPAIRS_STEP, Lua, NEXT, Native, Result, Status, Table, Type, Unwind,
    Value, Wanted, sandbox,
};
use crate::library::stdio::File;
use crate::library::table;

static FUNCTIONS: [Native; 22] = [
    Native::new("assert", assert).pure_on_text().quick(quick_assert),
    Native::new("collectgarbage", collector::collectgarbage),
    Native::new("dofile", chunks::dofile),
    Native::new("error", |lua| Err(error(lua, lua.arg(1), lua.integer_or(2, 1)?))).pure_on_text(),
    Native::new("getmetatable", |lua| lua.give(metatable(lua.frameless(), lua.check_any(1)?)))
        .pure()
        .quick(|lua, arguments| Some(metatable(lua, *arguments.first()?))),
    Native::new("ipairs", ipairs).pure().quick_loop(|_, _| Some((&IPAIRS_STEP, 0.into()))),
    Native::new("load", chunks::load),
    Native::new("loadfile", chunks::loadfile),
    Native::new("pairs", pairs).pure().quick_loop(|lua, object| {
        lua.lacks(object.as_table()?, Event::Pairs).then_some((&NEXT, Value::NIL))
    }),
    Native::new("pcall", pcall).pure(),
    Native::new("print", print),
    Native::new("rawequal", |lua| lua.give(lua.check_any(1)?.raw_equals(lua.check_any(2)?)))
        .pure_on_text()
        .quick(|_, arguments| Some(arguments.first()?.raw_equals(*arguments.get(1)?).into())),
    Native::new("rawget", |lua| lua.give(lua.check_table(1)?.get(lua.check_any(2)?)))
        .pure_on_text()
        .quick(|_, arguments| Some(arguments.first()?.as_table()?.get(*arguments.get(1)?))),
    Native::new("rawlen", rawlen).pure(),
    Native::new("rawset", rawset).costs(|lua| sandbox::require_storable(lua.arg(1), lua.arg(2))),
    Native::new("select", select).pure().quick(quick_select),
    Native::new("setmetatable", setmetatable).costs(setmetatable_cost).quick(quick_setmetatable),
    Native::new("tonumber", tonumber).pure_on_text().quick(quick_tonumber),
    Native::new("tostring", |lua| lua.give(lua.display(lua.check_any(1)?)?))
        .pure()
        .quick(quick_tostring),
    Native::new("type", |lua| lua.give(lua.frameless().type_name(lua.check_any(1)?.type_of())))
        .pure()
        .quick(|lua, arguments| Some(lua.type_name(arguments.first()?.type_of()).into())),
    Native::new("warn", warn),
    Native::new("xpcall", xpcall),
];

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    let globals =
        lua.globals().as_table().ok_or_else(|| lua.error("the registry has no globals table"))?;
    lua.add_natives(globals, &FUNCTIONS)?;
    lua.add_natives(globals, std::slice::from_ref(&NEXT))?;
    lua.declare(&IPAIRS_STEP);
    lua.set_raw_field(globals, "_VERSION", lua.string("Lua 5.4")?)?;
    Ok(globals)
}

fn error(lua: &Lua, value: Value, level: i64) -> Unwind {
    match value.as_string().zip(usize::try_from(level).ok().filter(|&level| level > 0)) {
        Some((message, level)) => {
            match lua.heap().join_strings([&lua.location(level), message.bytes()].into_iter()) {
                Ok(message) => lua.throw(message),
                Err(error) => error.into(),
            }
        }
        None => lua.throw(value),
    }
}

fn assert(lua: &Lua) -> Result<usize> {
    if lua.check_any(1)?.is_truthy() {
        return Ok(lua.count());
    }
    Err(match lua.try_arg(2) {
        Some(message) => error(lua, message, 1),
        None => lua.error("assertion failed!"),
    })
}

fn quick_assert(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    let [value] = arguments else { return None };
    Some(*value).filter(|value| value.is_truthy())
}

#[inline]
fn metatable(lua: &Frameless, value: Value) -> Value {
    let Some(metatable) = lua.metatable(value) else { return Value::NIL };
    let substitute = lua.event_of(metatable, Event::Metatable);
    if substitute.is_nil() { metatable.into() } else { substitute }
}

fn setmetatable(lua: &Lua) -> Result<usize> {
    let table = lua.check_table(1)?.into();
    let metatable =
        lua.try_arg(2).filter(|value| matches!(value.type_of(), Type::Nil | Type::Table));
    let metatable = metatable.ok_or_else(|| lua.type_error(2, "nil or table"))?;
    if !lua.metamethod(table, Event::Metatable).is_nil() {
        return Err(lua.error("cannot change a protected metatable"));
    }
    lua.set_metatable(table, metatable.as_table());
    lua.give(table)
}

fn setmetatable_cost(lua: &Lua) -> Result<()> {
    sandbox::require_own(lua.arg(1), "a table")?;
    table::cost::require_not_being_sorted(lua, lua.arg(1))?;
    match lua.arg(2).as_table().map(|table| lua.global().event_of(table, Event::Gc)) {
        Some(finalizer) if !finalizer.is_nil() => {
            Err(sandbox::refuse("an expression cannot make a table that has '__gc'"))
        }
        _ => Ok(()),
    }
}

fn quick_setmetatable(lua: &Frameless, arguments: &[Value]) -> Option<Value> {
    let [table, metatable] = arguments else { return None };
    let (table, metatable) = (table.as_table()?, metatable.as_table()?);
    let is_unprotected =
        table.metatable().is_none_or(|old| old.is_known_to_lack(Event::Metatable.bit()));
    (is_unprotected && metatable.is_known_to_lack(Event::Gc.bit())).then(|| {
        table.set_raw_metatable(lua.heap(), Some(metatable));
        table.into()
    })
}

fn ipairs(lua: &Lua) -> Result<usize> {
    let object = lua.check_any(1)?;
    lua.push(&IPAIRS_STEP);
    lua.push(object);
    lua.push(0);
    Ok(3)
}

fn pairs(lua: &Lua) -> Result<usize> {
    let object = lua.check_any(1)?;
    let handler = lua.metamethod(object, Event::Pairs);
    if !handler.is_nil() {
        lua.push(handler);
        lua.push(object);
        return lua.call_then(1, Wanted::Exactly(3), |_| Ok(3));
    }
    lua.push(&NEXT);
    lua.push(object);
    lua.push(Value::NIL);
    Ok(3)
}

fn pcall(lua: &Lua) -> Result<usize> {
    lua.check_any(1)?;
    lua.insert(1, true);
    lua.pcall_then(lua.count() - 2, Wanted::All, None, finish_protected)
}

fn xpcall(lua: &Lua) -> Result<usize> {
    let (function, handler) = (lua.arg(1), lua.check_function(2)?);
    lua.set_arg(1, handler);
    lua.set_arg(2, function);
    lua.pcall_then(lua.count() - 2, Wanted::All, Some(1), finish_protected)
}

/// The first slot of the frame becomes the status, in front of the results or the error.
fn finish_protected(lua: &Lua) -> Result<usize> {
    let has_succeeded = lua.call_status() == Status::Ok;
    if has_succeeded && let Err(unwind) = lua.check_memory_limit() {
        let (_, error) = lua.stop_error(unwind, Stop::Frame(lua.depth()))?;
        lua.set_count(0);
        lua.push(false);
        lua.push(error);
        return Ok(2);
    }
    lua.set_arg(1, has_succeeded);
    Ok(lua.count())
}

fn print(lua: &Lua) -> Result<usize> {
    let mut line = Vec::new();
    for position in 1..=lua.count() {
        // A `__tostring` may print too, and what came before it must come out first.
        if !lua.metamethod(lua.arg(position), Event::ToString).is_nil() {
            lua.blocking(|| File::output().show(&std::mem::take(&mut line)));
        }
        let text = lua.display(lua.arg(position))?.bytes();
        line.try_reserve(text.len() + 2).map_err(|_| Unwind::Memory)?;
        line.extend((position > 1).then_some(b'\t'));
        line.extend_from_slice(text);
    }
    line.push(b'\n');
    lua.blocking(|| File::output().show(&line));
    Ok(0)
}

fn warn(lua: &Lua) -> Result<usize> {
    let count = lua.count().max(1);
    (1..=count).try_for_each(|position| lua.check_string(position).map(drop))?;
    for position in 1..=count {
        lua.global().warn(lua.check_bytes(position)?, position < count)?;
    }
    Ok(0)
}

fn rawlen(lua: &Lua) -> Result<usize> {
    let length = |value: Value| {
        value
            .as_table()
            .map(|table| table.length())
            .or(value.as_string().map(|text| text.len() as i64))
    };
    lua.give(lua.check_with(1, "table or string", length)?)
}

fn rawset(lua: &Lua) -> Result<usize> {
    let table = lua.check_table(1)?;
    lua.raw_set(table, lua.check_any(2)?, lua.check_any(3)?)?;
    lua.give(table)
}

fn asks_for_count(selector: Value) -> bool {
    selector.as_string().is_some_and(|text| text.bytes().starts_with(b"#"))
}

fn select(lua: &Lua) -> Result<usize> {
    if asks_for_count(lua.arg(1)) {
        return lua.give(lua.count() as i64 - 1);
    }
    let (index, count) = (lua.check_integer(1)?, lua.count() as i64 - 1);
    lua.check(index != 0 && index >= -count, 1, "index out of range")?;
    Ok(if index < 0 { -index } else { (count - index + 1).max(0) } as usize)
}

fn quick_select(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    asks_for_count(*arguments.first()?).then(|| (arguments.len() as i64 - 1).into())
}

fn tonumber(lua: &Lua) -> Result<usize> {
    lua.charge(lua.arg(1).as_string().map_or(0, |text| text.len()));
    let Some(base) = lua.optional(2, Lua::check_integer)? else {
        return lua.give(lua.check_any(1)?.to_number());
    };
    let text = lua.check_with(1, "string", Value::as_string)?;
    lua.check((2..=36).contains(&base), 2, "base out of range")?;
    lua.give(parse_in_base(text.bytes(), base as u32))
}

fn quick_tonumber(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    let [value] = arguments else { return None };
    value.as_number().map(Value::from)
}

fn quick_tostring(lua: &Frameless, arguments: &[Value]) -> Option<Value> {
    lua.plain_text(*arguments.first()?).map(Value::from)
}

fn parse_in_base(text: &[u8], base: u32) -> Option<i64> {
    let is_text = |byte: &u8| !matches!(byte, b' ' | b'\t'..=b'\r');
    let text = &text[text.iter().position(is_text)?..=text.iter().rposition(is_text)?];
    let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    digits.first()?;
    let magnitude = digits.iter().try_fold(0i64, |number, &byte| {
        Some(number.wrapping_mul(base.into()).wrapping_add(char::from(byte).to_digit(base)?.into()))
    })?;
    Some(if text[0] == b'-' { magnitude.wrapping_neg() } else { magnitude })
}
