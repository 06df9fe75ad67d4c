//! Options, arguments, the environment and exit statuses.

use harness::{Need, Run, Scratch, require, vmlua};

use super::same_as_reference;

const SHOW_ARGUMENTS: &str =
    "for i = -9, 9 do if arg[i] then io.write(i, '=', arg[i], ' ') end end print(...)";

fn folder() -> Scratch {
    let folder = Scratch::new();
    folder.write("show.lua", SHOW_ARGUMENTS);
    folder.write("-", "print 'the file called -'");
    folder.write("greet.lua", "print('loading', ...) return 'module'");
    folder.write("greet-v2.lua", "return 'second version'");
    folder.write("fail.lua", "local function inner() error('broken') end\ninner()");
    folder
}

#[test]
fn command_lines_do_what_they_do_under_puc_lua() {
    require!(Need::ReferenceLua);
    let folder = folder();
    let cases: &[&[&str]] = &[
        &[],
        &["-"],
        &["-", "-e", "x"],
        &["--", "-"],
        &["-v"],
        &["-v", "-e", "print(1)"],
        &["show.lua", "a", "", "-v", "b c"],
        &["-W", "-e", "", "--", "show.lua", "--"],
        &["-e", SHOW_ARGUMENTS, "-E"],
        &["-ex=1", "-e", "print(x)", "-ex=x+1", "-eprint(x)"],
        &["-e", "arg[1] = 'changed'", "show.lua", "a"],
        &["-e", "arg = nil", "show.lua"],
        &["-l", "greet", "-e", "print(greet)"],
        &["-lgreet"],
        &["-l", "g=greet", "-e", "print(g, greet)"],
        &["-l", "absent", "-e", "print 'not reached'"],
        &[
            "-e",
            "warn 'early'",
            "-W",
            "-e",
            "warn('a', 'b') warn '@off' warn 'c' warn '@on' warn('@', 'd')",
        ],
        &["fail.lua"],
        &["absent.lua"],
        &["."],
        &["-e", "x ="],
        &["-e", "error()"],
        &["-e", "error(42)"],
        &["-e", "error({})"],
        &["-e", "error('a\\0b')"],
        &["-e", "error(setmetatable({}, {__tostring = function() return 'described' end}))"],
        &["-e", "error(setmetatable({}, {__tostring = function() return 1 end}))"],
        &["-e", "coroutine.yield()"],
        &["-e", "io.write 'kept' os.exit(3)"],
        &["-e", "os.exit(false)"],
        &[
            "-e",
            "local x <close> = setmetatable({}, {__close = function() print 'closed' end}) os.exit(true)",
        ],
        &[
            "-e",
            "local x <close> = setmetatable({}, {__close = function() print 'closed' end}) os.exit(7, true)",
        ],
        &["-e", "x = setmetatable({}, {__gc = function() print 'finalized' end}) error 'first'"],
        &["-W", "-e", "x = setmetatable({}, {__gc = function() error 'late' end})"],
        &["-e", "print(collectgarbage 'incremental')"],
        &["-e", "debug.debug()"],
    ];
    for arguments in cases {
        same_as_reference(&folder, "print('input', ...)\nerror 'from input'\n", |lua| {
            lua.args(*arguments).env("LUA_PATH", "./?.lua").env("LUA_CPATH", "./?.so");
        });
    }
}

#[test]
fn the_environment_sets_paths_and_runs_first() {
    require!(Need::ReferenceLua);
    let folder = folder();
    let cases: &[&[(&str, &str)]] = &[
        &[("LUA_INIT", "print('init', arg[1])")],
        &[("LUA_INIT", "print 'plain'"), ("LUA_INIT_5_4", "print 'versioned'")],
        &[("LUA_INIT", "@greet.lua")],
        &[("LUA_INIT", "@absent.lua")],
        &[("LUA_INIT_5_4", "error 'early'")],
        &[("LUA_PATH_5_4", "versioned/?"), ("LUA_CPATH_5_4", "")],
    ];
    for variables in cases {
        same_as_reference(&folder, "", |lua| {
            lua.env("LUA_PATH", "a/?").env("LUA_CPATH", "b/?").envs(variables.iter().copied());
            lua.args(["-e", "print(package.path, package.cpath)"]);
        });
    }
}

#[test]
fn two_semicolons_stand_for_the_default_path_and_e_ignores_the_environment() {
    let path = |value: &str, option: &str| {
        let mut lua = vmlua();
        lua.env("LUA_PATH", value)
            .args([option, "-e", "io.write(package.path)"])
            .run()
            .success()
            .stdout
    };
    let default = path("ignored", "-E");
    assert!(
        default.contains("/usr/share/lua/5.4/?.lua")
            && default.starts_with("/usr/local/share/lua/5.4/?.lua;")
    );
    assert_eq!(path(";;", "-W"), default);
    assert_eq!(path("a;;", "-W"), format!("a;{default}"));
    assert_eq!(path("a;;b;;c", "-W"), format!("a;{default};b;;c"));
    vmlua().env("LUA_INIT", "error 'ignored'").args(["-E", "-e", ""]).run().success();
}

#[test]
fn a_version_suffix_is_no_part_of_the_global() {
    let folder = folder();
    let output = vmlua().current_dir(folder.path()).args(["-lgreet-v2", "-eprint(greet)"]).run();
    assert_eq!(output.success().stdout, "second version\n");
}

#[test]
fn a_bad_option_is_named_before_anything_runs() {
    let cases = [
        ("--help", "unrecognized option '--help'"),
        ("-vx", "unrecognized option '-vx'"),
        ("-l", "'-l' needs argument"),
    ];
    for (option, message) in cases {
        let output = vmlua()
            .args(["-e", "print 'ran'", option])
            .run()
            .code(1)
            .stderr_has(message)
            .stderr_has("usage: ");
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn the_version_line_starts_with_that_of_the_language() {
    assert!(vmlua().arg("-v").run().success().stdout.starts_with("Lua 5.4.8 (vmlua "));
}
