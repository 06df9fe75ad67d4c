//! The `io` library, and the methods of files.

mod handle;
mod read;
mod write;

use std::ffi::CStr;

use handle::{Closer, Handle, check_file};

use super::flush;
use super::stdio::File;
use super::system::{Outcome, c_text};
use crate::core::{Gc, Lua, Native, Result, SharedFields, Table, Value, quoting};

static FUNCTIONS: [Native; 11] = [
    Native::new("io.close", close),
    Native::new("io.flush", |lua| flush(lua, OUTPUT.file(lua)?.1)),
    Native::new("io.input", |lua| INPUT.choose(lua)),
    Native::new("io.lines", lines),
    Native::new("io.open", open_file),
    Native::new("io.output", |lua| OUTPUT.choose(lua)),
    Native::new("io.popen", open_pipe),
    Native::new("io.read", |lua| read::read(lua, INPUT.file(lua)?.1, 1)),
    Native::new("io.tmpfile", |lua| give_opened(lua, &handle::PLAIN, None, File::temporary)),
    Native::new("io.type", kind).pure(),
    Native::new("io.write", |lua| {
        OUTPUT.file(lua).and_then(|(handle, file)| write::write(lua, file, 1, handle))
    }),
];

static METHODS: [Native; 7] = [
    Native::new("file:close", handle::close),
    Native::new("file:flush", |lua| flush(lua, check_file(lua)?)),
    Native::new("file:lines", |lua| {
        check_file(lua).and_then(|_| lua.give(read::lines(lua, false)?))
    }),
    Native::new("file:read", |lua| read::read(lua, check_file(lua)?, 2)),
    Native::new("file:seek", seek),
    Native::new("file:setvbuf", set_buffering),
    Native::new("file:write", |lua| write::write(lua, check_file(lua)?, 2, lua.arg(1))),
];

static METAMETHODS: [Native; 3] = [
    Native::new("file:__close", release),
    Native::new("file:__gc", release),
    Native::new("file:__tostring", describe).pure(),
];

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    static FIELDS: SharedFields = SharedFields::new();
    let registry = lua.global().registry();
    let metatable = lua.new_library(&METAMETHODS, 2)?;
    lua.set_raw_field(metatable, "__name", lua.string(handle::KIND)?)?;
    lua.set_raw_field(
        metatable,
        "__index",
        lua.shared_table(&FIELDS, || lua.new_library(&METHODS, 0))?,
    )?;
    lua.set_raw_field(registry, handle::KIND, metatable)?;

    let library = lua.new_library(&FUNCTIONS, 3)?;
    let standard = [
        ("stdin", File::input(), Some(INPUT)),
        ("stdout", File::output(), Some(OUTPUT)),
        ("stderr", File::errors(), None),
    ];
    for (name, file, role) in standard {
        Handle::push_new(lua)?.open(file, &handle::STANDARD);
        let handle = lua.pop();
        lua.set_raw_field(library, name, handle)?;
        role.map_or(Ok(()), |role| lua.set_raw_field(registry, role.key, handle))?;
    }
    Ok(library)
}

/// The default input or output file. C modules look for them under these keys of the registry.
struct Role {
    key: &'static str,
    name: &'static str,
    mode: &'static CStr,
}

const INPUT: Role = Role { key: "_IO_input", name: "input", mode: c"r" };
const OUTPUT: Role = Role { key: "_IO_output", name: "output", mode: c"w" };

impl Role {
    #[inline]
    fn handle(&self, lua: &Lua) -> Result<Value> {
        lua.raw_field(lua.global().registry(), self.key)
    }

    #[inline]
    fn file(&self, lua: &Lua) -> Result<(Value, File)> {
        let handle = self.handle(lua)?;
        let file = Handle::of(lua, handle)?.and_then(Handle::file);
        Ok((
            handle,
            file.ok_or_else(|| lua.error(format!("default {} file is closed", self.name)))?,
        ))
    }

    /// `io.input` and `io.output`.
    fn choose(&self, lua: &Lua) -> Result<usize> {
        if !lua.arg(1).is_nil() {
            match lua.coerce_to_string(lua.arg(1))? {
                Some(path) => lua.set_arg(1, open_or_raise(lua, c_text(path), self.mode)?),
                None => drop(check_file(lua)?),
            }
            lua.set_raw_field(lua.global().registry(), self.key, lua.arg(1))?;
        }
        lua.give(self.handle(lua)?)
    }
}

fn push_opened(
    lua: &Lua,
    closer: &Closer,
    open: impl FnOnce() -> Outcome<File>,
) -> Result<Outcome> {
    let handle = Handle::push_new(lua)?;
    Ok(lua.blocking(open).map(|file| handle.open(file, closer)))
}

fn give_opened(
    lua: &Lua,
    closer: &Closer,
    subject: Option<&CStr>,
    open: impl FnOnce() -> Outcome<File>,
) -> Result<usize> {
    push_opened(lua, closer, open)?
        .map_or_else(|errno| lua.give_failure(errno, subject), |()| Ok(1))
}

