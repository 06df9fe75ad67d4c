//! `string.pack`, `packsize` and `unpack`.

use super::layout::{Field, Kind, Layout, MAX_INTEGER_SIZE};
use super::{MAX_SIZE, start_offset};
use crate::core::{Lua, Result, Value};
use crate::library::buffer::Buffer;

/// Appends the low `size` bytes of `value`.
#[inline(always)]
fn write_integer(buffer: &mut Buffer, layout: &Layout, value: i128, size: usize) -> Result<()> {
    match layout.is_little_endian {
        true => buffer.append(&value.to_le_bytes()[..size]),
        false => buffer.append(&value.to_be_bytes()[MAX_INTEGER_SIZE - size..]),
    }
}

/// Whether `value` can be written in `size` bytes.
#[inline(always)]
fn fits(value: i64, size: usize, is_signed: bool) -> bool {
    size >= size_of::<i64>()
        || if is_signed {
            matches!(value >> (8 * size - 1), 0 | -1)
        } else {
            value >> (8 * size) == 0
        }
}

pub fn pack(lua: &Lua) -> Result<usize> {
    let (mut layout, mut buffer, mut position) = (Layout::new(lua)?, Buffer::new(lua), 1);
    // PUC Lua reports a missing value as nil.
    lua.push(Value::NIL);
    while let Some(Field { kind, gap, size }) = layout.next_field(buffer.len())? {
        buffer.fill(0, gap)?;
        position += usize::from(kind != Kind::Padding);
        let bits = match kind {
            Kind::Signed => {
                let value = lua.check_integer(position)?;
                lua.check(fits(value, size, true), position, "integer overflow")?;
                i128::from(value)
            }
            Kind::Unsigned => {
                let value = lua.check_integer(position)?;
                lua.check(fits(value, size, false), position, "unsigned overflow")?;
                i128::from(value as u64)
            }
            Kind::Float => (lua.check_float(position)? as f32).to_bits().into(),
            Kind::Double => lua.check_float(position)?.to_bits().into(),
            Kind::Padding => 0,
            Kind::FixedString | Kind::CountedString | Kind::TerminatedString => {
                write_string(lua, &mut buffer, &layout, kind, size, position)?;
                continue;
            }
        };
        write_integer(&mut buffer, &layout, bits, size)?;
    }
    lua.give(buffer.finish()?)
}

fn write_string(
    lua: &Lua,
    buffer: &mut Buffer,
    layout: &Layout,
    kind: Kind,
    size: usize,
    position: usize,
) -> Result<()> {
    let text = lua.check_bytes(position)?;
    let zeros = match kind {
        Kind::FixedString => size
            .checked_sub(text.len())
            .ok_or_else(|| lua.argument_error(position, "string longer than given size"))?,
        Kind::CountedString => {
            lua.check(
                fits(text.len() as i64, size, false),
                position,
                "string length does not fit in given size",
            )?;
            write_integer(buffer, layout, text.len() as i128, size)?;
            0
        }
        _ => {
            lua.check(!text.contains(&0), position, "string contains zeros")?;
            1
        }
    };
    buffer.append(text)?;
    buffer.fill(0, zeros)
}

pub fn packsize(lua: &Lua) -> Result<usize> {
    let (mut layout, mut total) = (Layout::new(lua)?, 0);
    while let Some(Field { kind, gap, size }) = layout.next_field(total)? {
        lua.check(
            !matches!(kind, Kind::CountedString | Kind::TerminatedString),
            1,
            "variable-length format",
        )?;
        total += gap + size;
        lua.check(total <= MAX_SIZE, 1, "format result too large")?;
    }
    lua.give(total as i64)
}

/// Reads an integer from `bytes`, which is not empty.
#[inline(always)]
fn read_integer(lua: &Lua, layout: &Layout, bytes: &[u8], is_signed: bool) -> Result<i64> {
    let (size, shift_in) = (bytes.len(), |value: u64, &byte: &u8| value << 8 | u64::from(byte));
    let value = match layout.is_little_endian {
        true => bytes.iter().rfold(0, shift_in) as i64,
        false => bytes.iter().fold(0, shift_in) as i64,
    };
    if size <= size_of::<i64>() {
        let unused = if is_signed { 64 - 8 * size } else { 0 };
        return Ok(value << unused >> unused);
    }
    let excess = if layout.is_little_endian {
        &bytes[size_of::<i64>()..]
    } else {
        &bytes[..size - size_of::<i64>()]
    };
    let extension = if is_signed && value < 0 { u8::MAX } else { 0 };
    if excess.iter().any(|&byte| byte != extension) {
        return Err(lua.error(format!("{size}-byte integer does not fit into Lua Integer")));
    }
    Ok(value)
}

pub fn unpack(lua: &Lua) -> Result<usize> {
    /// Room for results is asked for in batches, from when the room that every native has is used.
    const BATCH: usize = 16;
    let (mut layout, data) = (Layout::new(lua)?, lua.check_bytes(2)?);
    let start = start_offset(lua.integer_or(3, 1)?, data.len());
    let mut rest =
        data.get(start..).ok_or_else(|| lua.argument_error(3, "initial position out of string"))?;
    let too_short = || lua.argument_error(2, "data string too short");
    let mut count = 0;
    while let Some(Field { kind, gap, size }) = layout.next_field(data.len() - rest.len())? {
        let bytes = &rest.split_off(..gap + size).ok_or_else(too_short)?[gap..];
        let integer = || read_integer(lua, &layout, bytes, kind == Kind::Signed);
        lua.push(match kind {
            Kind::Padding => continue,
            Kind::Signed | Kind::Unsigned => Value::from(integer()?),
            Kind::Float => f64::from(f32::from_bits(integer()? as u32)).into(),
            Kind::Double => f64::from_bits(integer()? as u64).into(),
            Kind::FixedString => lua.string(bytes)?.into(),
            Kind::CountedString => {
                lua.string(rest.split_off(..integer()? as usize).ok_or_else(too_short)?)?.into()
            }
            Kind::TerminatedString => {
                let length = memchr::memchr(0, rest)
                    .ok_or_else(|| lua.argument_error(2, "unfinished string for format 'z'"))?;
                let text = &rest[..length];
                rest = &rest[length + 1..];
                lua.string(text)?.into()
            }
        });
        count += 1;
        if count % BATCH == 0 {
            lua.reserve(BATCH, "too many results")?;
        }
    }
    let end = data.len() - rest.len();
    lua.charge(end - start);
    lua.push(end as i64 + 1);
    Ok(count + 1)
}
