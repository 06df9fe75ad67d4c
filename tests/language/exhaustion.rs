//! Processes that run out of memory or threads get an error. The VM neither aborts nor hangs.

use harness::paths::Build;
use harness::{Need, Output, Run, lua_command, paths, require, vmlua};

/// Runs `source`, which has the module `process`, with this much address space.
fn run_limited(kilobytes: u32, source: &str) -> Output {
    let mut shell = lua_command("sh");
    shell.args(["-c", &format!(r#"ulimit -v {kilobytes} && exec "$0" -e "$1""#)]);
    shell.arg(paths::binary("vmlua")).env("VMLUA_WORKERS", "2");
    shell.arg(format!("local process = require 'process' {source}")).run()
}

#[test]
fn a_mailbox_that_fills_the_memory_is_an_error_and_loses_no_message() {
    for message in ["1", "('x'):rep(1000)", "{1, name = 'x'}"] {
        let source = format!(
            "local message, sent = {message}, 0
            local _, problem = pcall(function() while true do process.send(1, message) sent = sent + 1 end end)
            -- There may be no room to unpack a message, which is then an error in its place.
            for _ = 1, sent do local ok, value = pcall(process.receive, 0) assert(not ok or value) end
            print(problem, sent > 1e4, process.receive(0))"
        );
        let output = run_limited(100_000, &source).success();
        assert_eq!(output.stdout, "not enough memory\ttrue\tnil\ttimeout\n");
    }
}

#[test]
fn a_message_too_large_to_copy_is_an_error() {
    for value in ["i", "{}", "'key' .. i", "function() return i end"] {
        let source = format!(
            "local list = {{}} for i = 1, 3e5 do list[i] = {value} end
            print(pcall(function() while true do process.send(1, list) end end))"
        );
        assert_eq!(run_limited(120_000, &source).success().stdout, "false\tnot enough memory\n");
    }
}

#[test]
fn a_spawn_without_memory_is_an_error() {
    let source = "print(pcall(function() while true do process.spawn(process.receive) end end))";
    assert_eq!(run_limited(100_000, source).success().stdout, "false\tnot enough memory\n");
}

#[test]
fn a_mailbox_is_bounded_in_bytes() {
    let source = "local process, text = require 'process', ('x'):rep(400)
        print(process.send(1, text), process.send(1, text), pcall(process.send, 1, text))
        print(process.send(1, 7), #process.receive(), process.send(1, text))
        for _ = 1, 3 do process.receive() end
        print(process.send(1, text:rep(9)))";
    let output = vmlua().env("VMLUA_MAX_MAILBOX_BYTES", "1000").args(["-e", source]).run();
    assert_eq!(
        output.success().stdout,
        "true\ttrue\tfalse\tthe mailbox of process 1 is full, with 818 bytes; wait for its replies, \
         or raise VMLUA_MAX_MAILBOX_BYTES\ntrue\t400\ttrue\ntrue\n"
    );
}

#[test]
fn a_wait_that_needs_a_thread_that_cannot_be_had_is_an_error() {
    let source = "local pids, problems = {}, {}
        for i = 1, 60 do
          pids[i] = process.spawn(function()
            return select(2, pcall(string.gsub, 'a', 'a', function() return process.receive() end))
          end)
        end
        problems[1] = select(2, process.join(pids[60]))
        for _, pid in ipairs(pids) do process.send(pid, 'woken') end
        local woken = 0
        for _, pid in ipairs(pids) do
          if select(2, process.join(pid)) == 'woken' then woken = woken + 1 end
        end
        print(woken > 3, problems[1])";
    let output = run_limited(200_000, source).success();
    output.stdout_has("true\t").stdout_has("cannot wait inside a callback");
}

/// Each part grows something else. A part either gives the right answer or runs out of memory.
const BROAD: &str = "local parts = {
      function() local t = {} for i = 1, 1e5 do t[i] = {i, 'k' .. i} end return #t == 1e5 end,
      function()
        local weak, keys = setmetatable({}, {__mode = 'k'}), {}
        for i = 1, 5e4 do keys[i] = {} weak[keys[i]] = {i} end
        collectgarbage()
        for i = 1, 5e4 do if weak[keys[i]][1] ~= i then return false end end
        return true
      end,
      function() local t, meta = {}, {__gc = type} for i = 1, 1e5 do t[i] = setmetatable({}, meta) end return true end,
      function() local t = {} for i = 1, 3e3 do t[i] = coroutine.wrap(coroutine.yield) t[i]() end return true end,
      function() local f, problem = load('return #{' .. ('{1}, '):rep(3e4) .. '}') return (f or error(problem, 0))() == 3e4 end,
      function() return #('ab'):rep(5e5):gsub('a', '%0%0'):upper() == 15e5 end,
      function()
        local t = {} for i = 1, 3e4 do t[i] = setmetatable({id = i}, t) end
        process.send(1, t) return process.receive()[3e4].id == 3e4
      end,
      function()
        local pids = {}
        for i = 1, 300 do pids[i] = process.spawn(string.rep, 'x', 1e4) process.monitor(pids[i]) end
        for _, pid in ipairs(pids) do local ok, text = process.join(pid) assert(ok, text) assert(#text == 1e4) end
        return true
      end,
      function() return not process.join(process.spawn(function() error(('x'):rep(2e5)) end)) end,
    }
    local failed = 0
    for i, part in ipairs(parts) do
      local ok, result = pcall(part)
      if not ok then failed = failed + 1 end
      assert(ok and result or not ok and result:find 'memory', result)
      collectgarbage()
    end
    io.write(failed)";

/// Under each higher limit the first refusal comes later, until none comes.
#[test]
fn a_broad_program_survives_every_limit() {
    let mut counts = Vec::new();
    for kilobytes in (20_000..200_000).step_by(500) {
        let output = run_limited(kilobytes, BROAD).success();
        counts.push(output.stdout.parse::<u32>().unwrap());
        if counts.last() == Some(&0) {
            break;
        }
    }
    assert!(counts[0] >= 3 && counts.last() == Some(&0), "{counts:?}");
}

/// Runs a part with `count` requests for memory refused, from number `first` on. Returns whether it made
/// so many requests.
fn run_refusing(arguments: &[&str], first: u32, count: u32) -> bool {
    let mut lua = lua_command(Build::Checked.path());
    lua.env("VMLUA_REFUSE", format!("{first},{count}")).env("VMLUA_WORKERS", "1");
    let output = lua.args(arguments).run();
    // A refusal outside the part's `pcall` ends the program.
    let has_ended = output.status.code() == Some(1) && output.stderr.contains("not enough memory");
    let is_right = output.status.success() && output.stdout == "true";
    assert!(has_ended || is_right, "{arguments:?} with VMLUA_REFUSE={first},{count}: {output:?}");
    output.stderr.contains("refusing request")
}

/// Three refusals in a row also fail what the VM does about the first.
#[test]
fn a_broad_program_survives_the_refusal_of_each_allocation_in_turn() {
    require!(Need::Build(Build::Checked));
    let script = paths::root().join("tests/lua/exhaustion/parts.lua");
    let script = script.to_str().unwrap();
    let last_refused = |arguments: &[&str], from: u32| {
        let is_made = |&first: &u32| [1, 3].map(|count| run_refusing(arguments, first, count))[0];
        (from..).take_while(is_made).last().unwrap()
    };
    // Every part has the VM's start before it, which is tried only once.
    let start = last_refused(&["-e", "io.write 'true'"], 1);
    let parts = vmlua().arg(script).run().success().stdout;
    std::thread::scope(|scope| {
        for part in parts.lines() {
            scope.spawn(move || assert!(last_refused(&[script, part], start) > start + 50));
        }
    });
}
