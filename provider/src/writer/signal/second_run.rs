//! The helper as a second run of the program, which reads the VM through `/proc`.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::fd::FromRawFd;
use std::ptr::null;
use std::sync::OnceLock;

use super::standard_error;
use crate::reader::ProcessMemory;
use crate::writer::memory::ROOT;

/// The variable that gives the helper the root's address. It is the helper's whole environment.
const ROOT_VARIABLE: &str = "VMTRACE_STACKS_ROOT";
const HELPER_NAME: &CStr = c"vmtrace-stacks";
const FAILURE: &[u8] = b"cannot print the stacks: that needs /proc, no change of user, and room \
                         for another process; use `vmtrace stacks`\n";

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

/// In the helper, prints the stacks and exits. In the VM, prepares for [`print`].
pub fn start() {
    if let Some(root) = std::env::var(ROOT_VARIABLE).ok().and_then(|root| root.parse().ok()) {
        // SAFETY: nothing else in the helper uses its standard input.
        let memory = ProcessMemory(unsafe { File::from_raw_fd(libc::STDIN_FILENO) });
        let report = super::report(std::os::unix::process::parent_id(), &memory, root);
        standard_error::write(report.as_bytes());
        std::process::exit(0);
    }
    let Ok(environment) = CString::new(format!("{ROOT_VARIABLE}={}", ROOT.address())) else {
        return;
    };
    // SAFETY: each call gets a place for its structure.
    unsafe {
        let mut actions = std::mem::zeroed();
        libc::posix_spawn_file_actions_init(&mut actions);
        // Until it runs its program, the helper shares this address space. So the memory that it
        // opens as its own is the VM's, and it needs no right to trace.
        let memory = c"/proc/self/mem".as_ptr();
        libc::posix_spawn_file_actions_addopen(&mut actions, 0, memory, libc::O_RDONLY, 0);
        SPAWN_SETTINGS.get_or_init(|| SpawnSettings { actions, environment });
    }
}

pub fn print() {
    let Some(settings) = SPAWN_SETTINGS.get() else { return };
    let arguments = [HELPER_NAME.as_ptr(), null()];
    let environment = [settings.environment.as_ptr(), null()];
    let mut helper = 0;
    // SAFETY: both lists end in null. On Linux, `posix_spawn` neither allocates nor takes a lock of
    // the allocator's; it is a `vfork` and an `execve`.
    let error = unsafe {
        libc::posix_spawn(
            &mut helper,
            c"/proc/self/exe".as_ptr(),
            &settings.actions,
            null(),
            arguments.as_ptr().cast(),
            environment.as_ptr().cast(),
        )
    };
    if error == 0 { super::reap(helper) } else { standard_error::write(FAILURE) }
}
