//! A temporary folder, removed when its handle drops.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, paths};

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        // The name is short because bpftrace cuts strings, file names included, at 64 bytes.
        Scratch(tempfile::Builder::new().prefix("vm").tempdir().expect("a temporary folder"))
    }

    /// A folder from which any user can run programs.
    pub fn public() -> Self {
        let scratch = Self::new();
        fs::set_permissions(scratch.path(), Permissions::from_mode(0o755)).expect("our own folder");
        scratch
    }

    /// A copy of a built program that no other test runs. A child makes it, because a file that this
    /// process has open for writing could leak into another test's child and then not be run.
    pub fn install(&self, program: &str) -> PathBuf {
        let copy = self.path().join(program);
        Command::new("cp").arg(paths::binary(program)).arg(&copy).run().success();
        copy
    }

    /// Compiles C into a shared library, and returns its path.
    pub fn c_library(&self, name: &str, source: &str) -> PathBuf {
        let library = self.path().join(format!("{name}.so"));
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-I/usr/include/lua5.4", "-o"]).arg(&library);
        compiler.arg(self.write(&format!("{name}.c"), source)).run().success();
        library
    }

    /// Compiles `unix.c`, and returns a Lua expression that loads it.
    pub fn unix_module(&self) -> String {
        let built = self.path().join("unix.so");
        let library =
            if built.exists() { built } else { self.c_library("unix", include_str!("unix.c")) };
        format!("package.loadlib({library:?}, 'luaopen_unix')()")
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, making its folders, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("a new folder");
        fs::write(&path, contents).expect("a new file");
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        match fs::read_to_string(self.path().join(name)) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {name} in {}: {error}", self.path().display()),
        }
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}
