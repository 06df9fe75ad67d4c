//! A look changes nothing in its target, and is right about one that runs on.

use std::thread::sleep;
use std::time::Duration;

use harness::{Need, Run, Scratch, Target, Vmtrace, paths, require, vmtrace};

use super::{assert_within, heap_of, look, number};

/// Checks its data and makes garbage, with tables and stacks that resize, until `stop` exists.
const BUSY: &str = "kept, moving = {}, {}
    for i = 1, 50000 do kept['key ' .. i] = { i } end
    local function deep(n) return n == 0 and 0 or 1 + deep(n - 1) end
    gate()
    local serial = 0
    repeat
        for i = 1, 50000 do
            serial = serial + 1
            moving['m' .. serial], moving['m' .. serial - 500] = { serial }, nil
            assert(kept['key ' .. i][1] == i)
        end
        assert(coroutine.wrap(deep)(5000) == 5000)
    until io.open 'stop'";

#[test]
fn no_lua_code_runs_and_nothing_is_allocated() {
    let mut target = Target::start(
        "collectgarbage 'stop'
        local calls, meta = 0, {}
        for _, event in ipairs { '__gc', '__index', '__pairs', '__len', '__tostring', '__eq' } do
            meta[event] = function() calls = calls + 1 end
        end
        kept = { [setmetatable({}, meta)] = setmetatable({ ('x'):rep(100000) }, meta) }
        setmetatable({}, meta)
        gate()
        local before = collectgarbage 'count'
        gate()
        assert(calls == 0 and collectgarbage 'count' == before)",
    );
    target.advance();
    for format in ["text", "heapsnapshot"] {
        heap_of(target.pid(), &["--format", format]).stdout_has("kept");
    }
    target.succeed();
}

#[test]
fn a_busy_heap_is_read_whole() {
    let mut target = Target::start(BUSY);
    let still = look(target.pid())["holders"][0].clone();
    target.open_gate();
    for _ in 0..5 {
        let report = look(target.pid());
        let first = &report["holders"][0];
        assert_eq!([&first["path"], &first["entries"]], [&still["path"], &still["entries"]]);
        assert_within(1.0, number(&first["retained_bytes"]), number(&still["retained_bytes"]));
    }
    target.scratch().write("stop", "");
    target.succeed();
}

#[test]
fn a_tracer_may_be_killed_at_any_moment() {
    require!(Need::Bpf);
    let mut target = Target::start(BUSY);
    target.open_gate();
    let commands =
        [["heap", "-d", "0.02"], ["profile", "--live", "-d0.05"], ["profile", "--alloc", "-d9"]];
    for (command, milliseconds) in commands.iter().cycle().zip((0..200).step_by(17)) {
        let mut tracer = vmtrace().args(command).args(["-p", &target.pid().to_string()]).start();
        sleep(Duration::from_millis(milliseconds));
        tracer.stop(libc::SIGKILL);
    }
    target.scratch().write("stop", "");
    target.succeed();
}

#[test]
fn a_program_that_waits_for_its_last_look_ends_when_the_tracer_dies() {
    require!(Need::Bpf);
    let mut target = Target::start("gate() io.stderr:write 'ending'");
    let mut tracer = Vmtrace::attach(&["heap", "-d", "1000"], target.pid());
    tracer.signal(libc::SIGSTOP);
    target.open_gate();
    target.wait_for_stderr("ending");
    sleep(Duration::from_millis(100));
    assert!(target.is_running());
    tracer.stop(libc::SIGKILL);
    let began = std::time::Instant::now();
    target.succeed();
    assert!(began.elapsed() < Duration::from_secs(30));
}

#[test]
fn a_command_that_fails_keeps_its_status_and_is_seen() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let main = scratch.write("main.lua", "local body = ('x'):rep(1000000) error 'late'");
    let mut command = vmtrace();
    command.args(["heap", "--"]).arg(paths::binary("vmlua")).arg(main);
    command.run().code(1).stderr_has("late").stdout_has("local body");
}
