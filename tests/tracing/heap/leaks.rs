//! Planted leaks, each among a hundred times as much garbage, come first in a report.

use harness::{Need, Scratch, Target, Vmtrace, items, require};
use serde_json::Value;

use super::{assert_within, heap_of, look, number};

/// Each round leaks 2,000 payloads of 1 kB. A larger table stays as it is until the end.
const DRIVER: &str = "
    local function garbage() for _ = 1, 100 do local _ = payload() end end
    local function round() for _ = 1, 2000 do leak() garbage() end end
    round() gate()
    steady = {} for i = 1, 20000 do steady[i] = payload() end gate()
    round() gate()";
const PAYLOAD: &str = "local serial = 0
    function payload() serial = serial + 1 return ('x'):rep(1000) .. serial end";

/// `source` defines `leak`, which keeps one payload at `path`.
#[track_caller]
fn comes_first(source: &str, path: &str) {
    require!(Need::Bpf);
    let mut target = Target::start(&format!("{PAYLOAD} {source} {DRIVER}"));
    let check = |report: &Value, bytes: &str, entries: &str| {
        let first = &report["holders"][0];
        assert_eq!(first["path"], path, "{report:#}");
        assert!(number(&first[bytes]) > 2e6, "{report:#}");
        assert_within(1.0, number(&first[entries]), 2000.0);
        let large = items(&report["holders"]).iter().filter(|it| number(&it[bytes]) > 2e5);
        assert_eq!(large.count(), 1, "{report:#}");
    };
    check(&look(target.pid()), "retained_bytes", "entries");

    target.advance();
    let tracer = Vmtrace::attach(&["heap", "-d", "1000", "--format", "json"], target.pid());
    target.advance();
    let report = tracer.interrupt().json();
    check(&report, "grown_bytes", "grown_entries");
    assert!(items(&report["holders"]).iter().any(|it| it["path"] == "steady"), "{report:#}");
    target.succeed();
}

#[test]
fn a_cache_in_an_upvalue() {
    comes_first(
        "do
            local cache, cart = {}, {}
            function cart.add(id) cache['item ' .. id] = payload() end
            package.loaded.cart = cart
        end
        local function leak() require 'cart'.add(serial) end",
        "package.loaded.cart.add > upvalue cache",
    );
}

#[test]
fn a_list_of_listeners() {
    comes_first(
        "bus = { listeners = { close = {}, open = {} } }
        local function leak()
            local state = payload()
            table.insert(bus.listeners.close, function() return state end)
        end",
        "bus.listeners.close",
    );
}

#[test]
fn coroutines_that_never_finish() {
    comes_first(
        "loop = { waiting = {} }
        local function leak()
            local task = coroutine.create(function() local body = payload() coroutine.yield() end)
            coroutine.resume(task)
            loop.waiting[task] = true
        end",
        "loop.waiting",
    );
}

#[test]
fn references_that_c_code_never_drops() {
    let scratch = Scratch::new();
    let library = scratch.c_library(
        "keep",
        "#include <lauxlib.h>
        int keep(lua_State *L) { luaL_ref(L, LUA_REGISTRYINDEX); return 0; }",
    );
    comes_first(
        &format!(
            "local keep = package.loadlib({library:?}, 'keep')
            local function leak() keep({{ payload() }}) end"
        ),
        "registry",
    );
}

#[test]
fn a_mailbox() {
    comes_first(
        "local process = require 'process'
        local deaf = process.spawn(function() require 'process'.sleep(1000) end)
        local function leak() process.send(deaf, { body = payload() }) end",
        "mailbox",
    );
}

#[test]
fn a_command_is_looked_at_as_it_ends_however_that_is() {
    require!(Need::Bpf);
    let fill = "local cache = {} for i = 1, 20000 do cache[i] = { i } end";
    for ending in ["", "os.exit(0)", "os.exit(0, true)"] {
        let report = Vmtrace::json(&["heap"], &format!("{fill} {ending}"));
        let first = &report["holders"][0];
        assert!(first["path"].as_str().unwrap().ends_with("> local cache"), "{report:#}");
        assert_eq!(first["entries"], 20000);
    }
}

/// The holders that have grown by 300 kB or more when `change` has run, with a leak of 1 MB.
#[track_caller]
fn grown_with_a_leak(before: &str, change: &str) -> Vec<String> {
    let mut target = Target::start(&format!(
        "{PAYLOAD} function many(n) local t = {{}} for i = 1, n do t[i] = payload() end return t end
        {before} gate() {change} leaked = many(1000) gate()"
    ));
    let tracer = Vmtrace::attach(&["heap", "-d", "1000", "--format", "json"], target.pid());
    target.advance();
    let report = tracer.interrupt().json();
    let grown = items(&report["holders"]).iter().filter(|it| number(&it["grown_bytes"]) >= 3e5);
    grown.map(|holder| holder["path"].as_str().unwrap().into()).collect()
}

#[test]
fn memory_that_only_has_a_new_path_has_not_grown() {
    require!(Need::Bpf);
    for (before, change) in [
        ("app = { db = { cache = many(5000) } }", "last_used = app.db.cache"),
        ("generations = { many(5000) }", "generations = { [7] = many(5000) }"),
        ("app = { all = many(5000) }", "index = table.move(app.all, 1, 5000, 1, {})"),
        ("jobs = { many(3000), many(3000) }", "jobs = { [11] = jobs[1], [12] = jobs[2] }"),
    ] {
        assert_eq!(grown_with_a_leak(before, change), ["leaked"], "{change}");
    }
}

#[test]
fn what_a_queue_hands_on_is_the_growth_of_the_list_that_keeps_it() {
    require!(Need::Bpf);
    let grown = grown_with_a_leak("queue = many(5000)", "done, queue = queue, many(5000)");
    assert_eq!(grown, ["done", "leaked"]);
}

#[test]
fn a_new_entry_beside_large_ones_is_all_of_the_growth() {
    require!(Need::Bpf);
    let before = "cache = {} for i = 1, 8 do cache[i] = many(1000) end";
    assert_eq!(grown_with_a_leak(before, "cache[9] = many(3500)"), ["cache[9]", "leaked"]);
}

#[test]
fn a_heap_that_has_not_changed_says_so() {
    require!(Need::Bpf);
    let target = Target::start("kept = {} for i = 1, 300 do kept[i] = { ('x'):rep(i) } end gate()");
    heap_of(target.pid(), &["-d", "0.01"]).stdout_has("Nothing grew.");
}

#[test]
fn a_leak_that_is_spread_over_like_processes_is_one_row() {
    let target = Target::start(
        "local process = require 'process'
        local function worker(parent)
            local seen = {}
            for i = 1, 200 do seen[i] = ('x'):rep(1000) .. i end
            require 'process'.send(parent, true) require 'process'.sleep(1000)
        end
        for _ = 1, 50 do process.spawn(worker, process.self()) process.receive() end
        settings = ('x'):rep(2000000)
        gate()",
    );
    heap_of(target.pid(), &["--top", "1"]).stdout_has("local seen").stdout_has("in 50 processes");
}

#[test]
fn a_register_that_is_no_longer_in_use_holds_nothing() {
    require!(Need::Bpf);
    let source = "do local a, b, c, rows = 1, 2, 3, { ('x'):rep(5000000) } end";
    assert!(number(&Vmtrace::json(&["heap"], source)["total_bytes"]) < 1e6);
}
