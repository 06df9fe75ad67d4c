//! C frames are among those of Lua, in their true order.

use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{Need, Run, Scratch, Server, Stock, Vmtrace, items, paths, require, row, vmtrace};
use serde_json::Value;

use super::Vm;
use crate::profile::{assert_nothing_vanished, number, share};

const NATIVE: &[&str] = &["--native", "--hz", "997"];

on_each!(callbacks_keep_their_order);
on_each!(a_host_is_outermost: library Library, stock_library StockLibrary);
on_each!(sqlite_is_under_its_binding: vmlua Vmlua, lua_5_4 Stock(Lua54), luajit Stock(Luajit));

fn build_layers(scratch: &Scratch) -> PathBuf {
    let library = scratch.path().join("layers.so");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-O2", "-g", "-fomit-frame-pointer", "-o"]).arg(&library);
    compiler.arg(paths::root().join("tests/tracing/views/layers.c")).run().success();
    library
}

/// The library is loaded after the attach.
fn profile(vm: Vm, library: &Path, source: &str) -> Value {
    let load = format!("local function c(name) return package.loadlib({library:?}, name) end");
    vm.json(NATIVE, &format!("{load} {source}"))
}

/// The share of the stacks that match. Lua's record of a C function is written `[C]`, and a C frame
/// as `FILE:NAME`.
fn share_of(report: &Value, is_wanted: impl Fn(&str) -> bool) -> f64 {
    let word = |index: &Value| {
        let frame = &report["frames"][number(index) as usize];
        let [name, file] = ["name", "file"].map(|field| frame[field].as_str().unwrap());
        match file.rsplit_once('/') {
            Some((_, file)) if !file.ends_with(".lua") => {
                format!("{}:{name}", file.split(['.', ' ']).next().unwrap())
            }
            _ if file == "[C]" => file.into(),
            _ => name.into(),
        }
    };
    let spelled =
        |stack: &Value| Vec::from_iter(items(&stack["frames"]).iter().map(word)).join(" ");
    let wanted = items(&report["stacks"]).iter().filter(|stack| is_wanted(&spelled(stack)));
    100.0 * wanted.map(|stack| number(&stack["ns"])).sum::<f64>() / number(&report["total_ns"])
}

const LAYERS: &str = "local each, work = c 'each', c 'work'
    local function inner() work() end
    local function middle() each(inner) end
    local function outer() each(middle) end
    repeating(0.3, outer)";
const WHOLE: &str = "<main> repeating outer [C] layers:each layers:visit middle [C] layers:each \
    layers:visit inner [C] layers:work layers:burn";

fn callbacks_keep_their_order(vm: Vm) {
    let scratch = Scratch::new();
    let report = profile(vm, &build_layers(&scratch), LAYERS);
    assert!(share_of(&report, |stack| stack.ends_with(WHOLE)) > 90.0, "{report}");
    let is_interpreter = |frame: &Value| {
        let file = frame["file"].as_str().unwrap().rsplit('/').next().unwrap();
        ["vmlua", "lua", "liblua"].iter().any(|start| file.starts_with(start))
    };
    assert!(!items(&report["frames"]).iter().any(is_interpreter), "{report}");
    assert_nothing_vanished(&report);
}

fn a_host_is_outermost(vm: Vm) {
    let scratch = Scratch::new();
    let report = profile(vm, &build_layers(&scratch), LAYERS);
    let whole = format!("host:main host:run_file {WHOLE}");
    let is_whole = |stack: &str| stack.starts_with("host:_start ") && stack.ends_with(&whole);
    assert!(share_of(&report, is_whole) > 90.0, "{report}");
}

fn sqlite_is_under_its_binding(vm: Vm) {
    require!(Need::LuaModule("luasql.sqlite3"));
    let report = vm.json(
        NATIVE,
        "local db = require('luasql.sqlite3').sqlite3():connect(':memory:')
        local function query()
            db:execute([[with recursive n(i) as (select 1 union all select i + 1 from n
                where i < 20000) select sum(i) from n]]):close()
        end
        repeating(0.4, query)",
    );
    let is_in_order = |stack: &str| {
        let callees = stack.split_once("repeating query [C] ").map_or("", |(_, callees)| callees);
        callees.contains("libsqlite3:sqlite3_step libsqlite3:sqlite3VdbeExec")
    };
    assert!(share_of(&report, is_in_order) > 85.0, "{report}");
}

