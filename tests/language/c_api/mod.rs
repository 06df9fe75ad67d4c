//! C modules behave under `vmlua` as under PUC Lua: our own, which uses the whole API, and Debian's.

mod debian;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use harness::{Need, Output, Run, Scratch, lua_command, paths, require, vmlua};

const HEADERS: &str = "/usr/include/lua5.4";

fn source(name: &str) -> PathBuf {
    paths::root().join("tests/language/c_api").join(name)
}

/// A folder with the module `exercise`.
fn with_exercise() -> Scratch {
    static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let scratch = Scratch::new();
        let files = fs::read_dir(source("exercise")).unwrap().map(|entry| entry.unwrap().path());
        let mut compiler = Command::new("cc");
        compiler.current_dir(scratch.path());
        compiler.args(["-O1", "-Wall", "-shared", "-fPIC", "-I", HEADERS, "-o", "built"]);
        compiler.args(files.filter(|file| file.extension() == Some(OsStr::new("c"))));
        compiler.run().success();
        fs::read(scratch.path().join("built")).unwrap()
    });
    let scratch = Scratch::new();
    scratch.write("exercise.so", &*LIBRARY);
    scratch
}

#[track_caller]
fn assert_same(actual: &Output, expected: &Output) {
    for (number, (ours, theirs)) in actual.stdout.lines().zip(expected.stdout.lines()).enumerate() {
        assert_eq!(ours, theirs, "line {} from {}", number + 1, actual.command);
    }
    assert_eq!(actual.stderr, expected.stderr);
    assert_eq!(actual.stdout, expected.stdout);
    assert_eq!(actual.status, expected.status);
}

/// Runs a script under PUC Lua, `vmlua`, and `vmlua` with a stressed collector, each in a new folder.
#[track_caller]
fn compare_script(script: &str, folder: fn() -> Scratch) {
    let run = |lua: &mut Command| {
        let scratch = folder();
        scratch.write("main.lua", fs::read(source(script)).unwrap());
        lua.current_dir(scratch.path()).arg("main.lua").run()
    };
    let expected = run(&mut lua_command(paths::reference_lua())).success().stdout_has("\ndone\n");
    assert_same(&run(&mut vmlua()), &expected);
    assert_same(&run(vmlua().env("VMLUA_GC_STRESS", "1")), &expected);
}

macro_rules! exercises {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            require!(Need::ReferenceLua, Need::Program("cc"));
            compare_script(concat!("exercise/", stringify!($name), ".lua"), with_exercise);
        }
    )*};
}

exercises!(values calls auxiliary debug states);

#[test]
fn an_error_outside_any_call_is_reported_and_aborts() {
    use std::os::unix::process::ExitStatusExt;
    require!(Need::Program("cc"));
    let scratch = with_exercise();
    let output =
        vmlua().current_dir(scratch.path()).args(["-e", "require 'exercise'.panic()"]).run();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output}");
    output.stderr_has("PANIC: unprotected error in call to Lua API (nobody catches this)");
}

#[track_caller]
fn output_of(source: &str) -> String {
    let scratch = with_exercise();
    vmlua().current_dir(scratch.path()).args(["-e", source]).run().success().stdout
}

#[test]
fn common_mistakes_do_not_crash() {
    require!(Need::Program("cc"));
    let output = output_of(
        "local c = require 'exercise'
         print(select(-1, c.push_unasked()))
         print(pcall(c.raw_item, 1))
         print(pcall(c.claim_results, 7))",
    );
    let expected = "5000\nfalse\tattempt to index a number value\n\
                    false\tC function returned 7 results but pushed 1\n";
    assert_eq!(output, expected);
}

#[test]
fn processes_raise_and_wait_under_c_frames_side_by_side() {
    require!(Need::Program("cc"));
    let output = output_of(
        "local process = require 'process'
         local parent, children, total = process.self(), {}, 0
         for i = 1, 8 do
           children[i] = process.spawn(function()
             local c, process, caught = require 'exercise', require 'process', 0
             for _ = 1, 2000 do
               if not pcall(c.call, 0, c.complain) then caught = caught + 1 end
             end
             process.send(parent, caught + c.call(1, process.receive))
           end)
         end
         for i, child in ipairs(children) do process.send(child, i) end
         for _ in ipairs(children) do total = total + process.receive() end
         print(total)",
    );
    assert_eq!(output, "16036\n");
}

/// The functions that the headers declare, each as `(name)`, and their one variable.
fn declared() -> BTreeSet<String> {
    let mut names = BTreeSet::from(["lua_ident".to_owned(), "lua_closethread".to_owned()]);
    for header in ["lua.h", "lauxlib.h", "lualib.h"] {
        let text = fs::read_to_string(Path::new(HEADERS).join(header)).unwrap();
        let is_declaration = |line: &&str| {
            ["LUA_API", "LUALIB_API", "LUAMOD_API"].iter().any(|it| line.starts_with(it))
        };
        for line in text.lines().filter(is_declaration) {
            let name = line.split(['(', ')']).nth(1).unwrap().trim();
            // One declaration has no parentheses around its name.
            let bare = line.split([' ', '(']).find(|word| word.starts_with("luaL_"));
            names.insert(if name.contains(' ') { bare.unwrap() } else { name }.to_owned());
        }
    }
    assert!(names.len() > 150, "only found {names:?}");
    names
}

fn dynamic_symbols(file: &Path, which: &str) -> BTreeSet<String> {
    let listing = Command::new("nm").args(["-D", "-j", which]).arg(file).run().success();
    listing.stdout.lines().map(str::to_owned).collect()
}

#[test]
fn vmlua_exports_what_the_headers_declare_and_nothing_else() {
    require!(Need::ReferenceLua, Need::Program("nm"));
    let mut exported = dynamic_symbols(&paths::binary("vmlua"), "--defined-only");
    // The linker defines these for variables that the program shares with the C library.
    exported.retain(|name| !name.contains('@'));
    assert_eq!(exported, declared());
}

#[test]
fn the_exercise_uses_every_export() {
    require!(Need::Program("cc"), Need::Program("nm"));
    let used = dynamic_symbols(&with_exercise().path().join("exercise.so"), "--undefined-only");
    assert_eq!(declared().difference(&used).collect::<Vec<_>>(), [""; 0]);
}
