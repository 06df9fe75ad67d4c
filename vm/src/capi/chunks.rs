//! Loading and dumping chunks.

use std::ffi::{CStr, c_int, c_void};

use super::abi::{Bytes, FILE_ERROR, SYNTAX_ERROR, Text, state_of};
use crate::core::foreign::{enter_callback, or_raise};
use crate::core::{Closure, Gc, Lua, Result, Status, Unwind};

type Reader = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut usize) -> Bytes;
type Writer = unsafe extern "C" fn(*mut c_void, *const u8, usize, *mut c_void) -> c_int;

/// A function, or the status and message of a failure.
type Loaded = Result<Gc<Closure>, (c_int, Vec<u8>)>;

/// Pushes what `load` gives or raises, and returns the status.
unsafe fn push_loaded(lua: &Lua, load: impl FnOnce() -> Result<Loaded>) -> c_int {
    or_raise(lua, || {
        lua.ensure_room(1)?;
        let outcome = lua.protect(|| {
            let status = match load()? {
                Ok(closure) => lua.give(closure).map(|_| Status::Ok as c_int)?,
                Err((status, message)) => lua.give(lua.string(message)?).map(|_| status)?,
            };
            // A host's limit may be found here to have been passed, and that too is a status.
            lua.safepoint().map(|()| status)
        })?;
        Ok(outcome.unwrap_or_else(|status| status as c_int))
    })
}

fn compile(lua: &Lua, chunk: &[u8], name: &[u8], mode: Text) -> Result<Loaded> {
    Ok(lua.load(chunk, name, mode.bytes_or(b"bt"))?.map_err(|message| (SYNTAX_ERROR, message)))
}

fn read_all(lua: &Lua, reader: Reader, data: *mut c_void) -> Result<Vec<u8>> {
    let (mut chunk, state) = (Vec::new(), state_of(lua));
    loop {
        let piece = lua.without_yields(|| {
            enter_callback(lua.global(), move || {
                let mut length = 0;
                // SAFETY: the module gave this reader for this data.
                unsafe { reader(state, data, &raw mut length) }.first(length)
            })
        })?;
        if piece.is_empty() {
            return Ok(chunk);
        }
        chunk.try_reserve(piece.len()).map_err(|_| Unwind::Memory)?;
        chunk.extend_from_slice(piece);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_load(
    lua: &Lua,
    reader: Reader,
    data: *mut c_void,
    name: Text,
    mode: Text,
) -> c_int {
    push_loaded(lua, || compile(lua, &read_all(lua, reader, data)?, name.bytes_or(b"?"), mode))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_loadbufferx(
    lua: &Lua,
    chunk: Bytes,
    length: usize,
    name: Text,
    mode: Text,
) -> c_int {
    push_loaded(lua, || compile(lua, chunk.first(length), name.bytes_or(b"?"), mode))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_loadstring(lua: &Lua, chunk: Text) -> c_int {
    push_loaded(lua, || compile(lua, chunk.bytes(), chunk.bytes(), Text::NULL))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_loadfilex(lua: &Lua, path: Text, mode: Text) -> c_int {
    let path = path.optional().map(CStr::to_bytes);
    push_loaded(lua, || match lua.read_chunk(path)? {
        Ok(file) => compile(lua, &file.chunk, &file.name, mode),
        Err(message) => Ok(Err((FILE_ERROR, message))),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn lua_dump(lua: &Lua, writer: Writer, data: *mut c_void, strip: c_int) -> c_int {
    let Some(closure) = lua.peek().as_closure() else { return 1 };
    or_raise(lua, || {
        let chunk = lua.dump(&closure.code.prototype, strip != 0)?;
        let (state, chunk) = (state_of(lua), &chunk[..]);
        // SAFETY: the module gave this writer for this data.
        let write = move || unsafe { writer(state, chunk.as_ptr(), chunk.len(), data) };
        lua.without_yields(|| enter_callback(lua.global(), write))
    })
}
