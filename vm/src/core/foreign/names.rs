//! The names under which tracers see C functions.
//!
//! A function is pushed before anything says what it is called, so it starts with a name from the
//! dynamic linker, and gets a better one each time that it turns up in a place of higher [`Rank`].

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering};

use foldhash::HashSet;

use super::abi::CFunction;
use crate::core::object::{Gc, Native, NativeFn, Table, Value};
use crate::core::probes;
use crate::core::state::{Event, LOADED, Lua};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Its symbol, or `lfs.so+0x2a40`.
    Linker,
    /// Its library, and the key that C stored it under.
    Stored,
    /// A type's `__name`, and a key of its metatable or of its `__index`.
    Method,
    /// Its path in the table that `require` gives, or from the globals.
    Module,
}

/// Every native with a C function is the start of one of these.
#[repr(C)]
struct Named {
    native: Native,
    rank: AtomicU8,
    /// Its library's file name, up to the first dot.
    library: String,
}

impl Named {
    fn of(value: Value) -> Option<&'static Self> {
        let native = value.native().filter(|native| native.foreign.is_some())?;
        // SAFETY: see the type's comment.
        Some(unsafe { &*std::ptr::from_ref(native).cast() })
    }

    fn leak(function: CFunction, body: NativeFn, name: String, rank: Rank) -> &'static Self {
        let mut native = Native::new(name.leak(), body);
        native.foreign = Some(function);
        let file = locate(function).0;
        let library = file.split('.').next().unwrap_or_default().to_owned();
        let named = Box::leak(Box::new(Self { native, rank: AtomicU8::new(rank as u8), library }));
        probes::describe_native(&named.native);
        named
    }

    fn is_below(&self, rank: Rank) -> bool {
        self.rank.load(Ordering::Relaxed) < rank as u8
    }

    /// Takes `name`, unless it has one of this rank or better. Tells whether it did.
    fn offer(&'static self, rank: Rank, name: &[u8]) -> bool {
        let is_better = self.rank.fetch_max(rank as u8, Ordering::Relaxed) < rank as u8;
        if is_better {
            probes::rename_native(&self.native, name);
        }
        is_better
    }
}

/// The file name of the library that holds `function`, and what the dynamic linker calls it.
fn locate(function: CFunction) -> (String, String) {
    let address = function as usize;
    // SAFETY: zeros are null pointers, which `dladdr` replaces with strings where it knows any.
    let (found, text) = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const _, &raw mut found);
        (found, |text: *const c_char| (!text.is_null()).then(|| CStr::from_ptr(text)))
    };
    let path = text(found.dli_fname).unwrap_or(c"?").to_string_lossy();
    let file = path.rsplit('/').next().unwrap_or_default().to_owned();
    let name = match text(found.dli_sname).filter(|_| found.dli_saddr.addr() == address) {
        Some(symbol) => symbol.to_string_lossy().into_owned(),
        None => format!("{file}+{:#x}", address - found.dli_fbase.addr()),
    };
    (file, name)
}

pub(super) fn new_native(function: CFunction, body: NativeFn) -> &'static Native {
    &Named::leak(function, body, locate(function).1, Rank::Linker).native
}

/// C is storing `function` in `object`.
#[inline(never)]
pub fn stored(lua: &Lua, object: Value, key: &[u8], function: Value) {
    let Some(named) = Named::of(function) else { return };
    if named.is_below(Rank::Method) || function.as_native_closure().is_some() {
        lua.global().foreign.search.is_asked.set(true);
    }
    if !named.is_below(Rank::Stored) {
        return;
    }
    let name = match object.as_table().and_then(|table| type_name(lua, table)) {
        Some(kind) => [kind, b":", key].concat(),
        None if object.raw_equals(lua.globals()) => key.to_vec(),
        None => [named.library.as_bytes(), b".", key].concat(),
    };
    named.offer(Rank::Stored, &name);
}

fn type_name<'a>(lua: &Lua, metatable: Gc<Table>) -> Option<&'a [u8]> {
    Some(lua.global().event_of(metatable, Event::Name).as_string()?.bytes())
}

/// The fields of `value` that have string keys, in an order that is the same in every run.
fn fields<'a>(value: Value) -> Vec<(&'a [u8], Value)> {
    let entries = value.as_table().into_iter().flat_map(|table| table.borrow().entries());
    let mut fields: Vec<_> =
        entries.filter_map(|(key, value)| Some((key.as_string()?.bytes(), value))).collect();
    fields.sort_by_key(|&(key, _)| (key.len(), key));
    fields
}

/// The function that opens a C module has given `contents`.
pub fn opened(lua: &Lua, module: Option<&[u8]>, contents: Value) {
    if let Some(module) = module {
        // By custom `socket.core` is the C half of `socket`, and users see only the latter.
        let module = module.strip_suffix(b".core").unwrap_or(module);
        name_member(contents, module);
        let members = fields(contents);
        members.iter().for_each(|&(key, value)| name_member(value, &[module, b".", key].concat()));
        for (group, table) in members {
            for (key, value) in fields(table) {
                if let Some(named) = Named::of(value) {
                    named.offer(Rank::Module, &[module, b".", group, b".", key].concat());
                }
            }
        }
    }
    name_methods(lua);
}

/// Whether a state has C functions that may have a better name, by where its host has put them.
#[derive(Default)]
pub(super) struct Search {
    is_asked: Cell<bool>,
    made: Cell<u8>,
}

