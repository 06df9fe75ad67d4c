//! Lua 5.4, with processes and probes.

mod bytecode;
mod compile;
mod limits;
mod number;
