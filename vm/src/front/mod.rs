//! The front end: source to bytecode, numbers and patterns. Nothing here knows of a heap, so all
//! processes can share what it makes.

pub mod bytecode;
pub mod compile;
pub mod limits;
pub mod number;
pub mod pattern;
pub mod short_bytes;
