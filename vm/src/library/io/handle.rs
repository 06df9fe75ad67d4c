//! File handles: userdata of kind `FILE*`, laid out as C's `luaL_Stream`.
//!
//! C modules make and use such handles too. A handle is open exactly while it has a close function.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use crate::core::{Lua, NativeFn, Result, Value, foreign};
use crate::library::stdio::File;

pub const KIND: &str = "FILE*";

/// A `lua_CFunction` that closes the handle in its first argument.
pub type CloseFn = unsafe extern "C" fn(*mut c_void) -> c_int;

#[repr(C)]
pub struct Handle {
    file: Cell<Option<File>>,
    close: Cell<Option<CloseFn>>,
}

impl Handle {
    /// Pushes a closed handle. It exists before its file, which a lack of memory thus cannot leak.
    pub fn push_new(lua: &Lua) -> Result<&Self> {
        let userdata = lua.new_userdata(size_of::<Self>(), 0)?;
        let handle = userdata.data().cast::<Self>();
        // SAFETY: the block has this size, and is aligned for any type.
        unsafe { handle.write(Self { file: Cell::new(None), close: Cell::new(None) }) };
        lua.set_metatable(
            userdata.into(),
            lua.raw_field(lua.global().registry(), KIND)?.as_table(),
        );
        lua.push(userdata);
        // SAFETY: it was just written, and the stack keeps it alive.
        Ok(unsafe { &*handle })
    }

    /// The handle in `value`, for as long as the rooting rule keeps it alive.
    #[inline]
    pub fn of(lua: &Lua, value: Value) -> Result<Option<&Self>> {
        let userdata = lua
            .userdata_of_kind(value, KIND)?
            .filter(|userdata| userdata.len() >= size_of::<Self>());
        // SAFETY: a userdata of this kind starts with a handle.
        Ok(userdata.map(|userdata| unsafe { &*userdata.data().cast() }))
    }

    /// The handle in the first argument.
    #[inline]
    pub fn check(lua: &Lua) -> Result<&Self> {
        Self::of(lua, lua.arg(1))?.ok_or_else(|| lua.type_error(1, KIND))
    }

    /// The handle's file, or `None` if it is closed.
    #[inline]
    pub fn file(&self) -> Option<File> {
        self.close.get().and(self.file.get())
    }

    pub fn open(&self, file: File, closer: &Closer) {
        self.file.set(Some(file));
        self.close.set(Some(closer.for_c));
    }
}

/// The file in the first argument, which must be open.
#[inline]
pub fn check_file(lua: &Lua) -> Result<File> {
    Handle::check(lua)?.file().ok_or_else(|| lua.error("attempt to use a closed file"))
}

/// Closes the file in the first argument, which must be open.
pub fn close(lua: &Lua) -> Result<usize> {
    check_file(lua)?;
    let Some(function) = Handle::check(lua)?.close.take() else { return Ok(0) };
    match [&PLAIN, &PIPE, &STANDARD]
        .into_iter()
        .find(|closer| std::ptr::fn_addr_eq(closer.for_c, function))
    {
        Some(closer) => (closer.body)(lua),
        // SAFETY: the module that made the handle put a `lua_CFunction` there.
        None => unsafe { foreign::call(lua, function) },
    }
}

/// A way to close a file, in the two forms that Rust and C call.
pub struct Closer {
    body: NativeFn,
    for_c: CloseFn,
}

macro_rules! closer {
    ($body:ident) => {{
        unsafe extern "C" fn for_c(state: *mut c_void) -> c_int {
            // SAFETY: a `lua_State` is a `Lua`.
            let lua = unsafe { &*state.cast::<Lua>() };
            // SAFETY: C has called, and nothing here is owned.
            unsafe { foreign::or_raise(lua, || $body(lua)) as c_int }
        }
        Closer { body: $body, for_c }
    }};
}

pub static PLAIN: Closer = closer!(close_plain);
pub static PIPE: Closer = closer!(close_pipe);
pub static STANDARD: Closer = closer!(refuse_to_close);

fn close_plain(lua: &Lua) -> Result<usize> {
    let Some(file) = Handle::check(lua)?.file.take() else { return Ok(0) };
    // SAFETY: the handle no longer has the file.
    lua.give_outcome(lua.blocking(|| unsafe { file.close() }), None)
}

fn close_pipe(lua: &Lua) -> Result<usize> {
    let Some(file) = Handle::check(lua)?.file.take() else { return Ok(0) };
    // SAFETY: only pipes get this closer, and the handle no longer has the file.
    lua.give_command_status(lua.blocking(|| unsafe { file.close_pipe() }))
}

fn refuse_to_close(lua: &Lua) -> Result<usize> {
    Handle::check(lua)?.close.set(Some(STANDARD.for_c));
    lua.push(Value::NIL);
    lua.push(lua.string("cannot close standard file")?);
    Ok(2)
}
