//! Forks, daemons, and traces of several processes.

use std::collections::BTreeSet;
use std::process::Command;

use harness::{
    Need, Output, Run, Scratch, Target, Vmtrace, items, lua_command, paths, require, vmtrace,
};
use serde_json::Value;

const LATENCY: &[&str] = &["latency", "-f", "work", "--format", "json"];
const COUNT: &[&str] = &["count", "main.lua:2", "--format", "json"];

/// A program whose line 2 runs once for each call of `work`. `child(f)` runs `f` in a fork.
fn program(scratch: &Scratch, body: &str) -> String {
    format!(
        "local function work()
            return
        end
        local unix = {}
        local function calls(n) for _ = 1, n do work() end end
        local function child(f, ...) if unix.fork() == 0 then f(...) os.exit(0) end end
        {body}",
        scratch.unix_module()
    )
}

/// The count of each VM that has a row.
fn counts(report: &Value) -> Vec<u64> {
    let rows = items(&report["rows"]).iter();
    let mut counts = Vec::from_iter(rows.map(|row| row["count"].as_u64().unwrap()));
    counts.sort_unstable();
    counts
}

fn pids(list: &Value) -> BTreeSet<u64> {
    items(list).iter().map(|entry| entry["os_pid"].as_u64().unwrap()).collect()
}

/// Runs `vmtrace ARGUMENTS -- sh -c SCRIPT`, in which `$VMLUA` is the VM and `main.lua` the program.
fn trace_script(arguments: &[&str], body: &str, script: &str) -> (Output, Value) {
    let scratch = Scratch::new();
    scratch.write("main.lua", program(&scratch, body));
    let mut command = vmtrace();
    command.current_dir(scratch.path()).env("VMLUA", paths::binary("vmlua"));
    let output = command.args(arguments).args(["-o", "report", "--", "sh", "-c", script]).run();
    let report = serde_json::from_str(&scratch.read("report")).unwrap();
    (output, report)
}

