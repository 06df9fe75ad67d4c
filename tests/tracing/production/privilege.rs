//! The least privilege that each command needs, and what is said when something is missing.

use std::path::PathBuf;
use std::process::Command;

use harness::{Need, Output, Run, Scratch, Target, Vmtrace, confined, paths, require, vmtrace};

use super::{COUNTED, JSON, TRACING_COMMANDS, after_script, calls, items};

const OWNER: u32 = 65532;
const STRANGER: u32 = 65533;
/// Makes the kernel claim a version that has only the older way to attach a uprobe.
const OLD_RELEASE: &[&str] = &["setarch", "--uname-2.6"];

/// A VM of a user without privilege, and a `vmtrace` that anyone may run.
struct Machine {
    target: Target,
    vmtrace: PathBuf,
    _programs: Scratch,
}

impl Machine {
    fn new() -> Self {
        let programs = Scratch::public();
        // The user cannot enter the target's folder, so the program comes as an argument.
        let mut lua = after_script(&["env"], r#"chmod 755 ."#);
        let user = confined(OWNER, &[""; 0]);
        lua.arg(user.get_program()).args(user.get_args()).arg(programs.install("vmlua"));
        let target = Target::start_with(lua, COUNTED);
        Self { target, vmtrace: programs.install("vmtrace"), _programs: programs }
    }

    fn run(&self, user: u32, capabilities: &[&str], command: &[&str]) -> Output {
        let mut tracer = confined(user, capabilities);
        tracer.arg(&self.vmtrace).args(command).args(["-p", &self.target.pid().to_string()]);
        if !["list", "stacks"].contains(&command[0]) {
            tracer.args(["-d", "0.01"]);
        }
        tracer.run()
    }

    /// The capabilities suffice, and without any one of them the error names it.
    #[track_caller]
    fn assert_least(&self, user: u32, least: &[&str], command: &[&str]) {
        let output = self.run(user, least, command);
        // A VM that is blocked never says which lines it has.
        assert!(output.status.success() || output.stderr.starts_with("Tracing"), "{output}");
        for missing in least {
            let rest = Vec::from_iter(least.iter().copied().filter(|name| name != missing));
            self.run(user, &rest, command).code(1).stderr_has(missing).stderr_has("sudo");
        }
    }
}

/// What this kernel needs for BPF and uprobes.
fn for_bpf() -> &'static [&'static str] {
    let release = Command::new("uname").arg("-r").run().stdout;
    let mut numbers = release.split(['.', '-', '\n']).map(|number| number.parse::<u32>().ok());
    let has_links = (numbers.next(), numbers.next()) >= (Some(Some(6)), Some(Some(10)));
    if has_links { &["CAP_BPF", "CAP_PERFMON"] } else { &["CAP_SYS_ADMIN"] }
}

/// What Yama adds for a VM of one's own.
fn for_own_vm() -> &'static [&'static str] {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if ["", "0"].contains(&scope.trim()) { &[] } else { &["CAP_SYS_PTRACE"] }
}

#[test]
fn each_command_needs_the_capabilities_that_the_manual_lists() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let machine = Machine::new();
    let (to_read, to_write) =
        (["CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH"], ["CAP_SYS_PTRACE", "CAP_DAC_OVERRIDE"]);
    for command in [["list"], ["stacks"]] {
        machine.assert_least(OWNER, for_own_vm(), &command);
        machine.assert_least(STRANGER, &to_read, &command);
    }
    for command in TRACING_COMMANDS.into_iter().filter(|command| command[0] != "top") {
        machine.assert_least(OWNER, &[for_bpf(), for_own_vm()].concat(), command);
        let access = if command == ["profile"] { to_read } else { to_write };
        machine.assert_least(STRANGER, &[for_bpf(), &access].concat(), command);
    }
    machine
        .run(STRANGER, &[for_bpf(), &to_read].concat(), &["latency"])
        .code(1)
        .stderr_has(to_write[1]);
    // Without BPF, top still shows the processes, and says why it shows no more.
    machine
        .run(OWNER, &[for_bpf(), for_own_vm()].concat(), &["top"])
        .success()
        .stdout_has("FUNCTION");
    machine.run(OWNER, for_own_vm(), &["top"]).success().stdout_has("PROCESS").stdout_has("sudo");
}

