//! The ring of `programs/messages.h`.

wire! {
    /// What precedes the bytes of each message from a VM.
    struct MessageHeader {
        /// The token of the request that the message answers.
        token: u64,
        /// The VM's number.
        vm: u32,
        length: u32,
    }
}
