//! The VM leaves a server's signals, descriptors and forks as the server means them.

use std::process::Command;

use harness::{Need, Output, Run, Scratch, lua_command, paths, require, vmlua};
use libc::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};

/// Runs `source`, which has the modules `unix` and `process`, in a folder of its own.
#[track_caller]
fn run_in(scratch: &Scratch, mut lua: Command, source: &str) -> Output {
    let unix = scratch.unix_module();
    scratch.write("main.lua", format!("local unix, process = {unix}, require 'process' {source}"));
    lua.current_dir(scratch.path()).env("VMLUA_WORKERS", "3").arg("main.lua").run()
}

#[track_caller]
fn run(source: &str) -> Output {
    run_in(&Scratch::new(), vmlua(), source)
}

/// Defines `elsewhere(f)`, which returns what `f(unix)` gives in a process on a thread of the VM's.
const ELSEWHERE: &str = "local function elsewhere(f)
      local pid = process.spawn(function()
        local unix = require 'unix'
        while unix.gettid() == unix.getpid() do process.sleep(0) end
        local results
        string.gsub('x', 'x', function() results = {f(unix)} end)
        process.send(1, results)
      end)
      local results
      -- Waiting in a callback keeps the main thread for this process.
      string.gsub('x', 'x', function() results = process.receive() end)
      return table.unpack(results)
    end
    local function blocked(status) return tonumber(status:match 'SigBlk:%s*(%x+)', 16) end";

#[test]
fn a_signal_that_the_program_blocks_waits_for_it() {
    require!(Need::Program("cc"));
    let wait = format!("unix.kill_self({SIGTERM}) os.execute ':' print(unix.sigwait({SIGTERM}))");
    for source in [
        format!("for _ = 1, 200 do process.sleep(1e-5) end unix.block({SIGTERM}) {wait}"),
        format!("process.sleep(0) unix.block({SIGTERM}) {ELSEWHERE} elsewhere(type) {wait}"),
    ] {
        assert_eq!(run(&source).success().stdout, "15\n");
    }
}

#[test]
fn the_vms_threads_block_every_signal_that_can_be_sent_to_a_server() {
    require!(Need::Program("cc"));
    let output = run(&format!(
        "{ELSEWHERE} elsewhere(type)
        for thread in io.popen('ls /proc/' .. unix.getpid() .. '/task'):lines() do
          local status = io.open('/proc/self/task/' .. thread .. '/status'):read 'a'
          if tonumber(thread) ~= unix.getpid() then print(blocked(status)) end
        end"
    ));
    let masks = Vec::from_iter(output.stdout.lines().map(|line| line.parse::<i64>().unwrap()));
    let wanted = [SIGHUP, SIGINT, SIGTERM, SIGUSR1, libc::SIGCHLD, libc::SIGALRM, libc::SIGRTMAX()];
    let blocks = |mask: &i64| wanted.iter().all(|signal| mask >> (signal - 1) & 1 == 1);
    assert!(masks.len() >= 2 && masks.iter().all(blocks), "{output}");
}

#[test]
fn commands_and_forks_get_the_programs_mask_on_any_thread() {
    require!(Need::Program("cc"));
    let output = run(&format!(
        "unix.block({SIGHUP}) {ELSEWHERE}
        local function masks(unix)
          local command = 'exec cat /proc/self/status'
          os.execute(command .. ' >executed')
          local child = unix.fork()
          if child == 0 then
            io.open('forked', 'w'):write(io.open '/proc/self/status':read 'a'):close()
            unix._exit()
          end
          unix.waitpid(child)
          local function of(file) return blocked(file:read 'a') end
          return of(io.open 'forked'), of(io.open 'executed'), of(io.popen(command))
        end
        print(masks(unix)) print(elsewhere(masks))"
    ));
    let [first, second] = Vec::from_iter(output.stdout.lines())[..] else { panic!("{output}") };
    assert!(first.starts_with("1\t") && first == second, "{output}");
}

