//! The helper as a child that shares the VM's memory, as one of `vfork` does.
//!
//! It opens no file and runs no program, so it works after `setuid` and `chroot`, and shows the memory
//! to nobody who could not read it before. It has a stack of its own, sends no SIGCHLD, and can run
//! out of memory without harm to the VM.

use std::alloc::Layout;
use std::ffi::{c_int, c_void};
use std::ptr::{self, null_mut};

use super::allocator::Arena;
use super::standard_error;
use crate::reader::{Error, Memory, Result};
use crate::writer::memory::ROOT;

const STACK: Layout = Layout::new::<[u128; 1 << 14]>();
const FAILURE: &[u8] = b"cannot print the stacks: that needs more memory, or room for another \
                         process; use `vmtrace stacks`\n";

/// The caller's own address space. The kernel reads it, so a stale address is an error and no crash.
struct OwnMemory(libc::pid_t);

impl Memory for OwnMemory {
    fn read_into(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let from = libc::iovec { iov_base: ptr::without_provenance_mut(address), ..to };
        // SAFETY: the call writes only to `bytes`.
        let length = unsafe { libc::process_vm_readv(self.0, &to, 1, &from, 1, 0) };
        if length as usize == bytes.len() { Ok(()) } else { Err(Error::Unmapped(address)) }
    }
}

struct Job<'a> {
    pid: u32,
    arena: &'a Arena,
    /// What to print. A report lies in the arena.
    text: &'a [u8],
}

extern "C" fn help(job: *mut c_void) -> c_int {
    // SAFETY: the thread that owns the job is stopped until this child ends.
    let job = unsafe { &mut *job.cast::<Job<'_>>() };
    let memory = OwnMemory(std::process::id() as libc::pid_t);
    // SAFETY: this is a child with its signals blocked, and the report is all that it keeps.
    unsafe { job.arena.serve_this_child() };
    job.text = super::report(job.pid, &memory, ROOT.address()).leak().as_bytes();
    0
}

pub fn print() {
    // If the arena is taken, another thread is printing the stacks.
    let Some(arena) = Arena::take() else { return };
    let mut job = Job { pid: std::process::id(), arena: &arena, text: FAILURE };
    if let Some(stack) = arena.allocate(STACK) {
        // SAFETY: each call gets a place for its set. The child runs on its own stack while this thread
        // is stopped, and inherits a mask that keeps the program's handlers from running in it.
        unsafe {
            let (mut all, mut mask) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut mask);
            let (top, flags) = (stack.add(STACK.size()), libc::CLONE_VM | libc::CLONE_VFORK);
            let helper = libc::clone(help, top.as_ptr().cast(), flags, (&raw mut job).cast());
            arena.end_service();
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            if helper > 0 {
                super::reap(helper);
            }
        }
    }
    standard_error::write(job.text);
}
