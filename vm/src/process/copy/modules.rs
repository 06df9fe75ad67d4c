//! Modules in a copy. They travel by name, and the receiver requires them for itself.
//!
//! One module may be loaded under several names, as `socket` and `socket.core` are. Any of them may
//! add to it, or be an alias that no searcher knows, so all are required and one must succeed.

use foldhash::HashMap;

use super::{Fragment, Import};
use crate::core::{Continuation, Gc, Lua, Native, Result, Status, Str, Table, Value, Wanted};
use crate::library::package::{REQUIRE, loading};

/// After this many searches of `package.loaded`, an index of it is worth making.
const FEW_SEARCHES: usize = 4;

/// Separates a module's names. `require` ends a name there, so none that it can load contains it.
const SEPARATOR: u8 = 0;

static IMPORT: Native = Native::new("process.import", |lua| {
    lua.push(Value::NIL);
    require_name(lua, 0)
});

// Positions in the frame of `IMPORT`.
const NAMES: usize = 1;
const FIRST_ERROR: usize = 2;

/// Tells which of a sender's values are modules.
#[derive(Default)]
pub struct Modules {
    loaded: Option<Gc<Table>>,
    searches: usize,
    names: Option<HashMap<u64, Str>>,
}

fn named(table: Gc<Table>) -> impl Iterator<Item = (Str, Value)> {
    // SAFETY: packing changes no table, and does not collect.
    let live = unsafe { table.parts() }.1.iter().filter(|node| !node.slot().is_nil());
    live.filter_map(|node| Some((node.key().as_string()?, node.value())))
}

/// The string key under which `table` holds `object`.
#[inline]
fn key_of(table: Gc<Table>, object: Value) -> Option<Str> {
    // SAFETY: nothing changes the table meanwhile.
    unsafe { table.parts() }.1.iter().find_map(|node| {
        let value = node.value();
        let is_object = value.bits() == object.bits() && value.tag() == object.tag();
        if is_object { node.key().as_string() } else { None }
    })
}

impl Modules {
    #[inline]
    pub fn name_of(&mut self, lua: &Lua, object: Value) -> Result<Option<Str>> {
        let loaded = match self.loaded {
            Some(loaded) => loaded,
            None => *self.loaded.insert(lua.loaded()?),
        };
        self.searches += 1;
        if self.searches <= FEW_SEARCHES {
            return Ok(key_of(loaded, object));
        }
        let names = self.names.get_or_insert_with(|| {
            let objects = named(loaded).filter(|(_, module)| module.as_object().is_some());
            objects.map(|(name, module)| (module.bits(), name)).collect()
        });
        Ok(names.get(&object.bits()).copied())
    }
}

impl Import {
    /// The import of the module that has `name` among its names, or of a field of it.
    pub(super) fn new(lua: &Lua, name: Str, field: Option<Str>) -> Result<Self> {
        let loaded = lua.loaded()?;
        let module = loaded.get(name.into());
        let aliases = named(loaded).filter(|(_, other)| other.raw_equals(module));
        let mut names: Vec<_> = aliases.map(|(name, _)| name.bytes()).collect();
        names.sort_unstable();
        let names = names.join(&SEPARATOR).into();
        Ok(Self { names, field: field.map(|field| field.bytes().into()) })
    }
}

fn split(names: &[u8]) -> impl Iterator<Item = &[u8]> {
    names.split(|&byte| byte == SEPARATOR)
}

/// Where a value that cannot be copied is found in the loaded modules: `io.stdout`, or a function
/// of a C module. Globals do not count, as each process has its own.
#[cold]
pub fn place_of(lua: &Lua, object: Value) -> Result<Option<(Str, Option<Str>)>> {
    let loaded = lua.loaded()?;
    if let Some(module) = key_of(loaded, object) {
        return Ok(Some((module, None)));
    }
    // A userdata or coroutine that a module holds is its state, which a new copy would not have.
    let may_hold = |name: Str, module: Value| match object.is_function() {
        true => !module.raw_equals(lua.globals()),
        false => name.bytes() == b"io",
    };
    Ok(named(loaded)
        .filter(|&(name, module)| may_hold(name, module))
        .find_map(|(name, module)| Some((name, Some(key_of(module.as_table()?, object)?)))))
}

/// The value of an import in the receiver, which has loaded its module.
pub fn resolve(lua: &Lua, import: &Import) -> Result<Value> {
    let name = split(&import.names).next().unwrap_or_default();
    let module = lua.raw_field(lua.loaded()?, name)?;
    let Some(field) = &import.field else { return Ok(module) };
    let value = module.as_table().map_or(Ok(Value::NIL), |module| lua.raw_field(module, field))?;
    if value.is_nil() {
        return Err(lua.error(format!(
            "another process sent '{}.{}', but the module has no such field in this one",
            name.escape_ascii(),
            field.escape_ascii()
        )));
    }
    Ok(value)
}

impl Fragment {
    /// The names of a module that must be [required](require_then) before this can be unpacked.
    #[inline]
    pub fn missing_module(&self, lua: &Lua) -> Result<Option<Str>> {
        let Some(extras) = self.extras() else { return Ok(None) };
        for import in &extras.imports {
            for name in split(&import.names) {
                if lua.raw_field(lua.loaded()?, name)?.is_nil() {
                    return lua.string(&import.names).map(Some);
                }
            }
        }
        Ok(None)
    }
}

/// Whether the caller is in the midst of loading a [missing](Fragment::missing_module) module.
pub fn is_loading(lua: &Lua, module: Str) -> bool {
    loading(lua).any(|other| split(module.bytes()).any(|name| name == other.bytes()))
}

/// Loads a module as [`Lua::pcall_then`] calls a function, so that it may wait while it loads.
pub fn require_then(
    lua: &Lua,
    module: Str,
    handler: Option<usize>,
    then: impl Continuation,
) -> Result<usize> {
    lua.declare(&IMPORT);
    lua.push(&IMPORT);
    lua.push(module);
    lua.pcall_then(1, Wanted::NONE, handler, then)
}

fn require_name(lua: &Lua, index: usize) -> Result<usize> {
    let names = lua.check_bytes(NAMES)?;
    if let Some(name) = split(names).nth(index) {
        lua.push(&REQUIRE[0]);
        lua.push(lua.string(name)?);
        return lua.pcall_then(1, Wanted::NONE, None, move |lua| {
            if lua.call_status() != Status::Ok && lua.arg(FIRST_ERROR).is_nil() {
                lua.set_arg(FIRST_ERROR, lua.peek());
            }
            lua.set_count(FIRST_ERROR);
            require_name(lua, index + 1)
        });
    }
    let loaded = lua.loaded()?;
    let mut modules = split(names).filter_map(|name| lua.raw_field(loaded, name).ok());
    let module = modules.find(|module| !module.is_nil());
    let module = module.ok_or_else(|| lua.rethrow(lua.arg(FIRST_ERROR)))?;
    for name in split(names) {
        if lua.raw_field(loaded, name)?.is_nil() {
            lua.set_raw_field(loaded, name, module)?;
        }
    }
    Ok(0)
}
