//! `vmtrace latency` as a command: its reports, its ways to start and end, and its errors.

use std::process::Command;

use harness::{Need, Output, Run, Scratch, Target, Vmtrace, paths, require, row, vmtrace};

const JSON: &[&str] = &["latency", "--format", "json"];
const COUNTED: &str = "local function a() end local function b() end
    for _ = 1, 3 do gate() for _ = 1, 1009 do a() b() b() end end gate()";

fn run_command(options: &[&str], script: &str) -> Output {
    let mut command = vmtrace();
    command.arg("latency").args(options).args(["--", "sh", "-c", script]);
    command.env("VMLUA", paths::binary("vmlua")).run()
}

#[test]
fn the_text_report_fits_eighty_columns() {
    require!(Need::Bpf);
    let source = r#"local long = ("very_long_"):rep(9)
        local code = "local function " .. long .. "name() end for _ = 1, 1009 do " .. long .. "name() end"
        load(code, "=\27[2J\255 " .. long)()
        coroutine.wrap(function() coroutine.yield() end)()
        collectgarbage()"#;
    let report = Vmtrace::report(&["latency"], source);
    for part in ["CALLS", "SELF", "MEAN", "P50", "P99", "MAX", "1,009", "|@", "Tracing cost about"]
    {
        assert!(report.contains(part), "no {part} in\n{report}");
    }
    for of in ["calls", "gc", "coroutines", "messages", "sched"] {
        let report = Vmtrace::report(&["latency", "--of", of], source);
        assert!(!report.trim().is_empty() && !report.contains('\x1b'), "{report}");
        assert!(report.lines().all(|line| line.chars().count() <= 80), "{report}");
    }
}

#[test]
fn open_calls_are_listed_and_a_blocked_thread_loses_nothing() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local function quick() end
        local function stuck(n) if n > 1 then stuck(n - 1) else quick() gate() end end
        gate() stuck(3)",
    );
    let (json, text) =
        (Vmtrace::attach(JSON, target.pid()), Vmtrace::attach(&["latency"], target.pid()));
    target.advance();
    let report = json.interrupt().json();
    assert_eq!(row(&report, "quick")["count"], 1);
    let open = &report["open"][0];
    assert_eq!((&open["name"], &open["count"]), (&"stuck".into(), &3.into()), "{report:#}");
    assert!(open["wall_ns"].as_u64() < report["duration_ns"].as_u64().map(|ns| ns * 2));
    text.interrupt().stdout_has("STILL RUNNING").stdout_has("stuck main.lua:2");
    target.succeed();
}

#[test]
fn recursion_inside_an_open_call_is_in_the_total_once() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local function walk(n)
            if n == 0 then return (os.execute 'sleep 0.1') end
            walk(n - 1)
            if n == 5 then gate() end
        end
        gate() walk(5) gate()",
    );
    let options = [JSON, &["-f", "walk"]].concat();
    let whole = Vmtrace::attach(&options, target.pid());
    let early = Vmtrace::attach(&options, target.pid());
    let mut parts = Vmtrace::attach(&[&options[..], &["-i", "0.02"]].concat(), target.pid());
    target.advance();
    let report = early.interrupt().json();
    let total = row(&report, "walk")["total_ns"].as_u64().unwrap();
    let duration = report["duration_ns"].as_u64().unwrap();
    assert!((90_000_000..2 * duration).contains(&total), "{report:#}");
    parts.wait_for_stdout("total_ns");
    target.advance();

    let reports = parts.interrupt().json_lines();
    let rows = reports.iter().flat_map(|report| report["rows"].as_array().unwrap());
    let sum = rows.map(|row| row["total_ns"].as_u64().unwrap()).sum::<u64>();
    let whole = row(&whole.interrupt().json(), "walk")["total_ns"].as_u64().unwrap();
    assert!(sum.abs_diff(whole) < whole / 4, "{sum} is not {whole}: {reports:#?}");
}

#[test]
fn files_of_one_name_are_told_apart_and_selected_by_any_path() {
    require!(Need::Bpf);
    let source = "for _, folder in ipairs {'db', 'web'} do
        load('local function setup() end setup()', '@' .. folder .. '/init.lua')()
    end";
    let report = Vmtrace::report(&["latency"], source);
    assert!(report.contains("setup db/init.lua:1") && report.contains("setup web/init.lua:1"));
    for glob in ["./db/init.lua:1", "/*/db/init.lua:1"] {
        let report = Vmtrace::json(&["latency", "-f", glob], source);
        assert_eq!(row(&report, "setup")["file"], "db/init.lua");
    }
}

