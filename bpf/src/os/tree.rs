//! The tree of processes.

use std::collections::HashMap;
use std::fs;

use procfs::ProcResult;
use procfs::process::{Process, Stat};

/// The contents of `/proc/PID/stat`.
pub fn stat(pid: i32) -> ProcResult<Stat> {
    Process::new(pid)?.stat()
}

/// Fails, with a cure, unless a pid is that of a running process.
pub fn require_process(pid: i32) -> anyhow::Result<()> {
    let status = Process::new(pid).and_then(|thread| thread.status());
    match status.ok().filter(|status| !status.state.starts_with('Z')).map(|status| status.tgid) {
        None => Err(super::Unreachable::NoSuchPid(pid).into()),
        Some(owner) if owner != pid => {
            anyhow::bail!(
                "{pid} is a thread of pid {owner}, and a VM is traced whole: try -p {owner}"
            )
        }
        Some(_) => Ok(()),
    }
}

/// The pid of every process, in order.
pub fn all_pids() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut pids: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    pids.sort_unstable();
    pids
}

/// The children of some processes, their children, and so on.
pub fn descendants(ancestors: impl IntoIterator<Item = i32>) -> Vec<i32> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for pid in all_pids() {
        if let Ok(stat) = stat(pid) {
            children.entry(stat.ppid).or_default().push(pid);
        }
    }
    let mut found =
        Vec::from_iter(ancestors.into_iter().filter_map(|pid| children.remove(&pid)).flatten());
    let mut visited = 0;
    while let Some(pid) = found.get(visited) {
        found.extend(children.remove(pid).unwrap_or_default());
        visited += 1;
    }
    found
}

pub fn is_descendant(mut pid: i32, ancestor: i32) -> ProcResult<bool> {
    const MAX_GENERATIONS: usize = 4096;
    for _ in 0..MAX_GENERATIONS {
        pid = stat(pid)?.ppid;
        if pid == ancestor || pid == 0 {
            break;
        }
    }
    Ok(pid == ancestor)
}

/// Whether every thread of a process sleeps in the kernel.
pub fn is_asleep(pid: i32) -> bool {
    let threads = procfs::process::Process::new(pid).and_then(|process| process.tasks());
    threads.is_ok_and(|threads| {
        threads.flatten().flat_map(|thread| thread.stat()).all(|stat| "SD".contains(stat.state))
    })
}
