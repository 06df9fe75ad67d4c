//! Debian's prebuilt modules, and programs that are built on them.

use std::path::Path;

use harness::{Need, Output, Run, Scratch, lua_command, paths, require};

use super::{assert_same, compare_script, source};

macro_rules! modules {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            require!(Need::LuaModule(stringify!($name)));
            compare_script(concat!("modules/", stringify!($name), ".lua"), Scratch::new);
        }
    )*};
}

modules!(cjson lpeg lfs socket);

/// Runs a program that is a Lua script under both interpreters, and returns the common output.
#[track_caller]
fn compare_program(name: &str, arguments: &[&str]) -> Output {
    let run = |lua: &Path| {
        let mut lua = lua_command(lua);
        // Debian installs luacheck's modules for Lua 5.1 only.
        lua.env("LUA_PATH", ";;/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua");
        lua.current_dir(source("")).arg(paths::which(name).unwrap()).args(arguments).run()
    };
    let expected = run(&paths::reference_lua());
    assert_same(&run(&paths::binary("vmlua")), &expected);
    expected
}

#[test]
fn busted() {
    require!(Need::LuaModule("cjson"), Need::Program("busted"));
    compare_program("busted", &["--output=TAP", "modules/sample_spec.lua"])
        .code(1)
        .stdout_has("not ok 4 - a sample fails")
        .stdout_has("ok 7 - a sample with a C module decodes");
}

#[test]
fn luacheck() {
    require!(Need::LuaModule("lfs"), Need::Program("luacheck"));
    compare_program("luacheck", &["--no-color", "--no-cache", "--codes", "exercise", "modules"])
        .code(1)
        .stdout_has("setting non-standard global variable 'Kept'")
        .stdout_has("Total: ");
}
