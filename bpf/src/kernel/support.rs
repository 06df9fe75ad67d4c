//! What tracing needs of the kernel and of this process.

use std::fs;
use std::path::Path;

use rustix::thread::CapabilitySet;

/// The oldest kernel on which the BPF programs are known to load.
const OLDEST_KERNEL: (u32, u32) = (6, 1);

/// Multi links came with Linux 6.6, but until this version their filter let only one thread through.
const FIRST_WITH_UPROBE_LINKS: (u32, u32) = (6, 10);

pub struct Check {
    pub subject: String,
    /// The cause and the cure, if the check fails.
    pub problem: Option<String>,
}

fn check(subject: &str, holds: bool, problem: &str) -> Check {
    Check { subject: subject.into(), problem: (!holds).then(|| problem.into()) }
}

/// Every prerequisite of BPF tracing, the most basic first.
pub fn checks() -> Vec<Check> {
    let release = release();
    let own_pid = fs::read_link("/proc/self").unwrap_or_default();
    let user_map =
        fs::read_to_string("/proc/self/uid_map").unwrap_or_else(|_| "0 0 4294967295".into());
    vec![
        check(
            "/proc shows this pid namespace",
            own_pid == Path::new(&std::process::id().to_string()),
            "/proc is missing or belongs to another pid namespace; mount it: mount -t proc proc /proc",
        ),
        check(
            "the kernel has BPF",
            Path::new("/proc/sys/kernel/unprivileged_bpf_disabled").exists(),
            "this kernel has no BPF; use one built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS",
        ),
        check(
            "the kernel has uprobes",
            Path::new("/sys/bus/event_source/devices/uprobe/type").exists(),
            "this kernel has no uprobes, or /sys is not mounted; mount it, or use a kernel built \
             with CONFIG_UPROBE_EVENTS",
        ),
        privilege(),
        check(
            "the first user namespace",
            user_map.split_whitespace().eq(["0", "0", "4294967295"]),
            "root in a user namespace may not use BPF; run vmtrace on the host, from where it can \
             trace VMs in containers",
        ),
        check(
            &format!("Linux {release} is recent enough"),
            kernel_version() >= OLDEST_KERNEL,
            &format!(
                "Linux {release} is too old; use {}.{} or later",
                OLDEST_KERNEL.0, OLDEST_KERNEL.1
            ),
        ),
    ]
}

fn privilege() -> Check {
    let (least, names) = match has_uprobe_links() {
        true => (CapabilitySet::BPF | CapabilitySet::PERFMON, "CAP_BPF and CAP_PERFMON"),
        false => (CapabilitySet::SYS_ADMIN, "CAP_SYS_ADMIN"),
    };
    check(
        "privilege to load BPF and attach uprobes",
        has(least) || has(CapabilitySet::SYS_ADMIN),
        &format!(
            "tracing needs privilege; run vmtrace with sudo, or give it {names} (in a container, \
             make the container privileged)"
        ),
    )
}

/// Whether uprobes are attached as multi links, and not as perf events.
pub fn has_uprobe_links() -> bool {
    kernel_version() >= FIRST_WITH_UPROBE_LINKS
}

/// The cause and the cure, if `kernel.perf_event_paranoid` may keep this process from sampling.
pub fn perf_event_restriction() -> Option<String> {
    let level = sysctl("perf_event_paranoid").filter(|level| *level >= 3)?;
    (!has(CapabilitySet::SYS_ADMIN)).then(|| {
        format!(
            "kernel.perf_event_paranoid is {level}, at which Debian's and Ubuntu's kernels let only \
             CAP_SYS_ADMIN sample: run profile, account and top with sudo, or set it to 2"
        )
    })
}

/// The value of `kernel.NAME`, unless it is missing or negative.
pub fn sysctl(name: &str) -> Option<u32> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// Whether this process has all of these capabilities.
pub fn has(capabilities: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(capabilities))
}

fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

fn kernel_version() -> (u32, u32) {
    version(&release())
}

fn version(release: &str) -> (u32, u32) {
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit());
    let mut next = || numbers.next().and_then(|number| number.parse().ok()).unwrap_or(0);
    (next(), next())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_release_compares_by_number() {
        let versions = ["6.1.0-18-amd64", "5.15.0", "6.12-rc1", ""].map(super::version);
        assert_eq!(versions, [(6, 1), (5, 15), (6, 12), (0, 0)]);
    }
}
