//! `string.find`, `match` and `gmatch`, and captures as Lua values.

use std::ops::Range;

use super::{cache, start_offset};
use crate::core::{Lua, Native, Result, Unwind, Value, probes};
use crate::front::pattern::{self, Capture, Matcher};

#[cold]
pub fn pattern_error(lua: &Lua, error: pattern::Error) -> Unwind {
    lua.error(error.to_string())
}

#[inline(always)]
pub fn capture_value(
    lua: &Lua,
    matcher: &Matcher,
    index: u8,
    whole: &Range<usize>,
) -> Result<Value> {
    match matcher.capture(index, whole).map_err(|error| pattern_error(lua, error))? {
        Capture::Text(text) => Ok(lua.heap().new_piece(text)?.into()),
        Capture::Position(offset) => Ok((offset as i64 + 1).into()),
    }
}

/// Pushes the captures, but at least `minimum` values: 1 stands the whole match in for none.
#[inline(always)]
pub fn push_captures(
    lua: &Lua,
    matcher: &Matcher,
    whole: &Range<usize>,
    minimum: usize,
) -> Result<usize> {
    /// This many captures fit in the stack room that every native has, beside what the caller has
    /// pushed.
    const FEW: usize = 12;
    let count = matcher.capture_count();
    if count == 0 {
        if minimum > 0 {
            lua.push(capture_value(lua, matcher, 0, whole)?);
        }
        return Ok(minimum);
    }
    if count > FEW {
        lua.reserve(count, "too many captures")?;
    }
    for index in 0..count {
        lua.push(capture_value(lua, matcher, index as u8, whole)?);
    }
    Ok(count)
}

/// Charges for a search from `start`, which ended at `found` or with the subject.
#[inline(always)]
fn charge_search(lua: &Lua, subject: &[u8], start: usize, found: &Option<Range<usize>>) {
    lua.charge(found.as_ref().map_or(subject.len(), |found| found.end).saturating_sub(start));
    probes::matched_pattern(lua);
}

#[inline(always)]
fn give_no_match(lua: &Lua, subject: &[u8], start: usize) -> Result<usize> {
    charge_search(lua, subject, start, &None);
    lua.give(Value::NIL)
}

#[inline(always)]
fn push_bounds(lua: &Lua, found: &Range<usize>) {
    lua.push(found.start as i64 + 1);
    lua.push(found.end as i64);
}

pub fn find(lua: &Lua) -> Result<usize> {
    let (subject, text) = (lua.check_bytes(1)?, lua.check_string(2)?);
    let start = start_offset(lua.integer_or(3, 1)?, subject.len());
    if lua.arg(4).is_truthy() || pattern::is_plain(text.bytes()) {
        let found = subject.get(start..).and_then(|rest| pattern::find_plain(rest, text.bytes()));
        let found = found.map(|found| start + found.start..start + found.end);
        charge_search(lua, subject, start, &found);
        let Some(found) = found else { return lua.give(Value::NIL) };
        push_bounds(lua, &found);
        return Ok(2);
    }
    let Some(pattern) = cache::compiled(text, true, subject, start)? else {
        return give_no_match(lua, subject, start);
    };
    let mut matcher = Matcher::new(&pattern, subject);
    let found = matcher.find(start, None).map_err(|error| pattern_error(lua, error))?;
    charge_search(lua, subject, start, &found);
    let Some(found) = found else { return lua.give(Value::NIL) };
    push_bounds(lua, &found);
    Ok(2 + push_captures(lua, &matcher, &found, 0)?)
}

pub fn r#match(lua: &Lua) -> Result<usize> {
    let (subject, text) = (lua.check_bytes(1)?, lua.check_string(2)?);
    let start = start_offset(lua.integer_or(3, 1)?, subject.len());
    let Some(pattern) = cache::compiled(text, true, subject, start)? else {
        return give_no_match(lua, subject, start);
    };
    let mut matcher = Matcher::new(&pattern, subject);
    let found = matcher.find(start, None).map_err(|error| pattern_error(lua, error))?;
    charge_search(lua, subject, start, &found);
    match found {
        Some(found) => push_captures(lua, &matcher, &found, 1),
        None => lua.give(Value::NIL),
    }
}

/// The iterator of `gmatch`. Its upvalues are the subject, the pattern, and the offset at which the
/// last match ended. Before the first match, the last is the complement of the offset to start at.
pub static NEXT_MATCH: Native =
    Native::new("string.gmatch iterator", next_match).costs(super::cost::next_match);

pub fn gmatch(lua: &Lua) -> Result<usize> {
    let (subject, text) = (lua.check_string(1)?, lua.check_string(2)?);
    let start = start_offset(lua.integer_or(3, 1)?, subject.len()) as i64;
    lua.give(lua.new_closure(&NEXT_MATCH, &[subject.into(), text.into(), (!start).into()])?)
}

fn next_match(lua: &Lua) -> Result<usize> {
    // Only `debug.setupvalue` can make these fail.
    let Some(closure) = lua.running_closure() else { return Ok(0) };
    let [subject, text, progress] = closure.values() else { return Ok(0) };
    let (Some(subject), Some(text), Some(offset)) =
        (subject.get().as_string(), text.get().as_string(), progress.get().as_integer())
    else {
        return Ok(0);
    };
    let previous_end = usize::try_from(offset).ok();
    let start = previous_end.unwrap_or(!offset as usize);
    let Some(pattern) = cache::compiled(text, false, subject.bytes(), start)? else {
        charge_search(lua, subject.bytes(), start, &None);
        return Ok(0);
    };
    let mut matcher = Matcher::new(&pattern, subject.bytes());
    let found = matcher.find(start, previous_end).map_err(|error| pattern_error(lua, error))?;
    charge_search(lua, subject.bytes(), start, &found);
    let Some(found) = found else { return Ok(0) };
    closure.set_value(lua.heap(), 2, (found.end as i64).into());
    push_captures(lua, &matcher, &found, 1)
}
