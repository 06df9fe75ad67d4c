//! The threads of a process, and where those that are off a CPU have stopped.

use std::fs;

use procfs::process::Process;

/// Two readings that are equal show that a thread which is off its CPU did not run between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OsThread {
    pub id: i32,
    /// The id in the thread's own pid namespace.
    pub own_id: u32,
    /// It is known unless the thread is on a CPU, or waits for one.
    pub stack_pointer: Option<usize>,
    pub is_in_system_call: bool,
    switches: [Option<u64>; 2],
}

impl OsThread {
    /// Returns `None` if the thread has ended.
    pub fn read(pid: i32, id: i32) -> Option<Self> {
        let status = Process::new(pid).ok()?.task_from_tid(id).ok()?.status().ok()?;
        if status.state.starts_with(['Z', 'X']) {
            return None;
        }
        // This is `running`, or a call's number or -1, any arguments, and the two pointers.
        let call = fs::read_to_string(format!("/proc/{pid}/task/{id}/syscall")).unwrap_or_default();
        let pointer = call.split_whitespace().nth_back(1).and_then(|word| word.strip_prefix("0x"));
        let stack_pointer = pointer.and_then(|digits| usize::from_str_radix(digits, 16).ok());
        Some(Self {
            id,
            own_id: status.nspid.and_then(|ids| ids.last().copied()).unwrap_or(id) as u32,
            stack_pointer,
            is_in_system_call: stack_pointer.is_some() && !call.starts_with('-'),
            switches: [status.voluntary_ctxt_switches, status.nonvoluntary_ctxt_switches],
        })
    }

    pub fn all(pid: i32) -> Vec<Self> {
        let tasks = Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten();
        tasks.filter_map(|task| Self::read(pid, task.ok()?.tid)).collect()
    }
}
