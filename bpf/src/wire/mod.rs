//! The constants, enums and structures that BPF programs share with this program.
//!
//! Each is written once, in a `wire!` block. The build turns module `NAME` into the header
//! `wire/NAME.h`, in which `RowKey` is `struct row_key` and `Activity::OsWait` is `ACTIVITY_OS_WAIT`.
//! A structure with padding does not compile.

wire_modules!(
    aggregate,
    allocations,
    cold_pages,
    forks,
    messages,
    packets,
    provider,
    sampler,
    stock
);
