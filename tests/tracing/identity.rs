//! One file has one identity, however it is spelled, and one function has one row.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use harness::{Need, Run, Scratch, Target, Vmtrace, items, paths, require, row, vmtrace};
use serde_json::Value;

const MODULE: &str = "local function f()\n  for _ = 1, 3e6 do end\nend\nf()";

/// Loads `app/lib/m.lua` six times, each by another name or in another way.
const SPELLINGS: &str = "dofile 'app/lib/m.lua' dofile './app//lib/m.lua' dofile 'bin/../lib/m.lua'
    dofile 'alias.lua'
    for _, name in ipairs {'app/lib/m.lua', '=alias.lua'} do
      load(io.open((name:gsub('=', ''))):read 'a', name)()
    end";

/// A folder with `app/lib/m.lua`, a link to it, and a link to `app/bin`; and the file's real path.
fn project(main: &str) -> (Scratch, PathBuf) {
    let scratch = Scratch::new();
    scratch.write("main.lua", main);
    scratch.write("app/bin/empty", "");
    let path = scratch.write("app/lib/m.lua", MODULE).canonicalize().unwrap();
    symlink("app/bin", scratch.path().join("bin")).unwrap();
    symlink("app/lib/m.lua", scratch.path().join("alias.lua")).unwrap();
    (scratch, path)
}

/// The JSON report of `vmtrace ARGUMENTS` on a shell command, in which `$0` is `vmlua`.
fn trace(scratch: &Scratch, arguments: &[&str], shell: &str) -> Value {
    let mut command = vmtrace();
    command.current_dir(scratch.path()).args(arguments).args(["--format", "json", "-o", "report"]);
    command.args(["--", "sh", "-c", shell]).arg(paths::binary("vmlua")).run().success();
    serde_json::from_str(&scratch.read("report")).unwrap()
}

const MAIN: &str = r#"exec "$0" main.lua"#;

#[test]
fn every_spelling_of_a_file_is_one_file_in_every_report() {
    require!(Need::Bpf);
    let (scratch, path) = project(SPELLINGS);
    symlink("app/lib", scratch.path().join("unused")).unwrap();
    let path = path.to_str().unwrap();
    for name in ["m.lua", "alias.lua", "bin/../lib/m.lua", "unused/m.lua", path] {
        let report = trace(&scratch, &["latency", "-f", &format!("{name}:1")], MAIN);
        let f = row(&report, "f");
        assert_eq!(
            (&f["count"], &f["file"], &f["path"]),
            (&6.into(), &"app/lib/m.lua".into(), &path.into())
        );
        let report = trace(&scratch, &["count", &format!("{name}:4")], MAIN);
        assert_eq!(report["rows"][0]["count"], 6, "{name}");
    }
    assert_eq!(row(&trace(&scratch, &["latency", "-f", "unused/*"], MAIN), "f")["count"], 6);
    assert_eq!(row(&trace(&scratch, &["profile", "--hz", "997"], MAIN), "f")["path"], path);
    let report = trace(&scratch, &["coverage"], MAIN);
    let found: Vec<_> = items(&report["files"]).iter().map(|file| &file["path"]).collect();
    assert_eq!((found.len(), found[0].as_str()), (2, Some(path)), "{report}");
}

#[test]
fn vms_agree_on_a_file_by_its_path_and_not_its_name() {
    require!(Need::Bpf);
    let (scratch, path) = project("");
    let other = scratch.write("other/m.lua", MODULE).canonicalize().unwrap();
    let shell = r#""$0" alias.lua; cd app/lib; "$0" m.lua; cd ../../other; "$0" m.lua"#;
    let report = trace(&scratch, &["profile", "--hz", "997"], shell);
    let rows = items(&report["rows"]).iter().filter(|row| row["name"] == "f");
    let mut found: Vec<_> = rows.map(|row| PathBuf::from(row["path"].as_str().unwrap())).collect();
    found.sort();
    assert_eq!(found, [path, other], "{report}");
}

