//! `vmtrace slow`. On a busy machine any call may be slow, so a test looks for those that must be.

use harness::{Need, Run, Target, Vmtrace, items, require, vmlua, vmtrace};
use serde_json::{Value, json};

use super::{HOSTILE, assert_is_text, launch, launch_json, line_of, with_main, withholding};

const SPIN: &str = "local function spin(seconds) local stop = os.clock() + seconds repeat until os.clock() >= stop end ";

/// The calls and the summary of `slow -f handle` on a program.
fn slow(source: &str, arguments: &[&str]) -> (Vec<Value>, Value) {
    let arguments = [&["slow", "-f", "handle"], arguments].concat();
    let mut calls = launch_json(&with_main(&format!("{SPIN}{source}")), &arguments);
    let summary = calls.pop().unwrap();
    calls.retain(|call| call["ending"] != "unfinished");
    (calls, summary)
}

fn arguments(call: &Value) -> Vec<String> {
    let text =
        |it: &Value| format!("{}={}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap());
    items(&call["arguments"]).iter().map(text).collect()
}

/// The one call whose first argument is this.
#[track_caller]
fn with_first<'a>(calls: &'a [Value], value: &str) -> &'a Value {
    let found = Vec::from_iter(calls.iter().filter(|call| call["arguments"][0]["value"] == value));
    assert_eq!(found.len(), 1, "{value} in {calls:#?}");
    found[0]
}

#[test]
fn one_input_in_a_thousand_is_shown_as_it_was_on_entry() {
    require!(Need::Bpf);
    let source = "
        local function handle(name, request, ...) --@defined
          local id = request.id
          name, request.id, request.extra = nil, 'changed', true
          request = nil
          if id % 1000 == 7 then
            collectgarbage()
            spin(0.03) --@slow
          end
          return id, ...
        end
        local function serve()
          for id = 1, 3000 do
            assert(handle('user ' .. id, {id = id}, id / 2) == id) --@call
          end
        end
        serve()";
    let (calls, summary) =
        slow(source, &["--over", "20ms", "--show", "request.id + 1", "--show", "name.x.y"]);
    for id in [7, 1007, 2007] {
        let call = with_first(&calls, &format!("user {id}"));
        let expected = [
            format!("name=user {id}"),
            format!("request={{id = {id}}}"),
            format!("...={}.5", id / 2),
        ];
        assert_eq!(arguments(call), expected);
        assert_eq!(
            call["values"][0],
            json!({"expression": "request.id + 1", "value": (id + 1).to_string()})
        );
        assert!(call["values"][1]["error"].as_str().unwrap().contains("nil value"), "{call}");
        assert_eq!(call["line"], line_of(source, "defined"));
        assert_eq!(
            call["frames"][0],
            json!({"name": "serve", "file": "main.lua", "line": line_of(source, "call")})
        );
        assert_eq!(call["hottest"]["line"], line_of(source, "slow"), "{call}");
        assert_eq!([&call["cause"], &call["ending"]], ["run", "return"]);
    }
    assert_eq!([&summary["calls"], &summary["slow"]], [3000, calls.len()], "{summary}");
    assert!(calls.iter().all(|call| call["wall_ns"].as_u64() >= Some(20_000_000)));
}

#[test]
fn a_pause_a_yield_a_sleep_and_a_native_are_each_named() {
    require!(Need::Bpf);
    let source = "
        local process, live = require 'process', {}
        for i = 1, 3e5 do live[i] = {} end
        local function handle(kind)
          local stop = os.clock() + 0.06
          if kind == 'gc' then repeat collectgarbage() until os.clock() > stop end --@gc
          if kind == 'yielded' then coroutine.yield() end --@yielded
          if kind == 'waiting' then process.sleep(0.3) end --@waiting
          if kind == 'run' then os.execute('sleep 0.06') end --@run
          return kind
        end
        handle('gc') handle('waiting') handle('run')
        local resume = coroutine.wrap(handle)
        resume('yielded') collectgarbage() spin(0.06) resume()";
    let (calls, _) = slow(source, &["--over", "50ms"]);
    let natives = ["collectgarbage", "coroutine.yield", "process.sleep", "os.execute"];
    for (cause, native) in ["gc", "yielded", "waiting", "run"].into_iter().zip(natives) {
        let call = with_first(&calls, cause);
        assert_eq!(
            [&call["cause"], &call["hottest"]["callees"][0]["name"]],
            [cause, native],
            "{call}"
        );
        assert_eq!(call["hottest"]["line"], line_of(source, cause), "{call}");
        let parts = ["run_ns", "gc_ns", "yielded_ns", "sched_ns", "waiting_ns"];
        assert_eq!(
            call["wall_ns"],
            parts.iter().map(|part| call[part].as_u64().unwrap()).sum::<u64>()
        );
    }
    assert_eq!(with_first(&calls, "yielded")["gc_ns"], 0, "the pause was another coroutine's");
}

