//! The public probes: their notes in the binary, their arguments, and the pairing of calls.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use harness::{Need, Program, Run, Target, Tracer, paths, require, run_lua};

fn readelf(option: &str) -> String {
    Command::new("readelf")
        .args([option, "--wide"])
        .arg(paths::binary("vmlua"))
        .run()
        .success()
        .stdout
}

#[test]
fn the_notes_in_the_binary_are_those_of_probes_d() {
    require!(Need::Program("readelf"));
    let definition = std::fs::read_to_string(paths::root().join("probes.d")).unwrap();
    let declared = definition
        .lines()
        .filter_map(|line| line.trim().strip_prefix("probe ")?.strip_suffix(");"));
    let mut expected: Vec<_> = declared
        .map(|probe| {
            let (name, types) = probe.split_once('(').unwrap();
            let sizes = types.split(", ").map(|name| if name == "int64_t" { "-8" } else { "8" });
            (name.replace("__", "-"), sizes.collect::<Vec<_>>())
        })
        .collect();
    let notes = readelf("--notes");
    let mut found = Vec::new();
    for note in notes.split("Provider: vm\n").skip(1) {
        let field = |label| note.split_once(label).unwrap().1.lines().next().unwrap();
        assert!(!field("Location:").contains("0x0000000000000000"), "{note}");
        let sizes =
            field("Arguments: ").split(' ').map(|argument| argument.split_once('@').unwrap().0);
        found.push((field("Name: ").to_owned(), sizes.collect::<Vec<_>>()));
    }
    expected.sort();
    found.sort();
    assert_eq!((found.len(), &found), (18, &expected));
}

#[test]
fn the_semaphores_have_a_page_of_their_own() {
    require!(Need::Program("readelf"));
    let sections = readelf("--sections");
    let (_, columns) = sections.split_once(" .probes ").unwrap();
    for place in columns.split_whitespace().skip(1).take(2) {
        assert_eq!(u64::from_str_radix(place, 16).unwrap() % 4096, 0, "{sections}");
    }
}

/// Runs `source`, after `definitions`, under bpftrace. Each clause is a probe, a format and its
/// arguments. Returns the lines in the order in which the probes fired.
fn events(definitions: &str, source: &str, clauses: &[(&str, &str, &str)]) -> Vec<String> {
    // bpftrace drops what it has not printed when its target exits, so the target stays.
    let mut target = Target::start(&format!(
        "{definitions}\nlocal mark = require('trace').event gate() do {source} end mark('end') gate()"
    ));
    let clause = |(probe, format, arguments): &(&str, &str, &str)| {
        format!(r#"usdt:*:vm:{probe} {{ @n++; printf("= %d {format}\n", @n, {arguments}); }}"#)
    };
    let mut program = clauses.iter().map(clause).collect::<Vec<_>>().join("\n");
    let mark = r#"if (str(arg0) == "end") { printf("end after %d\n", @n); return; }"#;
    match program.contains("user-event {") {
        true => program = program.replace("user-event {", &format!("user-event {{ {mark}")),
        false => program += &format!("\nusdt:*:vm:user-event {{ {mark} }}"),
    }
    let mut tracing = Tracer::Bpftrace.attach(Program::Text(&program), target.pid());
    target.advance();
    tracing.wait_for_stdout("end after");
    let output = tracing.stop().stdout;
    let last = output.lines().find_map(|line| line.strip_prefix("end after ")?.parse::<u32>().ok());
    let lines = output.lines().filter_map(|line| line.strip_prefix("= ")?.split_once(' '));
    let mut numbered: HashMap<u32, _> =
        lines.map(|(number, line)| (number.parse().unwrap(), line.to_owned())).collect();
    let take = |number| numbered.remove(&number).unwrap_or_else(|| panic!("dropped:\n{output}"));
    (1..=last.unwrap()).map(take).collect()
}

#[test]
fn entries_and_returns_pair() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let definitions = "
        local function fails() error('no') end
        local function unwound() fails() end
        local function callee() end
        local function tail() return callee() end
        local function tail_native() return type(1) end
        local function tail_vararg(...) return tail(...) end
        local function yields() pcall(coroutine.yield) end
        local function dies() fails() end
        local function handler(message) return message end
        local function iterator(_, n) if n < 2 then return n + 1 end end
        local function compare(a, b) return a < b end
        local meta = {}
        function meta.__index() coroutine.yield() end
        function meta.__add() end
        function meta.__close() end
        function meta.__call() end
        local function finalizer() end
        local function object() return setmetatable({}, meta) end
        local function indexes() return object().x end
        local function closed() local _ <close> = object() coroutine.yield() end
        local function closes_in_error() local _ <close> = object() fails() end
        local function collected() coroutine.yield() end";
    let source = "
        pcall(unwound) xpcall(closes_in_error, handler)
        tail() tail_native() tail_vararg(1, 2)
        for _, body in ipairs { yields, indexes } do local go = coroutine.wrap(body) go() go() end
        coroutine.resume(coroutine.create(dies))
        local _ = object() + 1
        object()()
        for _ in iterator, nil, 0 do end
        table.sort({ 2, 1 }, compare)
        do local _ <close> = object() end
        local waiting = coroutine.create(closed)
        coroutine.resume(waiting) coroutine.close(waiting)
        coroutine.wrap(collected)()
        setmetatable({}, { __gc = finalizer })
        collectgarbage() collectgarbage()";
    let clauses = [
        ("function-entry", "%d %d %s entry", "arg3, arg4, str(arg1)"),
        ("function-return", "%d %d %s %d", "arg3, arg4, str(arg1), arg5"),
    ];
    let (mut stacks, mut endings) = (HashMap::<_, Vec<_>>::new(), BTreeMap::<_, String>::new());
    let events = events(definitions, source, &clauses);
    for event in &events {
        let [coroutine, depth, name, how] = event.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{event}")
        };
        let (stack, depth) = (stacks.entry(coroutine).or_default(), depth.parse::<u32>().unwrap());
        if how == "entry" {
            assert!(
                stack.last().is_none_or(|(outer, _)| outer + 1 == depth),
                "{event} in {events:#?}"
            );
            stack.push((depth, name));
        } else {
            assert_eq!(stack.pop(), Some((depth, name)), "{events:#?}");
            endings.entry(name).or_default().push_str(how);
        }
    }
    assert_eq!(
        stacks.values().flatten().map(|(_, name)| *name).collect::<Vec<_>>(),
        ["trace.event"]
    );
    let expected = [
        ("fails", "111"),
        ("unwound", "1"),
        ("closes_in_error", "1"),
        ("dies", "1"),
        ("handler", "0"),
        ("tail", "22"),
        ("tail_vararg", "2"),
        ("tail_native", "0"),
        ("callee", "00"),
        ("yields", "0"),
        ("meta.__index", "0"),
        ("meta.__add", "0"),
        ("meta.__call", "0"),
        ("meta.__close", "000"),
        ("iterator", "000"),
        ("closed", "3"),
        ("collected", "3"),
        ("finalizer", "0"),
    ];
    for (name, how) in expected {
        assert_eq!(endings.get(name).map(String::as_str), Some(how), "{name} in {events:#?}");
    }
    assert!(endings.contains_key("compare"));
}

