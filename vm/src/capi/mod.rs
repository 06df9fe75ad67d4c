//! The C API: `lua.h`, `lauxlib.h` and `lualib.h`, with the ABI of Lua 5.4.
//!
//! A `lua_State *` is a [`Lua`](crate::core::Lua). An export does its work in a closure that returns
//! a `Result`, and [`or_raise`](crate::core::foreign::or_raise) turns an `Err` into the non-local
//! exit that C expects. The functions that make objects are safepoints, as in PUC Lua. The build
//! script exports the symbols.
//!
//! # Safety
//! Every export, and every helper that is `unsafe`, has the contract of the Lua manual: C is the
//! caller, and its indices, counts and pointers are valid. None owns anything when it raises.

// Each body relies on that one contract as a whole.
#![allow(non_snake_case, unsafe_op_in_unsafe_fn)]

mod abi;
mod access;
mod auxiliary;
mod calls;
mod chunks;
mod collector;
mod debug;
mod format;
mod hooks;
mod operators;
mod push;
mod stack;
mod states;
mod tables;
mod threads;
