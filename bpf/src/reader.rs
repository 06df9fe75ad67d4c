//! Reads a VM's memory. The reader is the provider's, because a VM uses it on itself too.

pub use vmtrace_provider::reader::*;
