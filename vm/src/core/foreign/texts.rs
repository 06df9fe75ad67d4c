//! Between C's strings and Lua's.
//!
//! Modules name fields with literals, so the Lua string for an address is remembered until the next
//! pause of the collector. The other way, names and sources in bytecode get a copy that ends in a NUL.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};

use super::abi::Text;

use crate::core::object::Str;
use crate::core::state::{Lua, Result};

/// A prime, as literals lie at small and regular distances.
const REMEMBERED: usize = 127;

struct Source {
    original: Weak<[u8]>,
    copy: Box<[u8]>,
}

pub(super) struct Texts {
    strings: [Cell<Option<Str>>; REMEMBERED],
    names: RefCell<HashSet<CString>>,
    /// By the original's address, which the weak reference keeps from being used again.
    sources: RefCell<HashMap<usize, Source>>,
}

impl Texts {
    #[inline(always)]
    fn of(lua: &Lua) -> &Self {
        lua.global().foreign.texts.get_or_init(|| {
            Box::new(Self {
                strings: [const { Cell::new(None) }; _],
                names: RefCell::default(),
                sources: RefCell::default(),
            })
        })
    }

    pub fn forget_strings(&self) {
        self.strings.iter().for_each(|string| string.set(None));
    }
}

/// The Lua string with the bytes of `text`, which is not null.
#[inline(always)]
pub fn string(lua: &Lua, text: Text) -> Result<Str> {
    let entry = &Texts::of(lua).strings[(text.as_ptr() as u32 % REMEMBERED as u32) as usize];
    match entry.get() {
        // SAFETY: both end in a NUL.
        Some(string) if unsafe { libc::strcmp(string.as_c_pointer(), text.as_ptr()) } == 0 => {
            Ok(string)
        }
        _ => remember(lua, text, entry),
    }
}

#[inline(never)]
fn remember(lua: &Lua, text: Text, entry: &Cell<Option<Str>>) -> Result<Str> {
    let string = lua.string(text.bytes())?;
    entry.set(Some(string));
    Ok(string)
}

/// The name of a variable or function, for as long as the process lives.
pub fn name(lua: &Lua, name: &[u8]) -> Text {
    let name =
        CString::new(&name[..memchr::memchr(0, name).unwrap_or(name.len())]).unwrap_or_default();
    let mut names = Texts::of(lua).names.borrow_mut();
    if let Some(known) = names.get(&name) {
        return known.as_c_str().into();
    }
    let text = name.as_c_str().into();
    names.insert(name);
    text
}

/// The name of a chunk, for as long as any of its functions lives.
pub fn source(lua: &Lua, source: &Arc<[u8]>) -> *const u8 {
    let mut sources = Texts::of(lua).sources.borrow_mut();
    if sources.len() == sources.capacity() {
        sources.retain(|_, source| source.original.strong_count() > 0);
        let kept = sources.len();
        sources.reserve(kept + 1);
    }
    let copy =
        || Source { original: Arc::downgrade(source), copy: [source, &[0][..]].concat().into() };
    sources.entry(source.as_ptr().addr()).or_insert_with(copy).copy.as_ptr()
}
