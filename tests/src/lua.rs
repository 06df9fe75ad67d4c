//! Runs Lua programs under `vmlua` and under PUC Lua, unaffected by the user's Lua settings.

use std::ffi::OsStr;
use std::process::Command;

use crate::{Output, Run, Scratch, paths};

/// A command that starts a Lua interpreter, directly or not, with default search paths.
pub fn lua_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in ["LUA_INIT", "LUA_PATH", "LUA_CPATH"] {
        command.env_remove(name).env_remove(format!("{name}_5_4"));
    }
    command.env_remove("COLUMNS");
    command
}

/// A command that runs its arguments as a user of no importance, with these capabilities alone.
pub fn confined(user: u32, capabilities: &[impl AsRef<str>]) -> Command {
    let names = capabilities.iter().map(|name| name.as_ref().replace("CAP_", ",+").to_lowercase());
    let set = format!("-all{}", String::from_iter(names));
    let mut command = lua_command("setpriv");
    command.args([format!("--reuid={user}"), format!("--regid={user}")]);
    command.args(["--clear-groups", "--no-new-privs"]);
    command.args(["--inh-caps", &set, "--ambient-caps", &set, "--bounding-set", &set]);
    command
}

/// `command`, as the last arguments of `wrapper`, such as `["valgrind", "-q"]`.
pub fn under(wrapper: &[&str], command: &Command) -> Command {
    let mut whole = Command::new(wrapper[0]);
    whole.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => whole.env(name, value),
            None => whole.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        whole.current_dir(folder);
    }
    whole
}

pub fn vmlua() -> Command {
    lua_command(paths::binary("vmlua"))
}

/// Runs `source` under `vmlua`, as the file `main.lua` of a temporary folder.
#[track_caller]
pub fn run_lua(source: impl AsRef<[u8]>) -> Output {
    run_source(vmlua(), source.as_ref())
}

/// The same as [`run_lua`], under PUC Lua.
#[track_caller]
pub fn run_reference(source: impl AsRef<[u8]>) -> Output {
    run_source(lua_command(paths::reference_lua()), source.as_ref())
}

#[track_caller]
fn run_source(mut lua: Command, source: &[u8]) -> Output {
    let scratch = Scratch::new();
    scratch.write("main.lua", source);
    lua.current_dir(scratch.path()).arg("main.lua").run()
}
