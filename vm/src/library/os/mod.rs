//! The `os` library. The environment, the locale and `exit` concern every process of the VM.

mod time;

use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use super::system::{Errno, c_text};
use crate::core::{Gc, Lua, Native, Result, SharedFields, Table, View};

static FUNCTIONS: [Native; 11] = [
    Native::new("os.clock", time::clock).pure(),
    Native::new("os.date", time::date),
    Native::new("os.difftime", time::difference).pure(),
    Native::new("os.execute", execute),
    Native::new("os.exit", exit),
    Native::new("os.getenv", get_variable),
    Native::new("os.remove", remove),
    Native::new("os.rename", rename),
    Native::new("os.setlocale", set_locale),
    Native::new("os.time", time::time).costs(time_cost),
    Native::new("os.tmpname", temporary_name),
];

pub fn open(lua: &Lua) -> Result<Gc<Table>> {
    static FIELDS: SharedFields = SharedFields::new();
    lua.shared_table(&FIELDS, || lua.new_library(&FUNCTIONS, 0))
}

/// A string argument as a C pointer, which is null if it is absent.
fn optional_pointer(lua: &Lua, position: usize) -> Result<*const c_char> {
    Ok(lua
        .optional(position, Lua::check_string)?
        .map_or(std::ptr::null(), |text| c_text(text).as_ptr()))
}

/// # Safety
/// `text` is null or a C string.
unsafe fn give_c_text(lua: &Lua, text: *const c_char) -> Result<usize> {
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    lua.give(text.map(|text| lua.string(text.to_bytes())).transpose()?)
}

fn execute(lua: &Lua) -> Result<usize> {
    let command = optional_pointer(lua, 1)?;
    let status = lua.blocking(|| {
        // SAFETY: the command is a C string, or null to ask whether there is a shell.
        let status = super::signal_mask::as_program(|| unsafe { libc::system(command) });
        Errno::unless(status != -1).map(|()| status)
    });
    if command.is_null() { lua.give(status != Ok(0)) } else { lua.give_command_status(status) }
}

fn exit(lua: &Lua) -> Result<usize> {
    let status = match lua.arg(1).view() {
        View::Boolean(succeeded) => i32::from(!succeeded),
        _ => lua.integer_or(1, 0)? as i32,
    };
    if lua.arg(2).is_truthy() {
        crate::core::probes::ending();
        // The program ends even if this process is killed meanwhile.
        let _ = lua.shut_down();
    }
    std::process::exit(status)
}

fn get_variable(lua: &Lua) -> Result<usize> {
    let name = lua.check_c_text(1)?;
    // SAFETY: `getenv` takes a C string, and gives one or null.
    unsafe { give_c_text(lua, libc::getenv(name.as_ptr())) }
}

fn remove(lua: &Lua) -> Result<usize> {
    let path = lua.check_c_text(1)?;
    // SAFETY: the path is a C string.
    lua.give_outcome(
        lua.blocking(|| Errno::unless(unsafe { libc::remove(path.as_ptr()) } == 0)),
        Some(path),
    )
}

fn rename(lua: &Lua) -> Result<usize> {
    let (from, to) = (lua.check_c_text(1)?, lua.check_c_text(2)?);
    // SAFETY: both paths are C strings.
    lua.give_outcome(
        lua.blocking(|| Errno::unless(unsafe { libc::rename(from.as_ptr(), to.as_ptr()) } == 0)),
        None,
    )
}

fn set_locale(lua: &Lua) -> Result<usize> {
    /// The name that `setlocale` returns lasts only until its next call.
    static TURN: Mutex<()> = Mutex::new(());
    let categories = [
        ("all", libc::LC_ALL),
        ("collate", libc::LC_COLLATE),
        ("ctype", libc::LC_CTYPE),
        ("monetary", libc::LC_MONETARY),
        ("numeric", libc::LC_NUMERIC),
        ("time", libc::LC_TIME),
    ];
    let locale = optional_pointer(lua, 1)?;
    let category = lua.check_option(2, Some("all"), &categories)?;
    let _turn = crate::core::lock(&TURN);
    // SAFETY: `setlocale` takes and gives a C string or null.
    let result = unsafe { give_c_text(lua, libc::setlocale(category, locale)) };
    crate::core::locale::follow();
    result
}

fn temporary_name(lua: &Lua) -> Result<usize> {
    let mut name = *b"/tmp/lua_XXXXXX\0";
    // SAFETY: the template is a C string that may be written to, and the descriptor is ours.
    let is_created = lua.blocking(|| unsafe {
        let descriptor = libc::mkstemp(name.as_mut_ptr().cast());
        descriptor != -1 && libc::close(descriptor) == 0
    });
    if !is_created {
        return Err(lua.error("unable to generate a unique filename"));
    }
    lua.give(lua.string(&name[..name.len() - 1])?)
}

/// With a table, `os.time` rewrites its fields.
fn time_cost(lua: &Lua) -> Result<()> {
    if lua.arg(1).is_nil() { Ok(()) } else { Err(crate::core::sandbox::refuse_native("os.time")) }
}