/// The host is about to run the innermost function of `lua`. A host fills a table first and makes it
/// a global later, so only now can its functions be found by the paths that scripts use.
#[inline(always)]
pub(in crate::core) fn search_if_asked(lua: &Lua) {
    if lua.global().foreign.search.is_asked.get() {
        search(lua);
    }
}

/// Walks breadth first from the script's environment, so that the shortest path names a function.
#[cold]
fn search(lua: &Lua) {
    /// A host may store new closures for every request.
    const MOST_SEARCHES: u8 = 16;
    const MOST_TABLES: usize = 500;
    const LARGEST_TABLE: usize = 2048;
    const DEEPEST: usize = 4;
    let search = &lua.global().foreign.search;
    search.is_asked.set(false);
    if search.made.get() == MOST_SEARCHES {
        return;
    }
    search.made.set(search.made.get() + 1);

    let script = lua.call_info(0).map_or_else(|| lua.arg(1), |call| call.function).as_closure();
    let environment =
        script.and_then(|script| script.each_upvalue().next()).map(|upvalue| upvalue.get());
    let loaded = lua.raw_field(lua.global().registry(), LOADED).unwrap_or(Value::NIL);
    let is_environment = script.is_some_and(|script| {
        script
            .code
            .prototype
            .upvalues
            .first()
            .is_some_and(|first| first.name.as_deref() == Some(b"_ENV"))
    });
    let roots = [lua.globals(), environment.filter(|_| is_environment).into(), loaded];
    let mut queue: VecDeque<(Value, Vec<u8>, usize)> =
        roots.into_iter().map(|root| (root, Vec::new(), 0)).collect();
    let (mut seen, mut named) = (HashSet::default(), HashSet::default());
    while let Some((value, path, depth)) = queue.pop_front().filter(|_| seen.len() < MOST_TABLES) {
        let table = value.as_table().filter(|table| table.capacity() <= LARGEST_TABLE);
        if table.is_none_or(|table| !seen.insert(table.as_ptr())) {
            continue;
        }
        queue.push_back((lua.metamethod(value, Event::Index), path.clone(), depth));
        for (key, member) in fields(value) {
            let name = || [&path[..], key].concat();
            if Named::of(member).is_some() && named.insert(member.bits()) {
                name_member(member, &name());
            } else if member.as_table().is_some()
                && depth < DEEPEST
                && !key.starts_with(b"_")
                && !member.raw_equals(loaded)
            {
                queue.push_back((member, [&name()[..], b"."].concat(), depth + 1));
            }
        }
    }
    name_methods(lua);
}

/// Closures of one C function may be quite different members, so each can have its own name.
fn name_member(member: Value, name: &[u8]) {
    static ALIASES: Mutex<BTreeMap<(usize, String), &'static Named>> = Mutex::new(BTreeMap::new());
    /// Keys can come from data, and an alias is never freed.
    const MOST_ALIASES: usize = 4096;
    if let Some(named) = Named::of(member)
        && !named.offer(Rank::Module, name)
        && let Some((closure, function)) = member.as_native_closure().zip(named.native.foreign)
    {
        let name = String::from_utf8_lossy(name).into_owned();
        let mut aliases = crate::core::lock(&ALIASES);
        let key = (function as usize, name.clone());
        if aliases.len() == MOST_ALIASES && !aliases.contains_key(&key) {
            return;
        }
        let alias = aliases
            .entry(key)
            .or_insert_with(|| Named::leak(function, named.native.function, name, Rank::Module));
        // SAFETY: no reference to the closure is held, and the two natives differ only in name.
        unsafe { (*closure.as_ptr()).native = &alias.native };
    }
}

/// Names the methods of the types in the registry, after their `__name` or else their key. A method
/// that `tcp{client}` and `tcp{server}` share belongs to `tcp`.
fn name_methods(lua: &Lua) {
    let mut methods: BTreeMap<*const Named, (&Named, &[u8], &[u8])> = BTreeMap::new();
    for (key, metatable) in fields(lua.global().registry().into()) {
        let Some(table) = metatable.as_table().filter(|_| !key.starts_with(b"_")) else { continue };
        let kind = type_name(lua, table).unwrap_or(key);
        let index = lua.global().event_of(table, Event::Index);
        for (key, value) in fields(index).into_iter().chain(fields(metatable)) {
            let Some(named) = Named::of(value).filter(|it| it.is_below(Rank::Method)) else {
                continue;
            };
            let (_, owner, _) = methods.entry(named).or_insert((named, kind, key));
            *owner = common_stem(owner, kind).unwrap_or(owner);
        }
    }
    for (named, owner, key) in methods.into_values() {
        named.offer(Rank::Method, &[owner, b":", key].concat());
    }
}

/// The whole words that both names start with.
fn common_stem<'a>(left: &'a [u8], right: &[u8]) -> Option<&'a [u8]> {
    let shared = left.iter().zip(right).take_while(|(left, right)| left == right).count();
    let ends_word = |name: &[u8], end: usize| !name.get(end).is_some_and(u8::is_ascii_alphanumeric);
    let is_cut = |&end: &usize| {
        end == left.len() && ends_word(right, end)
            || left[end - 1].is_ascii_alphanumeric()
                && ends_word(left, end)
                && ends_word(right, end)
    };
    (1..=shared).rfind(is_cut).map(|end| &left[..end])
}
