//! `serve --profiles`, as `go tool pprof` scrapes it.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use harness::{Need, Output, Run, Scratch, Stock, Target, require, vmlua};

use super::{Server, exchange};

/// `heavy` spends its time on line 2.
const BUSY: &str = "local function heavy()
    for i = 1, 1e6 do local _ = i % 7 end
    end
    gate() while true do heavy() end";

fn serve(target: &Target, options: &[&str]) -> Server {
    Server::start(&[options, &["--of", "gc", "-p", &target.pid().to_string()]].concat())
}

fn pprof(server: &Server, options: &[&str], page: &str) -> Output {
    let (home, mut go) = (Scratch::new(), Command::new("go"));
    go.args(["tool", "pprof", "-top", "-lines", "-timeout", "100"])
        .args(options)
        .env("HOME", home.path());
    go.arg(format!("http://{}/debug/pprof/{page}", server.address)).run()
}

fn status(address: &str, page: &str) -> String {
    let response = exchange(address, &format!("HEAD /debug/pprof/{page} HTTP/1.0\r\n\r\n"));
    response.split(' ').nth(1).unwrap().into()
}

/// The share and the name of the first row of `pprof -top`.
#[track_caller]
fn top_row(top: &Output) -> (f64, String) {
    let row = top.stdout.split_once("cum%\n").and_then(|(_, rows)| rows.lines().next());
    let words = Vec::from_iter(row.unwrap_or_else(|| panic!("{top}")).split_whitespace());
    (words[1].trim_end_matches('%').parse().unwrap(), words[5..].join(" "))
}

#[test]
fn pprof_gets_the_hot_line_of_vmlua_and_of_stock_lua() {
    require!(Need::Bpf, Need::Program("go"), Need::Stock(Stock::Lua54));
    for lua in [vmlua(), Stock::Lua54.command()] {
        let mut target = Target::start_with(lua, BUSY);
        let server = serve(&target, &["--profiles"]);
        target.open_gate();
        let top = pprof(&server, &["-seconds", "2"], "profile").success().stdout_has("Type: cpu");
        let (share, name) = top_row(&top);
        assert!(
            share > 80.0 && name.starts_with("heavy main.lua ") && name.ends_with("main.lua:2"),
            "{top}"
        );
        server.scrape().expect("vmtrace_vms ", 1);
    }
}

#[test]
fn profiles_are_off_unless_asked_for() {
    require!(Need::Bpf);
    let target = Target::start(BUSY);
    let server = serve(&target, &[]);
    for page in ["profile", "heap"] {
        let response =
            exchange(&server.address, &format!("GET /debug/pprof/{page} HTTP/1.0\r\n\r\n"));
        assert!(
            response.starts_with("HTTP/1.1 404") && response.contains("--profiles"),
            "{response}"
        );
    }
}

#[test]
fn profiles_are_bounded_in_length_and_number_and_end_with_their_clients() {
    require!(Need::Bpf, Need::Program("go"));
    let mut target = Target::start("gate()");
    let mut server = serve(&target, &["--profiles"]);
    pprof(&server, &[], "profile?seconds=121").code(1).stderr_has("from 1 to 120");

    let address = server.address.clone();
    let ask = |_| {
        let mut client = TcpStream::connect(&address).unwrap();
        client.write_all(b"GET /debug/pprof/profile?seconds=120 HTTP/1.0\r\n\r\n").unwrap();
        client
    };
    let mut waiting = Vec::from_iter((0..4).map(ask));
    // A trial may itself have taken the place of one of those.
    server.child.wait_until("a refusal", |_| {
        waiting.push(ask(0));
        status(&address, "profile?seconds=1") == "429"
    });
    server.scrape().expect("vmtrace_vms ", 1);
    drop(waiting);
    target.succeed();
    server.child.wait_until("room", |_| status(&address, "profile?seconds=1") == "200");
}

#[test]
fn the_heap_profile_tells_what_is_alive_from_what_was_allocated() {
    require!(Need::Bpf, Need::Program("go"));
    let mut target = Target::start(
        "local kept = {}
        local function leak() kept[#kept + 1] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 } end
        local function churn() return { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 } end
        gate()
        for _ = 1, 200000 do leak() for _ = 1, 9 do churn() end end
        gate()",
    );
    let mut server = serve(&target, &["--profiles"]);
    target.advance();
    let cumulative = |page, kind, function: &str| {
        let top = pprof(&server, &[], page).success().stdout_has(kind).stdout;
        let row = top.lines().find(|row| row.contains(function)).expect(&top);
        row.split_whitespace().nth(4).unwrap().trim_end_matches('%').parse::<f64>().unwrap()
    };
    assert!(cumulative("heap", "Type: inuse_space", " leak main.lua ") > 90.0);
    assert!((75.0..95.0).contains(&cumulative("allocs", "Type: alloc_space", " churn main.lua ")));
    pprof(&server, &["-seconds", "1"], "heap").code(1).stderr_has("-base");

    target.succeed();
    server.wait_for("vmtrace_vms ", 0);
    assert!(!pprof(&server, &[], "heap").success().stdout.contains(" leak main.lua "));
    pprof(&server, &[], "allocs").success().stdout_has(" leak main.lua ");
}
