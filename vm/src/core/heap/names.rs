//! The names that nearly every heap needs, as strings that all heaps share.
//!
//! Such a string is *immortal*: it has both colours, so every collector takes it for marked, and
//! none writes to it. The set is fixed before the first heap exists, and so no heap has its own copy
//! of a member. A name that is missing here only costs each heap a string.

use std::sync::LazyLock;

use hashbrown::HashTable;

use super::GRANULE;
use super::strings::{rehash, widen};
use crate::core::object::{Gc, Kind, LuaString, Str, Type};
use crate::core::state::Event;

pub const IMMORTAL: u8 = 3;

/// The keys of the standard libraries and of the registry.
const KEYS: &str = "_G _VERSION arg assert collectgarbage dofile error getmetatable ipairs load \
    loadfile next pairs pcall print rawequal rawget rawlen rawset require select setmetatable \
    tonumber tostring type warn xpcall \
    package config cpath loaded loadlib path preload searchers searchpath \
    coroutine close create isyieldable resume running status wrap yield \
    concat insert move pack remove sort unpack \
    io flush input lines open output popen read seek setvbuf stderr stdin stdout tmpfile write \
    os clock date difftime execute exit getenv rename setlocale time tmpname \
    byte char dump find format gmatch gsub len lower match packsize rep reverse sub upper \
    math abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max \
    maxinteger min mininteger modf pi pow rad random randomseed sin sinh sqrt tan tanh tointeger ult \
    utf8 charpattern codepoint codes offset \
    debug gethook getinfo getlocal getregistry getupvalue getuservalue setcstacklimit sethook \
    setlocal setupvalue setuservalue traceback upvalueid upvaluejoin \
    process demonitor join kill link monitor receive register self send sleep spawn spawn_link \
    unlink whereis trace \
    _LOADED _PRELOAD _PACKAGE _IO_input _IO_output FILE* LUA_NOENV";

/// The strings among the values of the standard libraries.
const VALUES: [&[u8]; 3] = [b"Lua 5.4", b"/\n;\n?\n!\n-\n", b"[\0-\x7F\xC2-\xFD][\x80-\xBF]*"];

pub struct Names {
    table: HashTable<Str>,
    pub events: [Str; Event::COUNT],
    pub types: [Str; Type::COUNT],
    /// The words that a hook is called with, by [`HookEvent`](crate::core::HookEvent).
    pub hook_events: [Str; 5],
    /// The registry's key for the hooks that are Lua functions.
    pub hooks_key: Str,
    /// The message of a memory error, which cannot be allocated when it is needed.
    pub out_of_memory: Str,
}

// SAFETY: nothing writes to an immortal string.
unsafe impl Send for Names {}
// SAFETY: as above.
unsafe impl Sync for Names {}

pub static NAMES: LazyLock<Names> = LazyLock::new(|| {
    let mut table = HashTable::with_capacity(KEYS.len() / 4);
    let mut share = |text: &[u8]| {
        let hash = LuaString::hash_bytes(text);
        let entry = table.entry(widen(hash), |name: &Str| name.bytes() == text, rehash);
        *entry.or_insert_with(|| immortal(text, hash)).get()
    };
    KEYS.split(' ').map(str::as_bytes).chain(VALUES).for_each(|text| _ = share(text));
    Names {
        events: Event::NAMES.map(|name| share(name.as_bytes())),
        types: Type::NAMES.map(|name| share(name.as_bytes())),
        hook_events: ["call", "return", "line", "count", "tail call"]
            .map(|name| share(name.as_bytes())),
        hooks_key: share(b"_HOOKKEY"),
        out_of_memory: share(b"not enough memory"),
        table,
    }
});

fn immortal(text: &[u8], hash: u32) -> Str {
    let memory = vec![0u128; LuaString::size_for(text.len()).div_ceil(GRANULE)].leak();
    let start = memory.as_mut_ptr().cast::<LuaString>();
    // SAFETY: the memory has room for the string and its NUL, and is never freed.
    let string = unsafe {
        start.write(LuaString::new(Kind::ShortString, hash, text.len()));
        start.add(1).cast::<u8>().copy_from_nonoverlapping(text.as_ptr(), text.len());
        Gc::from_raw(start)
    };
    string.erase().color.set(IMMORTAL);
    string
}

impl Names {
    pub(super) fn find(&self, text: &[u8], hash: u32) -> Option<Str> {
        self.table.find(widen(hash), |name| name.bytes() == text).copied()
    }

    pub(super) fn all(&self) -> impl ExactSizeIterator<Item = Str> {
        self.table.iter().copied()
    }
}
