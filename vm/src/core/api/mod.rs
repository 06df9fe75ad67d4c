//! The interface that natives are written against. It is safe, and shows no stack slot or frame.
//!
//! A native finds its arguments in its frame, numbered from 1, pushes its results, and returns their
//! count. It may push [`NATIVE_SLOTS`](crate::front::limits::NATIVE_SLOTS) values without asking
//! for room.
//!
//! There are two ways to call. [`Lua::call`](super::Lua::call) recurses into the interpreter, and
//! nothing can yield or be suspended across it. [`Lua::call_then`](super::Lua::call_then) returns to
//! the interpreter, which runs the callee and then a continuation. The language's own calls all
//! work that way.

mod arguments;
mod frameless;
mod lists;
mod sort;
mod stack;
mod values;

pub use frameless::Frameless;
