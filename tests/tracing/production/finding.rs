//! Finding the target, and keeping hold of the right one.

use std::fs;
use std::mem::offset_of;
use std::process::Command;

use harness::{Need, Run, Scratch, Target, Vmtrace, lua_command, paths, require, row, vmtrace};
use vmtrace_provider::layout::{MAGIC, Root, VERSION};

use super::{
    COUNTED, JSON, TRACING_COMMANDS, after_script, assert_traceable, calls, items, trace_script,
};

const NAMESPACES: &[&str] = &["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"];

#[test]
fn a_stripped_binary() {
    require!(Need::Bpf, Need::Program("strip"));
    let scratch = Scratch::new();
    let vmlua = scratch.install("vmlua");
    Command::new("strip").arg("--strip-all").arg(&vmlua).run().success();
    let mut target = Target::start_with(lua_command(&vmlua), COUNTED);
    let pid = target.pid();
    assert_traceable(&mut target, pid);
}

#[test]
fn a_binary_that_is_deleted_and_then_replaced() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let vmlua = scratch.install("vmlua");
    let mut target = Target::start_with(lua_command(&vmlua), COUNTED);
    let pid = target.pid();
    fs::remove_file(&vmlua).unwrap();
    assert_traceable(&mut target, pid);
    fs::rename(scratch.install("vmtrace"), &vmlua).unwrap();
    assert_traceable(&mut target, pid);
}

#[test]
fn a_vm_in_other_namespaces_from_outside_and_inside() {
    require!(Need::Bpf, Need::Program("unshare"), Need::Program("nsenter"));
    // The VM's file exists only in its own mount namespace.
    let scratch = Scratch::new();
    let (folder, original) = (scratch.path().display(), paths::binary("vmlua"));
    let script = format!("mount -t tmpfs none {folder} && cp {original:?} {folder}");
    let mut command = after_script(NAMESPACES, &script);
    command.arg(scratch.path().join("vmlua"));
    let mut target = Target::start_with(command, COUNTED);
    let wrapper = target.pid();
    let children = fs::read_to_string(format!("/proc/{wrapper}/task/{wrapper}/children")).unwrap();
    let outer: u32 = children.trim().parse().unwrap();
    assert_traceable(&mut target, outer);

    let inside = || {
        let mut command = Command::new("nsenter");
        command.args(["--pid", "--mount", "--target", &outer.to_string()]);
        command.arg(paths::binary("vmtrace"));
        command
    };
    let tracer = Vmtrace::attach_with(inside(), &[JSON, &["-i", "0.05"]].concat(), 1);
    let outside = Vmtrace::attach(JSON, outer);
    inside().arg("list").run().success().stdout_has("      1  vmlua");
    inside().args(["account", "-d", "0.1", "-p", "1"]).run().success().stdout_has("file:read");
    target.advance();
    assert_eq!(row(&outside.interrupt().json(), "a")["os_pid"], outer);
    let mut tracer = tracer;
    let total = |text: &str| -> u64 {
        let reports = text.lines().filter_map(|line| serde_json::from_str(line).ok());
        reports.map(|report| calls(&report, "a")).sum()
    };
    tracer.wait_until("every call", |tracer| total(&tracer.stdout()) >= 1009);
    assert_eq!(total(&tracer.stdout()), 1009);
    // The namespace ends with its first process, and the tracer inside with it.
    target.succeed();
}

