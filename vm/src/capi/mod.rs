//! The C API: `lua.h`, `lauxlib.h` and `lualib.h`, with the ABI of Lua 5.4.
//!
//! A `lua_State *` is a [`Lua`](crate::state::Lua). A C function is a native that [`functions`]
//! interns. An export does its work in safe Rust that returns a `Result`, and only [`jump`] turns an
//! `Err` into the non-local exit that C expects. As in PUC Lua, indices and pointers are trusted,
//! and the functions that make objects are safepoints. The build script exports the symbols.

#![allow(non_snake_case)]

mod abi;
mod access;
mod auxiliary;
mod builtins;
mod calls;
mod chunks;
mod collector;
mod debug;
mod format;
mod functions;
mod hooks;
mod jump;
mod names;
mod operators;
mod push;
mod stack;
mod states;
mod tables;
mod texts;
mod threads;

use std::cell::{Cell, OnceCell};

pub use abi::CFunction;
pub use functions::{call, opener};
pub use jump::or_raise;

/// What the C API keeps for each process. It is small until a C module runs.
#[derive(Default)]
pub struct ForeignState {
    landing: jump::Landing,
    texts: OnceCell<Box<texts::Texts>>,
    settings: Cell<Option<Box<states::Settings>>>,
}

impl ForeignState {
    /// The collector has run, and may have freed strings that are remembered here.
    #[inline]
    pub fn collected(&self) {
        if let Some(texts) = self.texts.get() {
            texts.forget_strings();
        }
    }
}
