//! Where the programs under test and the outside tools are.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `VMTRACE_BIN_DIR` | Folder of `vmlua` and `vmtrace` | `target/release` |
//! | `VMTRACE_REFERENCE_LUA` | The Lua to compare with | `lua5.4` |
//! | `VMTRACE_TOOLS` | Where `tools/unpack-tracer` unpacks | `~/.cache/vmtrace` |

use std::env;
use std::path::{Path, PathBuf};

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is inside the repository")
}

/// A folder named by an environment variable; a relative one starts at the repository's root.
pub fn from_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| root().join(value))
}

/// Cargo's build folder.
pub fn target() -> PathBuf {
    from_variable("CARGO_TARGET_DIR").unwrap_or_else(|| root().join("target"))
}

/// A built program, such as `vmlua`, `vmtrace` or `examples/NAME`.
pub fn binary(name: &str) -> PathBuf {
    let folder = from_variable("VMTRACE_BIN_DIR").unwrap_or_else(|| target().join("release"));
    let path = folder.join(name);
    assert!(
        path.is_file(),
        "{} is not built: run `cargo build --release`, or set VMTRACE_BIN_DIR",
        path.display()
    );
    path
}

/// A special build of `vmlua`. `make NAME` builds it, under its name in lower case.
#[derive(Clone, Copy, Debug)]
pub enum Build {
    /// With debug assertions, the plain dispatch loop, and requests to Valgrind's memcheck.
    Checked,
    /// The release build without probes.
    Control,
}

impl Build {
    pub fn path(self) -> PathBuf {
        target().join(match self {
            Self::Checked => "checked/vmlua",
            Self::Control => "control/release/vmlua",
        })
    }
}

/// PUC Lua 5.4, whose behaviour `vmlua` must match.
pub fn reference_lua() -> PathBuf {
    env::var_os("VMTRACE_REFERENCE_LUA").map_or_else(|| "lua5.4".into(), PathBuf::from)
}

/// The program that `tools/unpack-tracer NAME` or `tools/unpack-prometheus` writes.
pub fn unpacked(name: &str) -> PathBuf {
    let tools = from_variable("VMTRACE_TOOLS").unwrap_or_else(|| {
        let home = || env::home_dir().unwrap_or_default().join(".cache");
        from_variable("XDG_CACHE_HOME").unwrap_or_else(home).join("vmtrace")
    });
    tools.join(name).join(name)
}

/// Finds a program as the shell would.
pub fn which(program: impl AsRef<Path>) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(&program))
        .find(|path| path.is_file())
}
