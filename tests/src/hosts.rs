//! Programs that embed Lua, on Debian's `liblua5.4.so.0` or on ours.

use std::path::PathBuf;
use std::process::Command;

use crate::{Run, Scratch, lua_command, paths};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Stock,
    Ours,
}

impl Library {
    /// The folder that `LD_LIBRARY_PATH` names for this library. The stock one needs none.
    pub fn folder(self) -> Option<PathBuf> {
        (self == Self::Ours).then(|| paths::binary("lib/liblua5.4.so.0").with_file_name(""))
    }
}

/// One of the hosts in `tests/hosts`, compiled and linked as any program is on Debian.
pub struct Host(pub(crate) Scratch);

impl Host {
    #[track_caller]
    pub fn build(name: &str) -> Self {
        Self::compile(name, &["-s"])
    }

    #[track_caller]
    pub fn build_with_symbols(name: &str) -> Self {
        Self::compile(name, &[])
    }

    #[track_caller]
    fn compile(name: &str, flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        let mut compiler = Command::new("cc");
        compiler.args(flags).args(["-O2", "-Wall", "-pthread", "-I/usr/include/lua5.4", "-o"]);
        compiler.arg(scratch.path().join("host"));
        compiler.arg(paths::root().join(format!("tests/hosts/{name}.c")));
        compiler.args(["-Wl,--as-needed", "-llua5.4"]).run().success();
        Self(scratch)
    }

    pub fn command(&self, library: Library, arguments: &[&str]) -> Command {
        let mut command = lua_command(self.0.path().join("host"));
        command.args(arguments).envs(library.folder().map(|folder| ("LD_LIBRARY_PATH", folder)));
        command
    }
}
