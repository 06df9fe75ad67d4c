//! The formats of `lua_pushfstring` and `luaL_error`, whose variadic fronts are in `variadic.c`.

use std::ffi::c_int;

use super::abi::{self, Text, Variadic};
use super::stack::push_new;
use crate::core::foreign::{or_raise, raise};
use crate::core::{Lua, Result, Str};
use crate::front::number::NumberText;

/// UTF-8 in its original form, which has room for 31 bits.
fn append_utf8(text: &mut Vec<u8>, point: u32) {
    let tails = [0x80, 0x800, 0x1_0000, 0x20_0000, 0x400_0000].partition_point(|&end| end <= point);
    let mark = if tails == 0 { 0 } else { 0xff << (7 - tails) };
    text.push(mark | (point >> (6 * tails)) as u8);
    text.extend((0..tails).rev().map(|tail| 0x80 | (point >> (6 * tail)) as u8 & 0x3f));
}

/// `text`, followed by what `format` makes of `list`.
fn expand(lua: &Lua, mut text: Vec<u8>, format: Text, list: Variadic) -> Result<Str> {
    let mut rest = format.bytes();
    text.reserve(rest.len() + 32);
    while let Some(percent) = memchr::memchr(b'%', rest) {
        text.extend_from_slice(&rest[..percent]);
        match rest.get(percent + 1).copied().unwrap_or(0) {
            b's' => text.extend_from_slice(abi::next_text(list).bytes()),
            b'c' => text.push(abi::next_int(list) as u8),
            b'd' => text.extend_from_slice(&NumberText::integer(abi::next_int(list).into())),
            b'I' => text.extend_from_slice(&NumberText::integer(abi::next_integer(list))),
            b'f' => text.extend_from_slice(&NumberText::float(abi::next_double(list))),
            b'U' => append_utf8(&mut text, abi::next_long(list) as u32 & 0x7fff_ffff),
            b'p' => match abi::next_text(list).as_ptr() {
                pointer if pointer.is_null() => text.extend_from_slice(b"(nil)"),
                pointer => text.extend(format!("{pointer:p}").bytes()),
            },
            b'%' => text.push(b'%'),
            other => {
                return Err(lua.runtime_error(
                    [&b"invalid conversion '%"[..], &[other], b"' to 'lua_pushfstring'"].concat(),
                ));
            }
        }
        rest = &rest[percent + 2..];
    }
    Ok(lua.heap().join_strings([&text, rest].into_iter())?)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vmlua_push_formatted(lua: &Lua, format: Text, list: Variadic) -> Text {
    let string = or_raise(lua, || expand(lua, Vec::new(), format, list));
    push_new(lua, string);
    string.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vmlua_raise_formatted(lua: &Lua, format: Text, list: Variadic) -> c_int {
    push_new(lua, or_raise(lua, || expand(lua, lua.location(1), format, list)));
    raise(lua, lua.throw(lua.pop()))
}
