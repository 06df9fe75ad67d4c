//! `string.gsub`.

use std::ops::Range;

use super::cache;
use super::search::{capture_value, pattern_error, push_captures};
use crate::core::{Gc, Lua, Result, Table, Type, Value, Wanted, probes};
use crate::front::number::NumberText;
use crate::front::pattern::{Capture, Matcher};
use crate::library::buffer::Buffer;

#[derive(Clone, Copy)]
enum Replacement<'a> {
    Plain(&'a [u8]),
    /// Text with `%` in it.
    Template(&'a [u8]),
    Table(Gc<Table>),
    Function(Value),
}

fn check_replacement(lua: &Lua, position: usize) -> Result<Replacement<'_>> {
    let value = lua.arg(position);
    match value.type_of() {
        Type::String | Type::Number => {
            let text = lua.check_bytes(position)?;
            Ok(if text.contains(&b'%') {
                Replacement::Template(text)
            } else {
                Replacement::Plain(text)
            })
        }
        Type::Table => Ok(Replacement::Table(lua.check_table(position)?)),
        Type::Function => Ok(Replacement::Function(value)),
        _ => Err(lua.type_error(position, "string/function/table")),
    }
}

pub fn gsub(lua: &Lua) -> Result<usize> {
    let (string, text) = (lua.check_string(1)?, lua.check_string(2)?);
    let (limit, replacement) = (lua.integer_or(4, i64::MAX)?, check_replacement(lua, 3)?);
    let subject = string.bytes();
    lua.charge(subject.len());
    let Some(pattern) = cache::compiled(text, true, subject, 0)? else {
        lua.push(string);
        lua.push(0_i64);
        return Ok(2);
    };
    let mut matcher = Matcher::new(&pattern, subject);

    // The output so far, and how much of the subject it stands for; `None` until something changes.
    let mut output: Option<(Buffer, usize)> = None;
    let (mut count, mut previous_end) = (0_i64, None);
    while count < limit {
        let found = matcher.find(previous_end.unwrap_or(0), previous_end);
        let Some(found) = found.map_err(|error| pattern_error(lua, error))? else { break };
        (count, previous_end) = (count + 1, Some(found.end));
        let value = match replacement {
            Replacement::Plain(_) | Replacement::Template(_) => true.into(),
            Replacement::Table(table) => {
                let key = capture_value(lua, &matcher, 0, &found)?;
                if table.metatable().is_none() {
                    table.get(key)
                } else {
                    lua.get(table.into(), key)?
                }
            }
            Replacement::Function(function) => {
                lua.push(function);
                lua.call(push_captures(lua, &matcher, &found, 1)?, Wanted::ONE)?;
                lua.pop()
            }
        };
        if !value.is_truthy() {
            continue;
        }
        let (buffer, done) = output.get_or_insert_with(|| (Buffer::new(lua), 0));
        buffer.append(&subject[*done..found.start])?;
        *done = found.end;
        match replacement {
            Replacement::Plain(text) => buffer.append(text)?,
            Replacement::Template(template) => {
                expand(lua, buffer, template, &matcher, subject, &found)?
            }
            _ if buffer.append_text(value)? => {}
            _ => {
                return Err(
                    lua.error(format!("invalid replacement value (a {})", value.type_name()))
                );
            }
        }
    }
    probes::matched_pattern(lua);
    lua.push(match &mut output {
        Some((buffer, done)) => buffer.append(&subject[*done..]).and_then(|()| buffer.finish())?,
        None => string,
    });
    lua.push(count);
    Ok(2)
}

fn expand(
    lua: &Lua,
    buffer: &mut Buffer,
    template: &[u8],
    matcher: &Matcher,
    subject: &[u8],
    found: &Range<usize>,
) -> Result<()> {
    let mut bytes = template.iter();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            buffer.push(byte)?;
            continue;
        }
        match bytes.next() {
            Some(b'%') => buffer.push(b'%')?,
            Some(b'0') => buffer.append(&subject[found.clone()])?,
            Some(digit @ b'1'..=b'9') => match matcher
                .capture(digit - b'1', found)
                .map_err(|error| pattern_error(lua, error))?
            {
                Capture::Text(text) => buffer.append(text)?,
                Capture::Position(offset) => {
                    buffer.append(&NumberText::integer(offset as i64 + 1))?
                }
            },
            _ => return Err(lua.error("invalid use of '%' in replacement string")),
        }
    }
    Ok(())
}
