//! The scripts that follow calls.

use harness::Tracer;

use super::{trace, trace_until, under_each_tracer};

under_each_tracer!(vm_calls, vm_calltime, vm_slow, vm_flow);

const MILLISECOND: u64 = 1_000_000;

fn vm_calls(tracer: Tracer) {
    let source = "local function fib(n) if n < 2 then return n end return fib(n-1) + fib(n-2) end
        local function step() coroutine.yield() end
        gate()
        fib(20)
        local tasks = {}
        for i = 1, 10 do tasks[i] = coroutine.wrap(function() for _ = 1, 7 do step() end end) end
        for _ = 1, 8 do for i = 1, 10 do tasks[i]() end end
        for _ = 1, 13 do pcall(fib, nil) string.rep('x', 2) end
        gate()";
    let report = trace(tracer, "vm_calls", source);
    report.expect("calls", "fib, main.lua, 1", 21_891 + 13);
    report.expect("calls", "step, main.lua, 2", 70);
    report.expect("calls", "string.rep, [C], 0", 13);
    report.expect_samples("@wall_ns[fib, main.lua, 1]", "fib main.lua:1, wall ns", 21_891 + 13);
}

fn vm_calltime(tracer: Tracer) {
    let source = "local function nap() os.execute 'sleep 0.1' end
        local function nest(n) if n > 0 then nest(n - 1) else nap() end end
        local function idle() coroutine.yield() end
        local function outer() nest(9) end
        gate()
        local task = coroutine.wrap(idle)
        task() outer() task()
        gate()";
    let report = trace(tracer, "vm_calltime", source);
    let outer = report.get("inclusive_ns", "outer, main.lua, 4");
    report.expect("calls", "nest, main.lua, 2", 10);
    report.expect_between("inclusive_ns", "nest, main.lua, 2", 95 * MILLISECOND, outer);
    report.expect_between("self_ns", "os.execute, [C], 0", 95 * MILLISECOND, outer);
    report.expect_between("self_ns", "nest, main.lua, 2", 1, outer - 95 * MILLISECOND);
    report.expect_between("inclusive_ns", "idle, main.lua, 3", 1, outer / 2);
}

fn vm_slow(tracer: Tracer) {
    let source = "local function quick() for _ = 1, 1e5 do end end
        local function idle() coroutine.yield() end
        gate()
        local task = coroutine.wrap(idle)
        quick() task() os.execute 'sleep 0.6' task()
        gate()";
    let report = trace_until(tracer, "vm_slow", &["500"], source, "idle main.lua");
    let mut events = report.events(4);
    events.sort_by_key(|&(_, name)| name);
    let names: Vec<_> = events.iter().map(|(_, name)| name.trim()).collect();
    let expected = ["coroutine.yield [C]:0", "idle main.lua:2", "os.execute [C]:0"];
    assert_eq!(names, expected, "{}", report.output);
    let (idle, execute) = (&events[1].0, &events[2].0);
    assert!(idle[0] >= 590_000 && idle[1] < idle[0] / 2, "{}", report.output);
    assert!(idle[2] == 1 && idle[3] != execute[3], "{}", report.output);
}

fn vm_flow(tracer: Tracer) {
    let source = "local function leaf() coroutine.yield() error 'stop' end
        local function hop() return leaf() end
        local function body() hop() end
        local first, second = coroutine.create(body), coroutine.create(body)
        gate()
        for _ = 1, 2 do coroutine.resume(first) coroutine.resume(second) end
        os.time()
        gate()";
    let report = trace_until(tracer, "vm_flow", &[], source, "<- os.time");
    let mut events = report.events(3);
    events.sort();
    let bodies = events.iter().filter(|(_, call)| call.starts_with("-> body"));
    let coroutines: Vec<u64> = bodies.map(|(numbers, _)| numbers[1]).collect();
    assert!(coroutines.len() == 2 && coroutines[0] != coroutines[1], "{}", report.output);
    for coroutine in coroutines {
        let own = events.iter().filter(|(numbers, _)| numbers[1] == coroutine);
        let expected = [
            "-> body main.lua:3",
            "  -> hop main.lua:2",
            "  <- hop (tail call)",
            "  -> leaf main.lua:1",
            "    -> coroutine.yield [C]:0",
            "    <- coroutine.yield",
            "    -> error [C]:0",
            "    <- error (error)",
            "  <- leaf (error)",
            "<- body (error)",
        ];
        assert_eq!(own.map(|&(_, call)| call).collect::<Vec<_>>(), expected, "{}", report.output);
    }
}
