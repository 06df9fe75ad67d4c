//! The four standard searchers. Each gives a loader and its data, or says where it looked.

use std::ffi::{CStr, CString};

use super::native::{self, Failure};
use super::{package_field, path};
use crate::core::{Global, Lua, Native, Result, Value, quoting};
use crate::library::system::c_text;

pub static SEARCHERS: [Native; 4] = [
    Native::new("package.searchers[1]", search_preload),
    Native::new("package.searchers[2]", search_lua),
    Native::new("package.searchers[3]", search_c),
    Native::new("package.searchers[4]", search_c_root),
];

fn search_preload(lua: &Lua) -> Result<usize> {
    let name = lua.check_c_text(1)?.to_bytes();
    let loader = lua.field(lua.raw_field(lua.global().registry(), Global::PRELOAD_KEY)?, name)?;
    if loader.is_nil() {
        return lua.give(lua.string(quoting(&[b"no field package.preload['", name, b"']"]))?);
    }
    lua.push(loader);
    lua.push(lua.string(":preload:")?);
    Ok(2)
}

/// Looks for `module` along the path in `package[field]`, and hands the file to `found`.
fn with_file(
    lua: &Lua,
    module: &[u8],
    field: &str,
    found: impl FnOnce(CString) -> Result<usize>,
) -> Result<usize> {
    let path = lua.coerce_to_string(package_field(lua, field)?)?;
    let path = path.ok_or_else(|| lua.error(format!("'package.{field}' must be a string")))?;
    match path::search(lua, &path::replace(module, b".", b"/")?, c_text(path).to_bytes())? {
        Ok(file) => found(file),
        Err(tried) => lua.give(lua.string(tried)?),
    }
}

fn give_loader(
    lua: &Lua,
    name: &[u8],
    file: &CStr,
    loader: std::result::Result<Value, Vec<u8>>,
) -> Result<usize> {
    let file = file.to_bytes();
    lua.push(loader.map_err(|problem| {
        lua.error(
            [b"error loading module '", name, b"' from file '", file, b"':\n\t", &problem].concat(),
        )
    })?);
    lua.push(lua.string(file)?);
    Ok(2)
}

fn search_lua(lua: &Lua) -> Result<usize> {
    let name = lua.check_c_text(1)?.to_bytes();
    with_file(lua, name, "path", |file| {
        give_loader(lua, name, &file, lua.load_file(Some(file.to_bytes()), b"bt")?.map(Value::from))
    })
}

/// The `luaopen_` function of a module. A hyphen sets a version apart: the name before it is tried
/// first, and then, as Lua 5.1 had it, the name after it.
fn find_opener(lua: &Lua, name: &[u8], file: &CStr) -> Result<std::result::Result<Value, Failure>> {
    let load = |name: &[u8]| {
        native::load(lua, file, &[&b"luaopen_"[..], &path::replace(name, b".", b"_")?].concat())
    };
    let Some(hyphen) = memchr::memchr(b'-', name) else { return load(name) };
    match load(&name[..hyphen])? {
        Err(failure) if failure.is_opened => load(&name[hyphen + 1..]),
        outcome => Ok(outcome),
    }
}

fn search_c(lua: &Lua) -> Result<usize> {
    let name = lua.check_c_text(1)?.to_bytes();
    with_file(lua, name, "cpath", |file| {
        give_loader(
            lua,
            name,
            &file,
            find_opener(lua, name, &file)?.map_err(|failure| failure.message),
        )
    })
}

/// Looks for `a.b.c` inside the library of `a`.
fn search_c_root(lua: &Lua) -> Result<usize> {
    let name = lua.check_c_text(1)?.to_bytes();
    let Some(dot) = memchr::memchr(b'.', name) else { return Ok(0) };
    with_file(lua, &name[..dot], "cpath", |file| match find_opener(lua, name, &file)? {
        Err(failure) if failure.is_opened => lua.give(
            lua.string([b"no module '", name, b"' in file '", file.to_bytes(), b"'"].concat())?,
        ),
        loader => give_loader(lua, name, &file, loader.map_err(|failure| failure.message)),
    })
}
