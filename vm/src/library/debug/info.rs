//! `debug.getinfo`.

use super::{check_int, subject};
use crate::core::debug::{CallInfo, FunctionInfo};
use crate::core::{Lua, Result, Value};
use crate::library::system::before_nul;

pub fn get_info(lua: &Lua) -> Result<usize> {
    let (coroutine, first) = subject(lua);
    let options = before_nul(lua.bytes_or(first + 1, b"flnSrtu")?);
    lua.check(!options.starts_with(b">"), first + 1, "invalid option '>'")?;
    let (call, level) = if lua.arg(first).is_function() {
        (CallInfo::idle(lua.arg(first)), None)
    } else {
        let level = usize::try_from(check_int(lua, first)?).ok();
        let Some(call) = level.and_then(|level| coroutine.call_info(level)) else {
            return lua.give(Value::NIL);
        };
        (call, level)
    };

    let (function, table) =
        (FunctionInfo::of(call.function), lua.new_table(0, options.len().min(8) * 2)?);
    let set = |name: &str, value: Value| lua.set_raw_field(table, name, value);
    let set_text = |name: &str, text: &[u8]| set(name, lua.string(text)?.into());
    let set_integer = |name: &str, integer: i64| set(name, integer.into());
    for option in options {
        match option {
            b'S' => {
                set_text("source", function.source)?;
                set_text("short_src", &function.short_source())?;
                set_integer("linedefined", function.first_line)?;
                set_integer("lastlinedefined", function.last_line)?;
                set_text("what", function.what.as_bytes())?;
            }
            b'l' => set_integer("currentline", call.line.map_or(-1, i64::from))?,
            b'u' => {
                set_integer("nups", function.upvalues as i64)?;
                set_integer("nparams", function.parameters.into())?;
                set("isvararg", function.is_vararg.into())?;
            }
            b'n' => {
                let (kind, name) = level.and_then(|level| coroutine.function_name(level)).unzip();
                name.map_or(Ok(()), |name| set_text("name", &name))?;
                set_text("namewhat", kind.unwrap_or("").as_bytes())?;
            }
            b'r' => {
                set_integer("ftransfer", call.transfer.0 as i64)?;
                set_integer("ntransfer", call.transfer.1 as i64)?;
            }
            b't' => set("istailcall", call.is_tail_call.into())?,
            b'L' => set("activelines", lua.active_lines(call.function)?.into())?,
            b'f' => set("func", call.function)?,
            _ => return Err(lua.argument_error(first + 1, "invalid option")),
        }
    }
    lua.give(table)
}
