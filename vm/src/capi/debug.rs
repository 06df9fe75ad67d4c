//! The debug interface: calls, locals and upvalues.

use std::ffi::{CStr, c_int, c_void};

use super::abi::Text;
use super::stack::{at, drop_values, push};
use crate::core::debug::{self, CallInfo, FunctionInfo};
use crate::core::foreign::DebugRecord;
use crate::core::foreign::or_raise;
use crate::core::foreign::texts;
use crate::core::{Lua, Value};

impl DebugRecord {
    fn level(&self, lua: &Lua) -> usize {
        lua.depth().wrapping_sub(self.depth)
    }

    fn describe_source(&mut self, lua: &Lua, function: Value) {
        let info = FunctionInfo::of(function);
        let (what, no_source): (&CStr, &CStr) = match info.what {
            "C" => (c"C", c"=[C]"),
            "main" => (c"main", c"=?"),
            _ => (c"Lua", c"=?"),
        };
        let code = function.as_closure().map(|closure| closure.code);
        let source = code.as_ref().and_then(|code| code.prototype.source.as_ref());
        self.what = what.into();
        self.source = source.map_or(no_source.as_ptr().cast(), |source| texts::source(lua, source));
        self.source_length = info.source.len();
        (self.first_line, self.last_line) = (info.first_line as c_int, info.last_line as c_int);
        let short = info.short_source();
        self.short_source[..short.len()].copy_from_slice(&short);
        self.short_source[short.len()] = 0;
    }

    /// Fills in the fields of one option. Tells whether there is such an option.
    fn describe(&mut self, lua: &Lua, option: u8, call: &CallInfo, level: Option<usize>) -> bool {
        match option {
            b'S' => self.describe_source(lua, call.function),
            b'l' => self.line = call.line.map_or(-1, |line| line as c_int),
            b'u' => {
                let info = FunctionInfo::of(call.function);
                (self.upvalues, self.parameters) = (info.upvalues as u8, info.parameters);
                self.is_vararg = info.is_vararg.into();
            }
            b't' => self.is_tail_call = call.is_tail_call.into(),
            b'n' => {
                let (kind, name) = level.and_then(|level| lua.function_name(level)).unzip();
                self.name = name.map_or(Text::NULL, |name| texts::name(lua, &name));
                self.name_kind = texts::name(lua, kind.unwrap_or_default().as_bytes());
            }
            b'r' => {
                self.first_transferred = call.transfer.0 as u16;
                self.transferred = call.transfer.1 as u16;
            }
            b'f' | b'L' => {}
            _ => return false,
        }
        true
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getstack(lua: &Lua, level: c_int, record: &mut DebugRecord) -> c_int {
    let exists = (level as usize) < lua.depth();
    if exists {
        record.depth = lua.depth() - level as usize;
    }
    exists.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getinfo(lua: &Lua, options: Text, record: &mut DebugRecord) -> c_int {
    let (options, level, call) = match options.bytes() {
        [b'>', options @ ..] => (options, None, Some(CallInfo::idle(lua.pop()))),
        options => (options, Some(record.level(lua)), lua.call_info(record.level(lua))),
    };
    let Some(call) = call else { return 0 };
    let unknown = options.iter().filter(|&&it| !record.describe(lua, it, &call, level)).count();
    if options.contains(&b'f') {
        push(lua, call.function);
    }
    if options.contains(&b'L') {
        push(lua, or_raise(lua, || lua.active_lines(call.function)));
    }
    (unknown == 0).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getlocal(lua: &Lua, record: Option<&DebugRecord>, number: c_int) -> Text {
    let name = match record {
        None => debug::parameter_name(lua.peek(), number.into()),
        Some(record) => lua.local(record.level(lua), number.into()).map(|(name, value)| {
            push(lua, value);
            name
        }),
    };
    name.map_or(Text::NULL, |name| texts::name(lua, name))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setlocal(lua: &Lua, record: &DebugRecord, number: c_int) -> Text {
    let Some(name) = lua.set_local(record.level(lua), number.into(), lua.peek()) else {
        return Text::NULL;
    };
    drop_values(lua, 1);
    texts::name(lua, name)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_getupvalue(lua: &Lua, index: c_int, number: c_int) -> Text {
    let Some((name, value)) = debug::upvalue(at(lua, index), number.into()) else {
        return Text::NULL;
    };
    push(lua, value);
    texts::name(lua, name)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_setupvalue(lua: &Lua, index: c_int, number: c_int) -> Text {
    let Some(name) = lua.set_upvalue(at(lua, index), number.into(), lua.peek()) else {
        return Text::NULL;
    };
    drop_values(lua, 1);
    texts::name(lua, name)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_upvalueid(lua: &Lua, index: c_int, number: c_int) -> *mut c_void {
    debug::upvalue_id(at(lua, index), number.into()).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_upvaluejoin(
    lua: &Lua,
    target: c_int,
    target_number: c_int,
    source: c_int,
    source_number: c_int,
) {
    lua.join_upvalue(at(lua, target), target_number.into(), at(lua, source), source_number.into());
}
