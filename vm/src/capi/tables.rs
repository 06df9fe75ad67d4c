//! Fields, metatables and user values.
//!
//! A key or a value stays on the stack until it is stored, as a metamethod may run the collector.

use std::ffi::{c_int, c_void};

use super::abi::{NO_TYPE, Text};
use super::stack::{self, at, drop_values, pop, push, push_typed, string_of};
use crate::core::foreign::names;
use crate::core::foreign::{or_raise, raise};
use crate::core::{Gc, Lua, Origin, Table, Value};

/// The table that a raw access is to. PUC Lua would crash on anything else.
#[inline(always)]
pub unsafe fn table_at(lua: &Lua, index: c_int) -> Gc<Table> {
    #[cold]
    #[inline(never)]
    unsafe fn refuse(lua: &Lua, index: c_int) -> ! {
        raise(lua, lua.operand_error(at(lua, index), "index", Origin::Unknown))
    }
    at(lua, index).as_table().unwrap_or_else(|| refuse(lua, index))
}

/// `object[key]`, where `raw` looks `key` up in a table.
#[inline(always)]
unsafe fn get(lua: &Lua, object: Value, key: Value, raw: impl FnOnce(Gc<Table>) -> Value) -> Value {
    #[inline(never)]
    unsafe fn get_slowly(lua: &Lua, object: Value, key: Value) -> Value {
        or_raise(lua, || lua.get(object, key))
    }
    if let Some(table) = object.as_table() {
        let value = raw(table);
        if !value.is_nil() || table.metatable().is_none() {
            return value;
        }
    }
    get_slowly(lua, object, key)
}

#[inline(always)]
pub unsafe fn get_named(lua: &Lua, object: Value, name: Text) -> Value {
    let key = string_of(lua, name);
    get(lua, object, key.into(), |table| match key.is_short() {
        true => table.get_short(key),
        false => table.get(key.into()),
    })
}

/// `object[key] =` the value at the top, which stays there.
#[inline(always)]
unsafe fn set(lua: &Lua, object: Value, key: Value) {
    #[inline(never)]
    unsafe fn set_slowly(lua: &Lua, object: Value, key: Value) {
        or_raise(lua, || lua.set(object, key, lua.peek()));
    }
    match object.as_table() {
        Some(table) if table.metatable().is_none() => {
            or_raise(lua, || lua.raw_set(table, key, lua.peek()));
        }
        _ => set_slowly(lua, object, key),
    }
}

/// A function at the top that C stores under a string may be named after it.
#[inline(always)]
fn note_store(lua: &Lua, object: Value, key: Value) {
    if lua.peek().is_function()
        && let Some(key) = key.as_string()
    {
        names::stored(lua, object, key.bytes(), lua.peek());
    }
}

/// Pops a value into the field `name` of `object`.
#[inline(always)]
pub unsafe fn set_named(lua: &Lua, object: Value, name: Text) {
    let key = string_of(lua, name).into();
    note_store(lua, object, key);
    set(lua, object, key);
    drop_values(lua, 1);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getglobal(lua: &Lua, name: Text) -> c_int {
    push_typed(lua, get_named(lua, lua.globals(), name))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getfield(lua: &Lua, index: c_int, name: Text) -> c_int {
    push_typed(lua, get_named(lua, at(lua, index), name))
}

unsafe fn replace_top(lua: &Lua, value: Value) -> c_int {
    stack::replace_top(lua, value);
    value.type_of() as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_gettable(lua: &Lua, index: c_int) -> c_int {
    let key = lua.peek();
    replace_top(lua, get(lua, at(lua, index), key, |table| table.get(key)))
}

/// Pushes an item of a table's array part, if it is there, and returns its type.
#[inline(always)]
unsafe fn push_item(lua: &Lua, index: c_int, key: i64) -> Option<c_int> {
    let value = at(lua, index).as_table()?.item(key)?;
    (!value.is_nil() && stack::has_room(lua)).then(|| push_typed(lua, value))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_geti(lua: &Lua, index: c_int, key: i64) -> c_int {
    #[inline(never)]
    unsafe extern "C" fn look_up(lua: &Lua, index: c_int, key: i64) -> c_int {
        push_typed(lua, get(lua, at(lua, index), key.into(), |table| table.get_integer(key)))
    }
    push_item(lua, index, key).unwrap_or_else(|| look_up(lua, index, key))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rawget(lua: &Lua, index: c_int) -> c_int {
    replace_top(lua, table_at(lua, index).get(lua.peek()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rawgeti(lua: &Lua, index: c_int, key: i64) -> c_int {
    #[inline(never)]
    unsafe extern "C" fn look_up(lua: &Lua, index: c_int, key: i64) -> c_int {
        push_typed(lua, table_at(lua, index).get_integer(key))
    }
    push_item(lua, index, key).unwrap_or_else(|| look_up(lua, index, key))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rawgetp(lua: &Lua, index: c_int, key: *mut c_void) -> c_int {
    push_typed(lua, table_at(lua, index).get(Value::light_userdata(key)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setglobal(lua: &Lua, name: Text) {
    set_named(lua, lua.globals(), name);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setfield(lua: &Lua, index: c_int, name: Text) {
    set_named(lua, at(lua, index), name);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_settable(lua: &Lua, index: c_int) {
    note_store(lua, at(lua, index), at(lua, -2));
    set(lua, at(lua, index), at(lua, -2));
    drop_values(lua, 2);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_seti(lua: &Lua, index: c_int, key: i64) {
    set(lua, at(lua, index), key.into());
    drop_values(lua, 1);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rawset(lua: &Lua, index: c_int) {
    let table = table_at(lua, index);
    note_store(lua, table.into(), at(lua, -2));
    or_raise(lua, || lua.raw_set(table, at(lua, -2), lua.peek()));
    drop_values(lua, 2);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rawseti(lua: &Lua, index: c_int, key: i64) {
    let table = table_at(lua, index);
    or_raise(lua, || Ok(table.set_integer(lua.heap(), key, pop(lua))?));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_rawsetp(lua: &Lua, index: c_int, key: *mut c_void) {
    let table = table_at(lua, index);
    or_raise(lua, || lua.raw_set(table, Value::light_userdata(key), pop(lua)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_next(lua: &Lua, index: c_int) -> c_int {
    let table = table_at(lua, index);
    let Some((key, value)) = or_raise(lua, || lua.next_entry(table, pop(lua))) else { return 0 };
    push(lua, key);
    push(lua, value);
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getmetatable(lua: &Lua, index: c_int) -> c_int {
    lua.metatable(at(lua, index)).map(|metatable| push(lua, metatable)).is_some().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setmetatable(lua: &Lua, index: c_int) -> c_int {
    lua.set_metatable(at(lua, index), pop(lua).as_table());
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getiuservalue(lua: &Lua, index: c_int, number: c_int) -> c_int {
    let value = at(lua, index)
        .as_userdata()
        .and_then(|userdata| Some(userdata.values().get((number as usize).wrapping_sub(1))?.get()));
    push(lua, value);
    value.map_or(NO_TYPE, |value| value.type_of() as c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setiuservalue(lua: &Lua, index: c_int, number: c_int) -> c_int {
    let position = (number as usize).wrapping_sub(1);
    let userdata = at(lua, index).as_userdata().filter(|it| position < it.values().len());
    let value = pop(lua);
    userdata.map(|userdata| userdata.set_value(lua.heap(), position, value)).is_some().into()
}
