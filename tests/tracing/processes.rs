//! What tracers see of processes and messages.

use std::collections::BTreeMap;

use harness::{
    Need, Program, Run, Scratch, Target, Tracer, Vmtrace, paths, require, row, vmlua, vmtrace,
};
use serde_json::Value;

const MILLISECOND: u64 = 1_000_000;

fn start(workers: &str, source: &str) -> Target {
    let mut lua = vmlua();
    lua.env("VMLUA_WORKERS", workers);
    Target::start_with(lua, &format!("local process = require 'process' {source}"))
}

/// Traces the program from its gate to its end.
fn latency(options: &[&str], workers: &str, source: &str) -> Value {
    let mut target = start(workers, source);
    let tracer =
        Vmtrace::attach(&[&["latency", "--format", "json"], options].concat(), target.pid());
    target.succeed();
    let report = tracer.finish().json();
    assert_eq!(report["lost"], 0, "{report:#}");
    report
}

fn number(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap_or_else(|| panic!("no {field} in {row:#}"))
}

/// Seven messages are sent before the gate. After it, 4 clients make 251 round trips each.
const TRAFFIC: &str = "
    local server = process.spawn(function()
        process.register('server')
        process.receive(nil, function(value) return value == 'start' end)
        for _ = 1, 7 do process.receive() end
        while true do process.send(select(2, process.receive()), { 'reply' }) end
    end)
    local function client()
        for i = 1, 251 do process.send(server, i) process.receive() end
    end
    local function deaf() process.sleep(1000) end
    local function doomed() process.sleep(1000) end
    for _ = 1, 7 do process.send(server, 'early') end
    gate()
    process.send(server, 'start')
    local clients = {}
    for i = 1, 4 do clients[i] = process.spawn(client) end
    for _, pid in ipairs(clients) do process.join(pid) end
    local deaf, doomed = process.spawn(deaf), process.spawn(doomed)
    for _ = 1, 5 do process.send(deaf, 'unread') end
    for _ = 1, 3 do process.send(doomed, 'unread') end
    process.kill(doomed) process.join(doomed)
    process.join(process.spawn(error, 'planned'))";

#[test]
fn vmtrace_counts_messages_exactly_and_keeps_early_and_unread_ones_apart() {
    require!(Need::Bpf);
    for workers in ["1", "4"] {
        let report = latency(&["--of", "messages"], workers, TRAFFIC);
        assert_eq!(row(&report, "server")["count"], 1 + 1004);
        assert_eq!(row(&report, "client")["count"], 1004);
        assert_eq!(row(&report, "client")["max_queue"], 1);
        assert!(number(row(&report, "server"), "max_queue") >= 8);
        assert_eq!(report["before_attach"], 7);
        let open: BTreeMap<_, _> = (report["open"].as_array().unwrap().iter())
            .map(|open| (open["name"].as_str().unwrap(), number(open, "count")))
            .collect();
        assert_eq!(open, [("deaf", 5), ("doomed", 3)].into());
    }
}

/// For each name, a probe and when it counts.
const COUNTS: [(&str, &str, &str, u64); 10] = [
    ("sent", "message-send", "arg0 > 0", 1 + 2008 + 8),
    ("sent_to_server", "message-send", "arg2 == 2", 1 + 1004),
    ("timed", "message-receive", "arg4 != -1 && arg5 != -1 && arg5 <= arg4", 1 + 2008),
    ("early", "message-receive", "arg4 == -1 && arg5 == -1 && arg1 == 1 && arg2 == 2", 7),
    ("spawned", "process-spawn", "arg1 == 1", 7),
    ("normal", "process-exit", "arg1 == 0", 5),
    ("crashed", "process-exit", "arg1 == 1", 1),
    ("killed", "process-exit", "arg1 == 2", 1),
    ("ended", "process-unscheduled", "arg1 == 3", 7),
    ("doomed", "process-spawn", "arg0 == 8 && arg4 == 12", 1),
];

fn assert_exact_counts(tracer: Tracer) {
    require!(Need::Tracer(tracer));
    let clause = |(name, probe, condition, _)| match tracer {
        Tracer::Dtrace => {
            format!("vm$target:::{probe} /{condition}/ {{ @[\"{name}\"] = count(); }}")
        }
        _ => format!("usdt:*:vm:{probe} /{condition}/ {{ @[\"{name}\"] = count(); }}"),
    };
    let mut program = COUNTS.map(clause).join("\n");
    if tracer == Tracer::Dtrace {
        program += r#" END { printa("@[%s]: %@d\n", @); }"#;
    }
    let mut target = start("4", TRAFFIC);
    let tracing = tracer.attach(Program::Text(&program), target.pid());
    target.succeed();
    COUNTS.iter().fold(tracing.stop(), |output, (name, _, _, count)| {
        output.stdout_has(&format!("@[{name}]: {count}\n"))
    });
}

#[test]
fn bpftrace_counts_messages_and_processes_exactly() {
    assert_exact_counts(Tracer::Bpftrace);
}

#[test]
fn dtrace_counts_messages_and_processes_exactly() {
    assert_exact_counts(Tracer::Dtrace);
}

#[test]
fn a_receiver_that_sleeps_shows_as_mailbox_time() {
    require!(Need::Bpf);
    let source = "gate()
        local function slow() for _ = 1, 20 do process.sleep(0.005) process.receive() end end
        local pid = process.spawn(slow)
        for i = 1, 20 do process.send(pid, i) end
        process.join(pid)";
    let report = latency(&["--of", "messages"], "1", source);
    let slow = row(&report, "slow");
    assert_eq!((number(slow, "count"), number(slow, "max_queue")), (20, 20));
    // Message n waits through n sleeps.
    let (wall, sched) = (number(slow, "wall_ns"), number(slow, "sched_ns"));
    assert!(wall - sched >= 200 * 5 * MILLISECOND && sched < wall / 2, "{slow:#}");
}

