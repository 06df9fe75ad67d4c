//! Nothing is lost in silence.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use harness::{Need, Run, Scratch, Target, Vmtrace, lua_command, paths, require, vmtrace};

use super::{COUNTED, JSON, TRACING_COMMANDS, after_script, calls, items};

#[test]
fn of_a_hundred_thousand_functions_each_call_is_kept_or_counted_as_lost() {
    require!(Need::Bpf);
    let source = "local all = {}
        for i = 1, 100000 do all[i] = load('local function many' .. i .. '() end return many' .. i)() end
        gate() for _ = 1, 2 do for i = 1, #all do all[i]() end end gate()";
    let mut target = Target::start(source);
    let tracers = ["200000", "1000"].map(|most| {
        Vmtrace::attach(&[JSON, &["-f", "many*", "--max-rows", most]].concat(), target.pid())
    });
    target.advance();
    for (tracer, least_kept) in tracers.into_iter().zip([100_000, 1000]) {
        let report = tracer.interrupt().json();
        let rows = items(&report["rows"]).iter();
        let kept: u64 = rows.map(|row| row["count"].as_u64().unwrap()).sum();
        assert_eq!(kept + report["lost"].as_u64().unwrap(), 200_000);
        assert!(kept >= least_kept, "{kept}");
    }
}

#[test]
fn long_names_that_differ_only_at_the_end_stay_apart() {
    require!(Need::Bpf);
    // One pair is too long for a column, and the other for a descriptor.
    let source = "for _, length in ipairs { 100, 5000 } do for calls = 1, 2 do
            local name = 'long' .. ('_'):rep(length) .. calls
            local code = 'local function %s() for _ = 1, 2e7 do end end for _ = 1, %d do %s() end'
            load(code:format(name, calls, name), '=a_chunk_with_a_long_name')()
        end end";
    let report = Vmtrace::json(&["latency", "-f", "long*"], source);
    let mut counts = Vec::from_iter(items(&report["rows"]).iter().map(|row| row["count"].as_u64()));
    counts.sort();
    assert_eq!(counts, [1, 1, 2, 2].map(Some));
    for command in [&["latency", "-f", "long*"][..], &["profile", "--hz", "997"]] {
        let report = Vmtrace::report(command, source);
        // A label is the only part of a row that has a colon.
        let rows = report.lines().filter(|line| line.starts_with("long") && line.contains("  "));
        let labels: HashSet<_> = rows.map(|row| row.split_once(":1").unwrap().0).collect();
        assert_eq!(labels.len(), 4, "{report}");
    }
}

#[test]
fn a_million_loads_take_no_memory_and_leave_room_for_a_new_name() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "local n = 0
        for _ = 1, 10 do gate() for _ = 1, 100000 do
            n = n + 1
            load('local function f' .. n .. '() end f' .. n .. '()', '=chunk' .. n)()
        end end
        gate() load('local function newest() end newest()')()",
    );
    let mut sizes = Vec::new();
    let mut rounds = |target: &mut Target, count| {
        for _ in 0..count {
            target.advance();
            sizes.push(target.resident_kilobytes());
        }
    };
    rounds(&mut target, 5);
    let tracer =
        Vmtrace::attach(&[JSON, &["-f", "newest", "-f", "f*00000"]].concat(), target.pid());
    rounds(&mut target, 5);
    target.succeed();
    let report = tracer.finish().json();
    assert_eq!(["f600000", "f1000000", "newest"].map(|name| calls(&report, name)), [1; 3]);
    // To keep the descriptors of one round would take 30 MB. A tracer delays their reuse by a moment.
    assert!(sizes[4] < sizes[0] + 5000 && sizes[9] < sizes[5] + 60_000, "{sizes:?}");
}

#[test]
fn a_file_that_cannot_be_written_is_reported_before_the_trace() {
    require!(Need::Bpf);
    let target = Target::start(COUNTED);
    let scratch = target.scratch().path();
    for command in TRACING_COMMANDS.iter().chain([&&["stacks"][..]]) {
        for path in [
            scratch.join("missing/report"),
            scratch.into(),
            scratch.join("new/."),
            scratch.join("x".repeat(300)),
        ] {
            let mut tracer = vmtrace();
            tracer.args(*command).args(["-p", &target.pid().to_string(), "-o"]).arg(path);
            let output = tracer.run().code(1).stderr_has("cannot write");
            assert!(!output.stderr.contains("Tracing"), "{output}");
        }
    }
}

