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
    ];
    for source in loops {
        let output = start(&format!("print 'ready' {source}")).stop(libc::SIGINT);
        output.code(1).stderr_has("interrupted!").stderr_has("stack traceback:");
    }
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
