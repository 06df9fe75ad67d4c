//! The probe hooks of processes and their scheduler.

#[cfg_attr(feature = "probes", path = "present.rs")]
#[cfg_attr(not(feature = "probes"), path = "absent.rs")]
mod hooks;

pub use hooks::*;
