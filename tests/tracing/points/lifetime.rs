//! Where points apply, for how long, and that the program cannot tell.

use harness::{Need, Target, Vmtrace, require};

use super::{at, counts};

fn count(places: &[&str], target: &Target) -> Vmtrace {
    Vmtrace::attach(&[&["count", "--format", "json"], places].concat(), target.pid())
}

#[test]
fn they_reach_running_calls_later_code_and_every_process() {
    require!(Need::Bpf);
    let source = "
        local process = require 'process'
        local function work()
          process.receive()
          for i = 1, 101 do
            local _ = i --@worker
          end
        end
        local early = process.spawn(work)
        for i = 1, 8 do if i == 2 then gate() end end --@running
        gate()
        local late = process.spawn(work)
        for _, pid in ipairs {early, late} do process.send(pid, 1) assert(process.join(pid)) end
        for _ = 1, 3 do dofile('lib/later.lua') end";
    let mut target = Target::start(source);
    target.scratch().write("lib/later.lua", "local x = 1\nreturn x");
    let mut tracer =
        count(&[&at(source, "running"), &at(source, "worker"), "later.lua:2"], &target);
    target.advance();
    tracer.wait_for_stderr("Pending: later.lua is not loaded yet.");
    target.succeed();
    assert_eq!(counts(&tracer.finish().json()), [6, 202, 3]);
}

#[test]
fn they_reach_a_loop_that_never_blocks() {
    require!(Need::Bpf);
    let source =
        "gate() io.stderr:write('spinning') local n = 0\nwhile true do\n  n = n + 1 --@spin\nend";
    let mut target = Target::start(source);
    target.open_gate();
    target.wait_for_stderr("spinning");
    let mut tracer = Vmtrace::attach(&["log", &at(source, "spin"), "math.type(n)"], target.pid());
    tracer.wait_for_stdout("integer");
    tracer.interrupt().stdout_has(" shown");
}

/// What an expression allocates shows in the size of the heap, so the program can print whether one
/// still runs.
const ROUNDS: &str = "
    collectgarbage('stop')
    for _ = 1, 5 do gate()
      local before = collectgarbage('count')
      for i = 1, 97 do
        local _ = i --@shared
      end
      print((collectgarbage('count') - before) // 97 // 10) io.stdout:flush()
    end";

#[test]
fn a_killed_tracer_takes_its_points_and_leaves_the_others() {
    require!(Need::Bpf);
    let mut target = Target::start(ROUNDS);
    let place = at(ROUNDS, "shared");
    let allocating = |size: &str| count(&[&place, "--if", &format!("('x'):rep({size})")], &target);
    let (mut first, mut second, third) =
        (allocating("10300"), allocating("20600"), count(&[&place], &target));
    let coverage = Vmtrace::attach(&["coverage"], target.pid());
    target.advance();
    first.stop(libc::SIGKILL);
    target.advance();
    coverage.interrupt().stdout_has("main.lua");
    second.stop(libc::SIGKILL);
    target.advance();
    assert_eq!(counts(&third.interrupt().json()), [3 * 97]);
    target.advance();
    assert_eq!(target.stdout(), "3.0\n2.0\n0.0\n0.0\n");
}

#[test]
fn dumps_and_the_debug_library_show_no_patch() {
    require!(Need::Bpf);
    let source = "
        local function subject(t)
          local sum = t.a.b --@first
          for _, v in ipairs(t) do sum = sum + v end --@loop
          return sum .. debug.traceback('', 1):match('[^\\n]*subject[^\\n]*'), debug.getlocal(1, 3)
        end
        local function look()
          local lines = {}
          for line in pairs(debug.getinfo(subject, 'L').activelines) do lines[#lines + 1] = line end
          table.sort(lines)
          local _, problem = pcall(subject, {})
          return table.concat({string.dump(subject), table.concat(lines, ' '), problem,
            tostring(debug.gethook()), #debug.getregistry(), subject {1, 2, a = {b = 3}}})
        end
        local before = look()
        gate()
        assert(look() == before)
        gate()
        assert(look() == before)";
    let mut target = Target::start(source);
    let tracer = count(&[&at(source, "first"), &at(source, "loop"), "--if", "t"], &target);
    target.advance();
    assert_eq!(counts(&tracer.interrupt().json()), [2, 3]);
    target.succeed();
}

#[test]
fn tracers_come_and_go_under_load_and_change_nothing() {
    require!(Need::Bpf);
    let source = "
        local process = require 'process'
        local function work()
          local t = {a = {b = 1}}
          repeat
            local sum = 0
            for _, v in ipairs {1, 2, 3} do sum = sum + v + t.a.b end --@loop
            assert(sum == 9) --@check
          until process.receive(0.001)
        end
        local workers = {process.spawn(work), process.spawn(work), process.spawn(work)}
        gate()
        for _, pid in ipairs(workers) do process.send(pid, 1) assert(process.join(pid)) end";
    let mut lua = harness::vmlua();
    lua.env("VMLUA_WORKERS", "4");
    let mut target = Target::start_with(lua, source);
    let steady = Vmtrace::attach(
        &["span", &at(source, "loop"), &at(source, "check"), "--format", "json"],
        target.pid(),
    );
    for mark in ["loop", "check", "loop", "check"] {
        let mut tracer = Vmtrace::attach(&["log", &at(source, mark), "t.a"], target.pid());
        tracer.wait_for_stdout("{b = 1}");
        tracer.stop(libc::SIGKILL);
    }
    target.succeed();
    let report = steady.finish().json();
    let rounds = report["rows"][0]["count"].as_u64().unwrap();
    assert!(rounds > 0 && report["unfinished"] == 0, "{report}");
}
