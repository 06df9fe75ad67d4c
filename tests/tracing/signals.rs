//! What signals to `vmtrace` do to the trace, and to its command.

use std::process::Command;

use harness::{Child, Need, Run, paths, require};

/// In every report, whether or not a call has ended.
const REPORT: &str = "calls";

/// Starts `vmtrace latency` on a VM that waits for a line, from a shell that has run `prelude`.
fn start(prelude: &str) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{prelude}; exec "$@""#), "sh"]).arg(paths::binary("vmtrace"));
    shell.args(["latency", "--"]).arg(paths::binary("vmlua"));
    let mut tracer = shell.args(["-e", "io.stderr:write 'ready' io.read() print 'ran on'"]).start();
    tracer.wait_for_stderr("ready");
    tracer
}

#[test]
fn a_hang_up_ends_the_trace_and_the_command() {
    require!(Need::Bpf);
    let mut tracer = start(":");
    tracer.signal(libc::SIGHUP);
    tracer.wait_for_stdout(REPORT);
    tracer.finish().code(128 + libc::SIGHUP);
}

#[test]
fn under_nohup_both_outlive_a_hang_up() {
    require!(Need::Bpf);
    let mut tracer = start("trap '' HUP");
    tracer.signal(libc::SIGHUP);
    tracer.finish().success().stdout_has("ran on").stdout_has("print [C]");
}

#[test]
fn the_command_ignores_what_it_would_have_ignored() {
    require!(Need::Bpf);
    let mut tracer = start("trap '' TERM");
    tracer.signal(libc::SIGTERM);
    tracer.wait_for_stdout(REPORT);
    tracer.finish().success().stdout_has("ran on");
}

#[test]
fn the_commands_own_signals_reach_it_and_the_trace_goes_on() {
    require!(Need::Bpf);
    let mut tracer = start(":");
    tracer.signal(libc::SIGUSR1);
    tracer.wait_for_stderr("process 1");
    tracer.finish().success().stdout_has("print [C]");
}
