//! `list`, `stacks`, `profile` and `top` on Debian's own PUC Lua and LuaJIT.

/// Makes each of these functions of a [`Stock`] a module with a test for each interpreter.
macro_rules! on_each_interpreter {
    ($($test:ident),+ $(,)?) => {$(
        on_each_interpreter!(
            $test: lua_5_1 Lua51, lua_5_2 Lua52, lua_5_3 Lua53, lua_5_4 Lua54, lua_5_5 Lua55,
                luajit Luajit, openresty OpenResty
        );
    )+};
    ($test:ident: $($name:ident $lua:ident),+) => {
        mod $test {$(
            #[test]
            fn $name() {
                harness::require!(harness::Need::Bpf, harness::Need::Stock(harness::Stock::$lua));
                super::$test(harness::Stock::$lua);
            }
        )+}
    };
}

mod harm;
mod hosts;
mod luajit;
mod profile;
mod refusals;
mod stacks;
mod tracebacks;

use harness::{Child, Run, Stock, Target, Vmtrace, items, vmtrace};
use serde_json::Value;

fn start(lua: Stock, source: &str) -> Target {
    Target::start_with(lua.command(), source)
}

/// The JSON report of a command that ends by itself.
#[track_caller]
fn report(arguments: &[&str], pid: u32) -> Value {
    let mut command = vmtrace();
    command.args(arguments).args(["--format", "json", "-p", &pid.to_string()]);
    command.run().success().json()
}

/// A coroutine of a report of `stacks`, as `running: f main.lua:3 < pcall [C]:0`.
fn spelled(coroutine: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let frame = |frame: &Value| {
        let file = text(&frame["file"]);
        format!("{} {}:{}", text(&frame["name"]), file.rsplit('/').next().unwrap(), frame["line"])
    };
    let frames = Vec::from_iter(items(&coroutine["frames"]).iter().map(frame));
    format!("{}: {}", text(&coroutine["status"]), frames.join(" < "))
}

/// The coroutines of all the VMs in an OS process, each [`spelled`].
#[track_caller]
fn coroutines(pid: u32) -> Vec<String> {
    let report = report(&["stacks"], pid);
    let processes = items(&report["processes"]).iter();
    processes.flat_map(|process| items(&process["coroutines"])).map(spelled).collect()
}

/// Starts a program that has a gate before a loop, and waits until `stacks` shows that as `running`.
#[track_caller]
fn start_looping(lua: Stock, source: &str, running: &str) -> Target {
    let mut target = start(lua, source);
    let (pid, running) = (target.pid(), format!("running: {running}"));
    target.open_gate();
    target.wait_until("its loop", |_| coroutines(pid)[0].starts_with(&running));
    target
}

/// Waits until a process has used some more CPU time.
#[track_caller]
fn let_run(owner: &mut Child, pid: u32, milliseconds: u64) {
    let used = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let times = threads
            .filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
        times.map(|times| times.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    let end = used() + milliseconds * 1_000_000;
    owner.wait_until("more CPU time", |_| used() >= end);
}

/// A profile of a process that is busy by itself. `owner` is that process or its ancestor.
#[track_caller]
fn profile_of_busy(owner: &mut Child, pid: u32) -> Value {
    let tracer = Vmtrace::attach(&["profile", "--hz", "1999", "--format", "json"], pid);
    let_run(owner, pid, 200);
    tracer.interrupt().json()
}
