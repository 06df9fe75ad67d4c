//! A running `vmlua` for a tracer to attach to.
//!
//! The program is the file `main.lua`. It can call the global function `gate()`, which blocks until
//! the test opens it, so that what the tracer sees never depends on timing.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use crate::{Child, Host, Library, Output, Run, Scratch, vmlua};

const AT_GATE: &str = "(at a gate)\n";
const DEFINE_GATE: &str = r#"function gate() io.stderr:write("(at a gate)\n") io.stdin:read() end"#;

/// Dereferences to its [`Child`], for `pid`, `finish`, `stop` and the rest. `finish` opens every
/// remaining gate.
pub struct Target {
    child: Child,
    gates_opened: usize,
    scratch: Scratch,
}

impl Target {
    /// Starts `source` and waits until it reaches its first `gate()`.
    #[track_caller]
    pub fn start(source: &str) -> Self {
        Self::start_with(vmlua(), source)
    }

    /// The same as [`Target::start`], with a command that has its own environment or options.
    #[track_caller]
    pub fn start_with(mut lua: Command, source: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("main.lua", source);
        lua.args(["-e", DEFINE_GATE, "main.lua"]);
        Self::start_in(lua, scratch)
    }

    /// Starts a host that has a gate of its own on our library, and waits for it there.
    #[track_caller]
    pub fn start_host(host: Host, arguments: &[&str]) -> Self {
        Self::start_in(host.command(Library::Ours, arguments), host.0)
    }

    #[track_caller]
    fn start_in(mut program: Command, scratch: Scratch) -> Self {
        let child = program.current_dir(scratch.path()).start();
        let mut target = Target { child, gates_opened: 0, scratch };
        target.wait_at_gate();
        target
    }

    /// Lets the program past the gate at which it waits.
    pub fn open_gate(&mut self) {
        self.child.write("\n");
        self.gates_opened += 1;
    }

    /// Waits until the program reaches a gate that has not been opened.
    #[track_caller]
    pub fn wait_at_gate(&mut self) {
        let opened = self.gates_opened;
        self.child.wait_until("a gate", |child| child.stderr().matches(AT_GATE).count() > opened);
    }

    /// Runs the program from one gate to the next.
    #[track_caller]
    pub fn advance(&mut self) {
        self.open_gate();
        self.wait_at_gate();
    }

    /// Runs the program to its end and asserts that it succeeded.
    #[track_caller]
    pub fn succeed(&mut self) -> Output {
        self.child.finish().success()
    }

    /// The program's working folder.
    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }
}

impl Deref for Target {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Target {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}
