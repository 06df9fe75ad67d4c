//! The maps of `programs/cold_pages.h`.

use vmtrace_provider::layout::TEXT_LIMIT;

wire! {
    /// The most pages that have a copy at one time.
    const MAX_COPIES: u32 = 4096;
    /// The smallest page size of any kernel.
    const COPY_ALIGNMENT: usize = 4096;
    /// A copy runs on into the next page, so that it holds any read that starts in its own.
    const COPY_SIZE: usize = COPY_ALIGNMENT + TEXT_LIMIT;

    #[derive(PartialEq, Eq, Hash)]
    struct PageKey {
        vm: u64,
        address: usize,
    }

    struct PageCopy {
        /// How many of the bytes are mapped in the VM.
        length: usize,
        bytes: [u8; COPY_SIZE],
    }
}
