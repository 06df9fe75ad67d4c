//! `string.format`.

use super::directive::Directive;
use crate::core::{Event, Lua, Result, Unwind, View, locale};
use crate::library::buffer::Buffer;

/// Flags, width and precision may take this many bytes together, as in PUC Lua.
const MAX_MODIFIERS: usize = 20;

pub fn format(lua: &Lua) -> Result<usize> {
    let (mut rest, mut position) = (lua.check_bytes(1)?, 1);
    let mut buffer = Buffer::new(lua);
    while let Some(length) = rest.iter().position(|&byte| byte == b'%') {
        buffer.append(&rest[..length])?;
        rest = &rest[length + 1..];
        if let [b'%', after @ ..] = rest {
            buffer.push(b'%')?;
            rest = after;
            continue;
        }
        position += 1;
        lua.check(position <= lua.count(), position, "no value")?;
        let length = rest
            .iter()
            .take_while(|byte| matches!(byte, b'-' | b'+' | b' ' | b'#' | b'.' | b'0'..=b'9'))
            .count();
        if length > MAX_MODIFIERS {
            return Err(lua.error("invalid format (too long)"));
        }
        convert(
            lua,
            &mut buffer,
            position,
            &rest[..length],
            rest.get(length).copied().unwrap_or(0),
        )?;
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    buffer.append(rest)?;
    lua.give(buffer.finish()?)
}

#[cold]
fn directive_error(
    lua: &Lua,
    before: &str,
    modifiers: &[u8],
    conversion: u8,
    after: &str,
) -> Unwind {
    let conversion = (conversion != 0).then_some(conversion);
    lua.error(
        [before.as_bytes(), b" '%", modifiers, conversion.as_slice(), b"'", after.as_bytes()]
            .concat(),
    )
}

/// Writes the argument at `position`. Whether it or the modifiers are checked first is as in PUC Lua.
#[inline(always)]
fn convert(
    lua: &Lua,
    buffer: &mut Buffer,
    position: usize,
    modifiers: &[u8],
    conversion: u8,
) -> Result<()> {
    let directive = || {
        let directive = Directive::parse(modifiers, conversion);
        directive.ok_or_else(|| {
            directive_error(lua, "invalid conversion specification:", modifiers, conversion, "")
        })
    };
    match conversion {
        b'd' if modifiers.is_empty() => {
            buffer.append(itoa::Buffer::new().format(lua.check_integer(position)?).as_bytes())
        }
        b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
            let value = lua.check_integer(position)?;
            directive()?.write_integer(buffer, value)
        }
        b'e' | b'E' | b'f' | b'g' | b'G' => {
            let value = lua.check_float(position)?;
            directive()?.write_float(buffer, value)
        }
        b'a' | b'A' => directive()?.write_float(buffer, lua.check_float(position)?),
        b'c' => directive()?.write_text(buffer, &[lua.check_integer(position)? as u8]),
        b's' if modifiers.is_empty() => {
            let value = lua.arg(position);
            let is_written =
                lua.metamethod(value, Event::ToString).is_nil() && buffer.append_text(value)?;
            if is_written { Ok(()) } else { buffer.append(lua.display(value)?.bytes()) }
        }
        b's' => {
            let text = lua.display(lua.arg(position))?.bytes();
            crate::core::sandbox::spend_if_active(text.len())?;
            lua.check(!text.contains(&0), position, "string contains zeros")?;
            directive()?.write_text(buffer, text)
        }
        b'p' => match lua.arg(position).address() {
            address if address.is_null() => directive()?.write_text(buffer, b"(null)"),
            address => directive()?.write_text(buffer, format!("{address:p}").as_bytes()),
        },
        b'q' if modifiers.is_empty() => write_literal(lua, buffer, position),
        b'q' => Err(lua.error("specifier '%q' cannot have modifiers")),
        _ => Err(directive_error(lua, "invalid conversion", modifiers, conversion, " to 'format'")),
    }
}

/// Writes source text that reads back as the same value.
fn write_literal(lua: &Lua, buffer: &mut Buffer, position: usize) -> Result<()> {
    let value = lua.arg(position);
    match value.view() {
        View::String(string) => write_quoted(buffer, string.bytes()),
        // In decimal, the lowest integer would read as the negation of a float.
        View::Integer(i64::MIN) => buffer.append(b"0x8000000000000000"),
        View::Integer(integer) => buffer.append(itoa::Buffer::new().format(integer).as_bytes()),
        View::Float(f64::INFINITY) => buffer.append(b"1e9999"),
        View::Float(f64::NEG_INFINITY) => buffer.append(b"-1e9999"),
        View::Float(float) if float.is_nan() => buffer.append(b"(0/0)"),
        View::Float(float) => {
            let start = buffer.len();
            Directive::plain(b'a').write_float(buffer, float)?;
            // Source code has a decimal point, whatever the locale has.
            buffer[start..].iter_mut().filter(|byte| **byte == b',').for_each(|byte| *byte = b'.');
            Ok(())
        }
        View::Nil | View::Boolean(_) => buffer.append(lua.display(value)?.bytes()),
        _ => Err(lua.argument_error(position, "value has no literal form")),
    }
}

fn write_quoted(buffer: &mut Buffer, mut text: &[u8]) -> Result<()> {
    let has_locale = locale::identity() != 0;
    let needs_escape = |&byte: &u8| match byte {
        b'"' | b'\\' | ..b' ' | 0x7F => true,
        _ => has_locale && locale::is_in_class(b'c', byte),
    };
    buffer.push(b'"')?;
    while let Some(index) = text.iter().position(needs_escape) {
        let byte = text[index];
        buffer.append(&text[..index])?;
        buffer.push(b'\\')?;
        text = &text[index + 1..];
        if matches!(byte, b'"' | b'\\' | b'\n') {
            buffer.push(byte)?;
        } else {
            let mut code = itoa::Buffer::new();
            let code = code.format(byte).as_bytes();
            if text.first().is_some_and(u8::is_ascii_digit) {
                buffer.fill(b'0', 3 - code.len())?;
            }
            buffer.append(code)?;
        }
    }
    buffer.append(text)?;
    buffer.push(b'"')
}
