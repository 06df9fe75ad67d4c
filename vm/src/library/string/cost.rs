//! What a call of a string function is about to cost, for the [`sandbox`].
//!
//! The arguments are those of the innermost frame. Bad ones cost nothing, as the function will
//! raise its own error.

use super::{cache, slice, start_offset};
use crate::core::{Lua, Result, Value, sandbox};
use crate::front::pattern::{self, Matcher, Meter};

pub fn byte(lua: &Lua) -> Result<()> {
    sandbox::spend_on_items(slice_length(lua, false))
}

pub fn sub(lua: &Lua) -> Result<()> {
    sandbox::reserve(slice_length(lua, true))
}

pub fn rep(lua: &Lua) -> Result<()> {
    let parts = [lua.coerce_to_string(lua.arg(1))?, lua.coerce_to_string(lua.arg(3))?];
    let count = lua.arg(2).to_integer().map_or(0, |count| count.max(0) as usize);
    sandbox::reserve(sandbox::text_length(parts.map(Value::from)).saturating_mul(count))
}

/// The cost of a function that may give a result for each byte.
pub fn decoding(lua: &Lua) -> Result<()> {
    sandbox::spend_on_items(sandbox::text_length(lua.args_from(1)))
}

pub fn find(lua: &Lua) -> Result<()> {
    spend_on_search(lua, Search::Find)
}

pub fn r#match(lua: &Lua) -> Result<()> {
    spend_on_search(lua, Search::Match)
}

/// The cost of `gmatch`: all the matches are paid for when the iterator is made.
pub fn gmatch(lua: &Lua) -> Result<()> {
    spend_on_search(lua, Search::Iterate)
}

pub fn next_match(lua: &Lua) -> Result<()> {
    sandbox::require_own(lua.running_closure().into(), "an iterator")
}

pub fn gsub(lua: &Lua) -> Result<()> {
    spend_on_search(lua, Search::Replace)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Search {
    Find,
    Match,
    Iterate,
    Replace,
}

fn spend_on_search(lua: &Lua, search: Search) -> Result<()> {
    sandbox::spend_on_text(lua.args_from(1))?;
    sandbox::spend(
        search_work(lua, search, sandbox::items_left())?.div_ceil(sandbox::ITEMS_PER_STEP),
    )
}

/// The bytes that `sub`, which goes `to_end` unless told otherwise, or `byte` will take.
fn slice_length(lua: &Lua, to_end: bool) -> usize {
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

/// The work of a function's searches, found by a dry run. Backtracking can take exponential time,
/// so the dry run stops once it is over `limit`.
fn search_work(lua: &Lua, search: Search, limit: usize) -> Result<usize> {
    /// Compiling a byte of a pattern is worth so many items matched.
    const COMPILING: usize = 8;
    let (Some(subject), Some(text)) =
        (lua.coerce_to_string(lua.arg(1))?, lua.coerce_to_string(lua.arg(2))?)
    else {
        return Ok(0);
    };
    if search == Search::Find && (lua.arg(4).is_truthy() || pattern::is_plain(text.bytes())) {
        return Ok(0);
    }
    let mut allowance = Allowance { work: text.len().saturating_mul(COMPILING), limit };
    if allowance.work > limit {
        return Ok(allowance.work);
    }
    let start = start_offset(lua.arg(3).to_integer().unwrap_or(1), subject.len());
    let (start, searches) = match search {
        Search::Replace => (0, lua.arg(4).to_integer().unwrap_or(i64::MAX)),
        Search::Iterate => (start, i64::MAX),
        Search::Find | Search::Match => (start, 1),
    };
    let Some(pattern) = cache::compiled(text, search != Search::Iterate, subject.bytes(), start)?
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
    let replacement = lua.arg(3).as_string().filter(|_| search == Search::Replace);
    let template = replacement.filter(|text| text.bytes().contains(&b'%'));
    Ok(allowance.work.saturating_add(template.map_or(0, |text| text.len().saturating_mul(matches))))
}