#[test]
fn a_file_is_replaced_only_by_a_whole_report() {
    require!(Need::Bpf, Need::Program("unshare"));
    let (mut target, scratch) = (Target::start(COUNTED), Scratch::new());
    let report = scratch.write("report", "precious");
    chown(&report, Some(65533), Some(65533)).unwrap();
    fs::set_permissions(&report, fs::Permissions::from_mode(0o640)).unwrap();
    let to_file = ["latency", "-o", report.to_str().unwrap()];
    Vmtrace::attach(&to_file, target.pid()).stop(libc::SIGKILL);
    assert_eq!(scratch.read("report"), "precious");
    assert_eq!(scratch.path().read_dir().unwrap().count(), 1);

    // The disk has one page, which the old report takes.
    let fill = format!(
        r#"mount -t tmpfs -o size=4k none {0} && cd {0} && echo precious >report
        "$@"; echo "status $?"; cat report; ls -A; exit"#,
        scratch.path().display()
    );
    let mut command = after_script(&["unshare", "--mount"], &fill);
    command.arg(paths::binary("vmtrace")).args(to_file);
    let output = command.args(["-d", "0.01", "-p", &target.pid().to_string()]).run();
    assert_eq!(output.stderr_has("No space left").stdout, "status 1\nprecious\nreport\n");

    let tracer = Vmtrace::attach(&to_file, target.pid());
    target.advance();
    tracer.interrupt();
    let file = fs::metadata(&report).unwrap();
    assert!(scratch.read("report").contains("1,009"));
    assert_eq!((file.uid(), file.mode() & 0o777), (65533, 0o640));
}

#[test]
fn a_report_reaches_a_file_that_cannot_be_replaced() {
    require!(Need::Bpf, Need::Program("unshare"));
    let scratch = Scratch::new();
    let script = r#"set -e; trace() { "$VMTRACE" latency -o "$1" -- "$VMLUA" -e 'print "its own"'; }
        touch source bound; mount --bind source bound; trace bound
        ln -s target link; trace link; test -L link
        trace /proc/self/fd/1 >>stream; trace same >>same; trace - >dash; ls -A"#;
    let mut command = lua_command("unshare");
    command.args(["--mount", "sh", "-c", script]).current_dir(scratch.path());
    command.env("VMLUA", paths::binary("vmlua")).env("VMTRACE", paths::binary("vmtrace"));
    assert!(!command.run().success().stdout.contains(".vmtrace-"));
    for (file, is_shared) in
        [("source", false), ("target", false), ("stream", true), ("same", true), ("dash", true)]
    {
        let text = scratch.read(file);
        assert!(
            text.contains("Latency of calls") && text.contains("its own") == is_shared,
            "{file}: {text}"
        );
    }
}

#[test]
fn with_few_descriptors_each_vm_is_traced_or_noted() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    // The VMs wait for one another, so that all are alive at once.
    scratch.write(
        "main.lua",
        "local function f() end f()
        assert(io.open('started', 'a')):write('.'):close()
        while #io.open('started'):read('a') < 30 do collectgarbage() require('process').sleep(0.05) end",
    );
    let crowd = r#"rm -f started; ulimit -Sn >limit; for _ in $(seq 30); do "$VMLUA" main.lua & done; wait"#;
    let trace = |limit: &str| -> serde_json::Value {
        let mut command = after_script(&["env"], limit);
        command.current_dir(scratch.path()).env("VMLUA", paths::binary("vmlua"));
        command
            .arg(paths::binary("vmtrace"))
            .args(JSON)
            .args(["-o", "report", "--", "sh", "-c", crowd]);
        command.run().success();
        serde_json::from_str(&scratch.read("report")).unwrap()
    };
    assert_eq!((calls(&trace("ulimit -Sn 50"), "f"), scratch.read("limit")), (30, "50\n".into()));
    for limit in 50..53 {
        let report = trace(&format!("ulimit -n {limit}"));
        let (traced, notes) = (calls(&report, "f"), items(&report["notes"]));
        let is_open_ended = notes.iter().any(|note| note.as_str().unwrap().contains("Later VMs"));
        assert!(
            traced < 30 && (is_open_ended || traced as usize + notes.len() >= 30),
            "{traced}, {notes:?}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    require!(Need::Bpf);
    let mut target = Target::start(
        "gate() local process = require 'process' while true do\n process.sleep(0.01) end",
    );
    target.open_gate();
    let pid = target.pid().to_string();
    let timed = TRACING_COMMANDS.map(|command| [command, &["-d", "0.2", "-p", &pid]].concat());
    // These have no end of their own.
    let endless = [&["latency", "-i", "0.01"][..], &["top"], &["log", "main.lua:2", "1"]];
    let instant = [&["stacks"][..], &["list"]];
    let others =
        endless.iter().chain(&instant).map(|command| [command, &["-p", &pid][..]].concat());
    for arguments in
        timed.into_iter().chain(others).chain([vec!["script", "vm_calls"], vec!["doctor"]])
    {
        // The reader has gone before vmtrace starts.
        let script = r#"mkfifo pipe && exec 3<>pipe >pipe 3<&- && rm pipe && exec "$@""#;
        let mut command = lua_command("sh");
        command.current_dir(target.scratch().path()).args(["-c", script, "sh"]);
        let output = command.arg(paths::binary("vmtrace")).args(arguments).run().success();
        assert!(output.stderr.lines().all(|line| line.starts_with("Tracing")), "{output}");
    }
}
