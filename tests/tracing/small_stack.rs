//! The handlers that tracing puts a coroutine on must not grow the native stack either.

use harness::{Need, Run, Scratch, paths, require, vmtrace};

/// Runs `vmtrace ARGUMENTS` on `vmlua SCRIPT`, which has 64 KB of native stack. Returns the report.
fn report(arguments: &[&str], scratch: &Scratch, script: &str) -> String {
    let mut command = vmtrace();
    command.current_dir(scratch.path()).args(arguments).args(["-o", "report", "--"]);
    command.args(["prlimit", "--stack=65536"]).arg(paths::binary("vmlua")).arg(script);
    command.run().success().stdout_has("loops ran");
    scratch.read("report")
}

#[test]
fn long_loops_run_while_calls_are_timed() {
    require!(Need::Bpf, Need::Program("prlimit"));
    let script = paths::root().join("tests/lua/support/long_loops.lua");
    for mode in [&[][..], &["--exact"]] {
        let arguments = [&["latency", "--sort", "calls", "--top", "100"], mode].concat();
        let report = report(&arguments, &Scratch::new(), script.to_str().unwrap());
        assert!(report.contains("select"), "{report}");
    }
}

#[test]
fn a_long_loop_runs_in_an_expression() {
    require!(Need::Bpf, Need::Program("prlimit"));
    let scratch = Scratch::new();
    scratch.write(
        "main.lua",
        "function count(to) local n = 0 for _ = 1, to do n = n + 1 end return math.abs(n) end
         for _ = 1, 5 do
           print 'loops ran'
         end",
    );
    let report = report(&["log", "main.lua:3", "count(5000) + 1"], &scratch, "main.lua");
    assert!(report.contains("5001"), "{report}");
}
