//! Portable bytecode: what the compiler emits, `string.dump` stores and processes share.
//!
//! It is immutable and refers to no heap. The interpreter lowers it, one instruction to one, into
//! the specialised form that it runs, so an instruction's index means the same in both.

mod chunk;
mod chunk_id;
mod describe;
mod instruction;
mod prototype;
#[cfg(test)]
mod tests;
mod text;
mod verify;

pub use chunk::{dump, undump};
pub use chunk_id::chunk_id;
pub use instruction::*;
pub use prototype::*;
pub use text::{Text, text};
