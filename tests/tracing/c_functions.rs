//! C functions appear under the names that their users know, and every call of one is counted.

use harness::{Need, Target, Vmtrace, require, row};
use serde_json::Value;

#[track_caller]
fn assert_counts(report: &Value, expected: &[(&str, u64)]) {
    for &(name, count) in expected {
        let row = row(report, name);
        assert_eq!((&row["count"], &row["file"]), (&count.into(), &"[C]".into()), "{name}");
    }
}

#[test]
fn c_functions_are_named_by_module_and_type() {
    require!(Need::Bpf);
    require!(Need::LuaModule("cjson"), Need::LuaModule("lpeg"), Need::LuaModule("socket"));
    let source = r#"
        local cjson, safe = require "cjson", require "cjson.safe"
        local lpeg, socket = require "lpeg", require "socket"
        local decode = cjson.decode
        for _ = 1, 5 do decode "[1]" end
        pcall(decode, "not JSON")
        safe.encode {}
        local pattern = lpeg.R "az" * "!"
        for _ = 1, 3 do pattern:match "a!" end
        socket.gettime()
        socket.tcp4():settimeout(1)
    "#;
    assert_counts(
        &Vmtrace::json(&["latency"], source),
        &[
            ("luaopen_cjson", 1),
            ("cjson.decode", 6),
            ("cjson.safe.encode", 1),
            ("lpeg.R", 1),
            ("lpeg-pattern:__mul", 1),
            ("lpeg.match", 3),
            ("socket.gettime", 1),
            ("tcp:settimeout", 1),
        ],
    );
}

/// No loop runs between the two, so only the return from C can have noticed the tracer.
#[test]
fn a_tracer_that_attaches_during_a_c_call_sees_the_next_call() {
    require!(Need::Bpf, Need::LuaModule("socket"));
    let mut target = Target::start(
        r#"
        local socket = require "socket"
        local input = { getfd = function() return 0 end }
        gate()
        print "waiting"
        io.stdout:flush()
        socket.select { input }
        socket.gettime()
        "#,
    );
    target.open_gate();
    target.wait_for_stdout("waiting");
    let tracer = Vmtrace::attach(&["latency", "--format", "json"], target.pid());
    target.succeed();
    assert_counts(&tracer.finish().json(), &[("socket.gettime", 1)]);
}