#[test]
fn intervals_add_up_to_the_whole() {
    require!(Need::Bpf);
    let mut target =
        Target::start("local function f() end gate() for _ = 1, 2000003 do f() end gate()");
    let mut tracer = Vmtrace::attach(&[JSON, &["-i", "0.005"]].concat(), target.pid());
    target.advance();
    tracer.wait_until("three reports", |tracer| tracer.stdout().lines().count() >= 3);
    let reports = tracer.interrupt().json_lines();
    let rows = reports.iter().flat_map(|report| report["rows"].as_array().unwrap());
    let counts = rows.filter(|row| row["name"] == "f").map(|row| row["count"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 2_000_003);
}

#[test]
fn leaving_a_busy_vm_loses_nothing() {
    require!(Need::Bpf);
    let mut target = Target::start("local function f() end gate() while true do f() end");
    target.open_gate();
    for _ in 0..10 {
        let mut tracer = Vmtrace::attach(&[JSON, &["-i", "0.02"]].concat(), target.pid());
        tracer.wait_for_stdout(r#""name":"f""#);
        let reports = tracer.interrupt().json_lines();
        assert!(reports.iter().all(|report| report["lost"] == 0), "{reports:#?}");
    }
}

#[test]
fn an_empty_report_says_why() {
    require!(Need::Bpf);
    let target = Target::start("gate()");
    let output = Vmtrace::attach(&["latency", "-d", "0.1"], target.pid()).finish();
    output.stdout_has("No calls began and ended").stdout_has("was blocked or stopped");
}

#[test]
fn a_killed_target_still_gives_its_report() {
    require!(Need::Bpf);
    let mut target = Target::start(COUNTED);
    let tracer = Vmtrace::attach(JSON, target.pid());
    target.advance();
    target.stop(libc::SIGKILL);
    let report = tracer.finish().json();
    assert!(row(&report, "a")["count"].as_u64() > Some(900), "{report:#}");
    assert!(report["notes"][0].as_str().unwrap().contains("tail"), "{report:#}");
}

#[test]
fn tracers_neither_disturb_nor_inherit_from_each_other() {
    require!(Need::Bpf);
    let (mut target, mut bystander) = (Target::start(COUNTED), Target::start(COUNTED));
    let select = |name, pid| Vmtrace::attach(&[JSON, &["-f", name]].concat(), pid);
    let (mut doomed, survivor) = (select("a", target.pid()), select("b", target.pid()));
    target.advance();
    bystander.advance();
    doomed.stop(libc::SIGKILL);
    target.advance();
    let heir = select("b", target.pid());
    target.advance();
    for (tracer, count) in [(survivor, 6054), (heir, 2018)] {
        let report = tracer.interrupt().json();
        assert_eq!(
            (report["rows"].as_array().unwrap().len(), &row(&report, "b")["count"]),
            (1, &count.into())
        );
    }
    let list = vmtrace().args(["list", "--format", "json", "-p", &target.pid().to_string()]).run();
    assert_eq!(list.success().json()["vms"][0]["tracers"], 0);
}

#[test]
fn a_command_is_traced_with_its_children_and_passes_on_its_status() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let report = scratch.path().join("report");
    let script = r#""$VMLUA" -e 'local function first() end first() print "kept"'
        "$VMLUA" -e 'local function second() end second() os.exit(7)'"#;
    let output = run_command(&["--format", "json", "-o", report.to_str().unwrap()], script).code(7);
    assert_eq!(output.stdout, "kept\n");
    let report = serde_json::from_str(&scratch.read("report")).unwrap();
    let (first, second) = (row(&report, "first"), row(&report, "second"));
    assert!(first["count"] == 1 && second["count"] == 1 && first["os_pid"] != second["os_pid"]);
    assert_eq!(report["notes"].as_array().unwrap().len(), 0, "{report:#}");
}

#[test]
fn a_duration_ends_the_trace_and_not_the_command() {
    require!(Need::Bpf);
    let mut command = vmtrace();
    command.args(["latency", "-d", "1", "--"]).arg(paths::binary("vmlua"));
    let mut tracer = command.args(["-e", "io.read() print 'ran on' os.exit(3)"]).start();
    tracer.wait_for_stdout("STILL RUNNING");
    tracer.finish().code(3).stdout_has("ran on");
}

#[test]
fn a_failed_run_leaves_an_existing_file_whole() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let report = scratch.write("report", "precious");
    run_command(&["-o", report.to_str().unwrap()], "true")
        .code(125)
        .stderr_has("started no VM with probes");
    assert_eq!(
        (scratch.read("report").as_str(), scratch.path().read_dir().unwrap().count()),
        ("precious", 1)
    );
    let missing = scratch.path().join("missing/report");
    let output = run_command(&["-o", missing.to_str().unwrap()], "echo started").code(125);
    assert_eq!(output.stderr_has("cannot write").stderr_has("No such file").stdout, "");
}

