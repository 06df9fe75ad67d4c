//! `load`, `loadfile` and `dofile`.

use std::ffi::CString;

use crate::core::{Closure, Gc, Lua, Result, Unwind, Value, Wanted, quoting, room};
use crate::library::stdio::File;
use crate::library::system::{Errno, before_nul};

type Loaded = Result<Gc<Closure>, Vec<u8>>;

pub struct FileChunk {
    pub chunk: Vec<u8>,
    pub name: Vec<u8>,
}

/// Leaves out a byte-order mark and a first line that starts with `#`. Line numbers stay right.
fn without_preamble(file: &[u8]) -> &[u8] {
    let file = file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file);
    if !file.starts_with(b"#") {
        return file;
    }
    let rest = &file[file.iter().position(|&byte| byte == b'\n').unwrap_or(file.len())..];
    if rest.starts_with(b"\n\x1b") { &rest[1..] } else { rest }
}

impl Lua {
    /// As [`Lua::load`], from a file or from standard input.
    pub fn load_file(&self, path: Option<&[u8]>, mode: &[u8]) -> Result<Loaded> {
        match self.read_chunk(path)? {
            Ok(FileChunk { chunk, name }) => self.load(&chunk, &name, mode),
            Err(message) => Ok(Err(message)),
        }
    }

    /// A chunk that was read from a file, or the message for a file that cannot be read.
    pub fn read_chunk(&self, path: Option<&[u8]>) -> Result<Result<FileChunk, Vec<u8>>> {
        let path = path.map(before_nul);
        room::claim(path.map_or(0, <[u8]>::len))?;
        match self.blocking(|| read_file(path))? {
            Ok(mut chunk) => {
                let name = path.map_or(b"=stdin".to_vec(), |path| [b"@", path].concat());
                chunk.drain(..chunk.len() - without_preamble(&chunk).len());
                Ok(Ok(FileChunk { chunk, name }))
            }
            Err((action, errno)) => Ok(Err(quoting(&[
                b"cannot ",
                action.as_bytes(),
                b" ",
                path.unwrap_or(b"stdin"),
                b": ",
                &errno.text(),
            ]))),
        }
    }
}

/// The inner error tells what could not be done, and why.
fn read_file(path: Option<&[u8]>) -> Result<std::result::Result<Vec<u8>, (&'static str, Errno)>> {
    let open = |path: &[u8]| File::open(&CString::new(path).unwrap_or_default(), c"r");
    let file = match path.map_or(Ok(File::input()), open) {
        Ok(file) => file,
        Err(errno) => return Ok(Err(("open", errno))),
    };
    let contents = file.lock().read_up_to(usize::MAX);
    let outcome = file.lock().outcome();
    if path.is_some() {
        // SAFETY: the stream was opened here. Closing one that was only read loses nothing.
        let _ = unsafe { file.close() };
    }
    let contents = contents?;
    Ok(outcome.map(|()| contents).map_err(|errno| ("read", errno)))
}

fn give_loaded(lua: &Lua, loaded: Loaded, environment: Option<Value>) -> Result<usize> {
    match loaded {
        Ok(closure) => {
            if let Some((upvalue, environment)) = closure.each_upvalue().next().zip(environment) {
                upvalue.set(lua.heap(), environment);
            }
            lua.give(closure)
        }
        Err(message) => fail(lua, lua.string(message)?.into()),
    }
}

fn fail(lua: &Lua, error: Value) -> Result<usize> {
    lua.push(Value::NIL);
    lua.push(error);
    Ok(2)
}

pub fn load(lua: &Lua) -> Result<usize> {
    let (mode, environment) = (lua.bytes_or(3, b"bt")?, lua.try_arg(4));
    let loaded = if lua.arg(1).as_string().is_some() || lua.arg(1).as_number().is_some() {
        let chunk = lua.check_bytes(1)?;
        lua.load(chunk, lua.bytes_or(2, chunk)?, mode)?
    } else {
        let name = lua.bytes_or(2, b"=(load)")?;
        let reader = lua.check_function(1)?;
        match lua.protect(|| read_pieces(lua, reader))? {
            Ok(chunk) => lua.load(&chunk, name, mode)?,
            Err(_) => return fail(lua, lua.pop()),
        }
    };
    give_loaded(lua, loaded, environment)
}

fn read_pieces(lua: &Lua, reader: Value) -> Result<Vec<u8>> {
    let mut chunk = Vec::new();
    loop {
        let piece = lua.call_one(reader, &[])?;
        let piece = match lua.coerce_to_string(piece)? {
            Some(piece) => piece.bytes(),
            None if piece.is_nil() => &[],
            None => return Err(lua.error("reader function must return a string")),
        };
        if piece.is_empty() {
            return Ok(chunk);
        }
        chunk.try_reserve(piece.len()).map_err(|_| Unwind::Memory)?;
        chunk.extend_from_slice(piece);
    }
}

pub fn loadfile(lua: &Lua) -> Result<usize> {
    let loaded = lua.load_file(
        lua.optional(1, Lua::check_string)?.map(|path| path.bytes()),
        lua.bytes_or(2, b"bt")?,
    )?;
    give_loaded(lua, loaded, lua.try_arg(3))
}

pub fn dofile(lua: &Lua) -> Result<usize> {
    match lua.load_file(lua.optional(1, Lua::check_string)?.map(|path| path.bytes()), b"bt")? {
        Ok(closure) => {
            lua.set_count(0);
            lua.push(closure);
            lua.call_then(0, Wanted::All, |lua| Ok(lua.count()))
        }
        Err(message) => Err(lua.throw(lua.string(message)?)),
    }
}
