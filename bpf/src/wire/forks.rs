//! The maps of `programs/forks.bpf.c`.

wire! {
    /// The inode number of the first pid namespace.
    const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

    /// The loader's pid namespace, with its device in the kernel's own encoding.
    struct PidNamespace {
        device: u64,
        inode: u64,
    }

    /// A VM has been forked, or is about to exit.
    struct Notice {
        /// The follower's token.
        token: u64,
        /// The address of the VM's root.
        root: usize,
        /// The VM's pid as the loader sees it, or 0 if the program could not tell.
        pid: i32,
        /// The `PacketKind` of the VM's packet.
        kind: u32,
    }
}
