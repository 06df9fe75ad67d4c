//! The maps and messages of `programs/allocations.bpf.c`.

use vmtrace_provider::layout::Allocation as VmAllocation;

wire! {
    /// Stands for a stack that could not be walked. The hash of any other is odd.
    const STACK_NOT_WALKED: u64 = 2;
    /// A sample stands for a fractional number of objects, which is counted in these parts.
    const PARTS_IN_OBJECT: u64 = 256;

    /// What allocations are counted under.
    #[derive(PartialEq, Eq, Hash)]
    struct Site {
        /// The hash of the stack.
        stack: u64,
        vm: u32,
        object_type: u32,
    }

    /// A number of samples, and what they stand for.
    #[derive(Default)]
    struct Sums {
        samples: u64,
        bytes: u64,
        object_parts: u64,
    }

    /// A sample that the VM follows, or for which the map of sites had no room.
    struct SampleMessage {
        allocation: VmAllocation,
        site: Site,
        sums: Sums,
        /// Whether the map has it.
        is_counted: u64,
    }
}