#[test]
fn a_pattern_that_backtracks_on_a_short_input_is_named() {
    require!(Need::Bpf);
    let source = "
        local function handle(method, input)
          string[method](input, '.-.-.-%d', method == 'gsub' and '' or nil) --@match
          return tostring(method)
        end
        for _, method in ipairs {'find', 'match', 'gsub'} do handle(method, ('a'):rep(120)) end";
    let (calls, _) = slow(source, &["--over", "50us"]);
    for method in ["find", "match", "gsub"] {
        let hottest = &with_first(&calls, method)["hottest"];
        assert_eq!(hottest["line"], line_of(source, "match"), "{hottest}");
        assert_eq!(hottest["callees"][0]["name"], format!("string.{method}"));
    }
}

#[test]
fn a_wait_for_a_worker_is_named() {
    require!(Need::Bpf);
    let mut lua = vmlua();
    lua.env("VMLUA_WORKERS", "1");
    let source = "local process = require 'process'
        local function handle() for _ = 1, 1e7 do end end
        gate()
        for _ = 1, 8 do process.spawn(function() while true do end end) end
        handle()";
    let mut target = Target::start_with(lua, source);
    let tracer = Vmtrace::attach(
        &["slow", "-f", "handle", "--over", "1ms", "--format", "json"],
        target.pid(),
    );
    target.succeed();
    let lines = tracer.finish().json_lines();
    assert!(lines.iter().any(|call| call["cause"] == "sched"), "{lines:#?}");
}

#[test]
fn every_way_to_end_is_reported_once_and_leaves_the_program_alone() {
    require!(Need::Bpf);
    // Showing this value makes the stack and the frames move.
    let source = "
        local function deep(n) if n == 0 then return 'shown' end return (deep(n - 1)) end
        local object = setmetatable({}, {__tostring = function() return deep(1500) end})
        local function other(...) return ... end
        local function handle(kind, object, turn)
          local kept = kind
          escape = function() return kept end
          if kind == 'error' then error(object) end
          if kind == 'tail' then return other(1, 2, 3) end
          if kind == 'closed' or kind == 'collected' then coroutine.yield() end
          if kind == 'loop' and turn < 40 then return handle(kind, object, turn + 1) end
          return kind
        end
        local function run(...) return coroutine.wrap(pcall)(handle, ...) end
        assert(select(2, run('error', object)) == object and escape() == 'error')
        assert(select('#', run('tail', object)) == 4 and select(2, run('return', object)) == 'return')
        assert(select(2, coroutine.resume(coroutine.create(handle), 'error', object)) == object)
        assert(select(2, run('loop', object, 1)) == 'loop')
        local co = coroutine.create(handle)
        coroutine.resume(co, 'closed', {1}) coroutine.close(co)
        run('collected', {2}) collectgarbage()";
    let (calls, summary) = slow(source, &["--over", "0s", "--rate", "1000"]);
    let outline = |call: &Value| {
        format!("{} {}", arguments(call)[..2].join(" "), call["ending"].as_str().unwrap())
    };
    let mut expected = Vec::from([
        "error object=shown error",
        "tail object=shown return",
        "return object=shown return",
    ]);
    expected.push("error object=shown error");
    expected.extend(["loop object=shown return"; 40]);
    expected.extend(["closed object={1} closed", "collected object={2} closed"]);
    let expected = Vec::from_iter(expected.iter().map(|line| format!("kind={line}")));
    assert_eq!(Vec::from_iter(calls.iter().map(outline)), expected);
    assert_eq!(summary["calls"], 46);
}

#[test]
fn a_call_that_hangs_is_shown_with_its_arguments() {
    require!(Need::Bpf);
    let source = "
        local function handle(name, request, wait)
          name, request.id = nil, 0
          collectgarbage()
          wait() --@wait
        end
        gate()
        parked = coroutine.wrap(handle)
        parked('park' .. 'ed', {}, coroutine.yield)
        handle(('x'):rep(50), {10, 2.5, id = 7, ['a b'] = 'c', on = true, {}}, gate) --@call";
    let mut target = Target::start(source);
    let mut tracer = Vmtrace::attach(
        &["slow", "-f", "handle", "--over", "1ms", "--format", "json"],
        target.pid(),
    );
    target.advance();
    tracer.wait_until("both calls", |tracer| tracer.stdout().lines().count() == 2);
    let lines = tracer.interrupt().json_lines();
    let blocked = with_first(&lines, &"x".repeat(50));
    assert_eq!(
        arguments(blocked)[1],
        r#"request={10, 2.5, {...}, ["a b"] = "c", id = 7, on = true}"#
    );
    assert_eq!(
        [&blocked["ending"], &blocked["at"]["callees"][0]["name"]],
        ["unfinished", "file:read"]
    );
    assert_eq!(
        [&blocked["at"]["line"], &blocked["frames"][0]["line"]],
        ["wait", "call"].map(|mark| line_of(source, mark))
    );
    assert_eq!(with_first(&lines, "parked")["state"], "yielded");
    assert_eq!([&lines[2]["unfinished"], &lines[2]["calls"]], [2, 0]);
}

