//! What a call of a string function is about to cost, for the budget of a tracer's expression.
//!
//! The arguments are those of the innermost frame. Bad ones cost nothing, as the function will
//! raise its own error.

use super::{cache, slice, start_offset};
use crate::pattern::{self, Matcher, Meter};
use crate::state::{Lua, Result};

/// The bytes that `sub`, which goes `to_end` unless told otherwise, or `byte` will take.
pub fn slice_length(lua: &Lua, to_end: bool) -> usize {
    let first = lua.arg(2).to_integer().unwrap_or(1);
    let last = lua.arg(3).to_integer().unwrap_or(if to_end { -1 } else { first });
    lua.arg(1).as_string().map_or(0, |string| slice(string.bytes(), first, last).len())
}

struct Allowance {
    work: usize,
    limit: usize,
}

impl Meter for &mut Allowance {
    fn spend(&mut self, work: usize) {
        self.work = self.work.saturating_add(work);
    }

    fn is_spent(&self) -> bool {
        self.work > self.limit
    }
}

/// The work of the function `name`'s searches, found by rehearsing them. Backtracking can take
/// exponential time, so the rehearsal stops once it is over `limit`.
pub fn search_work(lua: &Lua, name: &str, limit: usize) -> Result<usize> {
    /// Compiling a byte of a pattern is worth so many items matched.
    const COMPILING: usize = 8;
    let (Some(subject), Some(text)) =
        (lua.coerce_to_string(lua.arg(1))?, lua.coerce_to_string(lua.arg(2))?)
    else {
        return Ok(0);
    };
    if name == "string.find" && (lua.arg(4).is_truthy() || pattern::is_plain(text.bytes())) {
        return Ok(0);
    }
    let mut allowance = Allowance { work: text.len().saturating_mul(COMPILING), limit };
    if allowance.work > limit {
        return Ok(allowance.work);
    }
    let start = start_offset(lua.arg(3).to_integer().unwrap_or(1), subject.len());
    let (start, searches) = match name {
        "string.gsub" => (0, lua.arg(4).to_integer().unwrap_or(i64::MAX)),
        "string.gmatch" => (start, i64::MAX),
        _ => (start, 1),
    };
    let Some(pattern) = cache::compiled(text, name != "string.gmatch", subject.bytes(), start)?
    else {
        return Ok(allowance.work);
    };
    let mut matcher = Matcher::metered(&pattern, subject.bytes(), &mut allowance);
    let (mut previous_end, mut matches) = (None, 0_usize);
    for _ in 0..searches {
        let Ok(Some(found)) = matcher.find(previous_end.unwrap_or(start), previous_end) else {
            break;
        };
        (previous_end, matches) = (Some(found.end), matches + 1);
    }
    // A template is read again for each match, even if it comes to nothing.
    let replacement = lua.arg(3).as_string().filter(|_| name == "string.gsub");
    let template = replacement.filter(|text| text.bytes().contains(&b'%'));
    Ok(allowance.work.saturating_add(template.map_or(0, |text| text.len().saturating_mul(matches))))
}
