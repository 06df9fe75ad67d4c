//! Debian's pure-Lua libraries print the same under `vmlua` as under PUC Lua.

use harness::{Need, require, run_lua, run_reference};

fn assert_same_output(source: &str) {
    let expected = run_reference(source).success().stdout_has("\ndone\n").stdout;
    let actual = run_lua(source).success().stdout;
    for (ours, theirs) in actual.lines().zip(expected.lines()) {
        assert_eq!(ours, theirs);
    }
    assert_eq!(actual, expected);
}

#[test]
fn dkjson() {
    require!(Need::LuaModule("dkjson"));
    assert_same_output(include_str!("lua_libraries/dkjson.lua"));
}

#[test]
fn penlight() {
    require!(Need::LuaModule("pl.List"));
    assert_same_output(include_str!("lua_libraries/penlight.lua"));
}
