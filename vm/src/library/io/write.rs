//! Writing strings and numbers.

use crate::core::{Lua, Result, Value};
use crate::front::number::Number;
use crate::library::stdio::File;

/// Writes the arguments from position `first` on, and gives `handle`. Those before a bad one are
/// written all the same.
#[inline]
pub fn write(lua: &Lua, file: File, first: usize, handle: Value) -> Result<usize> {
    let values = lua.args_from(first);
    let mut locked = file.try_lock();
    let buffered = locked.as_mut().map_or(0, |file| {
        values
            .clone()
            .take_while(|&value| with_text(value, |text| file.try_buffer(text)) == Some(true))
            .count()
    });
    if buffered == values.len() {
        return lua.give(handle);
    }
    let (written, outcome) = lua.blocking(|| {
        let mut file = locked.unwrap_or_else(|| file.lock());
        let outcomes = lua
            .args_from(first + buffered)
            .map_while(|value| with_text(value, |text| file.write(text)));
        outcomes
            .fold((buffered, Ok(())), |(count, earlier), outcome| (count + 1, earlier.and(outcome)))
    });
    match outcome {
        _ if written < values.len() => Err(lua.type_error(first + written, "string")),
        Ok(()) => lua.give(handle),
        Err(errno) => lua.give_failure(errno, None),
    }
}

/// Passes on the text of a string or a number.
#[inline(always)]
fn with_text<T>(value: Value, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
    if let Some(string) = value.as_string() {
        return Some(take(string.bytes()));
    }
    let number: Number = value.as_number()?;
    let text = Lua::number_text(number);
    // Unlike `tostring`, `write` does not mark a float that looks like an integer.
    Some(take(text.strip_suffix(&[crate::core::locale::decimal_point(), b'0']).unwrap_or(&text)))
}
