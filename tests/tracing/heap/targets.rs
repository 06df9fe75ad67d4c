//! What can be looked at: every process, hosts and idle servers; and what cannot.

use harness::{Library, Need, Run, Server, Target, Vmtrace, items, paths, require, vmtrace};

use super::{look, look_after, number};

#[test]
fn every_process_is_covered() {
    let report = look_after(
        "local process = require 'process'
        for size = 1, 3 do
            process.spawn(function(size, parent)
                local process, rows = require 'process', {}
                for i = 1, size * 10000 do rows[i] = {} end
                process.send(parent, true)
                process.receive()
            end, size, process.self())
            process.receive()
        end",
    );
    assert_eq!(items(&report["processes"]).len(), 4);
    for (holder, process) in items(&report["holders"]).iter().zip([4, 3, 2]) {
        assert!(holder["path"].as_str().unwrap().ends_with("> local rows"), "{report:#}");
        assert_eq!([&holder["process"], &holder["entries"]], [process, (process - 1) * 10000]);
    }
}

#[test]
fn haproxy_is_read_while_it_is_idle() {
    require!(Need::Servers);
    let server = Server::haproxy(Library::Ours, "");
    assert_eq!(server.get("/catalog/300").0, 200);
    let report = look(server.pid());
    assert!(items(&report["processes"]).len() > 1, "{report:#}");
    let (total, counted) = (number(&report["total_bytes"]), number(&report["counted_bytes"]));
    assert!(total > 5e4 && total <= counted, "{report:#}");
    assert_eq!(server.get("/catalog/1").0, 200);
}

#[test]
fn a_stopped_vm_is_read() {
    let mut target = Target::start("rows = {} for i = 1, 50000 do rows[i] = {} end gate()");
    target.signal(libc::SIGSTOP);
    assert_eq!(look(target.pid())["holders"][0]["path"], "rows");
}

#[test]
fn a_state_that_a_host_closes_is_seen_first() {
    require!(Need::Bpf);
    let host = harness::Host::build("traced");
    let command = host.command(Library::Ours, &["closes"]);
    let wrapper = paths::binary("vmtrace");
    let wrapper = [wrapper.to_str().unwrap(), "heap", "--format", "json", "-o", "-", "--"];
    let report = harness::under(&wrapper, &command).run().success().json();
    assert_eq!(super::paths_over(&report, 1e6), ["second", "first"], "{report:#}");
}

#[test]
fn a_vm_that_is_killed_between_two_looks_is_explained() {
    require!(Need::Bpf);
    let mut target = Target::start("gate()");
    let mut tracer = Vmtrace::attach(&["heap", "-d", "1000"], target.pid());
    target.stop(libc::SIGKILL);
    harness::Child::finish(&mut tracer).code(1).stderr_has("before its heap could be read");
}

#[test]
fn an_interpreter_that_does_not_describe_its_heap_is_refused() {
    require!(Need::Bpf);
    let mut command = vmtrace();
    command.args(["heap", "--"]).arg(paths::binary("examples/tiny"));
    command.arg(paths::root().join("provider/examples/fib.tiny"));
    command.run().code(125).stderr_has("does not describe its heap");
}
