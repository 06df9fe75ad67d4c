//! The two ways in which a kernel attaches a program to a place in a file.
//!
//! A perf event works on every kernel, but needs `CAP_SYS_ADMIN`. A link of the kind "multi" needs
//! only `CAP_BPF` and `CAP_PERFMON`, and detaches sooner.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;

use libbpf_rs::{Link, OpenProgramMut, ProgramAttachType, ProgramMut, UprobeMultiOpts, UprobeOpts};

use super::support::has_uprobe_links;

/// The pid with which a uprobe is for every process that maps its file.
pub const EVERY_PROCESS: i32 = -1;

/// Where a probe is, as offsets in a file, and the cookie that the program gets there.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub instruction: usize,
    /// The offset of the probe's semaphore, or 0 if it has none.
    pub semaphore: usize,
    pub cookie: u64,
}

/// Tells the kernel, before a uprobe program is loaded, in which way it will be attached.
pub fn prepare(program: &mut OpenProgramMut<'_>) {
    if has_uprobe_links() && program.section() == "uprobe" {
        program.set_attach_type(ProgramAttachType::TraceUprobeMulti);
    }
}

/// An attached program. Dropping it detaches the program on another thread, as that takes the
/// kernel up to a tenth of a second, for which no VM should wait.
pub struct Uprobe(Option<Link>);

/// The threads that detach dropped uprobes.
static DETACHING: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

impl Drop for Uprobe {
    fn drop(&mut self) {
        let link = self.0.take();
        let thread = std::thread::Builder::new().spawn(move || drop(link));
        let mut threads = DETACHING.lock().unwrap_or_else(PoisonError::into_inner);
        threads.retain(|thread| !thread.is_finished());
        threads.extend(thread);
    }
}

/// Waits until every dropped uprobe is detached. Call it before exiting: the kernel does not let a
/// thread that is being killed write to the VM, so the probe's semaphore would stay raised for good.
pub fn await_detaching() {
    for thread in DETACHING.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        let _ = thread.join();
    }
}

pub fn attach(
    program: &ProgramMut<'_>,
    pid: i32,
    file: &Path,
    site: Site,
) -> libbpf_rs::Result<Uprobe> {
    let Site { instruction, semaphore, cookie } = site;
    let link = if has_uprobe_links() {
        let options = UprobeMultiOpts {
            offsets: vec![instruction],
            ref_ctr_offsets: vec![semaphore],
            cookies: vec![cookie],
            ..UprobeMultiOpts::default()
        };
        program.attach_uprobe_multi_with_opts(pid, file, "", options)
    } else {
        let options = UprobeOpts { ref_ctr_offset: semaphore, cookie, ..UprobeOpts::default() };
        program.attach_uprobe_with_opts(pid, file, instruction, options)
    };
    Ok(Uprobe(Some(link?)))
}

/// Where `struct pt_regs` keeps the register of an argument such as `-8@%rdi` or `-8@x0`.
pub fn register_offset(argument: &str) -> Option<usize> {
    const X86_64: [&str; 15] = [
        "%r15", "%r14", "%r13", "%r12", "%rbp", "%rbx", "%r11", "%r10", "%r9", "%r8", "%rax",
        "%rcx", "%rdx", "%rsi", "%rdi",
    ];
    let (_, register) = argument.split_once('@')?;
    let aarch64 = || register.strip_prefix('x')?.parse().ok().filter(|number| *number < 31);
    Some(X86_64.iter().position(|name| *name == register).or_else(aarch64)? * size_of::<u64>())
}
