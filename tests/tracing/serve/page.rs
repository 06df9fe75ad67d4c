//! What the page counts, its bounds, and the server's answers to bad input.

use std::mem::offset_of;
use std::net::{TcpListener, TcpStream};

use harness::{Need, Run, Target, require, vmtrace};
use vmtrace_provider::layout::{Clock, Root};

use super::{CALLS, CALLS_OF_F, COUNTED, Server, exchange};
use crate::root_memory::RootMemory;

#[test]
fn every_kind_of_event_is_counted_exactly() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process = require 'process'
        local function f() end
        local function echo() for _ = 1, 101 do process.send(1, (process.receive())) end end
        local function deaf() process.receive(nil, function(value) return value == 'end' end) end
        collectgarbage 'stop' gate()
        for _ = 1, 100003 do f() end
        for _ = 1, 7 do collectgarbage() end
        local peer, other = process.spawn(echo), process.spawn(deaf)
        for i = 1, 101 do process.send(peer, i) process.receive() end
        for _, value in ipairs { 1, 2, 3, 'end' } do process.send(other, value) end
        process.join(peer) process.join(other) gate()",
    );
    let pid = target.pid().to_string();
    let mut server = Server::start(&["-p", &pid, "-p", &pid, "-f", "f", "-f", "absent"]);
    target.advance();
    let page = server.wait_for("vmtrace_undelivered_messages_total", 3);
    page.expect(&format!("{CALLS}_count{{name=\"f\",file=\"main.lua\",line=\"2\"}}"), 100_003)
        .expect(r#"vmtrace_gc_pause_seconds_count{kind="full"}"#, 7)
        .expect(r#"vmtrace_message_latency_seconds_count{name="echo","#, 101)
        .expect(r#"vmtrace_glob_matched{glob="f"}"#, 1)
        .expect(r#"vmtrace_glob_matched{glob="absent"}"#, 0)
        .expect("vmtrace_vms ", 1)
        .expect("vmtrace_lost_events_total", 0);
    assert_eq!(page.sum(&format!("{CALLS}_count")), 100_003);
    assert!(page.sum(r#"vmtrace_sched_wait_seconds_count{name="echo","#) >= 1, "{}", page.0);

    target.succeed();
    let last = server.wait_for("vmtrace_vms ", 0);
    last.expect(CALLS_OF_F, 100_003).expect("vmtrace_lost_tails_total", 0);
    server.child.stop(libc::SIGTERM).success().stderr_has("has ended");
}

#[test]
fn sampled_calls_are_all_counted_at_each_scrape() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local function f() end for _, n in ipairs { 300007, 5, 70001 } do gate() for _ = 1, n do f() end end gate()",
    );
    let server = Server::start(&["-p", &target.pid().to_string()]);
    for total in [300_007, 300_012, 370_013] {
        target.advance();
        server.scrape().expect(CALLS_OF_F, total);
    }
}

#[test]
fn a_service_that_loads_for_ever_grows_neither_the_page_nor_the_server() {
    require!(Need::Bpf);
    const ROUND: u64 = 3000;
    let mut target = Target::start(&format!(
        "local prefix = 'new_' .. ('x'):rep(200)
        for round = 1, 20 do gate() for i = 1, {ROUND} do
            local name = prefix .. round .. '_' .. i
            load('local function ' .. name .. '() end ' .. name .. '()', '=loaded')()
        end end gate()"
    ));
    let pid = target.pid().to_string();
    let server = Server::start(&["-p", &pid, "-f", "new_*", "--max-series", "10"]);
    let mut sizes = Vec::new();
    for round in 1..=20 {
        target.advance();
        let (page, counts) = (server.scrape(), format!("{CALLS}_count"));
        assert_eq!(page.values(&counts).len(), 11);
        assert_eq!(page.sum(&counts) + page.sum("vmtrace_lost_events_total"), round * ROUND);
        assert!(page.sum(&format!("{counts}{{name=\"other\"}}")) > 0);
        sizes.push(server.child.resident_kilobytes());
    }
    // To keep only the names of the later rounds would take over 10 MB.
    assert!(sizes[19] < sizes[2] + 5000, "{sizes:?}");
}

#[test]
fn bad_and_idle_clients_do_not_stop_a_scrape() {
    require!(Need::Bpf);
    let mut target = Target::start(COUNTED);
    let server = Server::start(&["-p", &target.pid().to_string(), "--of", "calls"]);
    let answers = [
        ("\u{1}\u{2}\r\n\r\n", "400"),
        ("GET / HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n", "405"),
    ];
    for (request, status) in answers {
        let response = exchange(&server.address, request);
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{response}");
    }
    let head = exchange(&server.address, "HEAD /metrics HTTP/1.1\r\n\r\n");
    assert!(head.starts_with("HTTP/1.1 200 ") && head.ends_with("\r\n\r\n"), "{head}");

    let _idle: Vec<_> = (0..12).map(|_| TcpStream::connect(&server.address).unwrap()).collect();
    target.advance();
    let page = server.scrape();
    page.expect(CALLS_OF_F, 1009);
    assert!(!page.0.contains("gc_pause"), "{}", page.0);
}

#[test]
fn mistakes_name_the_cause_and_the_cure() {
    let serve = |arguments: &[&str]| vmtrace().arg("serve").args(arguments).run();
    serve(&[]).code(2).stderr_has("--pid").stderr_has("--exe");
    serve(&["-p", "2147483647", "--listen", "nowhere"]).code(2).stderr_has("IP:PORT");
    serve(&["-p", "2147483647", "--of", "gc", "-f", "x"]).code(2).stderr_has("include calls");
    serve(&["-p", "2147483647"]).code(1).stderr_has("no process has pid");
    serve(&["--exe", "missing"]).code(1).stderr_has("cannot find missing").stderr_has("the path");
    serve(&["--exe", "/"]).code(1).stderr_has("not a file");

    let (target, taken) = (Target::start("gate()"), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let output = serve(&["-p", &target.pid().to_string(), "--listen", &address]);
    output.code(1).stderr_has("cannot listen on").stderr_has("--listen");
}

#[test]
fn each_vm_has_its_heap_size_and_its_bytes_allocated() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process = require 'process'
        local function litter() for _ = 1, 50000 do local _ = ('x'):rep(1000) end end
        gate()
        litter() process.join(process.spawn(litter))
        kept = ('x'):rep(10000000) collectgarbage()
        print(collectgarbage 'count' * 1024) io.flush()
        gate()",
    );
    let server = Server::start(&["--of", "gc", "-p", &target.pid().to_string()]);
    target.advance();
    let (page, counted) = (server.scrape(), target.stdout().trim().parse::<f64>().unwrap());
    let value = |name: &str| page.values(&format!("{name}{{pid=\"{}\"}}", target.pid()))[0];
    assert!((value("vmtrace_heap_bytes") / counted - 1.0).abs() < 0.01, "{}", page.0);
    assert!((110e6..116e6).contains(&value("vmtrace_allocated_bytes_total")), "{}", page.0);
}

#[test]
fn a_bucket_includes_its_bound() {
    require!(Need::Bpf);
    // Some of the records fill a batch, and so are counted in the kernel, and the rest are not.
    let mut target = Target::start(
        "local process = require 'process'
        gate() gate()
        while true do
          for i = 1, 300 do process.send(1, i) end gate()
          for _ = 1, 300 do process.receive() end gate()
        end",
    );
    let server = Server::start(&["--of", "messages", "-p", &target.pid().to_string()]);
    target.advance();
    // At this scale the VM's clock stands still, but for a nanosecond every second or so.
    let root = RootMemory::of(target.pid());
    let set = |field, value| root.set_word(root.address + offset_of!(Root, clock) + field, value);
    set(offset_of!(Clock, scale), 1);
    let mut before = [0; 3];
    let exact_round = (0..20).find_map(|round| {
        for time in [0, 1024] {
            set(offset_of!(Clock, base_ns), (1 << 58) + (round << 20) + time);
            target.advance();
        }
        let page = server.scrape();
        let value = |end: &str| -> f64 {
            let lines = page.0.lines().filter(|line| line.contains("<main>") && line.contains(end));
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
        };
        let now = [value("_sum") * 1e9, value(r#""0.000000512""#), value(r#""0.000001024""#)];
        let now = now.map(|value| value.round() as u64);
        let gained = [0, 1, 2].map(|index| now[index] - before[index]);
        before = now;
        (gained[0] == 300 * 1024).then_some(gained)
    });
    assert_eq!(exact_round, Some([300 * 1024, 0, 300]));
}

#[test]
fn errors_are_counted_by_line() {
    require!(Need::Bpf);
    let source = "local process = require 'process'
        local function fail(i) error('no ' .. i) end
        gate()
        for i = 1, 1009 do pcall(fail, i) end
        process.join(process.spawn(fail, 0))
        for i = 1, 5 do pcall(load('error()', '=chunk' .. i)) end
        gate()";
    let mut target = Target::start(source);
    let server = Server::start(&["-p", &target.pid().to_string(), "--max-series", "1"]);
    target.advance();
    server
        .scrape()
        .expect(r#"vmtrace_errors_total{file="main.lua",line="2",caught="true"}"#, 1009)
        .expect(r#"vmtrace_errors_total{file="main.lua",line="2",caught="false"}"#, 1)
        .expect(r#"vmtrace_errors_total{file="other",caught="true"}"#, 5);
}
