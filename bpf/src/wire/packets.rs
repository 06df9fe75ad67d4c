//! How a BPF program knows its own packets and their VM, in `read_packet` of `programs/common.h`.
//!
//! The cookie of a slot's probe holds the VM's number. A channel's probe serves many VMs, so there the
//! token holds the number, and both hold a random key that tells this program from any other.

wire! {
    /// The bits of a cookie that say where `struct pt_regs` keeps the probe's argument.
    const COOKIE_REGISTER: u64 = 0x0fff;
    /// The bit of a cookie that marks a channel's probe.
    const COOKIE_IS_CHANNEL: u64 = 0x1000;
    /// Where the VM's number starts in the cookie of a slot's probe.
    const COOKIE_VM_SHIFT: u32 = 32;
    /// Where the VM's number starts in a channel's token.
    const TOKEN_VM_SHIFT: u32 = 4;
    /// Where the key starts in a channel's token and in its cookie.
    const KEY_SHIFT: u32 = 36;
}
