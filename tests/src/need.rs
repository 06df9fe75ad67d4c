//! What a test needs from the machine. A test that lacks it says so loudly, and fails under CI.

use std::io::Write;
use std::path::Path;
use std::{env, fs, io, thread};

use crate::{Run, Stock, Tracer, lua_command, paths};

#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// The privilege to load BPF programs, and a kernel with uprobes.
    Bpf,
    /// The privilege to mount, and to change user.
    Root,
    /// A real outside tracer, and `Bpf`.
    Tracer(Tracer),
    /// The `prometheus` and `promtool` of `tools/unpack-prometheus`.
    Prometheus,
    /// Debian 13's servers and its Neovim, from `tools/unpack-servers`.
    Servers,
    /// The launcher of `tools/unpack-prosody`.
    Prosody,
    /// The lcov 2 of `tools/unpack-lcov`.
    Lcov2,
    /// PUC Lua 5.4.
    ReferenceLua,
    /// One of Debian's interpreters.
    Stock(Stock),
    /// A module that PUC Lua can `require`, such as `dkjson`.
    LuaModule(&'static str),
    /// A program on the `PATH`.
    Program(&'static str),
    Build(paths::Build),
}

/// Returns from the test unless the machine has every [`Need`] listed.
#[macro_export]
macro_rules! require {
    ($($need:expr),+ $(,)?) => {
        if let Some(reason) = [$($need),+].into_iter().find_map($crate::Need::missing) {
            $crate::skip(&reason);
            return;
        }
    };
}

/// Reports that the current test cannot run. Panics when `CI` is set.
pub fn skip(reason: &str) {
    let current = thread::current();
    let test = current.name().unwrap_or("a test");
    let in_ci = env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(!in_ci, "{test} cannot run, and CI allows no skips: {reason}");
    // The test runner hides `eprintln!` of a passing test, but not a direct write.
    let _ = writeln!(io::stderr(), "\n*** SKIPPED {test}: {reason}");
}

impl Need {
    /// The cause and the cure, if the machine lacks this.
    pub fn missing(self) -> Option<String> {
        match self {
            Need::Bpf => missing_bpf(),
            Need::Root => missing_root(),
            Need::Tracer(tracer) => missing_bpf().or_else(|| missing_program(&tracer.path())),
            Need::Prometheus => missing_program(&paths::unpacked("prometheus")),
            Need::Servers => missing_program(&paths::unpacked("servers")),
            Need::Prosody => (!paths::unpacked("prosody").is_file())
                .then(|| "Prosody is not unpacked; run `tools/setup bench`".into()),
            Need::Lcov2 => missing_program(&paths::unpacked("lcov")),
            Need::ReferenceLua => missing_program(&paths::reference_lua()),
            Need::Stock(lua) => missing_program(&lua.path()),
            Need::LuaModule(name) => Need::ReferenceLua.missing().or_else(|| missing_module(name)),
            Need::Program(name) => missing_program(Path::new(name)),
            Need::Build(build) => (!build.path().is_file()).then(|| {
                let name = format!("{build:?}").to_lowercase();
                format!("{} is not built; run `make {name}`", build.path().display())
            }),
        }
    }
}

fn missing_program(program: &Path) -> Option<String> {
    let absent = paths::which(program).is_none();
    absent.then(|| format!("{} is not installed; run `tools/setup test`", program.display()))
}

fn missing_module(name: &str) -> Option<String> {
    let mut lua = lua_command(paths::reference_lua());
    let absent = !lua.args(["-e", &format!("require '{name}'")]).run().status.success();
    absent.then(|| format!("the Lua module {name} is not installed; run `tools/setup test`"))
}

fn missing_root() -> Option<String> {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let capabilities = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    (capabilities.unwrap_or(0) & CAP_SYS_ADMIN == 0)
        .then(|| "this needs root (in a container, a privileged one); `make test` uses sudo".into())
}

fn missing_bpf() -> Option<String> {
    if let Some(reason) = missing_root() {
        Some(reason)
    } else if !Path::new("/sys/bus/event_source/devices/uprobe").exists() {
        Some("this kernel has no uprobes; use one built with CONFIG_UPROBE_EVENTS".into())
    } else if !Path::new("/proc/sys/kernel/unprivileged_bpf_disabled").exists() {
        Some("this kernel has no BPF; use one built with CONFIG_BPF_SYSCALL".into())
    } else {
        None
    }
}
