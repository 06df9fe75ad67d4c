//! The `utf8` library. It takes the original UTF-8, of up to six bytes, where it is told to be lax.

use super::buffer::Buffer;
use crate::core::{Gc, Lua, Native, Result, SharedFields, Table, Value, sandbox};

static FUNCTIONS: [Native; 5] = [
    Native::new("utf8.char", char).pure_on_text(),
    Native::new("utf8.codepoint", codepoint).costs(super::string::cost::decoding),
    Native::new("utf8.codes", codes).pure_on_text(),
    Native::new("utf8.len", len).pure_on_text(),
    Native::new("utf8.offset", offset).pure_on_text(),
];

/// The strict iterator of `utf8.codes`, and the lax one.
static ITERATORS: [Native; 2] = [
    Native::new("utf8.codes iterator", |lua| next_code(lua, false)).costs(next_code_cost),
    Native::new("utf8.codes iterator", |lua| next_code(lua, true)).costs(next_code_cost),
];

/// The first code that takes 1, 2, … 6 bytes, and the first that six cannot hold.
const FIRST_CODES: [u32; 7] = [0, 0x80, 0x800, 0x1_0000, 0x20_0000, 0x400_0000, 0x8000_0000];

const INVALID: &str = "invalid UTF-8 code";

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    static FIELDS: SharedFields = SharedFields::new();
    lua.shared_table(&FIELDS, || build(lua))
}

fn build(lua: &Lua) -> Result<Gc<Table>> {
    let library = lua.new_library(&FUNCTIONS, 1)?;
    ITERATORS.iter().for_each(|native| lua.declare(native));
    lua.set_raw_field(library, "charpattern", lua.string(b"[\0-\x7F\xC2-\xFD][\x80-\xBF]*")?)?;
    Ok(library)
}

#[inline(always)]
fn continues_at(text: &[u8], offset: usize) -> bool {
    text.get(offset).is_some_and(|byte| byte & 0xC0 == 0x80)
}

/// The code at `offset`, and the offset after it.
#[inline(always)]
fn decode(text: &[u8], offset: usize, is_lax: bool) -> Option<(u32, usize)> {
    let first = *text.get(offset)?;
    if first.is_ascii() {
        return Some((first.into(), offset + 1));
    }
    let length = first.leading_ones() as usize;
    if !(2..=6).contains(&length) {
        return None;
    }
    let mut code = u32::from(first & 0x7F >> length);
    for byte in text.get(offset + 1..offset + length)? {
        code = code << 6 | u32::from(Some(byte ^ 0x80).filter(|&bits| bits < 0x40)?);
    }
    (code >= FIRST_CODES[length - 1] && (is_lax || char::from_u32(code).is_some()))
        .then_some((code, offset + length))
}

/// A position that may count from the end, as one that counts from the start; 0 if it lies before.
#[inline(always)]
fn check_position(lua: &Lua, argument: usize, default: i64, text: &[u8]) -> Result<usize> {
    let position = lua.integer_or(argument, default)?;
    Ok(usize::try_from(position)
        .unwrap_or_else(|_| (text.len() + 1).saturating_add_signed(position as isize)))
}

fn char(lua: &Lua) -> Result<usize> {
    let mut buffer = Buffer::new(lua);
    for position in 1..=lua.count() {
        let code = lua.check_integer(position)? as u64;
        match FIRST_CODES.iter().position(|&first| code < first.into()) {
            None => return Err(lua.argument_error(position, "value out of range")),
            Some(1) => buffer.push(code as u8)?,
            Some(length) => {
                buffer.push(!(u8::MAX >> length) | (code >> (6 * (length - 1))) as u8)?;
                (0..length - 1)
                    .rev()
                    .try_for_each(|index| buffer.push(0x80 | (code >> (6 * index)) as u8 & 0x3F))?;
            }
        }
    }
    lua.give(buffer.finish()?)
}

