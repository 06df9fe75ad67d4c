//! The scripts on Lua processes.

use harness::Tracer;

use super::{trace, under_each_tracer};

under_each_tracer!(vm_messages, vm_sched);

fn vm_messages(tracer: Tracer) {
    let source = "local process = require 'process'
        process.send(1, 'before the trace')
        gate()
        process.receive()
        process.join(process.spawn(function() for i = 1, 13 do process.send(1, i) end end))
        for _ = 1, 13 do process.receive() end
        gate()";
    let report = trace(tracer, "vm_messages", source);
    report.expect("sent", "2, 1", 13);
    report.expect("received", "1", 14);
    report.expect("max_queue", "1", 13);
    report.expect_samples("@latency_ns[1]", "to process 1, latency ns", 13);
}

fn vm_sched(tracer: Tracer) {
    let source = "local process = require 'process'
        local function sleeper() for _ = 1, 3 do process.sleep(0.02) end end
        local function failing() error() end
        local function waiting() process.receive() end
        gate()
        for _ = 1, 5 do process.join(process.spawn(sleeper)) end
        for _ = 1, 2 do process.join(process.spawn(failing)) end
        local victim = process.spawn(waiting)
        process.kill(victim)
        process.join(victim)
        gate()";
    let report = trace(tracer, "vm_sched", source);
    report.expect("spawned", "sleeper, main.lua, 2", 5);
    report.expect("unscheduled", "sleep", 15);
    for (status, count) in [("normal", 5), ("error", 2), ("killed", 1)] {
        report.expect("exits", status, count);
    }
    assert!(report.samples("@run_queue_ns", "run queue ns") >= 22, "{}", report.output);
}
