//! Prints every stack on SIGUSR1, whatever the VM is doing.
//!
//! The signal may interrupt the allocator or the collector, and no thread of the VM may ever come to
//! a safe point. A thread that waited for the signal would put locks in every `malloc` and `getc`.
//! So the handler starts this program again, as a helper that reads the VM from outside, as `vmtrace
//! stacks` does, and waits for it. Until a signal comes, none of this costs anything.

use std::ffi::{CStr, CString, c_int};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use super::memory::ROOT;
use crate::reader::{ProcessMemory, Reader};

/// The variable that gives the helper the root's address. It is the helper's whole environment.
const ROOT_VARIABLE: &str = "VMTRACE_STACKS_ROOT";
const HELPER_NAME: &CStr = c"vmtrace-stacks";
const FAILURE: &[u8] = b"cannot print the stacks: that needs /proc, and room for another process; \
                         use `vmtrace stacks`\n";

/// Everything that the handler needs, made beforehand because it must not allocate.
struct SpawnSettings {
    actions: libc::posix_spawn_file_actions_t,
    environment: CString,
}

// SAFETY: the settings are never changed or freed, and `posix_spawn` only reads them.
unsafe impl Send for SpawnSettings {}
// SAFETY: as above.
unsafe impl Sync for SpawnSettings {}

static SPAWN_SETTINGS: OnceLock<SpawnSettings> = OnceLock::new();

/// Makes `kill -USR1` print the stack of every process and coroutine to standard error.
///
/// Call it first in `main`. The stacks are printed by a second run of the program, in which this
/// call does that and exits.
pub fn stacks_on_signal() {
    if let Some(root) = std::env::var(ROOT_VARIABLE).ok().and_then(|root| root.parse().ok()) {
        let report = describe(root).unwrap_or_else(|error| format!("cannot read them: {error}\n"));
        let parent = std::os::unix::process::parent_id();
        let _ =
            std::io::stderr().write_all(format!("\nStacks of pid {parent}: {report}\n").as_bytes());
        std::process::exit(0);
    }
    let Ok(environment) = CString::new(format!("{ROOT_VARIABLE}={}", ROOT.address())) else {
        return;
    };
    // SAFETY: each call gets a place for its structure, and the handler is async-signal-safe.
    unsafe {
        let mut actions = std::mem::zeroed();
        libc::posix_spawn_file_actions_init(&mut actions);
        // Until it runs its program, the helper shares this address space. So the memory that it
        // opens as its own is the VM's, and it needs no right to trace.
        let memory = c"/proc/self/mem".as_ptr();
        libc::posix_spawn_file_actions_addopen(&mut actions, 0, memory, libc::O_RDONLY, 0);
        SPAWN_SETTINGS.get_or_init(|| SpawnSettings { actions, environment });

        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as extern "C" fn(c_int) as libc::sighandler_t;
        action.sa_flags = libc::SA_RESTART;
        libc::sigaction(libc::SIGUSR1, &action, null_mut());
    }
}

fn describe(root: usize) -> Result<String, Box<dyn std::error::Error>> {
    let memory = ProcessMemory(File::from(std::io::stdin().as_fd().try_clone_to_owned()?));
    Ok(Reader::new(&memory, root)?.snapshot()?.to_string())
}

extern "C" fn on_signal(_: c_int) {
    let Some(settings) = SPAWN_SETTINGS.get() else { return };
    let arguments = [HELPER_NAME.as_ptr(), null()];
    let environment = [settings.environment.as_ptr(), null()];
    // SAFETY: both lists end in null. On Linux, `posix_spawn` neither allocates nor takes a lock of
    // the allocator's; it is a `vfork` and an `execve`.
    unsafe {
        let errno = libc::__errno_location();
        let (saved, mut helper) = (*errno, 0);
        let error = libc::posix_spawn(
            &mut helper,
            c"/proc/self/exe".as_ptr(),
            &settings.actions,
            null(),
            arguments.as_ptr().cast(),
            environment.as_ptr().cast(),
        );
        if error == 0 {
            while libc::waitpid(helper, null_mut(), 0) < 0 && *errno == libc::EINTR {}
        } else {
            libc::write(libc::STDERR_FILENO, FAILURE.as_ptr().cast(), FAILURE.len());
        }
        *errno = saved;
    }
}