#[test]
fn tracers_that_attach_in_different_ways_share_a_vm() {
    require!(Need::Bpf, Need::Program("setarch"));
    let mut target = Target::start(COUNTED);
    let mut old_way = after_script(OLD_RELEASE, "true");
    old_way.arg(paths::binary("vmtrace"));
    let tracers =
        [old_way, vmtrace()].map(|command| Vmtrace::attach_with(command, JSON, target.pid()));
    target.advance();
    assert_eq!(tracers.map(|tracer| calls(&tracer.interrupt().json(), "a")), [1009; 2]);
}

/// A command in which these folders are empty.
fn hiding(folders: &[&str], runner: &[&str]) -> Command {
    let mounts =
        Vec::from_iter(folders.iter().map(|folder| format!("mount -t tmpfs none {folder}")));
    after_script(&[runner, &["unshare", "--mount"]].concat(), &mounts.join(" && "))
}

/// A command that sees a kernel built without BPF.
fn without_bpf() -> Command {
    let mut command = hiding(&["/proc/sys/kernel"], &[]);
    command.args(["strace", "-f", "-qq", "-o", "/dev/null", "--seccomp-bpf"]);
    command.args(["-e", "trace=bpf", "-e", "inject=bpf:error=ENOSYS"]);
    command
}

#[test]
fn what_the_kernel_lacks_is_named_with_its_cure() {
    require!(Need::Bpf, Need::Program("setarch"), Need::Program("strace"));
    let target = Target::start(COUNTED);
    let no_uprobes = || hiding(&["/sys/bus/event_source/devices", "/sys/kernel"], OLD_RELEASE);
    let no_types = || hiding(&["/sys/kernel/btf"], &[]);
    let cases: [(&dyn Fn() -> Command, _, _); 3] = [
        (&without_bpf, "latency", "CONFIG_BPF_SYSCALL"),
        (&no_uprobes, "latency", "CONFIG_UPROBE_EVENTS"),
        (&no_types, "profile", "CONFIG_DEBUG_INFO_BTF"),
    ];
    for (machine, command, cure) in cases {
        let run =
            |arguments: &[&str]| machine().arg(paths::binary("vmtrace")).args(arguments).run();
        let pid = target.pid().to_string();
        run(&[command, "-p", &pid]).code(1).stderr_has(cure);
        run(&["doctor"]).stdout_has("MISSING").stdout_has(cure);
        run(&["stacks", "-p", &pid]).success().stdout_has("main.lua:5");
    }
}

#[test]
fn without_bpf_the_demo_says_why_and_shows_what_works() {
    require!(Need::Bpf, Need::Program("strace"));
    let (demo, vmlua) = (paths::root().join("tools/demo"), paths::binary("vmlua"));
    let output = without_bpf().arg(&demo).arg(vmlua.parent().unwrap()).run().success();
    let output = output.stdout_has("CONFIG_BPF_SYSCALL").stdout_has("20000 requests");
    output.stdout_has("Stacks of pid").stdout_has("vm:function-time");
    Command::new(demo).arg(vmlua.parent().unwrap()).run().success().stdout_has("Latency of calls");
}

#[test]
fn list_shows_the_running_vms_and_their_probes() {
    require!(Need::Bpf);
    let (target, other) = (Target::start(COUNTED), Command::new("cat").start());
    let _tracer = Vmtrace::attach(JSON, target.pid());
    let list = vmtrace().args(["list", "--format", "json"]).run().success().json();
    let find = |pid: u32| items(&list["vms"]).iter().find(|vm| vm["os_pid"] == pid);
    assert_eq!(find(other.pid()), None);
    let vm = find(target.pid()).expect("the target");
    assert_eq!((&vm["tracers"], &vm["processes"]), (&1.into(), &1.into()));
    assert!(items(&vm["probes"]).iter().any(|probe| probe["name"] == "message-send"), "{vm}");
}

#[test]
fn list_advises_sudo_to_anyone_but_root() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let machine = Machine::new();
    let notes = |user| {
        let mut list = confined(user, &[""; 0]);
        let list = list.arg(&machine.vmtrace).args(["list", "--format", "json"]).run().success();
        list.json()["notes"].to_string()
    };
    let (stranger, root) = (notes(STRANGER), notes(0));
    assert!(stranger.contains("sudo"), "{stranger}");
    assert!(root.contains("CAP_SYS_PTRACE") && !root.contains("sudo"), "{root}");
}
