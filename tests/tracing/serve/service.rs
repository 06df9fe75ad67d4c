//! The systemd unit: its syntax, and that its privilege is enough and no more.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use harness::{Need, Run, Scratch, Target, confined, lua_command, paths, require};

use super::{CALLS_OF_F, COUNTED, Server};

fn unit() -> String {
    fs::read_to_string(paths::root().join("packaging/vmtrace-serve.service")).unwrap()
}

fn setting(name: &str) -> Vec<String> {
    let unit = unit();
    let value = unit.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap();
    value.split(' ').map(String::from).collect()
}

/// Stands for the one that systemd makes up.
const USER: u32 = 65533;

#[test]
fn the_capabilities_of_the_unit_suffice_and_each_is_needed() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let capabilities = setting("AmbientCapabilities");
    assert_eq!(capabilities, setting("CapabilityBoundingSet"));
    let scratch = Scratch::public();
    let (vmtrace, vmlua) = (scratch.install("vmtrace"), scratch.install("vmlua"));
    let mut target = Target::start_with(lua_command(&vmlua), COUNTED);

    let mut command = confined(USER, &capabilities);
    command.arg(&vmtrace);
    let server = Server::start_with(command, &["--exe", vmlua.to_str().unwrap()]);
    target.advance();
    server.scrape().expect(CALLS_OF_F, 1009);

    let pid = target.pid().to_string();
    for missing in &capabilities {
        let rest = Vec::from_iter(capabilities.iter().filter(|name| *name != missing).cloned());
        let mut command = confined(USER, &rest);
        command.arg(&vmtrace).args(["serve", "--listen", "0", "-d", "0.01", "-p", &pid]);
        // Newer kernels are content with less than CAP_SYS_ADMIN, and the message names that.
        let cure = if missing == "CAP_SYS_ADMIN" { "tracing needs privilege" } else { missing };
        command.run().code(1).stderr_has(cure);
    }
}

#[test]
fn a_server_that_cannot_see_other_users_says_so() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let scratch = Scratch::public();
    let mut command = confined(USER, &["CAP_SYS_ADMIN"]);
    command.arg(scratch.install("vmtrace"));
    command.args(["serve", "--listen", "0", "-d", "0.01", "--exe"]);
    command.arg(scratch.install("vmlua")).run().success().stderr_has("CAP_SYS_PTRACE");
}

#[test]
fn systemd_accepts_the_unit() {
    require!(Need::Program("systemd-analyze"));
    let scratch = Scratch::new();
    let unit = unit().replace("/usr/bin/vmtrace", paths::binary("vmtrace").to_str().unwrap());
    let file = scratch.write("vmtrace-serve.service", unit);
    let output = Command::new("systemd-analyze").arg("verify").arg(file).run().success();
    assert!(!output.stderr.contains("vmtrace-serve.service"), "{output}");
}

/// The system calls that a name of `SystemCallFilter` stands for.
fn system_calls(name: &str) -> BTreeSet<String> {
    if !name.starts_with('@') {
        return [name.into()].into();
    }
    let list = Command::new("systemd-analyze").args(["syscall-filter", name]).run().success();
    let members = list.stdout.lines().skip(1).map(str::trim);
    members.filter(|line| !line.starts_with('#')).flat_map(system_calls).collect()
}

#[test]
fn the_unit_allows_every_system_call_that_the_server_makes() {
    require!(Need::Bpf, Need::Program("systemd-analyze"), Need::Program("strace"));
    let scratch = Scratch::new();
    let vmlua = scratch.install("vmlua");
    let mut target = Target::start_with(lua_command(&vmlua), COUNTED);
    let mut command = lua_command("strace");
    command.args(["--daemonize", "--follow-forks", "-qq", "-o"]).arg(scratch.path().join("calls"));
    command.arg(paths::binary("vmtrace"));
    let mut server = Server::start_with(command, &["--exe", vmlua.to_str().unwrap()]);
    target.succeed();
    server.wait_for("vmtrace_vms ", 0).expect(CALLS_OF_F, 3 * 1009);
    server.child.stop(libc::SIGTERM).success();

    let log = scratch.read("calls");
    let name = |line: &str| Some(line.split_whitespace().nth(1)?.split_once('(')?.0.to_owned());
    let made: BTreeSet<_> = log.lines().filter_map(name).collect();
    let allowed = setting("SystemCallFilter").iter().flat_map(|name| system_calls(name)).collect();
    assert!(made.contains("bpf"), "{made:?}");
    assert_eq!(made.difference(&allowed).collect::<Vec<_>>(), [""; 0]);
}
