//! The maps of `programs/aggregate.bpf.c`.

use vmtrace_provider::layout::TEXT_LIMIT;

wire! {
    /// How many buckets a histogram has.
    const BUCKETS: usize = 336;
    /// The loader gives the program the bucket of each value below this.
    const TABULATED_VALUES: u64 = 1024;
    /// How many scratch buffers there are besides one for each CPU.
    const SPARE_SCRATCH: u32 = 64;

    /// Values below this are short, and a sample of them stands for the calls that were not timed. It
    /// is the last bound of a bucket before `LONG_CALL_NS`.
    const SHORT_NS: u64 = 147_456;
    /// A self time of at least this is firm: the error of timing it is below 1%.
    const FIRM_NS: u64 = 1024;

    struct RowKey {
        id: u64,
        vm: u32,
        thread: u32,
        kind: u32,
        epoch: u32,
    }

    /// One thread's statistics of one subject.
    struct Row {
        sums: [u64; 3],
        outermost: u64,
        max: u64,
        peak: u64,
        before_attach: u64,
        /// These six fields are those of `model::Sampling`.
        others: u64,
        untimed: i64,
        long_sums: [u64; 3],
        long_outermost: u64,
        firm_self_ns: u64,
        flags: u64,
        line: u32,
        is_named: u32,
        buckets: [u64; BUCKETS],
        name: [u8; TEXT_LIMIT],
        file: [u8; TEXT_LIMIT],
        path: [u8; TEXT_LIMIT],
    }

    /// The key of a batch's cursor, which is the number of its records that have been claimed.
    ///
    /// The cursor for batch 0 stands for the VM itself. The loader adds it on attach and removes it
    /// on detach, and when the VM has handed over its last record, the program sets it to 1 more
    /// than the VM's last `overhead_ns`.
    struct CursorKey {
        vm: u64,
        batch: u64,
    }

    struct Settings {
        epoch: u32,
        /// The index of the value of a call or a resume that goes in the histogram.
        clock: u32,
    }

    struct Counters {
        /// For each epoch, how many threads are adding to its rows now.
        busy: [u64; 2],
        lost: u64,
        rows_created: u64,
    }
}
