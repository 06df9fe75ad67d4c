//! Processes: the Lua tests of `tests/lua/processes/`, and what shows only from outside the VM.

use std::fs;
use std::process::Command;

use harness::{
    Need, Output, Run, Scratch, Target, finish_with_a_thread_held, paths, require, vmlua,
};

use crate::lua_scripts::run_all;

fn with(variables: &[(&str, &str)]) -> Command {
    let mut lua = vmlua();
    lua.envs(variables.iter().copied());
    lua
}

fn run(variables: &[(&str, &str)], source: &str) -> Output {
    let scratch = Scratch::new();
    scratch.write("main.lua", format!("local process = require 'process' {source}"));
    with(variables).current_dir(scratch.path()).arg("main.lua").run()
}

#[test]
fn scripts_pass_with_one_worker_and_with_more_than_there_are_cores() {
    for workers in ["1", "2", "9"] {
        run_all("tests/lua/processes", || with(&[("VMLUA_WORKERS", workers)]));
    }
}

#[test]
fn scripts_pass_when_every_safepoint_collects() {
    run_all("tests/lua/processes", || with(&[("VMLUA_GC_STRESS", "1")]));
}

#[test]
fn large_scripts_pass() {
    for workers in ["1", "4"] {
        run_all("tests/lua/processes/large", || with(&[("VMLUA_WORKERS", workers)]));
    }
}

#[test]
fn a_crash_prints_a_traceback_and_ends_only_that_process() {
    let source = "local function parse() error('bad input') end
        process.join(process.spawn(function() process.register('reader') parse() end))
        print('still here')";
    run(&[], source)
        .success()
        .stdout_has("still here")
        .stderr_has("process 2 (reader) crashed: main.lua:1: bad input\nstack traceback:")
        .stderr_has("main.lua:1: in upvalue 'parse'");
}

#[test]
fn a_process_inherits_the_switch_of_warnings_and_warns_of_a_failed_clean_up() {
    let source = "local function child(name)
            warn('from ', name)
            local _ <close> = setmetatable({}, { __close = function() error(name .. ' failed', 0) end })
            process.kill(process.self())
        end
        process.join(process.spawn(child, 'quiet'))
        warn('@on')
        process.join(process.spawn(child, 'loud'))
        process.join(process.spawn(function() process.kill(process.self()) end))";
    let warnings = "Lua warning: from loud\nLua warning: error in __close (loud failed)\n";
    assert_eq!(run(&[], source).success().stderr, warnings);
}

#[test]
fn a_link_ends_the_program_whatever_the_main_process_does() {
    for activity in ["process.receive()", "while true do end", "io.open('pipe')"] {
        let source = format!(
            "os.execute('mkfifo pipe')
            process.spawn_link(function() process.sleep(0.05) error('broken', 0) end) {activity}"
        );
        let message = "the main process was killed by its link to process 2: broken";
        assert_eq!(run(&[], &source).code(1).stderr.matches(message).count(), 1);
    }
}

#[test]
fn the_program_ends_with_the_main_process_and_flushes_every_file() {
    let others = "for _ = 1, 3 do process.spawn(function() while true do end end) end
        process.spawn(process.receive) process.spawn(process.sleep, 1000)
        process.join(process.spawn(io.write, 'written'))";
    for (ending, code) in
        [("", 0), ("error('no')", 1), ("process.join(process.spawn(os.exit, 7))", 7)]
    {
        run(&[], &format!("{others} {ending}")).code(code).stdout_has("written");
    }
}

#[test]
fn the_end_of_the_program_garbles_nothing_that_others_are_writing() {
    let writers = "for _, name in ipairs { 'file', false } do
            process.spawn(function()
                local file = name and io.open(name, 'w') or io.stdout
                process.send(1, 'writing')
                for i = 1, math.huge do file:write(i .. '\\n') end
            end)
            process.receive()
        end";
    for ending in ["", "os.exit(0)"].repeat(10) {
        let scratch = Scratch::new();
        scratch.write("main.lua", format!("local process = require 'process' {writers} {ending}"));
        let mut lua = with(&[("VMLUA_WORKERS", "3")]);
        let output = lua.current_dir(scratch.path()).arg("main.lua").run().success();
        for text in [output.stdout, scratch.read("file")] {
            let wrong = text.lines().zip(1..).find(|&(line, number)| line.parse() != Ok(number));
            assert_eq!(wrong, None);
        }
    }
}