fn trace(arguments: &[&str], body: &str) -> Value {
    let (output, report) = trace_script(arguments, body, r#"exec "$VMLUA" main.lua"#);
    output.success();
    report
}

#[test]
fn every_fork_of_a_command_is_counted_exactly() {
    require!(Need::Bpf, Need::Program("cc"));
    // One after another, then side by side, then three generations. Some fill several batches.
    let body = "calls(7)
        for n = 1, 20 do child(calls, n * 50) unix.wait() end
        for n = 1, 8 do child(calls, n) end
        for n = 1, 8 do unix.wait() end
        child(function() calls(11) child(function() calls(12) child(calls, 13) unix.wait() end) unix.wait() end)
        unix.wait() calls(2)";
    let expected = (1..=9).chain(11..=13).chain((1..=20).map(|n| n * 50));
    let expected = Vec::from_iter(expected);
    for arguments in [LATENCY, COUNT] {
        let report = trace(arguments, body);
        assert_eq!((counts(&report), items(&report["notes"])), (expected.clone(), &[][..]));
    }
}

#[test]
fn the_other_commands_see_short_forks_too() {
    require!(Need::Bpf, Need::Program("cc"));
    let body = "for _ = 1, 5 do child(calls, 3) unix.wait() end";
    assert_eq!(pids(&trace(&["account", "--format", "json"], body)["processes"]).len(), 6);
    let coverage = trace(&["coverage", "--format", "json"], body);
    assert!(items(&coverage["files"][0]["covered"]).contains(&2.into()), "{coverage:#}");

    let body = "local function spin() while os.clock() < 0.01 do for _ = 1, 1e4 do end end end
        for _ = 1, 40 do child(spin) unix.wait() end";
    let profile = trace(&["profile", "--hz", "997", "--format", "json"], body);
    let spun = harness::row(&profile, "spin")["total_ns"].as_f64().unwrap();
    assert!((0.1e9..0.6e9).contains(&spun), "{profile:#}");
}

#[test]
fn a_daemon_is_followed_past_the_end_of_its_command() {
    require!(Need::Bpf, Need::Program("cc"));
    let nap = "local stop = unix.now() + 0.3 repeat until unix.now() > stop";
    let body = format!(
        "calls(1) child(function() unix.setsid() child(function() {nap} calls(500) end) end) os.exit(3)"
    );
    let (output, report) = trace_script(LATENCY, &body, r#""$VMLUA" main.lua"#);
    output.code(3).stderr_has("is still traced");
    assert_eq!(counts(&report), [1, 500]);

    let (output, report) = trace_script(COUNT, "calls(9)", r#"(sleep 0.1; "$VMLUA" main.lua) &"#);
    output.success();
    assert_eq!(counts(&report), [9]);
}

#[test]
fn forks_that_skip_their_exit_handlers_get_one_note() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let source = program(&scratch, "calls(1) for _ = 1, 9 do child(unix._exit) unix.wait() end");
    let report = Vmtrace::report(&["latency", "-f", "work"], &source).replace('\n', " ");
    assert_eq!(report.matches("called _exit").count(), 1, "{report}");
    assert!(report.contains("8 more pids"), "{report}");
}

#[test]
fn nested_tracers_both_follow() {
    require!(Need::Bpf, Need::Program("cc"));
    let inner = format!(r#"{:?} count main.lua:2 -- "$VMLUA" main.lua"#, paths::binary("vmtrace"));
    let (output, report) = trace_script(LATENCY, "child(calls, 777) unix.wait()", &inner);
    output.success().stdout_has(" 777 ");
    assert_eq!(counts(&report), [777]);
}

#[test]
fn a_fork_in_an_inner_pid_namespace() {
    require!(Need::Bpf, Need::Program("cc"), Need::Program("unshare"));
    let vm = r#"unshare --pid --fork "$VMLUA" main.lua"#;
    let body = "child(calls, 777) unix.wait()";
    assert_eq!(counts(&trace_script(LATENCY, body, vm).1), [777]);
    // Here the inner tracer's own namespace is not the first either.
    let tracer = paths::binary("vmtrace");
    let both = format!("unshare --pid --fork --mount-proc {tracer:?} count main.lua:2 -- {vm}");
    trace_script(LATENCY, body, &both).0.success().stdout_has(" 777 ");
}

/// Asserts that the forks at a gate ran and ended in far less than the VM's timeout of 0.5 s each.
const TIMED_FORKS: &str = "local function fork_four(fork)
        local began = unix.now()
        for _ = 1, 4 do if fork() == 0 then calls(300) os.exit(0) end unix.wait() end
        assert(unix.now() - began < 1.5, 'forks waited for a tracer')
    end ";

#[test]
fn a_fork_that_is_not_followed_is_not_delayed() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let body =
        format!("{TIMED_FORKS} gate() calls(5) fork_four(unix.fork) fork_four(unix.bare_fork)");
    let mut target = Target::start(&program(&scratch, &body));
    let tracer = Vmtrace::attach(LATENCY, target.pid());
    target.succeed();
    assert_eq!(counts(&tracer.finish().json()), [5]);
}

fn tracers_under(pid: u32) -> Vec<u64> {
    let list =
        vmtrace().args(["list", "--children", "--format", "json", "-p", &pid.to_string()]).run();
    items(&list.success().json()["vms"]).iter().map(|vm| vm["tracers"].as_u64().unwrap()).collect()
}

#[test]
fn a_killed_follower_leaves_nothing_in_the_forks() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let body = format!(
        "{TIMED_FORKS} gate() child(function() gate() fork_four(unix.fork) print 'ok' end) unix.wait()"
    );
    let vmlua = lua_command(scratch.install("vmlua"));
    let mut target = Target::start_with(vmlua, &program(&scratch, &body));
    let mut tracer = Vmtrace::attach(&[LATENCY, &["--children"]].concat(), target.pid());
    target.advance();
    assert_eq!(tracers_under(target.pid()), [1, 1]);
    tracer.stop(libc::SIGKILL);
    // The fork's copy of its parent's lease ends with that lease.
    target.wait_until("the leases to end", |target| tracers_under(target.pid()) == [0, 0]);
    target.succeed().stdout_has("ok");
}

#[test]
fn a_stopped_follower_delays_no_fork_and_says_what_it_missed() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let body =
        format!("{TIMED_FORKS} gate() calls(1) os.execute 'sleep 3.1' fork_four(unix.fork) gate()");
    let mut target = Target::start(&program(&scratch, &body));
    let mut tracer = Vmtrace::attach(&[LATENCY, &["--children"]].concat(), target.pid());
    tracer.signal(libc::SIGSTOP);
    target.advance();
    tracer.signal(libc::SIGCONT);
    target.succeed();
    let notes = tracer.finish().json()["notes"].to_string();
    assert_eq!(notes.matches("ended before it could be traced").count(), 4, "{notes}");
}