fn open_or_raise(lua: &Lua, path: &CStr, mode: &CStr) -> Result<Value> {
    match push_opened(lua, &handle::PLAIN, || File::open(path, mode))? {
        Ok(()) => Ok(lua.pop()),
        Err(errno) => Err(lua.error(quoting(&[
            b"cannot open file '",
            path.to_bytes(),
            b"' (",
            &errno.text(),
            b")",
        ]))),
    }
}

fn check_mode(lua: &Lua, is_valid: impl Fn(&[u8]) -> bool) -> Result<&CStr> {
    let mode = lua.optional(2, Lua::check_string)?.map_or(c"r", c_text);
    lua.check(is_valid(mode.to_bytes()), 2, "invalid mode").map(|()| mode)
}

fn open_file(lua: &Lua) -> Result<usize> {
    let path = lua.check_c_text(1)?;
    let mode = check_mode(lua, |mode| match mode {
        [b'r' | b'w' | b'a', b'+', rest @ ..] | [b'r' | b'w' | b'a', rest @ ..] => {
            rest.iter().all(|&flag| flag == b'b')
        }
        _ => false,
    })?;
    give_opened(lua, &handle::PLAIN, Some(path), || File::open(path, mode))
}

fn open_pipe(lua: &Lua) -> Result<usize> {
    let command = lua.check_c_text(1)?;
    let mode = check_mode(lua, |mode| matches!(mode, b"r" | b"w"))?;
    // Pending output is flushed first, so that the command's comes later. Other processes flush
    // their own files.
    let own = lua.global().scheduler().map(|_| open_files(lua)).transpose()?;
    give_opened(lua, &handle::PIPE, Some(command), || {
        own.as_deref().map_or_else(flush::everything, flush::output_of);
        File::pipe(command, mode)
    })
}

/// The open files of this process, which stay open until it next runs Lua code.
fn open_files(lua: &Lua) -> Result<Vec<File>> {
    let mut files = vec![File::output(), File::errors()];
    for value in lua.heap().awaiting_finalizers() {
        files.extend(Handle::of(lua, value)?.and_then(Handle::file));
    }
    Ok(files)
}

fn close(lua: &Lua) -> Result<usize> {
    if lua.count() == 0 {
        lua.push(OUTPUT.handle(lua)?);
    }
    handle::close(lua)
}

/// `__gc` and `__close`.
fn release(lua: &Lua) -> Result<usize> {
    if Handle::check(lua)?.file().is_some() {
        handle::close(lua)?;
    }
    Ok(0)
}

fn lines(lua: &Lua) -> Result<usize> {
    lua.set_count(lua.count().max(1));
    if lua.arg(1).is_nil() {
        lua.set_arg(1, INPUT.handle(lua)?);
        check_file(lua)?;
        return lua.give(read::lines(lua, false)?);
    }
    let handle = open_or_raise(lua, lua.check_c_text(1)?, c"r")?;
    lua.set_arg(1, handle);
    // A generic `for` closes its fourth value when the loop is left early.
    [read::lines(lua, true)?, Value::NIL, Value::NIL, handle]
        .into_iter()
        .for_each(|value| lua.push(value));
    Ok(4)
}

fn kind(lua: &Lua) -> Result<usize> {
    let name = Handle::of(lua, lua.check_any(1)?)?
        .map(|handle| if handle.file().is_some() { "file" } else { "closed file" });
    lua.give(name.map(|name| lua.string(name)).transpose()?)
}

fn describe(lua: &Lua) -> Result<usize> {
    lua.give(match Handle::check(lua)?.file() {
        Some(file) => lua.string(format!("file ({:p})", file.as_ptr()))?,
        None => lua.string("file (closed)")?,
    })
}

fn flush(lua: &Lua, file: File) -> Result<usize> {
    lua.give_outcome(lua.blocking(|| file.flush()), None)
}

fn seek(lua: &Lua) -> Result<usize> {
    let file = check_file(lua)?;
    let origins = [("set", libc::SEEK_SET), ("cur", libc::SEEK_CUR), ("end", libc::SEEK_END)];
    let whence = lua.check_option(2, Some("cur"), &origins)?;
    let offset = lua.integer_or(3, 0)?;
    match lua.blocking(|| file.seek(offset, whence)) {
        Ok(position) => lua.give(position),
        Err(errno) => lua.give_failure(errno, None),
    }
}

fn set_buffering(lua: &Lua) -> Result<usize> {
    let file = check_file(lua)?;
    let mode = lua.check_option(
        2,
        None,
        &[("no", libc::_IONBF), ("full", libc::_IOFBF), ("line", libc::_IOLBF)],
    )?;
    let size = lua.integer_or(3, 1024)? as usize;
    lua.give_outcome(lua.blocking(|| file.set_buffering(mode, size)), None)
}
