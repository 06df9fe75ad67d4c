//! What tests do to a running VM with ptrace.

use std::sync::mpsc;
use std::{fs, io, thread};

use crate::{Output, TIMEOUT, Target};

fn request(what: libc::c_uint, pid: libc::pid_t, data: libc::c_int) {
    // SAFETY: none of the requests made here takes a pointer.
    let outcome = unsafe { libc::ptrace(what, pid, 0_usize, data as usize) };
    assert!(outcome == 0, "cannot ptrace pid {pid}: {}", io::Error::last_os_error());
}

/// The signal that the process next stops with.
fn next_stop(pid: libc::pid_t) -> libc::c_int {
    let mut status = 0;
    // SAFETY: the pointer is to a local, and the pid is our child's.
    let waited = unsafe { libc::waitpid(pid, &mut status, libc::__WALL) };
    assert!(waited == pid && libc::WIFSTOPPED(status), "pid {pid} ended while it was stepped");
    libc::WSTOPSIG(status)
}

/// Opens the gate at which the target waits, and counts what its main thread executes until it
/// reaches the next, to within a few hundred instructions.
///
/// Uprobes cannot be set in a program under valgrind, and many machines have no hardware counters.
/// So the process is single-stepped, which is exact, and takes tens of microseconds an instruction.
pub fn instructions_to_next_gate(target: &mut Target) -> u64 {
    const STEPS_BETWEEN_LOOKS: u64 = 64;
    let (pid, before) = (target.pid() as libc::pid_t, target.stderr());
    request(libc::PTRACE_SEIZE, pid, 0);
    request(libc::PTRACE_INTERRUPT, pid, 0);
    next_stop(pid);
    target.open_gate();
    let mut steps = 0;
    // A gate announces itself well before it blocks.
    while steps % STEPS_BETWEEN_LOOKS != 0 || target.stderr() == before {
        request(libc::PTRACE_SINGLESTEP, pid, 0);
        assert_eq!(next_stop(pid), libc::SIGTRAP, "pid {pid} got a signal while it was stepped");
        steps += 1;
    }
    request(libc::PTRACE_DETACH, pid, 0);
    steps
}

/// Runs the target to its end. The first thread that it starts stays stopped until it starts another.
pub fn finish_with_a_thread_held(target: &mut Target) -> Output {
    let tasks = fs::read_dir(format!("/proc/{}/task", target.pid())).expect("the target runs");
    let tid = |task: io::Result<fs::DirEntry>| task.ok()?.file_name().to_str()?.parse().ok();
    let old: Vec<libc::pid_t> = tasks.filter_map(tid).collect();
    let (report, progress) = mpsc::channel();
    // The end of this thread detaches all that it traces.
    let holder = thread::spawn(move || {
        old.iter().for_each(|&tid| request(libc::PTRACE_SEIZE, tid, libc::PTRACE_O_TRACECLONE));
        report.send(()).expect("the test waits");
        let mut new = 0;
        while new < 2 {
            let mut status = 0;
            // SAFETY: the pointer is to a local, and this thread waits only for those it traces.
            let tid = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
            assert!(tid > 0 && libc::WIFSTOPPED(status), "the target started only {new} threads");
            match old.contains(&tid) {
                true => request(libc::PTRACE_CONT, tid, 0),
                false => new += 1,
            }
        }
        report.send(()).expect("the test waits");
    });
    progress.recv().expect("the target can be traced");
    target.open_gate();
    // Waiting on the target itself would take its stops from the other thread.
    progress.recv_timeout(*TIMEOUT).expect("the target starts a second thread");
    holder.join().expect("the thread has done its work");
    target.finish()
}
