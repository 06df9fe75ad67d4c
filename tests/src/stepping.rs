//! Instruction counts of a process that a tracer is attached to.
//!
//! Uprobes cannot be set in a program under valgrind, and many machines have no hardware counters.
//! So the process is single-stepped, which is exact, and takes tens of microseconds an instruction.

use std::io;

use crate::Target;

fn request(what: libc::c_uint, pid: libc::pid_t, data: libc::c_int) {
    // SAFETY: none of the requests made here takes a pointer.
    let outcome = unsafe { libc::ptrace(what, pid, 0_usize, data as usize) };
    assert!(outcome == 0, "cannot step pid {pid}: {}", io::Error::last_os_error());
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
