//! A VM that may use only the system calls that `docs/servers.md` lists survives every tracer.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use harness::{
    Need, Program, Run, Scratch, Target, Tracer, Vmtrace, lua_command, paths, require, row, vmtrace,
};

use super::{JSON, TRACING_COMMANDS};

/// The system calls of the page's table, and those with which a test program waits and exits.
fn allowed_numbers(scratch: &Scratch) -> String {
    let page = fs::read_to_string(paths::root().join("docs/servers.md")).unwrap();
    let table = page.split("\n\n").find(|part| part.starts_with("| To | Tracing may")).unwrap();
    let names = table.split('`').skip(1).step_by(2).chain(["read", "write", "exit_group"]);
    let names = Vec::from_iter(names.map(|name| format!("SYS_{name}"))).join(", ");
    let source = scratch.write("numbers.c", format!("#include <sys/syscall.h>\n{names}"));
    let output = lua_command("cc").args(["-E", "-P"]).arg(source).run().success();
    output.stdout.trim().to_owned()
}

/// Calls, switches, raises, loads and collects between its gates, in a sandbox.
fn start(scratch: &Scratch, last: &str) -> Target {
    Target::start(&format!(
        "local function work(i)
            local kept = setmetatable({{i, text = ('x'):rep(i)}}, {{__mode = 'k'}})
            pcall(error, kept) coroutine.wrap(coroutine.yield)() load('return 1', '@made.lua')()
        end
        local unix = {}
        gate() assert(unix.allow_only({}) == 0)
        gate() for i = 1, 1009 do work(i) end collectgarbage() gate() {last} unix._exit()",
        scratch.unix_module(),
        allowed_numbers(scratch)
    ))
}

#[test]
fn the_sandbox_kills_a_program_that_opens_a_file() {
    require!(Need::Program("cc"));
    let scratch = Scratch::new();
    assert_eq!(start(&scratch, "io.open 'main.lua'").finish().status.signal(), Some(libc::SIGSYS));
}

#[test]
fn every_command_attaches_to_a_sandboxed_vm() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let others: [&[&str]; 9] = [
        &["errors"],
        &["slow", "-f", "work", "--over", "0s", "--show", "{i}"],
        &["latency", "-f", "work", "--by", "i % 7"],
        &["timeline", "-o", "/dev/null"],
        &["latency", "--exact"],
        &["heap", "-d", "100"],
        &["latency", "--of", "gc"],
        &["latency", "--of", "coroutines"],
        &["log", "main.lua:3", "kept, os.clock(), os.time(), tostring(work)"],
    ];
    for command in TRACING_COMMANDS.into_iter().chain(others) {
        let mut target = start(&scratch, "");
        target.advance();
        let mut tracer = Vmtrace::attach(command, target.pid());
        target.advance();
        vmtrace().args(["stacks", "-p", &target.pid().to_string()]).run().success();
        let report = tracer.stop(libc::SIGINT);
        assert!(target.finish().status.success(), "{report}");
    }
}

#[test]
fn no_builtin_that_an_expression_may_call_breaks_the_sandbox() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let calls = "for _, library in pairs {_G, os, io, math, string, table, utf8, debug, package} do
        for _, builtin in pairs(library) do for _, argument in ipairs {false, '1', {}} do
          local _ = builtin
        end end end gate()";
    let mut target = start(&scratch, calls);
    target.advance();
    target.advance();
    let call = "(not argument and {builtin()} or {builtin(argument, 3)})[1]";
    let tracer = Vmtrace::attach(&["log", "--rate", "10000", "main.lua:9", call], target.pid());
    target.advance();
    // `string.rep` is among those that ran, and `io.open` among those refused.
    tracer.interrupt().stdout_has("  111\n").stdout_has("io.open");
    target.succeed();
}

#[test]
fn a_sandboxed_vm_is_counted_exactly_by_bpftrace_and_vmtrace() {
    require!(Need::Tracer(Tracer::Bpftrace), Need::Program("cc"));
    let scratch = Scratch::new();
    let mut target = start(&scratch, "");
    target.advance();
    let program = "usdt:*:vm:function-time { @[str(arg1)] = count() }
        usdt:*:vm:error-raise, usdt:*:vm:code-load, usdt:*:vm:gc-done { @others = count() }";
    let bpftrace = Tracer::Bpftrace.attach(Program::Text(program), target.pid());
    let tracer = Vmtrace::attach(JSON, target.pid());
    target.advance();
    bpftrace.stop().stdout_has("@[work]: 1009");
    assert_eq!(row(&tracer.interrupt().json(), "work")["count"], 1009);
    target.succeed();
}
