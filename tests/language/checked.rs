//! The Lua tests on the checked build. It asserts the core's invariants, dispatches from a plain loop,
//! and tells Valgrind's memcheck which places in the heap's pages are vacant.

use std::process::Command;

use harness::paths::Build;
use harness::{Need, Run, Scratch, lua_command, require, under};

use crate::lua_scripts::run_all;

const FOLDERS: [&str; 3] = ["tests/lua", "tests/lua/meddling", "tests/lua/processes"];

/// The exit status of a program in which memcheck has found a fault.
const FAULT: i32 = 97;

fn checked() -> Command {
    lua_command(Build::Checked.path())
}

fn under_memcheck() -> Command {
    let status = format!("--error-exitcode={FAULT}");
    under(&["valgrind", "-q", "--fair-sched=yes", "--read-inline-info=no", &status], &checked())
}

#[test]
fn assertions_hold() {
    require!(Need::Build(Build::Checked));
    FOLDERS.iter().chain(&["tests/lua/large"]).for_each(|folder| run_all(folder, checked));
}

#[test]
fn assertions_hold_when_every_safepoint_collects() {
    require!(Need::Build(Build::Checked));
    for folder in &FOLDERS[..2] {
        run_all(folder, || {
            let mut lua = checked();
            lua.env("VMLUA_GC_STRESS", "1");
            lua
        });
    }
}

#[test]
fn memcheck_finds_no_fault() {
    require!(Need::Build(Build::Checked), Need::Program("valgrind"));
    FOLDERS[..2].iter().for_each(|folder| run_all(folder, under_memcheck));
}

/// A module that keeps the address of a string's bytes, and reads there later.
const CARELESS: &str = r#"
#include <lua.h>
static const volatile char *kept;
static int keep_or_read(lua_State *L) {
  if (lua_gettop(L) > 0) kept = lua_tostring(L, 1);
  lua_pushinteger(L, *kept);
  return 1;
}
int luaopen_careless(lua_State *L) { lua_pushcfunction(L, keep_or_read); return 1; }
"#;

#[test]
fn memcheck_sees_a_use_after_free_inside_a_page() {
    require!(Need::Build(Build::Checked), Need::Program("valgrind"));
    let scratch = Scratch::new();
    scratch.c_library("careless", CARELESS);
    // The strings around it stay, and so does their page.
    let run = |ending: &str| {
        let source = format!(
            "local careless, list = require 'careless', {{}}
             for i = 1, 5000 do list[i] = ('x'):rep(50) .. i end
             careless(list[4000]) {ending} collectgarbage() careless()"
        );
        under_memcheck().current_dir(scratch.path()).args(["-e", &source]).run()
    };
    run("").success();
    run("list[4000] = nil").code(FAULT).stderr_has("Invalid read of size 1");
}