#[test]
fn debug_files_name_what_has_been_stripped() {
    require!(Need::Bpf, Need::Program("objcopy"));
    let scratch = Scratch::new();
    let library = build_layers(&scratch);
    let objcopy = |words: &[&str]| {
        Command::new("objcopy").args(words).current_dir(scratch.path()).run().success()
    };
    objcopy(&["--only-keep-debug", "layers.so", "layers.debug"]);
    objcopy(&["--strip-all", "--add-gnu-debuglink=layers.debug", "layers.so"]);
    let source = "repeating(0.2, c 'sort')";
    let report = profile(Vm::Vmlua, &library, source);
    let is_named =
        |stack: &str| stack.contains(" libc:") && stack.ends_with(":compare layers:burn");
    assert!(share_of(&report, is_named) > 90.0, "{report}");
    assert_eq!(row(&report, "burn")["file"], library.to_str().unwrap());

    std::fs::remove_file(scratch.path().join("layers.debug")).unwrap();
    let report = profile(Vm::Vmlua, &library, source);
    assert!(report["rows"][0]["name"].as_str().unwrap().starts_with("+0x"), "{report}");
    assert!(number(&report["rows"][0]["self_ns"]) > 0.9 * number(&report["total_ns"]), "{report}");
    assert!(report["notes"].to_string().contains("layers.so"), "{report}");
}

#[test]
fn a_c_stack_that_is_too_deep_keeps_its_lua_frames_and_says_so() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let source = format!("repeating(0.3, package.loadlib({:?}, 'deep'))", build_layers(&scratch));
    let report = Vm::Vmlua.json(&["--native"], &source);
    let is_cut = |stack: &str| {
        stack.starts_with("[C stack cut] ") && stack.contains(" repeating [C] layers:descend ")
    };
    assert!(share_of(&report, is_cut) > 70.0, "{report}");
    assert!(report["notes"].to_string().contains("256"), "{report}");
}

#[test]
fn compiled_code_that_calls_c_keeps_both_stacks() {
    require!(Need::Bpf, Need::Stock(Stock::Luajit));
    let scratch = Scratch::new();
    let library = build_layers(&scratch);
    let source = format!(
        "local ffi = require 'ffi'
        ffi.cdef 'int work(void *)'
        local layers, each = ffi.load({library:?}), c 'each'
        local function inner() for _ = 1, 200 do layers.work(nil) end end
        repeating(0.3, function() each(inner) end)"
    );
    let report = profile(Vm::Stock(Stock::Luajit), &library, &source);
    let whole = "[C] layers:each layers:visit inner layers:work layers:burn";
    assert!(share_of(&report, |stack| stack.ends_with(whole)) > 80.0, "{report}");
}

#[test]
fn redis_has_its_own_frames_around_a_script() {
    require!(Need::Bpf, Need::Servers);
    let mut server = Server::redis();
    let script = "local function hog() while true do redis.call('incr', 'n') end end hog()";
    let _waiting = server.send_text(&format!("EVAL \"{script}\" 0\r\n"));
    let options = [&["profile", "--format", "json", "-d", "1"], NATIVE].concat();
    let report = Vmtrace::attach(&options, server.pid()).finish().json();
    // Redis ignores SIGTERM during a script.
    server.stop(libc::SIGKILL);
    let is_in_order = |stack: &str| {
        let places =
            [":evalGenericCommand ", " hog [C] ", ":incrDecrCommand"].map(|it| stack.find(it));
        places[0].is_some() && places.is_sorted()
    };
    assert!(share_of(&report, is_in_order) > 2.0 && share(&report, "hog") > 70.0, "{report}");
    assert_eq!(share_of(&report, |stack| stack.contains(":luaV_execute")), 0.0);
}

#[test]
fn waits_have_no_c_frames_and_the_refusal_says_so() {
    let refusal = vmtrace().args(["profile", "--native", "--wall", "-p", "1"]).run().code(2);
    refusal.stderr_has("--native").stderr_has("--wall");
}
