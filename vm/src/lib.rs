//! Lua 5.4, with processes and probes.

mod bytecode;
mod number;
