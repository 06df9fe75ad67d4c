//! Small programs that each lean on one feature or library. They keep to the Lua that LuaJIT also
//! runs, and print a checksum.

use std::process::Command;

use harness::{Need, Run, Scratch};

use crate::Bench;
use crate::contest::{self, Case};
use crate::measure::program;

const PROGRAMS: [&str; 8] =
    ["strings", "patterns", "sort", "table_churn", "closures", "varargs", "pcall", "coroutines"];

pub fn run(bench: &mut Bench) {
    if !bench.report.has("micro", &[Need::ReferenceLua]) {
        return;
    }
    let scratch = Scratch::new();
    let lua_file = |name| {
        Case::new(name, move |lua| {
            lua.current_dir(program("")).arg(format!("{name}.lua"));
        })
    };
    let mut cases = Vec::from(PROGRAMS.map(lua_file));

    if bench.wants("c_api") && bench.report.has("c_api", &[Need::Program("cc")]) {
        let mut compiler = Command::new("cc");
        compiler.args(["-O2", "-shared", "-fPIC", "-I/usr/include/lua5.4", "-o"]);
        compiler.arg(scratch.path().join("c_api.so")).arg(program("c_api.c")).run().success();
        cases.push(Case::new("c_api", |lua| {
            lua.env("LUA_CPATH_5_4", scratch.path().join("?.so"));
            lua.arg(program("c_api_calls.lua"));
        }));
    }
    let modules = [Need::LuaModule("cjson"), Need::LuaModule("lpeg")];
    if bench.wants("c_modules") && bench.report.has("c_modules", &modules) {
        cases.push(lua_file("c_modules"));
    }
    let outcomes = contest::hold(bench, &cases);
    contest::judge(bench, &outcomes, 1.0);
}
