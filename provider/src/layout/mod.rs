//! The memory that tracers read.

mod stack;

pub use stack::{Code, Coroutine, CoroutineStatus, Frame};