#[test]
fn the_pid_of_a_wrapper_leads_to_its_vm() {
    require!(Need::Bpf);
    let mut command = lua_command("sh");
    command.args(["-c", r#""$@"; exit"#, "sh"]).arg(paths::binary("vmlua"));
    let mut target = Target::start_with(command, COUNTED);
    let refusal = vmtrace().args(["latency", "-p", &target.pid().to_string()]).run().code(1);
    let advised = refusal.stderr.trim().rsplit_once("try -p ").expect(&refusal.stderr).1;
    assert_traceable(&mut target, advised.parse().unwrap());
    target.succeed();
}

#[test]
fn the_vms_that_a_vm_starts_are_traced_from_their_first_call() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    scratch.write(
        "main.lua",
        "local function first() end first()
        local depth = tonumber(...)
        if depth < 3 then for _ = 1, 2 do assert(os.execute('$VMLUA main.lua ' .. depth + 1)) end end",
    );
    let report = trace_script(&scratch, "$VMLUA main.lua 1");
    let rows = items(&report["rows"]).iter().filter(|row| row["name"] == "first");
    assert_eq!((rows.count(), calls(&report, "first")), (7, 7), "{report:#}");
}

#[test]
fn a_vm_with_an_empty_environment_is_found_and_said_to_be_late() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    scratch.write(
        "main.lua",
        "local function f() end
        local process = require 'process'
        for _ = 1, 200 do f() process.sleep(0.01) end",
    );
    let report = trace_script(&scratch, "env -i $VMLUA main.lua");
    assert!((1..=200).contains(&calls(&report, "f")), "{report:#}");
    assert!(report["notes"][0].as_str().unwrap().contains("traced late"), "{report:#}");
}

#[test]
fn no_event_leaks_between_two_vms_of_one_binary() {
    require!(Need::Bpf);
    let (mut first, mut second) = (Target::start(COUNTED), Target::start(COUNTED));
    let tracers = [&first, &second].map(|target| Vmtrace::attach(JSON, target.pid()));
    let lines = Vmtrace::attach(&["count", "--format", "json", "main.lua:2"], first.pid());
    let mut untraced = Target::start(COUNTED);
    for _ in 0..2 {
        second.advance();
        untraced.advance();
    }
    first.advance();
    assert_eq!(super::tracers(untraced.pid()), 0);
    assert_eq!(tracers.map(|tracer| calls(&tracer.interrupt().json(), "a")), [1009, 2018]);
    assert_eq!(lines.interrupt().json()["rows"][0]["count"], 1009);
}

#[test]
fn no_event_leaks_from_a_fork() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let library = scratch.c_library(
        "fork",
        "#include <lua.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int is_child(lua_State *L) {
            int status = 0, child = fork();
            if (child) waitpid(child, &status, 0);
            lua_pushboolean(L, !child);
            lua_pushinteger(L, status);
            return 2;
        }",
    );
    let mut target = Target::start(&format!(
        "local function a() end local function in_child() end
        local fork = assert(package.loadlib({library:?}, 'is_child'))
        gate() for _ = 1, 100 do a() end
        local is_child, status = fork()
        if is_child then for _ = 1, 100003 do a() in_child() end os.exit(0) end
        assert(status == 0) a()"
    ));
    let tracer = Vmtrace::attach(JSON, target.pid());
    target.succeed();
    let report = tracer.finish().json();
    assert_eq!((calls(&report, "a"), calls(&report, "in_child")), (101, 0), "{report:#}");
}

