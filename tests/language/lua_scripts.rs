//! Runs the Lua tests of `tests/lua/`, each in a folder of its own. A test passes by exiting with 0.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use harness::{Need, Run, Scratch, lua_command, paths, require, vmlua};

fn scripts(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(paths::root().join(folder)).unwrap();
    let mut scripts: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    scripts.retain(|path| path.extension().is_some_and(|extension| extension == "lua"));
    scripts.sort();
    assert!(!scripts.is_empty(), "{folder} has no tests");
    scripts
}

pub fn run_all(folder: &str, lua: impl Fn() -> Command) {
    let mut failures = String::new();
    for script in scripts(folder) {
        let scratch = Scratch::new();
        let mut command = lua();
        command.env("LUA_PATH", paths::root().join("tests/lua/support/?.lua"));
        let output = command.current_dir(scratch.path()).arg(script).run();
        if !output.status.success() {
            failures += &format!("\n{output}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn pass() {
    run_all("tests/lua", vmlua);
}

#[test]
fn pass_when_every_safepoint_collects() {
    run_all("tests/lua", || {
        let mut lua = vmlua();
        lua.env("VMLUA_GC_STRESS", "1");
        lua
    });
}

/// These make millions of objects or frames, which is too many for a full collection after each.
#[test]
fn large_ones_pass() {
    run_all("tests/lua/large", vmlua);
}

/// PUC Lua does not survive these.
#[test]
fn misuse_of_the_debug_library_crashes_nothing() {
    run_all("tests/lua/meddling", vmlua);
}

/// The tests expect what Lua does, not merely what `vmlua` does.
#[test]
fn pass_under_puc_lua() {
    require!(Need::ReferenceLua);
    run_all("tests/lua", || lua_command(paths::reference_lua()));
}

#[test]
fn the_example_prints_what_it_prints_under_puc_lua() {
    require!(Need::ReferenceLua);
    let [ours, theirs] = [vmlua(), lua_command(paths::reference_lua())].map(|mut lua| {
        lua.arg(paths::root().join("examples/shop.lua")).arg("2000").run().success().stdout
    });
    assert!(ours.starts_with("2000 requests") && ours.ends_with(" 0 failed\n"), "{ours}");
    assert_eq!(ours, theirs);
}
