//! Search paths: their defaults, the environment's say in them, and finding a file along one.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;

use crate::core::{Lua, Result, room};
use crate::library::stdio::File;

/// Where LuaRocks (under `/usr/local`) and distributions install modules, in Debian's order.
pub const DEFAULT_LUA: &str = "/usr/local/share/lua/5.4/?.lua;/usr/local/share/lua/5.4/?/init.lua;\
    /usr/local/lib/lua/5.4/?.lua;/usr/local/lib/lua/5.4/?/init.lua;\
    /usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua;./?.lua;./?/init.lua";

pub fn default_c() -> String {
    let system =
        ["/usr/lib/", std::env::consts::ARCH, "-linux-gnu/lua/5.4/?.so;/usr/lib/lua/5.4/?.so;"]
            .concat();
    ["/usr/local/lib/lua/5.4/?.so;", &system, "/usr/local/lib/lua/5.4/loadall.so;./?.so"].concat()
}

/// What `package.path` or `package.cpath`, as `field` says, is in a new process.
pub fn initial(field: &str, ignores_environment: bool) -> Vec<u8> {
    let (variable, default) = match field {
        "path" => ("LUA_PATH", DEFAULT_LUA.to_owned()),
        _ => ("LUA_CPATH", default_c()),
    };
    match versioned_variable(variable).filter(|_| !ignores_environment) {
        Some((_, path)) => with_default(&path, default.as_bytes()),
        None => default.into_bytes(),
    }
}

/// The name and value of the variable `name` with `_5_4` added, or else of `name` itself.
pub fn versioned_variable(name: &str) -> Option<(String, Vec<u8>)> {
    [[name, "_5_4"].concat(), name.to_owned()]
        .into_iter()
        .find_map(|name| std::env::var_os(&name).map(|value| (name, value.into_vec())))
}

/// `path`, with `default` in place of its first `;;`.
pub fn with_default(path: &[u8], default: &[u8]) -> Vec<u8> {
    let Some(mark) = memchr::memmem::find(path, b";;") else { return path.to_vec() };
    let parts = [&path[..mark], default, &path[mark + 2..]];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&b';')
}

/// `text`, with `to` in place of every `from`. An empty `from` is found nowhere.
pub fn replace(text: &[u8], from: &[u8], to: &[u8]) -> Result<Vec<u8>> {
    let starts = || memchr::memmem::find_iter(text, from).take_while(|_| !from.is_empty());
    let most = starts().count().saturating_mul(to.len()).saturating_add(text.len());
    // The result is copied again, to a C string or into a message.
    room::claim(most.saturating_mul(3))?;
    let (mut result, mut copied) = (Vec::new(), 0);
    result.try_reserve_exact(most)?;
    for start in starts() {
        result.extend_from_slice(&text[copied..start]);
        result.extend_from_slice(to);
        copied = start + from.len();
    }
    result.extend_from_slice(&text[copied..]);
    Ok(result)
}

/// The first readable file that `path` gives with `name` for each `?`, or the list of those tried.
pub fn search(
    lua: &Lua,
    name: &[u8],
    path: &[u8],
) -> Result<std::result::Result<CString, Vec<u8>>> {
    let candidates = replace(path, b"?", name)?;
    let is_readable = |candidate: &CString| {
        // SAFETY: the stream is used for nothing else.
        File::open(candidate, c"r").map(|file| unsafe { file.close() }).is_ok()
    };
    let mut files =
        candidates.split(|&byte| byte == b';').filter_map(|candidate| CString::new(candidate).ok());
    Ok(match lua.blocking(|| files.find(is_readable)) {
        Some(file) => Ok(file),
        None => {
            Err([&b"no file '"[..], &replace(&candidates, b";", b"'\n\tno file '")?, b"'"].concat())
        }
    })
}
