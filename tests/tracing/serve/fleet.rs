//! Which VMs are followed, as they start and end.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use harness::{Need, Run, Scratch, Target, Vmtrace, lua_command, paths, require};

use super::{CALLS_OF_F, COUNTED, Server};

const ATTACHES: &str = "vmtrace_attaches_total";
const VMS: &str = "vmtrace_vms ";

fn follow(executable: &Path) -> Server {
    Server::start(&["--exe", executable.to_str().unwrap(), "-f", "f"])
}

fn start(executable: &Path) -> Target {
    Target::start_with(lua_command(executable), COUNTED)
}

#[test]
fn the_vms_of_an_executable_are_followed_as_they_start_and_end() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let vmlua = scratch.install("vmlua");
    let (mut early, mut bystander) = (start(&vmlua), Target::start(COUNTED));
    let mut server = follow(&vmlua);
    let mut late = start(&vmlua);
    server.wait_for(VMS, 2);
    for target in [&mut early, &mut late, &mut bystander] {
        target.advance();
    }
    server.scrape().expect(CALLS_OF_F, 2 * 1009);

    early.succeed();
    late.stop(libc::SIGKILL);
    let page = server.wait_for(VMS, 0);
    page.expect(CALLS_OF_F, 4 * 1009).expect("vmtrace_lost_tails_total", 1).expect(ATTACHES, 2);
}

#[test]
fn vms_that_come_and_go_leave_nothing_behind() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let vmlua = scratch.install("vmlua");
    let mut server = follow(&vmlua);
    let folder = format!("/proc/{}/fd", server.child.pid());
    let descriptors = || fs::read_dir(&folder).unwrap().count();
    let before = descriptors();
    for _ in 0..2 {
        let mut targets: Vec<_> = (0..8).map(|_| start(&vmlua)).collect();
        server.wait_for(VMS, 8);
        targets.iter_mut().for_each(|target| _ = target.succeed());
        server.wait_for(VMS, 0);
    }
    server.scrape().expect(CALLS_OF_F, 16 * 3 * 1009).expect("vmtrace_lost_tails_total", 0);
    server.child.wait_until("its descriptors to close", |_| descriptors() <= before);
}

#[test]
fn an_upgrade_is_followed_and_so_are_the_vms_from_before_it() {
    require!(Need::Bpf);
    let (first, second) = (Scratch::new(), Scratch::new());
    let (vmlua, link) = (first.install("vmlua"), first.path().join("current"));
    symlink(&vmlua, &link).unwrap();
    let deleted = start(&link);
    fs::rename(second.install("vmlua"), &vmlua).unwrap();
    let mut server = follow(&link);
    let replaced = start(&link);
    server.wait_for(VMS, 2);

    fs::remove_file(&link).unwrap();
    symlink(second.install("vmlua"), &link).unwrap();
    let relinked = start(&link);
    server.wait_for(VMS, 3);
    [deleted, replaced, relinked].iter_mut().for_each(|target| _ = target.succeed());
    server.wait_for(VMS, 0).expect(CALLS_OF_F, 9 * 1009);
}

#[test]
fn a_vm_that_cannot_be_traced_is_reported_and_the_others_carry_on() {
    require!(Need::Bpf);
    let scratch = Scratch::new();
    let vmlua = scratch.install("vmlua");
    let (mut crowded, mut free) = (start(&vmlua), start(&vmlua));
    let mut tracers: Vec<_> =
        (0..8).map(|_| Vmtrace::attach(&["latency"], crowded.pid())).collect();
    let mut server = follow(&vmlua);
    free.advance();
    server.scrape().expect("vmtrace_untraced_vms", 1).expect(VMS, 1).expect(CALLS_OF_F, 1009);
    crowded.succeed();
    server.wait_for("vmtrace_untraced_vms", 0);
    assert_eq!(server.child.stderr().matches("already has 8 tracers").count(), 1);
    tracers.iter_mut().for_each(|tracer| tracer.signal(libc::SIGTERM));
}

#[test]
fn a_child_that_shares_the_memory_of_a_vm_is_no_second_vm() {
    require!(Need::Bpf, Need::Program("cc"));
    let scratch = Scratch::new();
    let vmlua = scratch.install("vmlua");
    let source = r#"#include <unistd.h>
        int hold(void *state) {
            char byte;
            if (vfork() == 0) _exit(write(1, "held", 4) + read(0, &byte, 1));
            return 0;
        }"#;
    let library = scratch.c_library("hold", source);
    let hold = format!("assert(package.loadlib({library:?}, 'hold'))()");
    let mut parent = lua_command(&vmlua).args(["-e", &hold]).start();
    parent.wait_for_stdout("held");
    follow(&vmlua).scrape().expect(VMS, 1).expect("vmtrace_untraced_vms", 0);
    parent.finish().success();
}

/// In a pid namespace of its own, where the next pid can be chosen. The server is stopped while the
/// pid changes hands, so it never sees the pid vacant.
fn reuse_a_pid(target: impl Fn(&Path) -> [String; 2], attaches: u64) {
    const SCRIPT: &str = r#"exec 3<&0
        vm() {
            echo 4999 >/proc/sys/kernel/ns_last_pid
            "$VMLUA" -e "io.open('$READY', 'w'):close() $1" <&3 &
            [ $! = 5000 ] || exit 1
            cat "$READY"
        }
        mkfifo "$READY"
        vm 'require "process".sleep(1000)'
        "$@" & server=$!
        read -r _
        kill -STOP $server; kill -KILL 5000; wait 5000
        vm 'local function f() end io.read() for _ = 1, 1009 do f() end'
        kill -CONT $server
        wait 5000; echo finished; read -r _"#;
    let scratch = Scratch::new();
    let vmlua = scratch.install("vmlua");
    let mut command = lua_command("unshare");
    command.args(["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", SCRIPT, "sh"]);
    command.env("VMLUA", &vmlua).env("READY", scratch.path().join("ready"));
    command.arg(paths::binary("vmtrace"));
    let mut server = Server::start_with(command, &target(&vmlua).each_ref().map(String::as_str));
    server.wait_for(VMS, 1);
    server.child.write("\n");
    server.wait_for("vmtrace_lost_tails_total", 1);
    server.wait_for(ATTACHES, attaches);
    server.child.write("\n");
    server.child.wait_for_stdout("finished");
    let page = server.wait_for(VMS, 0);
    assert_eq!((page.sum(ATTACHES), page.sum(CALLS_OF_F)), (attaches, (attaches - 1) * 1009));
    server.child.finish();
}

#[test]
fn a_reused_pid_is_not_followed() {
    require!(Need::Bpf, Need::Program("unshare"));
    reuse_a_pid(|_| ["-p".into(), "5000".into()], 1);
}

#[test]
fn a_reused_pid_of_the_same_executable_is_a_new_vm() {
    require!(Need::Bpf, Need::Program("unshare"));
    reuse_a_pid(|vmlua| ["--exe".into(), vmlua.display().to_string()], 2);
}
