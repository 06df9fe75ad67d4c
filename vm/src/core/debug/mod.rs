//! Looking into functions and calls: what the `debug` library, the C API and error reports share.
//!
//! A level counts calls outwards from the innermost, which is 0. Locals and upvalues count from 1.

mod info;
mod traceback;
mod variables;

pub use info::{CallInfo, FunctionInfo};
pub use variables::{parameter_name, upvalue, upvalue_id};