#[test]
fn a_trace_that_meets_no_vm_names_the_true_cause() {
    require!(Need::Bpf);
    let mut early = vmtrace().args(["latency", "-d", "0.01", "--", "cat"]).start();
    early.wait_for_stderr("trace for longer");
    early.finish().code(125);
    // The background job ends with standard input.
    let script = "exec 3<&0; cat <&3 &";
    let mut detached = vmtrace().args(["latency", "--", "sh", "-c", script]).start();
    detached.wait_for_stderr("in the background");
    detached.finish().code(125);
}

#[test]
fn a_wrong_pid_names_the_cause_and_the_cure() {
    let trace = |pid: u32| vmtrace().args(["latency", "-p", &pid.to_string()]).run().code(1);
    trace(i32::MAX as u32).stderr_has("no process has pid").stderr_has("vmtrace list");
    let other = Command::new("cat").start();
    trace(other.pid()).stderr_has("(cat) is not a VM with probes").stderr_has("vmlua");

    let target = Target::start("local p = require 'process' p.join(p.spawn(os.time)) gate()");
    let threads = std::fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap().flatten();
    let mut threads = threads.map(|thread| thread.file_name().to_str().unwrap().parse().unwrap());
    trace(threads.find(|thread| *thread != target.pid()).unwrap())
        .stderr_has(&format!("try -p {}", target.pid()));
}

#[test]
fn missing_privilege_names_the_cure() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let target = Target::start("gate()");
    let without = |capabilities: &str, arguments: &[&str]| {
        let mut command = Command::new("setpriv");
        command
            .args(["--inh-caps=-all", "--bounding-set", capabilities])
            .arg(paths::binary("vmtrace"));
        command.args(arguments).run().code(1)
    };
    let latency = ["latency", "-p", &target.pid().to_string()];
    without("-all", &latency).stderr_has("no permission to read").stderr_has("sudo");
    without("-all,+sys_ptrace", &latency).stderr_has("needs privilege").stderr_has("sudo");
    without("-all", &["doctor"]).stdout_has("MISSING").stdout_has("sudo");
    vmtrace().arg("doctor").run().success().stdout_has("This machine can trace");
}

#[test]
fn a_glob_that_matches_nothing_is_an_error() {
    require!(Need::Bpf);
    let script = r#""$VMLUA" -e 'M = {} function M.encode() end M.encode()'"#;
    run_command(&["-f", "encode"], script)
        .code(125)
        .stderr_has("matched no function")
        .stderr_has("-f 'M.encode'");
    run_command(&["-f", "M.*", "-f", "absent"], script)
        .success()
        .stdout_has("-f 'absent' matched no");

    let target = Target::start("gate()");
    Vmtrace::attach(&["latency", "-f", "absent", "-i", "0.02"], target.pid())
        .wait_for_stdout("-f 'absent' matched no");
}

#[test]
fn usage_errors_have_status_two() {
    let mistakes: [&[&str]; 8] = [
        &["-f", "x", "--sort", "self", "--", "true"],
        &[],
        &["-p", "0"],
        &["-p", "1", "--", "true"],
        &["-d", "nan", "--", "true"],
        &["--of", "gc", "-f", "x", "--", "true"],
        &["--of", "gc", "--clock", "self", "--", "true"],
        &["--format", "json", "--", "true"],
    ];
    for arguments in mistakes {
        vmtrace().arg("latency").args(arguments).run().code(2).stderr_has("error");
    }
    vmtrace().arg("log").run().code(2).stderr_has("<FILE:LINE> <EXPR> -- <COMMAND>...");
}

#[test]
fn the_example_interpreter_is_traced_like_vmlua() {
    require!(Need::Bpf);
    let mut command = vmtrace();
    command.args(["latency", "--"]).arg(paths::binary("examples/tiny"));
    let output = command.arg(paths::root().join("provider/examples/fib.tiny")).run().success();
    let line = output.stdout.lines().find(|line| line.starts_with("fib fib.tiny:2"));
    assert_eq!(line.and_then(|line| line.split_whitespace().nth(2)), Some("21,891"), "{output}");
}

#[test]
fn the_provider_is_found_in_a_shared_library() {
    require!(Need::Bpf, Need::ReferenceLua);
    let library = paths::binary("examples/libplugin.so");
    let load = format!("assert(package.loadlib({library:?}, 'plugin_run'))()");
    let mut command = vmtrace();
    command.args(["latency", "--"]).arg(paths::reference_lua()).args(["-e", &load]);
    command.run().success().stderr_has("(plugin)").stdout_has("rule rules.txt:3  1,009");
}
