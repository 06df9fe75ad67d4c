//! The formats of a [`Profile`](crate::model::profile::Profile).

pub mod allocations;
pub mod flame;
pub mod pprof;
pub mod source;
pub mod speedscope;
pub mod table;
