//! Lua 5.4, with processes and probes.
//!
//! The modules are layers, from the bottom up. Each imports only from those before it:
//!
//! 1. [`front`] turns source into bytecode, and knows no heap.
//! 2. [`core`] runs it.
//! 3. [`library`] is the standard libraries. On them stand [`process`], the trace [`points`], and
//!    the C API, [`capi`].
//! 4. [`command`] is the `vmlua` program.

// A build without probes leaves unused what only tracers reach.
#![cfg_attr(not(feature = "probes"), allow(dead_code, unused_imports))]

mod capi;
mod command;
mod core;
#[cfg(not(fuzzing))]
mod front;
#[cfg(fuzzing)]
pub mod front;
#[cfg(fuzzing)]
pub mod fuzzing;
mod library;
#[cfg(feature = "probes")]
mod points;
mod process;

/// Without probes, no tracer can ask for a trace point.
#[cfg(not(feature = "probes"))]
mod points {
    pub fn install() {}
}

pub use command::run;
