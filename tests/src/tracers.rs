//! Real DTrace and real bpftrace, attached to one pid.
//!
//! Both are ended with a signal that they handle: a killed DTrace leaves its uprobes in the kernel.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::{Child, Output, Run, paths};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracer {
    Dtrace,
    /// The distribution's bpftrace.
    Bpftrace,
    /// The bpftrace of Debian's newest suite.
    CurrentBpftrace,
}

#[derive(Clone, Copy, Debug)]
pub enum Program<'a> {
    Text(&'a str),
    File(&'a Path),
}

/// With a variable of this name set, bpftrace prints the name once all its probes are attached.
/// The harness makes DTrace print the same.
const ATTACHED: &str = "__BPFTRACE_NOTIFY_PROBES_ATTACHED";

/// A command that runs `program` with tracefs mounted in a private namespace.
pub fn with_tracefs(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(paths::root().join("tools/with-tracefs"));
    command.arg(program);
    command
}

impl Tracer {
    pub fn path(self) -> PathBuf {
        match self {
            Tracer::Dtrace => paths::unpacked("dtrace"),
            Tracer::Bpftrace => "bpftrace".into(),
            Tracer::CurrentBpftrace => paths::unpacked("bpftrace"),
        }
    }

    /// The tracer with no arguments yet.
    pub fn command(self) -> Command {
        with_tracefs(self.path())
    }

    /// Attaches `program` to `pid`, and waits until all its probes are on.
    #[track_caller]
    pub fn attach(self, program: Program<'_>, pid: u32) -> Tracing {
        self.attach_with(program, pid, &[])
    }

    /// The same as [`Tracer::attach`], with further options or the script's arguments.
    #[track_caller]
    pub fn attach_with(self, program: Program<'_>, pid: u32, arguments: &[&str]) -> Tracing {
        let mut command = self.command();
        command.args(["-p", &pid.to_string()]);
        if self == Tracer::Dtrace {
            command.args([
                "-q",
                "-xargref",
                "-n",
                &format!(r#"BEGIN {{ printf("{ATTACHED}\n"); }}"#),
            ]);
            match program {
                Program::Text(text) => command.args(["-n", text]),
                Program::File(path) => command.arg("-s").arg(path),
            };
        } else {
            command.env(ATTACHED, "1").args(["-B", "none"]);
            match program {
                Program::Text(text) => command.args(["-e", text]),
                Program::File(path) => command.arg(path),
            };
        }
        let mut child = command.args(arguments).start();
        let announcement = format!("{ATTACHED}\n");
        child.wait_until("attaching", |child| {
            [child.stdout(), child.stderr()].iter().any(|text| text.contains(&announcement))
        });
        Tracing { tracer: self, child }
    }
}

/// An outside tracer that has attached.
pub struct Tracing {
    tracer: Tracer,
    child: Child,
}

impl Tracing {
    #[track_caller]
    pub fn wait_for_stdout(&mut self, text: &str) {
        self.child.wait_for_stdout(text);
    }

    /// Waits until `done` holds for standard output. `what` names that in a failure.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, done: impl Fn(&str) -> bool) {
        self.child.wait_until(what, |child| done(&child.stdout()));
    }

    /// Waits until the program has printed `count` more lines than it has now.
    #[track_caller]
    pub fn wait_for_more_lines(&mut self, count: usize) {
        let lines = |child: &Child| child.stdout().matches('\n').count();
        let wanted = lines(&self.child) + count;
        self.child.wait_until("more lines", |child| lines(child) >= wanted);
    }

    /// Ends the trace, asserts success, and returns what the program printed, maps included.
    #[track_caller]
    pub fn stop(mut self) -> Output {
        let output = match self.tracer {
            // Version 0.17 acts on a signal only if that interrupts its wait for events.
            Tracer::Bpftrace => self.child.stop_insistently(libc::SIGTERM, Duration::from_secs(2)),
            Tracer::Dtrace | Tracer::CurrentBpftrace => self.child.stop(libc::SIGTERM),
        };
        let mut output = output.success();
        output.stdout = output.stdout.replace(&format!("{ATTACHED}\n"), "");
        output
    }
}
