//! References: integer keys of a table. Released ones form a list through the table itself.

use std::ffi::c_int;

use crate::capi::tables::table_at;
use crate::core::foreign::or_raise;
use crate::core::{Global, Lua};

/// The key of the first released reference, or of 0. It follows the registry's own keys.
const RELEASED: i64 = Global::GLOBALS_KEY + 1;

const NIL_REFERENCE: c_int = -1;

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_ref(lua: &Lua, index: c_int) -> c_int {
    let (table, heap) = (table_at(lua, index), lua.heap());
    let value = lua.pop();
    if value.is_nil() {
        return NIL_REFERENCE;
    }
    or_raise(lua, || {
        let released = table.get_integer(RELEASED).as_integer().filter(|&key| key != 0);
        let next = released.map_or(0.into(), |key| table.get_integer(key));
        table.set_integer(heap, RELEASED, next)?;
        let key = released.unwrap_or_else(|| table.length() + 1);
        table.set_integer(heap, key, value)?;
        Ok(key as c_int)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_unref(lua: &Lua, index: c_int, reference: c_int) {
    if reference >= 0 {
        let (table, heap, key) = (table_at(lua, index), lua.heap(), i64::from(reference));
        or_raise(lua, || {
            table.set_integer(heap, key, table.get_integer(RELEASED))?;
            Ok(table.set_integer(heap, RELEASED, key.into())?)
        });
    }
}
