//! Runs `vmtrace` and reads its reports.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use serde_json::Value;

use crate::{Child, Output, Run, Scratch, lua_command, paths};

pub fn vmtrace() -> Command {
    lua_command(paths::binary("vmtrace"))
}

/// A `vmtrace` that has attached. Dereferences to its [`Child`].
pub struct Vmtrace(Child);

impl Vmtrace {
    /// Starts `vmtrace ARGUMENTS -p PID` and waits for its `Tracing` line.
    #[track_caller]
    pub fn attach(arguments: &[&str], pid: u32) -> Self {
        Self::attach_with(vmtrace(), arguments, pid)
    }

    /// The same as [`Vmtrace::attach`], with a command that ends with the path of `vmtrace`.
    #[track_caller]
    pub fn attach_with(mut command: Command, arguments: &[&str], pid: u32) -> Self {
        let mut child = command.args(arguments).args(["-p", &pid.to_string()]).start();
        child.wait_until("its Tracing line", |child| {
            child.stderr().lines().any(|line| line.starts_with("Tracing"))
        });
        Vmtrace(child)
    }

    /// Waits for the trace to end with its target or its `-d`, and asserts success.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.0.finish().success()
    }

    /// Ends the trace as Ctrl-C does, and asserts success.
    #[track_caller]
    pub fn interrupt(mut self) -> Output {
        self.0.stop(libc::SIGINT).success()
    }

    /// Runs `vmtrace ARGUMENTS -o FILE -- vmlua main.lua` on `source`, and returns the report.
    #[track_caller]
    pub fn report(arguments: &[&str], source: &str) -> String {
        let scratch = Scratch::new();
        scratch.write("main.lua", source);
        let mut command = vmtrace();
        command.current_dir(scratch.path()).args(arguments).args(["-o", "report", "--"]);
        command.arg(paths::binary("vmlua")).arg("main.lua").run().success();
        scratch.read("report")
    }

    /// The same as [`Vmtrace::report`], with `--format json`, parsed.
    #[track_caller]
    pub fn json(arguments: &[&str], source: &str) -> Value {
        let report = Self::report(&[arguments, &["--format", "json"]].concat(), source);
        match serde_json::from_str(&report) {
            Ok(value) => value,
            Err(error) => panic!("the report is not JSON ({error}):\n{report}"),
        }
    }
}

impl Deref for Vmtrace {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Vmtrace {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

/// The entries of a list in a JSON report.
#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

/// The commands that `vmtrace help` lists, but for `help`.
pub fn commands() -> Vec<String> {
    let help = vmtrace().arg("help").run().success().stdout;
    let list = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !["", "help"].contains(name));
    let names: Vec<_> = names.map(String::from).collect();
    assert!(names.len() >= 15, "{help}");
    names
}

/// The one row of a JSON report that has this name.
#[track_caller]
pub fn row<'a>(report: &'a Value, name: &str) -> &'a Value {
    let rows = report["rows"].as_array().into_iter().flatten();
    match rows.filter(|row| row["name"] == name).collect::<Vec<_>>()[..] {
        [row] => row,
        ref found => panic!("{} rows are named {name:?} in {report:#}", found.len()),
    }
}