#[test]
fn a_killed_process_that_waits_long_for_a_worker_still_tidies_up_first() {
    // The short loop moves the woken victim to the back of the run queue.
    let source = "local function spin() while true do end end
        local victim = process.spawn(function()
            local _ <close> = setmetatable({}, { __close = function() process.send(1, 'closed') end })
            process.send(1, 'ready') process.receive() spin()
        end)
        process.receive() process.monitor(victim)
        local crowd = {}
        for i = 1, 150 do crowd[i] = process.spawn(function() process.receive() spin() end) end
        process.sleep(0)
        for _, pid in ipairs(crowd) do process.send(pid, 'go') end
        process.send(victim, 'go')
        for _ = 1, 1000 do end
        process.kill(victim)
        print(process.receive(), process.receive().status)";
    run(&[("VMLUA_WORKERS", "1")], source).success().stdout_has("closed\tkilled");
}

#[test]
fn a_deadlock_is_reported_with_every_stack() {
    let source = "local function serve() process.receive(nil, function() end) end
        for _ = 1, 20 do process.send(process.spawn(serve), 'unwanted') end
        local pid = process.spawn(function()
            process.register('nested')
            coroutine.wrap(function() string.gsub('x', 'x', function() process.receive() end) end)()
        end)
        process.spawn(process.sleep, math.huge)
        process.receive(0.01)
        process.join(pid)";
    for workers in ["1", "3"] {
        run(&[("VMLUA_WORKERS", workers)], source)
            .code(1)
            .stderr_has("deadlock: every process waits")
            .stderr_has("process 1 waits for process 22 to end\nstack traceback:")
            .stderr_has("main.lua:9: in main chunk")
            .stderr_has("9 and 12 more wait for a message, with 1 in the mailbox")
            .stderr_has("process 22 (nested) waits for a message")
            .stderr_has("in function 'string.gsub'")
            .stderr_has("resumed from this stack traceback:")
            .stderr_has("process 23 waits in a sleep without end");
    }
    run(&[], "process.receive()").code(1).stderr_has("process 1 waits for a message");
    // Neither a timeout that was not needed, nor a blocked call that is over, hides it.
    let source = "process.spawn(function() os.execute('sleep 0.05') process.send(1, 1) end)
        process.receive(1000) print('received') process.receive()";
    run(&[], source).code(1).stdout_has("received").stderr_has("deadlock");
}

