//! What `programs/sample_provider.bpf.c` and `programs/process_ends.bpf.c` share with the loader.

use vmtrace_provider::layout::{Process as VmProcess, TEXT_LIMIT};

wire! {
    /// What the stack walker must know of one VM.
    struct Target {
        root: usize,
        frame_size: u32,
        instruction_size: u32,
        /// Where a native's code holds the address of its C function, or 0.
        native_entry_offset: u32,
        /// 1 if the VM is a library, whose threads are all its host's.
        is_hosted: u32,
    }

    /// The final record of a process, with the names of its entry function.
    struct ProcessEnd {
        process: VmProcess,
        vm: u64,
        line: u32,
        is_named: u32,
        name: [u8; TEXT_LIMIT],
        file: [u8; TEXT_LIMIT],
        path: [u8; TEXT_LIMIT],
    }
}