/// A server whose master is a shell. It has one worker at its first gate, which forks another later.
fn server(scratch: &Scratch) -> Target {
    let mut shell = lua_command("sh");
    shell.args(["-c", r#""$0" "$@"; true"#]).arg(paths::binary("vmlua"));
    let body = "child(function() gate() calls(100) child(calls, 2000) unix.wait() gate() end)
        unix.wait() calls(30)";
    Target::start_with(shell, &program(scratch, body))
}

#[test]
fn children_takes_in_present_and_future_workers() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let mut target = server(&scratch);
    let master = target.pid().to_string();
    vmtrace().args(["latency", "-p", &master]).run().code(1).stderr_has("--children");
    let stacks = vmtrace().args(["stacks", "--children", "--format", "json", "-p", &master]).run();
    assert_eq!(pids(&stacks.success().json()["processes"]).len(), 2);

    let tracers = [LATENCY, COUNT]
        .map(|command| Vmtrace::attach(&[command, &["--children"]].concat(), target.pid()));
    target.succeed();
    for tracer in tracers {
        let output = tracer.finish().stderr_has("and 1 more VM.");
        assert_eq!(counts(&output.json()), [30, 100, 2000]);
    }
}

#[test]
fn serve_takes_in_children() {
    require!(Need::Bpf, Need::Program("cc"), Need::Program("curl"));
    let scratch = Scratch::new();
    let mut target = server(&scratch);
    let arguments = ["serve", "--listen", "0", "-f", "work", "--children"];
    let serve = Vmtrace::attach(&arguments, target.pid());
    target.advance();
    let log = serve.stderr();
    let url = log.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    let page = Command::new("curl").args(["-s", "--noproxy", "*", url]).run().success();
    page.stdout_has(r#"_count{name="work",file="main.lua",line="1"} 2100"#);
}

#[test]
fn several_pids_share_one_report() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let mut targets =
        [3, 4].map(|n| Target::start(&program(&scratch, &format!("gate() calls({n})"))));
    let [first, second] = [0, 1].map(|index| targets[index].pid().to_string());
    for (command, list) in [("list", "vms"), ("stacks", "processes")] {
        let output =
            vmtrace().args([command, "--format", "json", "-p", &first, "-p", &second]).run();
        assert_eq!(pids(&output.success().json()[list]).len(), 2);
    }
    let arguments = [LATENCY, &["-p", &first, "-p", &second]].concat();
    let tracer = Vmtrace::attach(&arguments, targets[1].pid());
    targets.iter_mut().for_each(|target| _ = target.succeed());
    assert_eq!(counts(&tracer.finish().json()), [3, 4]);
    vmtrace().args(["list", "--children"]).run().code(2).stderr_has("--pid");
}
