//! Lua 5.4, with processes and probes.

mod bytecode;
mod capi;
mod cli;
mod compile;
mod debug;
mod heap;
mod interpreter;
mod library;
mod limits;
mod locale;
mod number;
mod object;
mod pattern;
mod process;
mod short_bytes;
mod state;
mod trace;

pub use cli::run;