#[test]
fn a_path_is_that_of_the_load_wherever_the_program_then_goes() {
    require!(Need::Bpf, Need::LuaModule("lfs"));
    let mut target = Target::start(
        "local lfs, functions = require 'lfs', {}
        for _, folder in ipairs {'a', 'b'} do
          lfs.mkdir(folder) lfs.chdir(folder)
          io.open('m.lua', 'w'):write('local function f()\\n return\\n end return f'):close()
          functions[folder] = dofile 'm.lua'
          lfs.chdir '..'
        end
        lfs.chdir '/'
        gate() functions.a() functions.b() functions.b() gate()",
    );
    let root = target.scratch().path().canonicalize().unwrap();
    let [a, b, main] =
        ["a/m.lua", "b/m.lua", "main.lua"].map(|name| format!("{}/{name}", root.display()));
    let attach = |arguments: &[&str]| {
        Vmtrace::attach(&[arguments, &["--format", "json"]].concat(), target.pid())
    };
    let tracers =
        [&["latency", "-f", &b][..], &["count", &format!("{a}:2")], &["coverage"]].map(attach);
    target.advance();
    let [latency, count, coverage] = tracers.map(|tracer| tracer.interrupt().json());
    assert_eq!((&row(&latency, "f")["count"], &count["rows"][0]["count"]), (&2.into(), &1.into()));
    // The first file has taken the name `m.lua`.
    assert_eq!(row(&latency, "f")["file"], *b);
    let found: Vec<_> = items(&coverage["files"]).iter().map(|file| &file["path"]).collect();
    assert_eq!(found, [&a, &b, &main]);
    target.succeed();
}

#[test]
fn a_chunk_that_is_no_file_is_selected_by_name_and_left_out_of_coverage() {
    require!(Need::Bpf);
    let source = format!("load({MODULE:?}, 'page')() load({MODULE:?}, 'made.up')()");
    for name in ["page", "made.up"] {
        assert_eq!(row(&Vmtrace::json(&["latency", "-f", name], &source), "f")["count"], 1);
        assert_eq!(Vmtrace::json(&["count", &format!("{name}:4")], &source)["rows"][0]["count"], 1);
    }
    let report = Vmtrace::json(&["coverage"], &source);
    assert_eq!(items(&report["files"]).len(), 1);
    assert!(report["notes"][0].as_str().unwrap().ends_with("no file: made.up."), "{report}");
}

#[test]
fn functions_on_one_line_stay_apart() {
    require!(Need::Bpf);
    let source = "local t = {function() end, function() end, function() end}
        local function f() end t.f = f local function f() end
        t[1]() t[3]() t[3]()
        t.f() f() f() f()
        return";
    let report = Vmtrace::json(&["latency", "-f", "<anonymous>", "-f", "f"], source);
    let counts =
        ["<anonymous>#1", "<anonymous>", "f#1", "f"].map(|name| &row(&report, name)["count"]);
    assert_eq!(counts, [1, 2, 1, 3]);

    let lcov = Vmtrace::report(&["coverage", "--format", "lcov"], source);
    let records =
        |kind: &str| Vec::from_iter(lcov.lines().filter_map(|line| line.strip_prefix(kind)));
    assert_eq!(
        records("FNDA:"),
        ["1,anonymous:1", "1,anonymous:1#1", "0,anonymous:1#2", "1,f", "1,f#1"]
    );
    // lcov 2 merges the functions that start on one line.
    assert_eq!(
        records("FN:"),
        ["1,anonymous:1", "3,anonymous:1#1", "4,anonymous:1#2", "2,f", "5,f#1"]
    );
}

#[test]
fn functions_on_one_line_stay_apart_when_lcov_2_merges_reports() {
    require!(Need::Bpf, Need::Lcov2);
    let three = "local t = {function() end, function() end, function() end}";
    for source in
        [format!("{three} t[tonumber(...)]()"), format!("{three}\nlocal n = ...\nt[tonumber(n)]()")]
    {
        let scratch = Scratch::new();
        scratch.write("main.lua", &source);
        for run in ["1", "3"] {
            let mut command = vmtrace();
            command
                .current_dir(scratch.path())
                .args(["coverage", "--format", "lcov", "-o", run, "--"]);
            command.arg(paths::binary("vmlua")).args(["main.lua", run]).run().success();
        }
        let lcov = |words: &str| {
            let mut command = std::process::Command::new(paths::unpacked("lcov"));
            let output = command.current_dir(scratch.path()).args(words.split(' ')).run().success();
            assert!(!output.stderr.contains("WARNING"), "{output}");
            output
        };
        lcov("lcov -a 1 -a 3 -o merged");
        let merged = scratch.read("merged");
        let counts = merged.lines().filter_map(|line| line.strip_prefix("FNA:")?.split_once(','));
        let mut counts = Vec::from_iter(counts.map(|(_, count)| count));
        counts.sort_unstable();
        assert_eq!(counts, ["0,anonymous:1#2", "1,anonymous:1", "1,anonymous:1#1"], "{merged}");
        lcov("genhtml -o html merged").stdout_has("(2 of 3 functions)");
    }
}