#[test]
fn a_reused_pid_is_not_taken_for_the_target() {
    require!(Need::Bpf, Need::Program("unshare"));
    // In a pid namespace of its own, the script chooses the next pid. The tracer sleeps meanwhile.
    let scratch = Scratch::new();
    let endless = |name| format!("local function {name}() end while true do {name}() end");
    let script = r#"set -e
        "$VMLUA" -e "$OLD" & old=$!
        "$VMTRACE" latency --format json -i 0.05 -p $old >report & tracer=$!
        until grep -qs '"old"' report; do sleep 0.02; done
        kill -STOP $tracer; kill -KILL $old; wait $old || true
        echo $((old - 1)) >/proc/sys/kernel/ns_last_pid
        "$VMLUA" -e "$NEW" & test $! = $old
        until "$VMTRACE" list -p $old >&2; do sleep 0.02; done
        kill -CONT $tracer; wait $tracer
        "$VMTRACE" list --format json -p $old"#;
    let mut command = lua_command(NAMESPACES[0]);
    command.args(&NAMESPACES[1..]).args(["sh", "-c", script]).current_dir(scratch.path());
    command.env("VMLUA", paths::binary("vmlua")).env("VMTRACE", paths::binary("vmtrace"));
    let list = command.env("OLD", endless("old")).env("NEW", endless("new")).run().success().json();
    assert_eq!(list["vms"][0]["tracers"], 0);
    let report = scratch.read("report");
    assert!(report.contains("is missing") && !report.contains(r#""new""#), "{report}");
}

#[test]
fn every_command_reports_on_a_target_that_exits_or_is_killed() {
    require!(Need::Bpf);
    const BUSY: &str = "local function work()
            for _ = 1, 1e4 do end
        end
        gate() local stop = os.clock() + 0.3 while os.clock() < stop do work() end gate()";
    for commands in TRACING_COMMANDS.chunks(5) {
        for is_killed in [false, true] {
            let mut target = Target::start(BUSY);
            let tracers: Vec<_> =
                commands.iter().map(|command| Vmtrace::attach(command, target.pid())).collect();
            target.advance();
            if is_killed {
                target.stop(libc::SIGKILL);
            } else {
                target.succeed();
            }
            for (command, tracer) in commands.iter().zip(tracers) {
                let subject = match command[0] {
                    "account" => "1 <main>",
                    "log" => " 1\n",
                    _ => "main.lua",
                };
                let report = tracer.finish().stdout_has(subject);
                assert!(is_killed || !report.stdout.contains("is missing"), "{report}");
            }
        }
    }
}

/// A copy of `vmlua` that claims a layout from the future.
fn future_vmlua(scratch: &Scratch) -> std::path::PathBuf {
    let mut bytes = fs::read(paths::binary("vmlua")).unwrap();
    let head = [&MAGIC[..], &VERSION.to_ne_bytes(), &[0; 52]].concat();
    let root = bytes.windows(head.len()).position(|window| window == head).unwrap();
    bytes[root + offset_of!(Root, version)..][..4].copy_from_slice(&4242u32.to_ne_bytes());
    let (draft, future) = (scratch.write("draft", bytes), scratch.path().join("future"));
    Command::new("install").arg(draft).arg(&future).run().success();
    future
}

#[test]
fn an_unknown_layout_is_refused_by_name() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let future = future_vmlua(&scratch);
    let target = Target::start_with(lua_command(&future), COUNTED);
    let others: [&[&str]; 3] = [&["stacks"], &["list"], &["serve", "--listen", "0"]];
    for command in TRACING_COMMANDS.iter().chain(&others) {
        let output = vmtrace().args(*command).args(["-p", &target.pid().to_string()]).run().code(1);
        output
            .stderr_has("(vmlua ")
            .stderr_has("layout version 4242")
            .stderr_has("use the vmtrace");
    }
    let mut launch = vmtrace();
    launch.args(["latency", "--"]).arg(&future).args(["-e", "print 'unharmed'"]);
    launch.run().code(125).stderr_has("layout version 4242").stdout_has("unharmed");

    let report = trace_script(&scratch, "$VMLUA -e 'os.time()'; ./future -e ''");
    assert_eq!(calls(&report, "os.time"), 1);
    assert!(report["notes"][0].as_str().unwrap().contains("layout version 4242"), "{report:#}");
}

#[test]
fn list_finds_a_vm_on_btrfs_whose_inode_number_another_program_has() {
    require!(Need::Bpf, Need::Program("mkfs.btrfs"), Need::Program("unshare"));
    let scratch = Scratch::new();
    let script = r#"set -e
        truncate -s 200M disk; mkfs.btrfs -q disk >&2; mkdir top; mount -o loop disk top
        for name in a b; do btrfs -q subvolume create top/$name; done
        cp "$(command -v cat)" top/a/program; cp "$0" top/b/program
        [ "$(stat -c %i top/a/program)" = "$(stat -c %i top/b/program)" ]
        exec 3<&0
        top/a/program <&3 >/dev/null &
        top/b/program -e 'print(1) while true do os.execute "sleep 0.1" end' >ready &
        until [ -s ready ]; do sleep 0.05; done
        "$1" list --format json"#;
    let mut command = lua_command(NAMESPACES[0]);
    command.args(&NAMESPACES[1..]).args(["sh", "-c", script]).current_dir(scratch.path());
    let mut shell = command.args(["vmlua", "vmtrace"].map(paths::binary)).start();
    shell.wait_for_stdout("\"notes\"");
    let list = shell.finish().success().json();
    let programs = Vec::from_iter(items(&list["vms"]).iter().map(|vm| &vm["command"][0]));
    assert_eq!(programs, ["top/b/program"], "{list}");
}