#[test]
fn each_limit_is_an_error_at_the_sender_and_loses_nothing() {
    let limits =
        [("VMLUA_MAX_MAILBOX", "3"), ("VMLUA_MAX_MESSAGE", "1000"), ("VMLUA_MAX_PROCESSES", "3")];
    let source = "for i = 1, 4 do print(pcall(process.send, 1, i)) end
        local first, second = process.spawn(process.receive), process.spawn(process.receive)
        print(pcall(process.spawn, print))
        print(pcall(process.join, second + 1))
        process.monitor(first) process.send(first, 1) process.join(first)
        process.join(process.spawn(print, 'room again'))
        print(process.receive(), process.receive(), process.receive(), process.receive().status)
        for _, large in ipairs { ('x'):rep(1000), { ('x'):rep(200):byte(1, -1) } } do
            assert(select(2, pcall(process.send, 1, large)):find('raise VMLUA_MAX_MESSAGE'))
        end
        print(process.send(1, ('x'):rep(900)), #process.receive(), process.receive(0))";
    run(&limits, source)
        .success()
        .stdout_has("true\ttrue\nfalse\tthe mailbox of process 1 is full, with 3 messages")
        .stdout_has("cannot have more than 3 processes")
        .stdout_has("no process ever had pid 4")
        .stdout_has("room again\n1\t2\t3\tnormal\ntrue\t900\tnil\ttimeout\n");
}

#[test]
fn a_bad_setting_names_itself_and_its_range() {
    for value in ["0", "-1", "two", "1025"] {
        let message =
            format!("VMLUA_WORKERS is '{value}'; set it to a whole number from 1 to 1024");
        run(&[("VMLUA_WORKERS", value)], "").code(1).stderr_has(&message);
    }
}

/// The name and the number of context switches of each thread.
fn threads(pid: u32) -> Vec<(String, u64)> {
    let folders = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let statuses = folders.filter_map(|it| fs::read_to_string(it.ok()?.path().join("status")).ok());
    let field = |status: &str, label| {
        status.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim().to_owned()
    };
    let switches = |status: &str| field(status, "voluntary_ctxt_switches:").parse().unwrap();
    statuses.map(|status| (field(&status, "Name:"), switches(&status))).collect()
}

#[test]
fn threads_start_with_the_first_spawn_and_sleep_while_idle() {
    let mut target = Target::start_with(
        with(&[("VMLUA_WORKERS", "2")]),
        "local process = require 'process' gate()
        process.spawn(function() process.send(1, 1) process.receive() end) process.receive() gate()",
    );
    let workers = |pid| threads(pid).iter().filter(|(name, _)| name.starts_with("vmlua w")).count();
    let pid = target.pid();
    assert_eq!(workers(pid), 0);
    target.advance();
    // A thread gives itself its name, once it has a CPU.
    target.wait_until("a worker", |_| workers(pid) > 0);
    let is_still = (0..50).any(|_| {
        let before = threads(pid);
        std::thread::sleep(std::time::Duration::from_millis(200));
        threads(pid) == before
    });
    assert!(is_still, "{:?}", threads(pid));
    target.succeed();
}

/// DTrace can leave a new thread stopped.
#[test]
fn a_worker_that_never_starts_is_replaced() {
    let mut target = Target::start_with(
        with(&[("VMLUA_WORKERS", "2")]),
        "local process = require 'process'
        os.execute('mkfifo pipe') process.sleep(0) gate()
        for round = 1, 20 do
            local writer = process.spawn(function() io.open('pipe', 'w'):write(round):close() end)
            local pipe <close> = io.open('pipe')
            assert(pipe:read('a') == tostring(round) and process.join(writer))
        end
        print('all read')",
    );
    finish_with_a_thread_held(&mut target).success().stdout_has("all read");
}

#[test]
fn a_process_that_reads_standard_input_stalls_nobody() {
    let mut target = Target::start_with(
        with(&[("VMLUA_WORKERS", "1")]),
        "local process = require 'process' gate()
        process.spawn(io.read) process.sleep(0.05)
        print(io.popen('echo piped'):read(), os.execute('true'))
        io.stdout:flush() os.exit(3)",
    );
    target.open_gate();
    target.wait_for_stdout("piped\ttrue");
    let pid = target.pid();
    // Standard input stays open meanwhile.
    target.wait_until("its end", |_| {
        fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z"))
    });
    target.finish().code(3);
}

#[test]
fn ctrl_c_interrupts_a_main_process_that_waits() {
    for wait in ["process.receive()", "process.sleep(1000)", "process.join(2)"] {
        let mut target = Target::start(&format!(
            "local process = require 'process' gate()
            process.spawn(function()
                process.sleep(0.05) io.stderr:write('waiting') process.sleep(1000)
            end) {wait}"
        ));
        target.open_gate();
        target.wait_for_stderr("waiting");
        target.stop(libc::SIGINT).code(1).stderr_has("interrupted!");
    }
}

#[test]
fn c_modules_block_only_their_process_and_travel_by_name() {
    require!(Need::LuaModule("socket"), Need::LuaModule("cjson"), Need::LuaModule("lpeg"));
    let source =
        "local socket, encode, P = require 'socket', require('cjson').encode, require('lpeg').P
        local server = process.spawn(function()
            local listener = assert(socket.bind('127.0.0.1', 0))
            process.send(1, (select(2, listener:getsockname())))
            return listener:accept():receive()
        end)
        local port = process.receive()
        process.spawn(function()
            local text = encode { P('ab'):match('abc') }
            assert(socket.connect('127.0.0.1', port)):send(text .. '\\n')
        end)
        print((select(2, process.join(server))))";
    run(&[("VMLUA_WORKERS", "1")], source).success().stdout_has("[3]\n");
}

#[test]
fn the_example_service_answers_every_request() {
    let mut lua = vmlua();
    lua.arg(paths::root().join("examples/service.lua")).arg("20");
    lua.run().success().stdout_has("160 requests answered");
}
