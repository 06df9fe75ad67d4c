//! The string functions that work byte by byte: slices, codes, case and repetition.

use super::{MAX_SIZE, slice};
use crate::core::{Frameless, Lua, Result, Value, locale};
use crate::library::buffer::Buffer;

/// The most that a frameless call copies, as it has to take constant time.
const MAX_QUICK_BYTES: usize = 256;

pub fn len(lua: &Lua) -> Result<usize> {
    lua.give(lua.check_bytes(1)?.len() as i64)
}

pub fn quick_len(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    Some((arguments.first()?.as_string()?.len() as i64).into())
}

pub fn sub(lua: &Lua) -> Result<usize> {
    let string = lua.check_string(1)?;
    let part = slice(string.bytes(), lua.check_integer(2)?, lua.integer_or(3, -1)?);
    lua.charge(part.len());
    lua.give(lua.heap().new_piece(part)?)
}

pub fn quick_sub(lua: &Frameless, arguments: &[Value]) -> Option<Value> {
    let (string, first, last) = match arguments {
        [string, first, last] => (string, first, last.as_integer()?),
        [string, first] => (string, first, -1),
        _ => return None,
    };
    let part = slice(string.as_string()?.bytes(), first.as_integer()?, last);
    if part.len() > MAX_QUICK_BYTES {
        return None;
    }
    Some(lua.heap().new_piece(part).ok()?.into())
}

pub fn byte(lua: &Lua) -> Result<usize> {
    let (bytes, first) = (lua.check_bytes(1)?, lua.integer_or(2, 1)?);
    let part = slice(bytes, first, lua.integer_or(3, first)?);
    if part.len() > MAX_SIZE {
        return Err(lua.error("string slice too long"));
    }
    lua.reserve(part.len(), "string slice too long")?;
    lua.charge(part.len());
    part.iter().for_each(|&byte| lua.push(i64::from(byte)));
    Ok(part.len())
}

pub fn quick_byte(_: &Frameless, arguments: &[Value]) -> Option<Value> {
    let (string, position) = match arguments {
        [string, position] => (string, position.as_integer()?),
        [string] => (string, 1),
        [string, first, last] => {
            (string, first.as_integer().filter(|&first| last.as_integer() == Some(first))?)
        }
        _ => return None,
    };
    let bytes = string.as_string()?.bytes();
    let offset = position.wrapping_add(if position < 0 { bytes.len() as i64 } else { -1 });
    Some(i64::from(*bytes.get(offset as usize)?).into())
}

pub fn char(lua: &Lua) -> Result<usize> {
    let mut buffer = Buffer::new(lua);
    for position in 1..=lua.count() {
        let byte = u8::try_from(lua.check_integer(position)?);
        buffer.push(byte.map_err(|_| lua.argument_error(position, "value out of range"))?)?;
    }
    lua.give(buffer.finish()?)
}

pub fn quick_char(lua: &Frameless, arguments: &[Value]) -> Option<Value> {
    let mut bytes = [0; 8];
    let bytes = bytes.get_mut(..arguments.len())?;
    for (byte, code) in bytes.iter_mut().zip(arguments) {
        *byte = code.as_integer()?.try_into().ok()?;
    }
    Some(lua.heap().new_piece(bytes).ok()?.into())
}

/// Gives a copy of the first argument that `change` has changed.
#[inline(always)]
fn edited(lua: &Lua, change: impl FnOnce(&mut [u8])) -> Result<usize> {
    let bytes = lua.check_bytes(1)?;
    lua.charge(bytes.len());
    lua.give(lua.heap().edited_string(bytes, change)?)
}

pub fn lower(lua: &Lua) -> Result<usize> {
    edited(lua, locale::make_lowercase)
}

pub fn upper(lua: &Lua) -> Result<usize> {
    edited(lua, locale::make_uppercase)
}

pub fn reverse(lua: &Lua) -> Result<usize> {
    edited(lua, <[u8]>::reverse)
}

pub fn rep(lua: &Lua) -> Result<usize> {
    let (text, count, separator) =
        (lua.check_bytes(1)?, lua.check_integer(2)?, lua.bytes_or(3, b"")?);
    let size = (text.len() + separator.len()).saturating_mul(count.max(0) as usize);
    if size > MAX_SIZE {
        return Err(lua.error("resulting string too large"));
    }
    lua.charge(size);
    lua.give(lua.heap().cycled_string([text, separator], size.saturating_sub(separator.len()))?)
}