const CROWDED: &str = "
    local function spinner() while true do end end
    local function echo() while true do process.send(1, (process.receive())) end end
    for _ = 1, 6 do process.spawn(spinner) end
    local pid = process.spawn(echo)
    process.send(pid, 0) process.receive()
    gate()
    -- A sender that waits at once would lend the receiver its own turn.
    for i = 1, 20 do process.send(pid, i) process.sleep(0) process.receive() end";

#[test]
fn one_worker_and_spinning_processes_show_as_scheduling_time() {
    require!(Need::Bpf);
    let report = latency(&["--of", "messages"], "1", CROWDED);
    let echo = row(&report, "echo");
    let (wall, sched) = (number(echo, "wall_ns"), number(echo, "sched_ns"));
    assert_eq!(echo["count"], 20);
    assert!(sched >= 20 * 3 * MILLISECOND && sched > wall / 10 * 7, "{echo:#}");

    let report = latency(&["--of", "sched"], "1", CROWDED);
    assert_eq!(row(&report, "echo")["count"], 20);
    for name in ["echo", "spinner"] {
        assert!(number(row(&report, name), "p50_ns") >= 3 * MILLISECOND, "{report:#}");
    }
}

#[test]
fn calls_and_pauses_are_timed_rightly_across_preemption_and_threads() {
    require!(Need::Bpf);
    let source = "
        local function crunch() for _ = 1, 3000000 do end end
        local function nap() process.sleep(0.02) end
        local function work()
            collectgarbage('stop')
            process.receive()
            for _ = 1, 5 do crunch() coroutine.wrap(nap)() collectgarbage() end
        end
        local pids = {}
        for i = 1, 12 do pids[i] = process.spawn(work) end
        collectgarbage('stop') process.sleep(0.05)
        gate()
        for _, pid in ipairs(pids) do process.send(pid, 'go') end
        for _, pid in ipairs(pids) do assert(process.join(pid)) end";
    let report = latency(&["-f", "crunch", "-f", "nap"], "2", source);
    let (crunch, nap) = (row(&report, "crunch"), row(&report, "nap"));
    assert_eq!((number(crunch, "count"), number(nap, "count")), (60, 60));
    assert!(number(crunch, "run_ns") < number(crunch, "wall_ns") / 3 * 2, "{crunch:#}");
    assert!(number(nap, "wall_ns") >= 60 * 20 * MILLISECOND, "{nap:#}");
    assert!(number(nap, "run_ns") < number(nap, "wall_ns") / 4, "{nap:#}");

    let report = latency(&["--of", "gc"], "2", source);
    assert_eq!(row(&report, "full")["count"], 60);
    assert!(number(row(&report, "full"), "p50_ns") < 5 * MILLISECOND, "{report:#}");
}

#[test]
fn a_kill_ends_the_calls_in_every_running_coroutine() {
    require!(Need::Bpf);
    let source = "gate()
        local function inner() process.send(1, 'ready') process.receive() end
        local function outer() coroutine.wrap(inner)() end
        local pid = process.spawn(function() coroutine.wrap(outer)() end)
        process.receive() process.kill(pid) process.join(pid)";
    let report = latency(&["-f", "inner", "-f", "outer"], "2", source);
    assert_eq!([&row(&report, "inner")["count"], &row(&report, "outer")["count"]], [1, 1]);
    assert_eq!(report["open"], serde_json::json!([]));
}

#[test]
fn every_turn_on_a_worker_begins_and_ends_once() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let source = "gate()
        local function mixed()
            for _ = 1, 3 do
                for _ = 1, 1000000 do end
                process.receive(0.001)
                string.gsub('x', 'x', function() process.sleep(0.001) end)
                process.join(process.spawn(process.sleep, 0.002))
            end
        end
        local pids = {}
        for i = 1, 6 do pids[i] = process.spawn(mixed) end
        for _, pid in ipairs(pids) do process.join(pid) end
        process.sleep(0.1)";
    let program = "usdt:*:vm:process-scheduled /arg0 > 1/ { @turns = sum(1); @on[arg0] = tid; }
        usdt:*:vm:process-unscheduled /arg0 > 1/ {
            @turns = sum(-1); @elsewhere = sum(@on[arg0] != tid); @why[arg1] = count();
            delete(@on[arg0]);
        }";
    let mut target = start("2", source);
    let tracing = Tracer::Bpftrace.attach(Program::Text(program), target.pid());
    target.succeed();
    let output = tracing.stop().stdout_has("@turns: 0\n").stdout_has("@elsewhere: 0\n");
    (0..5)
        .fold(output.stdout_has("@why[3]: 24\n"), |it, why| it.stdout_has(&format!("@why[{why}]")));
}

#[test]
fn the_bottleneck_of_the_example_shows_as_mailbox_time() {
    require!(Need::Bpf);
    let (scratch, mut command) = (Scratch::new(), vmtrace());
    command.current_dir(scratch.path());
    command.args(["latency", "--of", "messages", "--format", "json", "-o", "report", "--"]);
    command.arg(paths::binary("vmlua")).arg(paths::root().join("examples/service.lua")).arg("30");
    command.run().success();
    let report: Value = serde_json::from_str(&scratch.read("report")).unwrap();
    let in_mailbox =
        |name| number(row(&report, name), "wall_ns") - number(row(&report, name), "sched_ns");
    assert_eq!(row(&report, "ledger")["count"], 240);
    assert!(in_mailbox("ledger") > 240 * MILLISECOND, "{report:#}");
    assert!(in_mailbox("ledger") > 3 * in_mailbox("dispatcher"), "{report:#}");
}
