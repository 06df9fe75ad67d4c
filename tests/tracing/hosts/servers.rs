//! Debian's own HAProxy and lighttpd, unmodified.

use harness::{Library, Need, Run, Server, Vmtrace, items, require, vmtrace};
use serde_json::Value;

use super::{calls, share};

type Start = fn(Library, &str) -> Server;

fn trace(server: &Server, command: &[&str], requests: &[(&str, usize)]) -> Value {
    let tracer = Vmtrace::attach(&[command, &["--format", "json"]].concat(), server.pid());
    for &(path, count) in requests {
        (0..count).for_each(|_| assert_eq!(server.get(path).0, 200));
    }
    tracer.interrupt().json()
}

/// A server must answer as on the stock library, and show its handlers to each command.
fn answers_and_is_traced(start: Start, prefix: &str) {
    require!(Need::Bpf, Need::Servers);
    let path = |name: &str| format!("{prefix}/{name}");
    let (stock, mut server) = (start(Library::Stock, ""), start(Library::Ours, ""));
    for name in ["catalog/1", "catalog/300", "slow"] {
        let expected = stock.get(&path(name));
        assert_eq!(expected.0, 200);
        assert_eq!(server.get(&path(name)), expected);
    }

    let requests = [(&*path("catalog/10"), 101), (&*path("slow"), 20)];
    let latency = trace(&server, &["latency"], &requests);
    assert_eq!(
        ["catalog", "price", "slow_report"].map(|name| calls(&latency, name)),
        [101, 1010, 20]
    );
    assert_eq!(latency["rows"][0]["name"], "slow_report", "{latency:#}");
    let profile = trace(&server, &["profile", "--hz", "997"], &requests);
    assert!(
        share(&profile, &["slow_report"]) > 50.0 && share(&profile, &["[outside Lua]"]) > 0.0,
        "{profile:#}"
    );

    let _waiting = server.send(&path("stuck"));
    let pid = server.pid().to_string();
    server.wait_until("the stuck handler's stack", |_| {
        let stacks = vmtrace().args(["stacks", "-p", &pid]).run().success();
        stacks.stdout.lines().any(|line| line.contains("stuck") && line.contains("app.lua:2"))
    });
}

#[test]
fn haproxy_with_a_shared_state() {
    answers_and_is_traced(Server::haproxy, "");
}

#[test]
fn haproxy_with_a_state_for_each_thread() {
    answers_and_is_traced(Server::haproxy, "/thread");
}

#[test]
fn lighttpd_with_mod_magnet() {
    answers_and_is_traced(Server::lighttpd, "");
}

#[test]
fn haproxys_functions_and_states_have_names() {
    require!(Need::Bpf, Need::Servers);
    let server = Server::haproxy(Library::Ours, "");
    let latency = trace(&server, &["latency"], &[("/nap", 7)]);
    assert_eq!(
        ["core.msleep", "AppletHTTP:send"].map(|name| calls(&latency, name)),
        [7, 7],
        "{latency:#}"
    );

    let stacks = vmtrace()
        .args(["stacks", "--format", "json", "-p", &server.pid().to_string()])
        .run()
        .success()
        .json();
    let names: Vec<_> = items(&stacks["processes"]).iter().map(|row| &row["name"]).collect();
    assert_eq!(names, ["shared.lua#1", "per_thread.lua#2", "per_thread.lua#3"], "{stacks:#}");
}

#[test]
fn haproxys_memory_limit_and_script_timeout_fire() {
    require!(Need::Servers);
    for library in [Library::Stock, Library::Ours] {
        for (setting, path, complaint) in [
            ("tune.lua.maxmem 8", "/hog", "out of memory"),
            ("tune.lua.service-timeout 200ms", "/stuck", "timeout"),
        ] {
            let mut server = Server::haproxy(library, setting);
            assert_ne!(server.get(path).0, 200);
            server.wait_for_stderr(complaint);
            assert_eq!(server.get("/catalog/50").0, 200, "{}", server.stderr());
        }
    }
}

#[test]
fn lighttpds_forked_workers_are_followed() {
    require!(Need::Bpf, Need::Servers);
    let server = Server::lighttpd(Library::Ours, "server.max-worker = 2");
    let latency = trace(&server, &["latency", "--children"], &[("/catalog/10", 101)]);
    assert_eq!(calls(&latency, "price"), 1010, "{latency:#}");
}
