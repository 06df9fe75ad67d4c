//! The `string` library, and the metatable of strings.

mod arithmetic;
mod bytes;
mod cache;
#[cfg(feature = "probes")]
mod cost;
mod directive;
mod format;
mod layout;
mod pack;
mod replace;
mod search;

#[cfg(feature = "probes")]
pub use cost::{search_work, slice_length};

use crate::object::{Gc, Native, Table};
use crate::state::{Event, Lua, Result};

static FUNCTIONS: [Native; 17] = [
    Native::new("string.byte", bytes::byte).quick(bytes::quick_byte),
    Native::new("string.char", bytes::char).quick(bytes::quick_char),
    Native::new("string.dump", dump),
    Native::new("string.find", search::find),
    Native::new("string.format", format::format),
    Native::new("string.gmatch", search::gmatch),
    Native::new("string.gsub", replace::gsub),
    Native::new("string.len", bytes::len).quick(bytes::quick_len),
    Native::new("string.lower", bytes::lower),
    Native::new("string.match", search::r#match),
    Native::new("string.pack", pack::pack),
    Native::new("string.packsize", pack::packsize),
    Native::new("string.rep", bytes::rep),
    Native::new("string.reverse", bytes::reverse),
    Native::new("string.sub", bytes::sub).quick(bytes::quick_sub),
    Native::new("string.unpack", pack::unpack),
    Native::new("string.upper", bytes::upper),
];

/// The longest result of `rep` and `packsize`, as in PUC Lua.
const MAX_SIZE: usize = i32::MAX as usize;

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    let library = lua.new_library(&FUNCTIONS, 0)?;
    lua.declare(&search::NEXT_MATCH);
    let metatable = lua.new_library(&arithmetic::METAMETHODS, 1)?;
    let index = lua.global().event_name(Event::Index);
    lua.raw_set(metatable, index, library)?;
    lua.set_metatable(index.into(), Some(metatable));
    Ok(library)
}

fn dump(lua: &Lua) -> Result<usize> {
    let closure = lua
        .check_function(1)?
        .as_closure()
        .ok_or_else(|| lua.error("unable to dump given function"))?;
    lua.give(lua.string(lua.dump(&closure.code.prototype, lua.arg(2).is_truthy())?)?)
}

/// The offset at which a slice starts, given its first position. It may lie past the end.
#[inline(always)]
fn start_offset(position: i64, length: usize) -> usize {
    match position {
        1.. => position as usize - 1,
        0 => 0,
        _ => length.saturating_add_signed(position as isize),
    }
}

/// The bytes from position `first` to `last`, clipped to the string.
#[inline(always)]
fn slice(bytes: &[u8], first: i64, last: i64) -> &[u8] {
    let end = match last {
        0.. => bytes.len().min(last as usize),
        _ => (bytes.len() + 1).saturating_add_signed(last as isize),
    };
    bytes.get(start_offset(first, bytes.len())..end).unwrap_or_default()
}
