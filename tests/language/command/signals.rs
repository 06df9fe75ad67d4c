//! Ctrl-C, and readers that go away.

use std::os::unix::process::ExitStatusExt;

use harness::{Child, Run, lua_command, paths, run_lua, vmlua};

fn start(source: &str) -> Child {
    let mut child = vmlua().args(["-e", source]).start();
    child.wait_for_stdout("ready\n");
    child
}

#[test]
fn an_interrupt_is_an_error_in_every_kind_of_loop() {
    let loops = [
        "while true do end",
        "repeat until false",
        "::again:: goto again",
        "for i = 1, math.maxinteger do end",
        "for _ in function() return 1 end do end",
        "local function f() return f() end f()",
        "coroutine.wrap(function() while true do end end)()",
        "local function f(n) if n > 0 then assert(pcall(f, n - 1)) assert(pcall(f, n - 1)) end end f(99)",
        "local function f(n) if n > 0 then coroutine.wrap(f)(n - 1) coroutine.wrap(f)(n - 1) end end f(99)",
        "local function f(t, n) return n > 0 and t[n - 1] == t[n - 1] end f(setmetatable({}, {__index = f}), 99)",
        "table.move(setmetatable({}, {__index = type}), 1, 1 << 62, 1, setmetatable({}, {__newindex = type}))",
        "table.move({}, 1, 1 << 62, 1, {})",
        "assert(load(function() return ' ' end))",
    ];
    for source in loops {
        let output = start(&format!("print 'ready' {source}")).stop(libc::SIGINT);
        output.code(1).stderr_has("interrupted!").stderr_has("stack traceback:");
    }
}

/// Each `__close` leaves two more variables to close, and no function returns or jumps.
#[test]
fn a_kill_ends_a_process_that_only_unwinds() {
    let source = "local process = require 'process'
        local pid = process.spawn(function()
          local object = {}
          local function fail() local a <close> = object local b <close> = object return -b end
          setmetatable(object, {__close = fail})
          process.send(1, 'ready') pcall(fail)
        end)
        process.receive() process.kill(pid) print((process.join(pid)))";
    assert_eq!(run_lua(source).success().stdout, "false\n");
}

#[test]
fn an_interrupt_is_not_lost_at_the_start_of_a_finalizer() {
    let source = "local meta = {__gc = function() end}
        print 'ready' while true do for i = 1, 100 do setmetatable({}, meta) end collectgarbage() end";
    start(source).stop(libc::SIGINT).code(1).stderr_has("interrupted!");
}

#[test]
fn an_interrupt_can_be_caught_once() {
    let mut child =
        start("print(pcall(function() print 'ready' while true do end end)) while true do end");
    child.signal(libc::SIGINT);
    child.wait_for_stdout("interrupted!");
    assert_eq!(child.stop(libc::SIGINT).status.signal(), Some(libc::SIGINT));
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupt_ends_a_blocked_read() {
    let mut child = start("print 'ready' print(io.read():upper())");
    let state = format!("/proc/{}/stat", child.pid());
    child.wait_until("a blocked read", |_| {
        std::fs::read_to_string(&state).unwrap().contains(") S ")
    });
    child.signal(libc::SIGINT);
    child.wait_for_stderr("interrupted!");
    child.finish().code(1);
}

#[test]
fn a_closed_pipe_ends_the_program_in_silence() {
    let pipeline = r#"{ "$0" -e 'while true do print "y" end'; kill -l $? >&2; } | head -n 1"#;
    let output =
        lua_command("sh").args(["-c", pipeline]).arg(paths::binary("vmlua")).run().success();
    assert_eq!((&*output.stdout, &*output.stderr), ("y\n", "PIPE\n"));
}

#[test]
fn commands_inherit_the_default_for_a_closed_pipe() {
    assert_eq!(run_lua("print(os.execute 'kill -PIPE $$')").success().stdout, "nil\tsignal\t13\n");
}