#[test]
fn a_closed_pipe_ends_the_program_on_any_thread() {
    require!(Need::Program("cc"));
    let mut shell = lua_command("sh");
    shell.args(["-c", r#"{ "$0" "$1"; kill -l $? >&2; } | head -n 1"#]).arg(paths::binary("vmlua"));
    let source = format!("{ELSEWHERE} elsewhere(function() while true do print 'y' end end)");
    assert_eq!(run_in(&Scratch::new(), shell, &source).stderr, "PIPE\n");
}

#[test]
fn an_ignored_signal_stays_ignored_here_and_in_commands() {
    require!(Need::Program("cc"));
    let mut shell = lua_command("sh");
    shell
        .args(["-c", r#"trap '' INT USR1 PIPE; exec "$0" -e '' "$1""#])
        .arg(paths::binary("vmlua"));
    let source = format!(
        "unix.kill_self({SIGINT}) unix.kill_self({SIGUSR1}) for _ = 1, 1e6 do end
        print(os.execute 'kill -INT $$; kill -USR1 $$; kill -PIPE $$')"
    );
    let output = run_in(&Scratch::new(), shell, &source).success();
    assert_eq!((&*output.stdout, &*output.stderr), ("true\texit\t0\n", ""));
}

#[test]
fn the_programs_own_handlers_take_precedence() {
    require!(Need::Program("cc"));
    let mut lua = vmlua();
    lua.args(["-l", "unix", "-e", &format!("unix.catch({SIGINT}) unix.catch({SIGUSR1})")]);
    let source = format!("unix.kill_self({SIGINT}) unix.kill_self({SIGUSR1}) print(unix.caught())");
    let output = run_in(&Scratch::new(), lua, &source).success();
    assert_eq!((&*output.stdout, &*output.stderr), ("2\n", ""));
}

#[test]
fn the_stacks_are_printed_without_root_or_proc_and_send_no_sigchld() {
    require!(Need::Root, Need::Program("cc"));
    let output = run(&format!(
        "unix.catch({}) assert(unix.chroot '.' == 0 and unix.setuid(65534) == 0)
        local function jailed() unix.kill_self({SIGUSR1}) end
        jailed() print(unix.caught(), unix.wait())",
        libc::SIGCHLD
    ));
    assert_eq!(output.success().stderr_has("Stacks of pid").stderr_has("jailed").stdout, "0\t-1\n");
}

#[test]
fn the_stacks_are_printed_whatever_the_signal_interrupts() {
    let source =
        "print 'ready' while true do local _ = load('return {' .. ('1,'):rep(300) .. '}')() end";
    let mut child = vmlua().args(["-e", source]).start();
    child.wait_for_stdout("ready");
    for count in 1..=50 {
        child.signal(SIGUSR1);
        child
            .wait_until("its stacks", |child| child.stderr().matches("Stacks of").count() == count);
    }
    assert!(child.is_running() && !child.stderr().contains("cannot"), "{}", child.stderr());
}

#[test]
fn the_stacks_never_go_into_a_file_that_took_descriptor_2() {
    require!(Need::Program("cc"));
    // The second start has no standard error. The third deletes it, so that its inode is reused.
    for (redirection, first) in [("", ""), ("2>&-", ""), ("2>log", "os.remove 'log'")] {
        let (scratch, mut shell) = (Scratch::new(), lua_command("sh"));
        shell.args(["-c", &format!(r#"exec "$0" "$1" {redirection}"#)]).arg(paths::binary("vmlua"));
        let source = format!(
            "{first} process.sleep(0.02) unix.close(2)
            local data = io.open('data', 'a') data:write 'record' data:flush()
            unix.kill_self({SIGUSR1})"
        );
        run_in(&scratch, shell, &source).success();
        assert_eq!(scratch.read("data"), "record", "{redirection}");
    }
}

#[test]
fn the_stacks_follow_both_outputs_to_a_log() {
    require!(Need::Program("cc"));
    let scratch = Scratch::new();
    let source = format!(
        "unix.close(1) local log = io.open('log', 'a') unix.dup2(1, 2) unix.kill_self({SIGUSR1})"
    );
    run_in(&scratch, vmlua(), &source).success();
    assert!(scratch.read("log").contains("Stacks of pid"));
}

#[test]
fn a_fork_among_busy_processes_finds_every_lock_free_and_runs_none_of_them() {
    require!(Need::Program("cc"));
    let source = "local parent = unix.getpid()
        local function busy(name)
          local unix = require 'unix'
          process.register(name)
          while true do
            if unix.getpid() ~= parent then io.stderr:write 'ran in a fork' end
            process.send(1, name) process.receive(1e-5) os.setlocale 'C'
            process.join(process.spawn(function() return require('unix').getpid() end))
          end
        end
        local first = process.spawn_link(busy, 'first')
        for i = 1, 3 do process.spawn(busy, 'busy' .. i) end
        for _ = 1, 60 do
          process.send(first, true)
          for _ = 1, 100 do process.receive(0) end
          local child = unix.fork()
          if child == 0 then
            assert(not process.send(first, true) and not process.whereis 'first')
            assert(select(2, process.join(first)) == 'forked')
            os.setlocale 'C' process.register 'first' process.sleep(1e-4)
            assert(select(2, process.join(process.spawn(function() return require('unix').getpid() end))) ~= parent)
            os.exit(0)
          end
          assert(unix.waitpid(child) == 0)
        end";
    assert_eq!(run(source).success().stderr, "");
}

#[test]
fn a_fork_by_a_spawned_process_ends_with_that_process() {
    require!(Need::Program("cc"));
    let source = "print(process.join(process.spawn(function()
          local unix = require 'unix'
          local child = unix.fork()
          if child == 0 then return process.sleep(0.001) end
          return unix.waitpid(child)
        end)))";
    assert_eq!(run(source).success().stdout, "true\t0\n");
}
