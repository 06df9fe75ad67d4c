//! Real programs, as Debian packages them: luacheck over Penlight, dkjson on 10 MB, and busted.

use harness::{Need, Scratch, lua_command, paths};

use crate::Bench;
use crate::contest::{self, Case};
use crate::measure::{program, sample};

/// Debian installs luacheck for Lua 5.1 only, though it runs on every version.
pub const WITH_LUA_5_1_MODULES: &str = ";;/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua";
pub const PENLIGHT: &str = "/usr/share/lua/5.4/pl";

pub const NEEDS: [Need; 4] = [
    Need::LuaModule("dkjson"),
    Need::LuaModule("pl.List"),
    Need::Program("luacheck"),
    Need::Program("busted"),
];

pub fn run(bench: &mut Bench) {
    if bench.report.has("real", &NEEDS) {
        let scratch = Scratch::new();
        let outcomes = contest::hold(bench, &cases(&scratch));
        contest::judge(bench, &outcomes, 1.2);
    }
}

/// Their input is made in `scratch`.
pub fn cases(scratch: &Scratch) -> [Case<'static>; 3] {
    let script = |name| paths::which(name).expect("its presence was checked");
    let document = scratch.path().join("document.json");
    sample(lua_command(paths::reference_lua()).arg(program("make_json.lua")).arg(&document));

    [
        // luacheck's exit status is 1 when it finds warnings, as it does in Penlight.
        Case::new("luacheck", move |lua| {
            lua.env("LUA_PATH", WITH_LUA_5_1_MODULES).arg(script("luacheck"));
            lua.args(["--no-config", "--no-color", "--no-cache", "--std=lua54", PENLIGHT]);
        })
        .exit_code(1),
        Case::new("dkjson", move |lua| {
            lua.arg(program("json_round_trip.lua")).arg(&document);
        }),
        Case::new("busted", move |lua| {
            lua.arg(script("busted")).arg("--output=TAP").arg(program("collections_spec.lua"));
        }),
    ]
}
