//! Times stay true when tracers change, and when the machine's clocks do.

use std::mem::offset_of;

use harness::{Need, Program, Target, Tracer, Vmtrace, items, require, row, under, vmlua};
use vmtrace_provider::layout::{Clock, Root};

use crate::profile::number;
use crate::root_memory::RootMemory;

const JSON: &[&str] = &["latency", "--format", "json"];

#[test]
fn a_loop_of_tail_calls_is_no_hang() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local odd
        local function even(n) if n == 0 then gate() else return odd(n - 1) end end
        function odd(n) return even(n - 1) end
        local function serve() return even(100000) end
        gate() serve()",
    );
    let tracers = [JSON, &[JSON, &["-f", "even", "-f", "odd", "-f", "serve"]].concat()];
    let tracers = tracers.map(|options| Vmtrace::attach(options, target.pid()));
    target.advance();
    for tracer in tracers {
        let report = tracer.interrupt().json();
        let open = |name| {
            let entries = items(&report["open"]).iter().filter(|open| open["name"] == name);
            entries.map(|open| number(&open["count"])).sum::<f64>()
        };
        assert_eq!(["serve", "even", "odd"].map(open), [1.0; 3], "{report:#}");
    }
}

#[test]
fn a_call_that_began_under_one_tracer_is_not_reported_to_the_next() {
    require!(Need::Tracer(Tracer::Bpftrace));
    let mut target = Target::start(
        "local function old() gate() gate() end
        local function new() end
        gate() old() new() gate()",
    );
    let program = "usdt:*:vm:function-time, usdt:*:vm:function-return { @[str(arg1)] = count(); }";
    let attach =
        |pid| (Tracer::Bpftrace.attach(Program::Text(program), pid), Vmtrace::attach(JSON, pid));
    let (outside, ours) = attach(target.pid());
    target.advance();
    outside.stop();
    ours.interrupt();
    target.advance();
    let (outside, ours) = attach(target.pid());
    target.advance();
    let (output, report) = (outside.stop().stdout_has("@[new]: 2"), ours.interrupt().json());
    assert!(!output.stdout.contains("@[old]"), "{output}");
    assert_eq!(row(&report, "new")["count"], 1);
    assert!(items(&report["rows"]).iter().all(|row| row["name"] != "old"), "{report:#}");
}

#[test]
fn a_cycle_counter_that_jumps_back_adds_no_years() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local function nap() os.execute 'sleep 0.2' end
        local function across() gate() end
        gate() nap() across() nap() gate()",
    );
    let tracer = Vmtrace::attach(JSON, target.pid());
    target.advance();
    // To the VM, this is what a counter that has jumped back by some days looks like.
    let root = RootMemory::of(target.pid());
    let base = offset_of!(Root, clock) + offset_of!(Clock, base_cycles);
    for address in [base, offset_of!(Root, clock_floor)].map(|offset| root.address + offset) {
        root.set_word(address, root.word(address) + (1 << 50));
    }
    target.advance();
    let report = tracer.interrupt().json();
    let whole = number(&report["duration_ns"]);
    assert!(number(&row(&report, "across")["wall_ns"]) < whole, "{report:#}");
    assert!((0.4e9..whole).contains(&number(&row(&report, "nap")["wall_ns"])), "{report:#}");
}

#[test]
fn a_time_namespace_shifts_no_age_and_no_account() {
    require!(Need::Bpf, Need::Program("unshare"));
    for shift in ["--monotonic=1000000", "--monotonic=-5"] {
        let mut target = Target::start_with(
            under(&["unshare", "--time", shift], &vmlua()),
            "local function stuck() gate() end gate() stuck() require('process').sleep(1000)",
        );
        // This is how a VM gives up the cycle counter, and uses the monotonic clock.
        let root = RootMemory::of(target.pid());
        root.set_word(root.address + offset_of!(Root, clock_floor), usize::MAX);
        let tracer = Vmtrace::attach(JSON, target.pid());
        target.advance();
        std::thread::sleep(std::time::Duration::from_millis(200));
        let report = tracer.interrupt().json();
        let (age, whole) = (number(&report["open"][0]["wall_ns"]), number(&report["duration_ns"]));
        assert!((0.2e9..whole + 2e9).contains(&age), "{report:#}");

        target.open_gate();
        crate::profile::await_waiting(target.pid(), 1);
        let options = ["account", "--format", "json", "-d", "0.5"];
        let report = Vmtrace::attach(&options, target.pid()).finish().json();
        let slept = number(&report["processes"][0]["states"]["sleep"]);
        assert!((slept / number(&report["duration_ns"]) - 1.0).abs() < 0.1, "{report:#}");
    }
}
