//! The standard libraries. They use only the safe interface of the core, and C's `stdio`.

pub mod base;
mod buffer;
pub mod coroutine;
pub mod debug;
pub mod flush;
pub mod io;
pub mod math;
pub mod os;
pub mod package;
pub mod signal_mask;
pub mod stdio;
pub mod string;
pub mod system;
pub mod table;
mod trace;
pub mod utf8;
pub mod warnings;

use crate::core::{Gc, Lua, Result, Table};

type Opener = fn(&Lua) -> Result<Gc<Table>>;

const STANDARD: &[(&str, Opener)] = &[
    ("_G", base::open),
    ("package", package::open),
    ("coroutine", coroutine::open),
    ("table", table::open),
    ("io", io::open),
    ("os", os::open),
    ("string", string::open),
    ("math", math::open),
    ("utf8", utf8::open),
    ("debug", debug::open),
];

/// Opens every standard library, as a global and in `package.loaded`.
pub fn open_standard(lua: &Lua) -> Result<()> {
    STANDARD.iter().try_for_each(|&(name, open)| {
        let library = open(lua)?;
        lua.set_raw_field(lua.loaded()?, name, library)?;
        lua.set_field(lua.globals(), name, library)
    })
}

/// Opens the standard libraries, and leaves the module `trace` in `package.preload`.
pub fn open_all(lua: &Lua) -> Result<()> {
    lua.preload(trace::NAME, &trace::LOADER)?;
    open_standard(lua)
}