#[test]
fn context_comes_before_each_time() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let clauses = [
        ("function-context", "process %d outermost %d", "arg1, arg3"),
        (
            "function-time",
            "%s %s:%d %d",
            "str(arg1), str(arg0), arg2, arg3 >= arg4 && arg4 >= arg5",
        ),
    ];
    let events = events("local function f(n) if n > 0 then f(n - 1) end end", "f(1)", &clauses);
    assert_eq!(
        events,
        ["process 1 outermost 0", "f main.lua:1 1", "process 1 outermost 1", "f main.lua:1 1"]
    );
}

#[test]
fn an_error_is_placed_at_the_line_that_raises_it() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let definitions = "local function explicit()\n error('on purpose', 0)\n end
        local function implicit()\n return {} + 1\n end
        local function object()\n error({})\n end";
    let source = "pcall(explicit) pcall(implicit) pcall(object) pcall(coroutine.wrap(explicit))";
    let clause = ("error-raise", "%s %s:%d %s", "str(arg1), str(arg0), arg2, str(arg4, 32)");
    let expected = [
        "explicit main.lua:2 on purpose",
        "implicit main.lua:5 main.lua:5: attempt to perform",
        "object main.lua:8 (a table value)",
        "explicit main.lua:2 on purpose",
    ];
    let events = events(definitions, source, &[clause]);
    assert_eq!(events.len(), expected.len(), "{events:#?}");
    assert!(
        events.iter().zip(expected).all(|(event, start)| event.starts_with(start)),
        "{events:#?}"
    );
}

#[test]
fn coroutines_announce_each_switch() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let clauses = [
        ("coroutine-create", "%d from %d runs %s:%d in %d", "arg0, arg1, str(arg3), arg4, arg5"),
        ("coroutine-switch", "%d>%d %d", "arg0, arg1, arg2"),
    ];
    let source = "local done = coroutine.wrap(body) done() done()
        coroutine.resume(coroutine.create(error))
        local closed = coroutine.create(body) coroutine.resume(closed) coroutine.close(closed)";
    let expected = "2 from 1 runs body:1 in 1, 1>2 0, 2>1 1, 1>2 0, 2>1 2, \
        3 from 1 runs error:0 in 1, 1>3 0, 3>1 3, \
        4 from 1 runs body:1 in 1, 1>4 0, 4>1 1, 1>4 4, 4>1 4";
    assert_eq!(
        events("local function body() coroutine.yield() end", source, &clauses).join(", "),
        expected
    );
}

