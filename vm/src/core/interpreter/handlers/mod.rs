//! The handlers: the usual case of each instruction. See [`super::machine`] for their rules.

pub mod arithmetic;
pub mod branches;
pub mod calls;
pub mod constructors;
pub mod fields;
pub mod indexing;
pub mod iteration;
pub mod loops;
pub mod metamethods;
pub mod moves;
pub mod natives;
pub mod operands;
pub mod prologue;
pub mod returns;
pub mod sandboxed;
