//! Tracers harm neither the target nor each other.

use std::fs;
use std::thread;

use harness::{
    Need, Program, Run, Target, Tracer, Vmtrace, instructions_to_next_gate, require, vmlua, vmtrace,
};
use vmtrace_provider::layout::SLOTS;

use super::{COUNTED, JSON, calls, items, tracers};

fn select(glob: &str, target: &Target) -> Vmtrace {
    Vmtrace::attach(&[JSON, &["-f", glob]].concat(), target.pid())
}

#[test]
fn several_tracers_beside_bpftrace_each_count_right() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let mut target = Target::start(COUNTED);
    let (only_a, only_b) = (select("a", &target), select("b", &target));
    target.advance();
    let program = Program::Text("usdt:*:vm:function-entry { @[str(arg1)] = count() }");
    let bpftrace = Tracer::Bpftrace.attach(program, target.pid());
    let everything = Vmtrace::attach(JSON, target.pid());
    let line = Vmtrace::attach(&["count", "--format", "json", "main.lua:2"], target.pid());
    target.advance();
    let counts = |tracer: Vmtrace| {
        let report = tracer.interrupt().json();
        ["a", "b"].map(|name| calls(&report, name))
    };
    assert_eq!(counts(only_a), [2018, 0]);
    target.advance();
    bpftrace.stop().stdout_has("@[a]: 2018").stdout_has("@[b]: 4036");
    target.advance();
    assert_eq!([counts(only_b), counts(everything)], [[0, 8072], [3027, 6054]]);
    assert_eq!(line.interrupt().json()["rows"][0]["count"], 3027);
}

#[test]
fn one_tracer_too_many_is_refused_and_the_others_carry_on() {
    require!(Need::Bpf);
    let mut target = Target::start(COUNTED);
    let all: Vec<_> = thread::scope(|scope| {
        let racing: Vec<_> = (0..SLOTS).map(|_| scope.spawn(|| select("a", &target))).collect();
        racing.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let refusal = vmtrace().args(["latency", "-p", &target.pid().to_string()]).run();
    refusal.code(1).stderr_has("already has 8 tracers").stderr_has("end one");
    target.advance();
    for tracer in all {
        assert_eq!(calls(&tracer.interrupt().json(), "a"), 1009);
    }
}

#[test]
fn killed_tracers_leave_no_cost_behind() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local function a() end local function b() end
        for _ = 1, 100 do gate() for _ = 1, 100 do a() b() end end",
    );
    // The first round after a change pays for noticing it.
    let cost = |target: &mut Target, expected: u64| {
        let pid = target.pid();
        target.wait_until("the slots to be free", |_| tracers(pid) == expected);
        target.advance();
        instructions_to_next_gate(target) as f64
    };
    let untraced = cost(&mut target, 0);
    let (mut first, mut second) = (select("a", &target), select("b", &target));
    target.advance();
    first.stop(libc::SIGKILL);
    // Stepping must not meet a probe, so the survivor's batch stays short of full.
    let pid = target.pid();
    target.wait_until("one tracer", |_| tracers(pid) == 1);
    let half = instructions_to_next_gate(&mut target) as f64;
    assert!(half > 1.5 * untraced, "{half} instructions traced, {untraced} untraced");
    second.stop(libc::SIGKILL);
    let after = cost(&mut target, 0);
    assert!(after < 1.05 * untraced, "{after} instructions after, {untraced} before");
}

