//! The `package` library, and `require`.

mod native;
pub mod path;
mod require;
mod searchers;

pub use path::versioned_variable;
pub use require::{REQUIRE, loading};

use super::system::{before_nul, c_text};
use crate::core::{Gc, Global, Lua, Native, Result, Table, Value};

/// The key in the registry that, when true, keeps the environment out of the search paths.
pub const IGNORE_ENVIRONMENT: &str = "LUA_NOENV";

/// The fields that hold search paths.
pub const SEARCH_PATHS: [&str; 2] = ["path", "cpath"];

const PACKAGE: &str = "_PACKAGE";

static FUNCTIONS: [Native; 2] =
    [Native::new("package.loadlib", load_library), Native::new("package.searchpath", search_path)];

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    let registry = lua.global().registry();
    let library = lua.new_library(&FUNCTIONS, 6)?;
    lua.set_raw_field(registry, PACKAGE, library)?;

    let searchers = lua.new_table(searchers::SEARCHERS.len(), 0)?;
    for (index, searcher) in (1i64..).zip(&searchers::SEARCHERS) {
        lua.declare(searcher);
        lua.raw_set(searchers, index, searcher)?;
    }
    lua.set_raw_field(library, "searchers", searchers)?;

    let ignores_environment = lua.raw_field(registry, IGNORE_ENVIRONMENT)?.is_truthy();
    for field in SEARCH_PATHS {
        lua.set_raw_field(library, field, lua.string(path::initial(field, ignores_environment))?)?;
    }
    lua.set_raw_field(library, "config", lua.string("/\n;\n?\n!\n-\n")?)?;
    lua.set_raw_field(library, "loaded", lua.loaded()?)?;
    lua.set_raw_field(library, "preload", lua.subtable(registry, Global::PRELOAD_KEY)?)?;
    if let Some(globals) = lua.globals().as_table() {
        lua.add_natives(globals, &require::REQUIRE)?;
    }
    Ok(library)
}

/// A field of the library, without metamethods.
pub fn raw_field(lua: &Lua, name: &str) -> Result<Value> {
    let library = lua.raw_field(lua.global().registry(), PACKAGE)?.as_table();
    library.map_or(Ok(Value::NIL), |library| lua.raw_field(library, name))
}

fn package_field(lua: &Lua, name: &str) -> Result<Value> {
    lua.field(lua.raw_field(lua.global().registry(), PACKAGE)?, name)
}

fn load_library(lua: &Lua) -> Result<usize> {
    match native::load(lua, lua.check_c_text(1)?, lua.check_c_text(2)?.to_bytes())? {
        Ok(function) => lua.give(function),
        Err(failure) => {
            lua.push(Value::NIL);
            lua.push(lua.string(failure.message)?);
            lua.push(lua.string(if failure.is_opened { "init" } else { "open" })?);
            Ok(3)
        }
    }
}

fn search_path(lua: &Lua) -> Result<usize> {
    let (name, path) = (c_text(lua.check_string(1)?).to_bytes(), lua.check_c_text(2)?.to_bytes());
    let name = path::replace(
        name,
        before_nul(lua.bytes_or(3, b".")?),
        before_nul(lua.bytes_or(4, b"/")?),
    )?;
    match path::search(lua, &name, path)? {
        Ok(file) => lua.give(lua.string(file.to_bytes())?),
        Err(tried) => {
            lua.push(Value::NIL);
            lua.push(lua.string(tried)?);
            Ok(2)
        }
    }
}
