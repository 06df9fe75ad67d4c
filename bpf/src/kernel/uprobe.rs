//! The two ways in which a kernel attaches a program to a place in one process.
//!
//! A perf event works on every kernel, but needs `CAP_SYS_ADMIN`. A link of the kind "multi" needs
//! only `CAP_BPF` and `CAP_PERFMON`, and detaches sooner.

use std::path::Path;

use libbpf_rs::{Link, OpenProgramMut, ProgramAttachType, ProgramMut, UprobeMultiOpts, UprobeOpts};

use super::support;

/// Such links came with Linux 6.6, but until this version their filter let only one thread through.
const FIRST_WITH_LINKS: (u32, u32) = (6, 10);

/// Offsets in a file, and the number that the program is handed there.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub instruction: usize,
    /// 0 if there is none.
    pub semaphore: usize,
    pub cookie: u64,
}

pub fn uses_links() -> bool {
    support::kernel_version() >= FIRST_WITH_LINKS
}

/// The kernel must be told the way when it loads a program. Other kinds of program are left alone.
pub fn prepare(program: &mut OpenProgramMut<'_>) {
    if uses_links() && program.section() == "uprobe" {
        program.set_attach_type(ProgramAttachType::TraceUprobeMulti);
    }
}

pub fn attach(
    program: &ProgramMut<'_>,
    pid: i32,
    file: &Path,
    site: Site,
) -> libbpf_rs::Result<Link> {
    let Site { instruction, semaphore, cookie } = site;
    if uses_links() {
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
    }
}
