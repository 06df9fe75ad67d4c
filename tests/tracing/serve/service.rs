//! The systemd unit: its syntax, and that its privilege is enough and no more.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use harness::{Need, Run, Scratch, Target, lua_command, paths, require};

use super::{CALLS_OF_F, COUNTED, Server, private_copy};

fn unit() -> String {
    fs::read_to_string(paths::root().join("packaging/vmtrace-serve.service")).unwrap()
}

fn setting(name: &str) -> Vec<String> {
    let unit = unit();
    let value = unit.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap();
    value.split(' ').map(String::from).collect()
}

/// A folder from which any user can run programs.
fn public_scratch() -> Scratch {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.path(), Permissions::from_mode(0o755)).unwrap();
    scratch
}

/// Runs a program as the unit does: as a user of no importance, with these capabilities alone.
fn confined(capabilities: &[String]) -> Command {
    let names = capabilities.iter().map(|name| name.replace("CAP_", ",+").to_lowercase());
    let set = format!("-all{}", String::from_iter(names));
    let mut command = lua_command("setpriv");
    command.args(["--reuid=65533", "--regid=65533", "--clear-groups", "--no-new-privs"]);
    command.args(["--inh-caps", &set, "--ambient-caps", &set, "--bounding-set", &set]);
    command
}

#[test]
fn the_capabilities_of_the_unit_suffice_and_each_is_needed() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let capabilities = setting("AmbientCapabilities");
    assert_eq!(capabilities, setting("CapabilityBoundingSet"));
    let scratch = public_scratch();
    let (vmtrace, vmlua) = (private_copy(&scratch, "vmtrace"), private_copy(&scratch, "vmlua"));
    let mut target = Target::start_with(lua_command(&vmlua), COUNTED);

    let mut command = confined(&capabilities);
    command.arg(&vmtrace);
    let server = Server::start_with(command, &["--exe", vmlua.to_str().unwrap()]);
    target.advance();
    server.scrape().expect(CALLS_OF_F, 1009);

    let pid = target.pid().to_string();
    for missing in &capabilities {
        let rest = Vec::from_iter(capabilities.iter().filter(|name| *name != missing).cloned());
        let mut command = confined(&rest);
        command.arg(&vmtrace).args(["serve", "--listen", "0", "-d", "0.01", "-p", &pid]);
        command.run().code(1).stderr_has(missing);
    }
}

#[test]
fn a_server_that_cannot_see_other_users_says_so() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let scratch = public_scratch();
    let mut command = confined(&["CAP_SYS_ADMIN".into()]);
    command.arg(private_copy(&scratch, "vmtrace"));
    command.args(["serve", "--listen", "0", "-d", "0.01", "--exe"]);
    command.arg(private_copy(&scratch, "vmlua")).run().success().stderr_has("CAP_SYS_PTRACE");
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
    let vmlua = private_copy(&scratch, "vmlua");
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
    assert!(made.contains("perf_event_open"), "{made:?}");
    assert_eq!(made.difference(&allowed).collect::<Vec<_>>(), [""; 0]);
}
