//! Clocks and dates, by C's calendar functions, which know the time zone and the locale.

use std::ffi::c_int;

use crate::core::{Lua, Result, Unwind, Value, quoting};
use crate::library::system::before_nul;

pub fn clock(lua: &Lua) -> Result<usize> {
    let mut used = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut used) };
    // C's `clock` counts microseconds.
    lua.give((used.tv_sec * 1_000_000 + used.tv_nsec / 1000) as f64 / 1e6)
}

pub fn difference(lua: &Lua) -> Result<usize> {
    let (later, earlier) = (lua.check_integer(1)?, lua.check_integer(2)?);
    lua.give((i128::from(later) - i128::from(earlier)) as f64)
}

fn now() -> i64 {
    // SAFETY: with a null pointer it only returns the time.
    unsafe { libc::time(std::ptr::null_mut()) }
}

fn blank_date() -> libc::tm {
    // SAFETY: its fields are integers, and a pointer that may be null.
    unsafe { std::mem::zeroed() }
}

pub fn time(lua: &Lua) -> Result<usize> {
    if lua.arg(1).is_nil() {
        return lua.give(now());
    }
    let table = lua.check_table(1)?.into();
    let mut date = blank_date();
    date.tm_year = read_field(lua, table, "year", None, 1900)?;
    date.tm_mon = read_field(lua, table, "month", None, 1)?;
    date.tm_mday = read_field(lua, table, "day", None, 0)?;
    date.tm_hour = read_field(lua, table, "hour", Some(12), 0)?;
    date.tm_min = read_field(lua, table, "min", Some(0), 0)?;
    date.tm_sec = read_field(lua, table, "sec", Some(0), 0)?;
    let is_summer = lua.field(table, "isdst")?;
    date.tm_isdst = if is_summer.is_nil() { -1 } else { is_summer.is_truthy().into() };
    // SAFETY: it reads and normalises one `tm`.
    let time = unsafe { libc::mktime(&raw mut date) };
    write_fields(lua, table, &date)?;
    if time == -1 {
        return Err(lua.error("time result cannot be represented in this installation"));
    }
    lua.give(time)
}

/// C counts the field from `origin`.
fn read_field(
    lua: &Lua,
    table: Value,
    name: &str,
    default: Option<c_int>,
    origin: i64,
) -> Result<c_int> {
    let value = lua.field(table, name)?;
    let (field, problem) = match value.to_integer() {
        Some(integer) => (c_int::try_from(integer.saturating_sub(origin)).ok(), "is out-of-bound"),
        None if value.is_nil() => (default, "missing in date table"),
        None => (None, "is not an integer"),
    };
    field.ok_or_else(|| lua.error(format!("field '{name}' {problem}")))
}

/// Writes a date's fields to `table`, which is on the stack.
fn write_fields(lua: &Lua, table: Value, date: &libc::tm) -> Result<()> {
    let fields = [
        ("year", date.tm_year, 1900),
        ("month", date.tm_mon, 1),
        ("day", date.tm_mday, 0),
        ("hour", date.tm_hour, 0),
        ("min", date.tm_min, 0),
        ("sec", date.tm_sec, 0),
        ("yday", date.tm_yday, 1),
        ("wday", date.tm_wday, 1),
    ];
    for (name, field, origin) in fields {
        lua.set_field(table, name, i64::from(field) + origin)?;
    }
    if date.tm_isdst < 0 { Ok(()) } else { lua.set_field(table, "isdst", date.tm_isdst > 0) }
}

pub fn date(lua: &Lua) -> Result<usize> {
    let format = lua.bytes_or(1, b"%c")?;
    let time = lua.optional(2, Lua::check_integer)?.unwrap_or_else(now);
    let universal = format.strip_prefix(b"!");
    let convert = if universal.is_some() { libc::gmtime_r } else { libc::localtime_r };
    let format = universal.unwrap_or(format);
    let mut date = blank_date();
    // SAFETY: it reads one time and writes one `tm`.
    if unsafe { convert(&raw const time, &raw mut date) }.is_null() {
        return Err(lua.error("date result cannot be represented in this installation"));
    }
    if before_nul(format) == b"*t" {
        lua.push(lua.new_table(0, 9)?);
        return write_fields(lua, lua.peek(), &date).map(|()| 1);
    }
    lua.give(lua.string(format_date(lua, format, &date)?)?)
}

fn format_date(lua: &Lua, mut format: &[u8], date: &libc::tm) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let mut append = |bytes: &[u8]| {
        text.try_reserve(bytes.len())
            .map(|()| text.extend_from_slice(bytes))
            .map_err(|_| Unwind::Memory)
    };
    while let Some(start) = memchr::memchr(b'%', format) {
        append(&format[..start])?;
        format = &format[start..];
        let Some(length) = conversion_length(format) else {
            return Err(lua.argument_error(
                1,
                quoting(&[b"invalid conversion specifier '", before_nul(format), b"'"]),
            ));
        };
        let (mut conversion, mut piece) = ([0u8; 4], [0u8; 250]);
        conversion[..length].copy_from_slice(&format[..length]);
        // SAFETY: the conversion is a C string, and the size is the piece's.
        let size = unsafe {
            libc::strftime(piece.as_mut_ptr().cast(), piece.len(), conversion.as_ptr().cast(), date)
        };
        append(&piece[..size])?;
        format = &format[length..];
    }
    append(format)?;
    Ok(text)
}

/// The length of the conversion that `format` starts with, if C99 defines it.
fn conversion_length(format: &[u8]) -> Option<usize> {
    match format {
        [_, b'E', letter, ..] if b"cCxXyY".contains(letter) => Some(3),
        [_, b'O', letter, ..] if b"deHImMSuUVwWy".contains(letter) => Some(3),
        [_, letter, ..] if b"aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%".contains(letter) => Some(2),
        _ => None,
    }
}
