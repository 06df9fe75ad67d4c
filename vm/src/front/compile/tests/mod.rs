//! The compiler's tests. Expected messages, lines and locals are those of PUC Lua 5.4.8.

mod code;
mod errors;
mod generated;

use std::sync::Arc;

use super::compile;
use crate::front::bytecode::Prototype;

/// Compiles source that must be valid, to bytecode that must verify.
fn compiled(source: &str) -> Arc<Prototype> {
    let prototype = compile(source.as_bytes(), b"=test")
        .unwrap_or_else(|message| panic!("{} in\n{source}", message.escape_ascii()));
    assert_eq!(prototype.verify(), Ok(()), "in\n{source}");
    prototype
}