#[test]
fn a_coroutine_that_c_makes_is_announced_with_its_body() {
    require!(Need::Tracer(Tracer::Bpftrace), Need::Program("cc"));
    let module = "#include <lua.h>
        static int run(lua_State *L) {
            lua_State *resumed = lua_newthread(L), *called = lua_newthread(L);
            int results;
            lua_newthread(L);
            lua_pushvalue(L, 1), lua_xmove(L, resumed, 1);
            lua_resume(resumed, L, 0, &results), lua_resume(resumed, L, 0, &results);
            lua_pushvalue(L, 2), lua_xmove(L, called, 1), lua_call(called, 0, 0);
            return 0;
        }
        int luaopen_run(lua_State *L) { lua_pushcfunction(L, run); return 1; }";
    let scratch = harness::Scratch::new();
    let definitions = format!(
        "package.cpath = {:?} local run = require 'run'
        local function resumed() coroutine.yield() end local function called() end",
        scratch.c_library("run", module)
    );
    let clause = ("coroutine-create", "%d from %d runs %s:%d", "arg0, arg1, str(arg3), arg4");
    assert_eq!(
        events(&definitions, "run(resumed, called) collectgarbage()", &[clause]),
        ["2 from 1 runs resumed:2", "3 from 1 runs called:2", "4 from 1 runs <unknown>:0"]
    );
}

#[test]
fn collections_loads_and_user_events_fire() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let clauses = [
        ("gc-start", "start %d %d %d", "arg0, arg1, arg2 > 1000000"),
        ("gc-done", "done %d %d %d %d", "arg1, arg2 < 1000000, arg3 >= 1000000, arg4 > 0"),
        ("code-load", "load %s %d %d", "str(arg0), arg1, arg2 > 0"),
        ("user-event", "%s %s %ld %d", "str(arg0), str(arg1), arg2, arg3"),
    ];
    let definitions =
        "local trace = require 'trace' collectgarbage('stop') local big = ('x'):rep(1000000)";
    let source = "big = nil collectgarbage() load('return 1', '@made.lua')
        trace.event('order', 'placed', math.mininteger) trace.event(tostring(trace.enabled()))";
    let expected = [
        "start 1 2 1",
        "done 2 1 1 1",
        "load made.lua 8 1",
        "order placed -9223372036854775808 1",
        "true  0 1",
    ];
    assert_eq!(events(definitions, source, &clauses), expected);
}

#[test]
fn the_trace_module_works_without_a_tracer() {
    let source = "local trace = require 'trace'
        print(trace.enabled(), select('#', trace.event('label', 'text', 1)), pcall(trace.event))";
    let output = run_lua(source).success().stdout;
    assert!(output.starts_with("false\t0\tfalse\tbad argument #1 to 'trace.event'"), "{output}");
}

#[test]
fn probes_start_in_a_hot_loop() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let mut target = Target::start("local function hot() end gate() while true do hot() end");
    target.open_gate();
    let program =
        r#"usdt:*:vm:function-entry /!@seen/ { @seen = 1; printf("saw %s\n", str(arg1)); }"#;
    let mut tracing = Tracer::Bpftrace.attach(Program::Text(program), target.pid());
    tracing.wait_for_stdout("saw hot");
    assert!(target.is_running());
    tracing.stop();
}

#[test]
fn firing_neither_allocates_nor_changes_the_program() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let source = "local trace = require 'trace'
        local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
        local function tail() return debug.traceback() end
        local function work()
            local go = coroutine.wrap(function() coroutine.yield(fib(8)) error(setmetatable({}, { __tostring = print })) end)
            trace.event('label', 'text', 1)
            return go(), pcall(go), load('return 1')(), (function() return tail() end)()
        end
        collectgarbage('stop') work() gate() collectgarbage()
        local before = collectgarbage('count')
        print(work())
        print(collectgarbage('count') - before)";
    let untraced = Target::start(source).succeed().stdout;
    let mut target = Target::start(source);
    let tracing =
        Tracer::Bpftrace.attach(Program::Text("usdt:*:vm:* { @fired = count(); }"), target.pid());
    assert_eq!(target.succeed().stdout, untraced);
    tracing.stop().stdout_has("@fired");
}