fn codepoint(lua: &Lua) -> Result<usize> {
    let text = lua.check_bytes(1)?;
    let first = check_position(lua, 2, 1, text)?;
    let (last, is_lax) = (check_position(lua, 3, first as i64, text)?, lua.arg(4).is_truthy());
    lua.check(first >= 1, 2, "out of bounds")?;
    lua.check(last <= text.len(), 3, "out of bounds")?;
    if last > first {
        if last - first >= i32::MAX as usize {
            return Err(lua.error("string slice too long"));
        }
        lua.reserve(last - first + 1, "string slice too long")?;
        lua.charge(last - first);
    }
    let (mut offset, mut count) = (first - 1, 0);
    while offset < last {
        let (code, next) = decode(text, offset, is_lax).ok_or_else(|| lua.error(INVALID))?;
        lua.push(i64::from(code));
        (offset, count) = (next, count + 1);
    }
    Ok(count)
}

fn len(lua: &Lua) -> Result<usize> {
    let text = lua.check_bytes(1)?;
    let (first, last) = (check_position(lua, 2, 1, text)?, check_position(lua, 3, -1, text)?);
    let is_lax = lua.arg(4).is_truthy();
    lua.check((1..=text.len() + 1).contains(&first), 2, "initial position out of bounds")?;
    lua.check(last <= text.len(), 3, "final position out of bounds")?;
    lua.charge(last.saturating_sub(first));
    if text.get(first - 1..last).is_some_and(<[u8]>::is_ascii) {
        return lua.give((last + 1 - first) as i64);
    }
    let (mut offset, mut count) = (first - 1, 0_i64);
    while offset < last {
        let Some((_, next)) = decode(text, offset, is_lax) else {
            lua.push(Value::NIL);
            lua.push(offset as i64 + 1);
            return Ok(2);
        };
        (offset, count) = (next, count + 1);
    }
    lua.give(count)
}

fn offset(lua: &Lua) -> Result<usize> {
    let (text, count) = (lua.check_bytes(1)?, lua.check_integer(2)?);
    let position =
        check_position(lua, 3, if count >= 0 { 1 } else { text.len() as i64 + 1 }, text)?;
    lua.check((1..=text.len() + 1).contains(&position), 3, "position out of bounds")?;
    let start = position - 1;
    if count != 0 && continues_at(text, start) {
        return Err(lua.error("initial position is a continuation byte"));
    }
    let starts_character = |&offset: &usize| offset == 0 || !continues_at(text, offset);
    let found = match count {
        1.. => (start..text.len() + 1).filter(starts_character).nth(count as usize - 1),
        0 => (0..start + 1).rfind(starts_character),
        _ => (0..start).filter(starts_character).nth_back(!count as usize),
    };
    lua.charge(found.map_or(text.len(), |found| found.abs_diff(start)));
    lua.give(found.map(|offset| offset as i64 + 1))
}

fn codes(lua: &Lua) -> Result<usize> {
    let iterator = &ITERATORS[usize::from(lua.arg(2).is_truthy())];
    let text = lua.check_string(1)?;
    lua.check(!continues_at(text.bytes(), 0), 1, INVALID)?;
    lua.push(iterator);
    lua.push(text);
    lua.push(0_i64);
    Ok(3)
}

#[inline(always)]
/// A step of `utf8.codes` passes over a run of continuation bytes, which may have any length.
fn next_code_cost(lua: &Lua) -> Result<()> {
    let (Some(text), Some(offset)) = (lua.arg(1).as_string(), lua.arg(2).to_integer()) else {
        return Ok(());
    };
    let offsets =
        (offset as usize..text.len()).take(sandbox::items_left() + sandbox::ITEMS_PER_STEP);
    sandbox::spend_on_items(
        offsets.take_while(|&offset| continues_at(text.bytes(), offset)).count(),
    )
}

fn next_code(lua: &Lua, is_lax: bool) -> Result<usize> {
    let text = lua.check_bytes(1)?;
    let mut offset = lua.arg(2).to_integer().unwrap_or(0) as usize;
    while continues_at(text, offset) {
        offset += 1;
    }
    if offset >= text.len() {
        return Ok(0);
    }
    let decoded = decode(text, offset, is_lax).filter(|&(_, next)| !continues_at(text, next));
    let (code, _) = decoded.ok_or_else(|| lua.error(INVALID))?;
    lua.push(offset as i64 + 1);
    lua.push(i64::from(code));
    Ok(2)
}
