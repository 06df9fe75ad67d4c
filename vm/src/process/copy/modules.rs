//! Modules in a copy. They travel by name, and the receiver requires them for itself.

use foldhash::HashMap;

use super::{Import, Parcel};
use crate::library::package::REQUIRE;
use crate::object::{Gc, NativeFn, Str, Table, Value};
use crate::state::{Lua, Result, Wanted};

/// After this many searches of `package.loaded`, an index of it is worth making.
const FEW_SEARCHES: usize = 4;

/// Tells which of a sender's values are modules.
#[derive(Default)]
pub struct Modules {
    loaded: Option<Gc<Table>>,
    searches: usize,
    names: Option<HashMap<u64, Str>>,
}

fn named(table: Gc<Table>) -> impl Iterator<Item = (Str, Value)> {
    let live = table.borrow().nodes().iter().filter(|node| !node.slot().is_nil());
    live.filter_map(|node| Some((node.key().as_string()?, node.value())))
}

/// The string key under which `table` holds `object`.
#[inline]
fn key_of(table: Gc<Table>, object: Value) -> Option<Str> {
    table.nodes().iter().find_map(|node| {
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

/// What an import means to the receiver, which has loaded its module.
pub fn resolve(lua: &Lua, import: &Import) -> Result<Value> {
    let module = lua.raw_field(lua.loaded()?, &import.module)?;
    let Some(field) = &import.field else { return Ok(module) };
    let value = module.as_table().map_or(Ok(Value::NIL), |module| lua.raw_field(module, field))?;
    if value.is_nil() {
        return Err(lua.error(format!(
            "another process sent '{}.{}', but the module has no such field in this one",
            import.module.escape_ascii(),
            field.escape_ascii()
        )));
    }
    Ok(value)
}

impl Parcel {
    /// The name of a module that must be [required](require_then) before this can be unpacked.
    #[inline]
    pub fn missing_module(&self, lua: &Lua) -> Result<Option<Str>> {
        let Some(extras) = self.extras() else { return Ok(None) };
        for import in &extras.imports {
            let name = lua.string(&import.module)?;
            if lua.loaded()?.get(name.into()).is_nil() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}

/// Calls `require` as [`Lua::pcall_then`] does, so that the module may wait while it loads.
pub fn require_then(
    lua: &Lua,
    module: Str,
    handler: Option<usize>,
    then: NativeFn,
) -> Result<usize> {
    lua.push(&REQUIRE[0]);
    lua.push(module);
    lua.pcall_then(1, Wanted::NONE, handler, then)
}
