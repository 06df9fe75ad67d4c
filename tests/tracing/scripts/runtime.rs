//! The scripts on errors, the collector, coroutines and loading, and the summary of them all.

use harness::{Target, Tracer};

use super::{Report, attach, trace, trace_until, under_each_tracer};

under_each_tracer!(vm_errors, vm_gc, vm_alloc, vm_coroutines, vm_load, vm_stat);

fn vm_errors(tracer: Tracer) {
    let source = "local function refuse()
          error('refused', 0)
        end
        local function crash(record) return #record end
        gate()
        for _ = 1, 7 do pcall(refuse) end
        for _ = 1, 4 do coroutine.resume(coroutine.create(refuse)) end
        for _ = 1, 3 do pcall(crash) end
        gate()";
    let report = trace(tracer, "vm_errors", source);
    report.expect("errors", "refuse, main.lua, 2, refused", 11);
    let crash = report.output.stdout.lines().find(|line| line.contains("attempt to get length"));
    let words: Vec<_> = crash.unwrap_or("").split([' ', '[', ',']).collect();
    assert!(words.contains(&"crash") && words.contains(&"3"), "{}", report.output);
}

fn vm_gc(tracer: Tracer) {
    let source = "collectgarbage() collectgarbage 'stop'
        local function litter() return #('x'):rep(1000000) end
        gate()
        for _ = 1, 7 do litter() collectgarbage() end
        gate()";
    let report = trace(tracer, "vm_gc", source);
    report.expect("pauses", "full", 7);
    report.expect("pauses", "step", 0);
    report.expect_samples("@pause_ns[full]", "full, pause ns", 7);
    report.expect_between("freed_bytes", "1", 7_000_000, 8_000_000);
}

fn vm_alloc(tracer: Tracer) {
    let source = "local function rows()
          for _ = 1, 20000000 do local _ = {} end
        end
        local function pages() for _ = 1, 3000 do local _ = ('x'):rep(1000000) end end
        gate() rows() pages() gate()";
    let report = trace(tracer, "vm_alloc", source);
    report.expect_between("bytes", "rows, main.lua, 2, table", 800_000_000, 1_120_000_000);
    report.expect_between("bytes", "pages, main.lua, 4, string", 2_400_000_000, 3_600_000_000);
}

fn vm_coroutines(tracer: Tracer) {
    let source = "local function counter() for _ = 1, 3 do coroutine.yield() end end
        local function nesting() coroutine.wrap(counter)() error() end
        gate()
        local tasks = {}
        for i = 1, 5 do tasks[i] = coroutine.wrap(counter) end
        for _ = 1, 4 do for i = 1, 5 do tasks[i]() end end
        for _ = 1, 2 do coroutine.resume(coroutine.create(nesting)) end
        gate()";
    let report = trace(tracer, "vm_coroutines", source);
    report.expect("created", "counter, main.lua, 1", 7);
    report.expect("created", "nesting, main.lua, 2", 2);
    for (why, count) in [("resume", 24), ("yield", 17), ("finished", 5), ("error", 2)] {
        report.expect("switches", why, count);
    }
    report.expect_samples("@turn_ns", "turn ns", 24);
    report.expect_samples("@suspended_ns", "suspended ns", 15);
}

fn vm_load(tracer: Tracer) {
    let source = "gate()
        for i = 1, 3 do load(('x = 1 '):rep(100 * i), '=chunk' .. i) end
        gate()";
    let report = trace_until(tracer, "vm_load", &[], source, "chunk3");
    let mut loads: Vec<_> =
        report.events(2).into_iter().map(|(numbers, name)| (numbers[0], name.trim())).collect();
    loads.sort();
    assert_eq!(loads, [(600, "chunk1"), (1200, "chunk2"), (1800, "chunk3")], "{}", report.output);
}

fn vm_stat(tracer: Tracer) {
    let mut target = Target::start(
        "local process = require 'process'
        local function nothing() end
        collectgarbage 'stop'
        gate()
        for _ = 1, 1000 do nothing() end
        for _ = 1, 2 do pcall(error) end
        for _ = 1, 3 do collectgarbage() end
        for _ = 1, 5 do coroutine.wrap(nothing)() end
        for _ = 1, 7 do process.join(process.spawn(nothing)) end
        for _ = 1, 11 do process.send(process.self(), true) end
        for _ = 1, 13 do load '' end
        gate()",
    );
    let mut tracing = attach(tracer, "vm_stat", &[], &target);
    target.advance();
    // The second line from now began after the work had ended.
    tracing.wait_for_more_lines(2);
    let report = Report::new(tracer, tracing.stop());
    let lines = report.events(8);
    let total = |column: usize| lines.iter().map(|(numbers, _)| numbers[column]).sum::<u64>();
    assert!((1070..1200).contains(&total(0)), "{}", report.output);
    assert_eq!([1, 2, 4, 5, 6, 7].map(total), [2, 3, 5, 7, 11, 13], "{}", report.output);
}
