//! An order that cannot be carried out is an error that says what to do, and harms nothing.

use harness::{Need, Output, Run, Target, Vmtrace, require, vmlua, vmtrace};

use super::{counts, launch, launch_json, with_main};

const PROGRAM: &str = "local function f(x)
  local y = x

  -- A comment.
  return y
end
gate() f(1) gate() print('done')
";

/// Attaches, lets the program run a little, and waits for the tracer to give up by itself.
fn refusal(target: &mut Target, arguments: &[&str]) -> Output {
    let mut tracer = Vmtrace::attach(arguments, target.pid());
    target.advance();
    (*tracer).finish().code(1)
}

#[test]
fn a_line_without_code_offers_the_nearest() {
    require!(Need::Bpf);
    let mut target = Target::start(PROGRAM);
    let output = refusal(&mut target, &["count", "main.lua:3"]);
    output.stderr_has("main.lua:3 has no code; the nearest lines with code are 2 and 5");
    target.succeed().stdout_has("done");

    let output = launch(&with_main("print('done')"), &["count", "main.lua:90"]).code(125);
    output.stderr_has("the nearest line with code is 1").stdout_has("done");
}

#[test]
fn a_bad_expression_gives_its_syntax_error() {
    require!(Need::Bpf);
    let mut target = Target::start(PROGRAM);
    let output = refusal(&mut target, &["log", "unloaded.lua:2", "x +* 1"]);
    output.stderr_has("'x +* 1' is not a Lua expression: unexpected symbol near '*'");
    target.succeed();

    let output =
        launch(&with_main("return"), &["log", "main.lua:1", "1", "--if", "1 end, function()"]);
    output.code(125).stderr_has("near 'end'");
}

#[test]
fn an_ambiguous_file_offers_the_candidates() {
    require!(Need::Bpf);
    let scratch = with_main("require 'a.util' require 'b.util' require 'b.netutil'");
    for name in ["a/util.lua", "b/util.lua", "b/netutil.lua"] {
        scratch.write(name, "return 1");
    }
    let output = launch(&scratch, &["count", "util.lua:1"]).code(125);
    let output =
        output.stderr_has("several files").stderr_has("/a/util.lua:1").stderr_has("/b/util.lua:1");
    assert!(!output.stderr.contains("netutil"), "{output}");

    let absolute = format!("{}/a/util.lua:1", scratch.path().canonicalize().unwrap().display());
    assert_eq!(counts(&launch_json(&scratch, &["count", "./b/util.lua:1", &absolute])[0]), [1, 1]);
}

#[test]
fn a_second_match_late_in_a_trace_costs_no_counts() {
    require!(Need::Bpf);
    let scratch = with_main("require 'a.util' os.execute 'sleep 1.2'\nrequire 'b.util'");
    scratch.write("a/util.lua", "return 1");
    scratch.write("b/util.lua", "return 1");
    launch(&scratch, &["count", "util.lua:1", "main.lua:2"]).code(125).stderr_has("several files");
    let report = scratch.read("report");
    assert!(report.contains("main.lua:2") && report.contains("a second file"), "{report}");
}

#[test]
fn a_file_in_another_folder_is_offered() {
    require!(Need::Bpf);
    let scratch = with_main("return");
    let path = scratch.path().canonicalize().unwrap().join("main.lua");
    launch(&scratch, &["count", "/srv/current/main.lua:1"])
        .code(125)
        .stderr_has(&format!("the program has {}", path.display()));
}

#[test]
fn a_file_that_only_a_blocked_process_holds_is_named() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local process = require 'process'
        process.spawn(function()
            load('local p = ... p.send(1, 1) p.receive()', '@idle.lua')(require 'process')
        end)
        process.receive() process.sleep(0.05) gate() gate()",
    );
    crate::profile::await_waiting(target.pid(), 1);
    let mut count = Vmtrace::attach(&["count", "idle.lua:1"], target.pid());
    let coverage = Vmtrace::attach(&["coverage"], target.pid());
    target.advance();
    count.stop(libc::SIGINT).code(1).stderr_has("a process that stayed blocked");
    coverage.interrupt().stdout_has("still holds them: idle.lua.");
}

#[test]
fn a_file_that_never_matches_is_an_error_at_the_end() {
    require!(Need::Bpf);
    let scratch = with_main("print('done')");
    scratch.write("report", "the last report");
    let output = launch(&scratch, &["log", "ain.lua:1", "1"]).code(125);
    output.stderr_has("ain.lua matched no file").stdout_has("done");
    assert_eq!(scratch.read("report"), "the last report");

    // What the other points found is not thrown away.
    launch(&scratch, &["count", "main.lua:1", "other.lua:1"]).code(125).stderr_has("other.lua");
    assert!(scratch.read("report").contains("main.lua:1     1"), "{}", scratch.read("report"));
}

#[test]
fn a_vm_that_never_wakes_is_named_as_the_cause() {
    require!(Need::Bpf);
    let target = Target::start(PROGRAM);
    let mut tracer = Vmtrace::attach(&["count", "main.lua:2", "-d", "0.05"], target.pid());
    (*tracer).finish().code(1).stderr_has("blocked or stopped for the whole trace");
}

#[test]
fn the_operator_can_turn_expressions_off() {
    require!(Need::Bpf);
    let mut lua = vmlua();
    lua.env("VMLUA_TRACE_EXPRESSIONS", "off");
    let mut target = Target::start_with(lua, "for _ = 1, 5 do gate()\n  local _ = 1\nend");
    let uses: [&[&str]; 3] = [
        &["log", "main.lua:2", "1"],
        &["count", "main.lua:2", "--if", "true"],
        &["span", "main.lua:2", "main.lua:2", "--key", "1"],
    ];
    for arguments in uses {
        refusal(&mut target, arguments).stderr_has("VMLUA_TRACE_EXPRESSIONS=off");
    }
    let tracer = Vmtrace::attach(&["count", "main.lua:2", "--format", "json"], target.pid());
    target.advance();
    assert_eq!(counts(&tracer.interrupt().json()), [1]);
}

#[test]
fn bad_arguments_are_usage_errors() {
    let long = "1+".repeat(20000) + "1";
    let cases: [(&[&str], &str); 6] = [
        (&["count", "main.lua:1", "--if", "--hist"], "a comment in Lua"),
        (&["count", "main.lua"], "give FILE:LINE"),
        (&["log", "main.lua:1", " "], "give a Lua expression"),
        (&["log", "main.lua:1", &long], "ask for less"),
        (&["span", "a:1", "a:2", "--end-key", "id"], "--key"),
        (&["coverage", "--format", "lcov"], "needs -o FILE"),
    ];
    for (arguments, message) in cases {
        vmtrace().args(arguments).args(["--", "true"]).run().code(2).stderr_has(message);
    }
}
