//! The `string` library, and the metatable of strings.

mod arithmetic;
mod bytes;
mod cache;
pub(super) mod cost;
mod directive;
mod format;
mod layout;
mod pack;
mod replace;
mod search;

use crate::core::{Event, Gc, Lua, Native, Result, SharedFields, Table};

static FUNCTIONS: [Native; 17] = [
    Native::new("string.byte", bytes::byte).costs(cost::byte).quick(bytes::quick_byte),
    Native::new("string.char", bytes::char).pure_on_text().quick(bytes::quick_char),
    Native::new("string.dump", dump),
    Native::new("string.find", search::find).costs(cost::find),
    Native::new("string.format", format::format).pure_on_text(),
    Native::new("string.gmatch", search::gmatch).costs(cost::gmatch).gives_new_object(),
    Native::new("string.gsub", replace::gsub).costs(cost::gsub),
    Native::new("string.len", bytes::len).pure().quick(bytes::quick_len),
    Native::new("string.lower", bytes::lower).pure_on_text(),
    Native::new("string.match", search::r#match).costs(cost::r#match),
    Native::new("string.pack", pack::pack).pure_on_text(),
    Native::new("string.packsize", pack::packsize).pure_on_text(),
    Native::new("string.rep", bytes::rep).costs(cost::rep),
    Native::new("string.reverse", bytes::reverse).pure_on_text(),
    Native::new("string.sub", bytes::sub).costs(cost::sub).quick(bytes::quick_sub),
    Native::new("string.unpack", pack::unpack).costs(cost::decoding),
    Native::new("string.upper", bytes::upper).pure_on_text(),
];

/// The longest result of `rep` and `packsize`, as in PUC Lua.
const MAX_SIZE: usize = i32::MAX as usize;

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    static FIELDS: SharedFields = SharedFields::new();
    let library = lua.shared_table(&FIELDS, || lua.new_library(&FUNCTIONS, 0))?;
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