#[test]
fn what_is_over_the_rate_is_counted() {
    require!(Need::Bpf);
    let source = "local function handle() end for _ = 1, 5003 do handle() end";
    let (calls, summary) = slow(source, &["--over", "0s", "--rate", "2"]);
    assert!((2..100).contains(&calls.len()), "{summary}");
    assert_eq!(
        [&summary["slow"], &summary["shown"], &summary["skipped"]],
        [5003, calls.len(), 5003 - calls.len()]
    );
}

#[test]
fn values_are_guarded_and_stay_text() {
    require!(Need::Bpf);
    let source = format!(
        "local function handle(text, sly, large) large[1] = 0 end
        local sly = setmetatable({{1}}, {{__tostring = function() touched = true end}})
        handle({HOSTILE}, sly, {{('x'):rep(99):byte(1, -1)}})
        assert(not touched)"
    );
    let (calls, _) = slow(&source, &["--over", "0s"]);
    assert_eq!(arguments(&calls[0])[..2], ["text=\x1b[2J\\xff\"}\n", "sly={1}"]);
    assert_eq!(
        Vec::from_iter(items(&calls[0]["arguments"]).iter().map(|it| &it["late"])),
        [false, false, true]
    );
    let scratch = with_main(&source);
    launch(&scratch, &["slow", "-f", "handle", "--over", "0s", "--show", "text"]).success();
    assert_is_text(&scratch.read("report"));
}

#[test]
fn a_vm_that_withholds_values_shows_no_arguments() {
    require!(Need::Bpf);
    let mut target =
        withholding("local function handle(_) gate() end gate() handle('secret') handle('secret')");
    let tracer = Vmtrace::attach(&["slow", "-f", "handle", "--over", "0s"], target.pid());
    (0..2).for_each(|_| target.advance());
    let output = tracer
        .interrupt()
        .stdout_has(" took ")
        .stdout_has("has not ended")
        .stdout_has("shows no values");
    assert!(!output.stdout.contains("secret"), "{output}");
}

#[test]
fn killing_the_tracer_frees_what_the_vm_kept() {
    require!(Need::Bpf);
    let source = "
        local weak, parked = setmetatable({}, {__mode = 'k'}), {}
        local function handle(argument) weak[argument], argument = true, nil coroutine.yield() end
        local function kept()
          collectgarbage()
          local count = 0
          for _ in pairs(weak) do count = count + 1 end
          print(count)
        end
        gate()
        for i = 1, 100 do parked[i] = coroutine.wrap(function() handle({}) end) parked[i]() end
        kept() gate() kept()";
    let mut target = Target::start(source);
    let mut tracer = Vmtrace::attach(&["slow", "-f", "handle", "--over", "100s"], target.pid());
    target.advance();
    tracer.stop(libc::SIGKILL);
    assert_eq!(target.succeed().stdout, "100\n0\n");
}

#[test]
fn copies_survive_a_collection_at_every_safepoint() {
    require!(Need::Bpf);
    let mut lua = vmlua();
    lua.env("VMLUA_GC_STRESS", "1");
    let source = "local function handle(a, ...) a.x, a = nil, nil return {}, {} end
        gate() for i = 1, 20 do handle({x = 'v' .. i}, 'w' .. i) end";
    let mut target = Target::start_with(lua, source);
    let attach = |command: &[&str]| {
        Vmtrace::attach(&[command, &["-f", "handle", "--format", "json"]].concat(), target.pid())
    };
    let tracers = [
        attach(&["slow", "--over", "0s", "--show", "a.x .. ..."]),
        attach(&["latency", "--by", "a.x .. ..."]),
    ];
    target.succeed();
    let [mut calls, by] = tracers.map(|tracer| tracer.finish().json_lines());
    calls.retain(|call| call["ending"] == "return");
    let values = Vec::from_iter(calls.iter().map(|call| call["values"][0]["value"].clone()));
    assert_eq!(values, Vec::from_iter((1..=20).map(|i| format!("v{i}w{i}"))));
    assert!(
        items(&by[0]["rows"]).iter().all(|row| values.contains(&row["key"]) && row["count"] == 1),
        "{by:?}"
    );
}

#[test]
fn mistakes_name_their_cure() {
    require!(Need::Bpf);
    let scratch = with_main("local function handle_all() end handle_all()");
    launch(&scratch, &["slow", "-f", "handle", "--over", "1ms"])
        .code(125)
        .stderr_has("try -f 'handle_all'");
    launch(&scratch, &["slow", "-f", "*", "--over", "1ms", "--show", "a +"])
        .code(125)
        .stderr_has("not a Lua expression");
    vmtrace()
        .args(["slow", "-f", "f", "--over", "10", "-p", "1"])
        .run()
        .code(2)
        .stderr_has("such as 500us, 10ms or 2s");
}