/// Four processes call, switch, allocate and exchange messages, and check every result.
const LOAD: &str = "local process = require 'process'
    local function checksum(n)
        local parts = {}
        for value in coroutine.wrap(function() for i = 1, n do coroutine.yield(i) end end) do
            parts[#parts + 1] = select(2, pcall(error, value))
        end
        return #table.concat(parts)
    end
    local function serve(peer)
        repeat
            local message = process.receive()
            assert(checksum(99) == 189)
            if message.hops then
                process.sleep(0.0005)
                process.send(peer or message.home, { hops = message.hops + 1, home = message.home })
            end
        until message.stop
        return 'right'
    end
    local ring = {}
    for i = 1, 4 do ring[i] = process.spawn_link(serve, ring[i - 1]) end
    for i = 1, 4 do process.send(ring[4], { hops = 0, home = ring[4] }) end
    gate() gate()
    for i = 1, 4 do process.send(ring[i], { stop = true }) print(process.join(ring[i])) end";

/// How many programs and maps of BPF the tracer has open, by their ids.
fn kernel_objects(pid: u32) -> Vec<String> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
    let texts = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let is_id = |line: &&str| line.starts_with("prog_id:") || line.starts_with("map_id:");
    texts.filter_map(|text| text.lines().find(is_id).map(String::from)).collect()
}

/// Whether the kernel still has an object of [`kernel_objects`].
fn is_in_kernel(object: &str) -> bool {
    const BPF_PROG_GET_NEXT_ID: libc::c_int = 11;
    const BPF_MAP_GET_NEXT_ID: libc::c_int = 12;
    let (kind, id) = object.split_once(':').unwrap();
    let command = if kind == "prog_id" { BPF_PROG_GET_NEXT_ID } else { BPF_MAP_GET_NEXT_ID };
    let id: u32 = id.trim().parse().unwrap();
    let mut attributes = [id - 1, 0];
    // SAFETY: the kernel reads the first of the two words and writes the second.
    let outcome = unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut attributes, 8) };
    outcome == 0 && attributes[1] == id
}

#[test]
fn a_thousand_attaches_under_load_change_nothing_and_leak_nothing() {
    require!(Need::Bpf);
    let mut lua = vmlua();
    lua.env("VMLUA_WORKERS", "3");
    let mut target = Target::start_with(lua, LOAD);
    let pid = target.pid();
    let kinds: [&[&str]; 5] = [
        &["latency"],
        &["latency", "-f", "checksum"],
        &["latency", "--of", "messages"],
        &["latency", "--of", "coroutines"],
        &["count", "main.lua:5"],
    ];
    // Every fourth tracer is killed.
    let attach = |each: usize| {
        thread::scope(|scope| {
            for kind in kinds {
                scope.spawn(move || {
                    for round in 0..each {
                        let mut tracer = Vmtrace::attach(kind, pid);
                        tracer.stop(if round % 4 == 3 { libc::SIGKILL } else { libc::SIGINT });
                        // On a busy machine, the VM may get no CPU during so short a trace.
                        let said = tracer.stderr();
                        let was_starved = said.contains("for the whole trace");
                        assert!(said.lines().count() == 1 || was_starved, "{said}");
                    }
                });
            }
        });
    };
    let descriptors = || fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    attach(20);
    let before = (descriptors(), target.resident_kilobytes());
    attach(180);
    target.wait_until("the slots to be free", |_| tracers(pid) == 0);
    let after = (descriptors(), target.resident_kilobytes());
    assert!(after.0 == before.0 && after.1 < before.1 + 2000, "{before:?}, then {after:?}");

    let mut last = Vmtrace::attach(&[JSON, &["-i", "0.05"]].concat(), pid);
    last.wait_for_stdout(r#""name":"checksum""#);
    let objects = kernel_objects(last.pid());
    assert!(objects.len() > 3 && objects.iter().all(|object| is_in_kernel(object)), "{objects:?}");
    last.stop(libc::SIGKILL);
    target.wait_until("the kernel to free them", |_| !objects.iter().any(|id| is_in_kernel(id)));
    let list = vmtrace().args(["list", "--format", "json", "-p", &pid.to_string()]).run().json();
    assert!(items(&list["vms"][0]["probes"]).iter().all(|probe| probe["enabled"] == false));
    assert_eq!(target.succeed().stdout, "true\tright\n".repeat(4));
}
