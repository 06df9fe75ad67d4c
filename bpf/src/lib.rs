//! `vmtrace`: a tracer for running Lua programs.
//!
//! The modules are layers, and each imports only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | [`commands`] | One module for each command |
//! | [`session`] | One trace from start to end: its targets, its length and its exit status |
//! | [`collect`] | The collectors, which run BPF programs and turn what those count into the model |
//! | [`runtime`] | The interpreter in an OS process, with one module for each kind |
//! | [`kernel`] | Loading BPF programs, and their maps, rings, timers and uprobes |
//! | [`os`] | OS processes, their memory and their mapped files |
//! | [`render`] | The model as text and in other formats |
//! | [`model`] | What reports are made of |
//! | [`wire`] | The structures shared with BPF programs |

#[macro_use]
mod macros;

mod collect;
mod commands;
mod kernel;
mod model;
mod os;
mod render;
mod runtime;
mod session;
mod wire;

use std::process::ExitCode;

use clap::Parser;

#[cfg(fuzzing)]
pub use runtime::stock::specimen;

/// Runs the command line. The crate has no stable interface but that.
pub fn main() -> ExitCode {
    let command = commands::Arguments::parse().command;
    let status = command.run().unwrap_or_else(|error| session::fail(&error, 1));
    kernel::uprobe::await_detaching();
    status
}
