//! The rings in which `programs/messages.h` and `programs/record.bpf.c` pass on what VMs send.

wire! {
    /// What precedes the bytes of each message from a VM.
    struct MessageHeader {
        /// The token of the request that the message answers.
        token: u64,
        /// The VM's number.
        vm: u32,
        length: u32,
    }

    /// What precedes the copy of a batch.
    struct BatchHeader {
        /// The VM's number.
        vm: u64,
        /// Where the batch is in the VM, or 0 to say that the VM has handed over its last.
        address: usize,
    }
}
