//! A compiled function: instructions, constants, children and debug information.

use std::sync::Arc;

use super::{Instruction, Register};

/// Lua text, which need not be UTF-8.
pub type Text = Arc<[u8]>;

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    String(Text),
}

/// Where a new closure finds one of its upvalues, in the function that creates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    Register(Register),
    Upvalue(u8),
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpvalueInfo {
    pub capture: Capture,
    /// The variable's name, or `None` in stripped code.
    pub name: Option<Text>,
}

/// A local variable. The n-th of those that are active at an instruction is in register n - 1.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalInfo {
    pub name: Text,
    /// The first instruction at which it is active.
    pub start: u32,
    /// The first instruction at which it is no longer active.
    pub end: u32,
}

#[derive(Debug, Default, PartialEq)]
pub struct Prototype {
    /// The chunk's name as given to `load`, such as `@app.lua`. `None` in stripped code.
    pub source: Option<Text>,
    /// What the definition calls the function: `fib`, `M.encode`, `Account:withdraw`, or the key of
    /// a table field. `None` for a main chunk and for an anonymous function.
    pub name: Option<Text>,
    /// The line where the definition starts; 0 for a main chunk.
    pub first_line: u32,
    pub last_line: u32,
    pub parameters: u8,
    /// The interpreter sets the extra arguments aside before the first instruction.
    pub is_vararg: bool,
    /// Whether a return or tail call may leave upvalues or to-be-closed variables to close.
    pub needs_close: bool,
    /// How many registers the function uses; at least 2.
    pub frame_size: u8,
    pub code: Box<[Instruction]>,
    pub constants: Box<[Constant]>,
    pub upvalues: Box<[UpvalueInfo]>,
    pub children: Box<[Arc<Prototype>]>,
    /// The line of each instruction. Empty in stripped code.
    pub lines: Arc<[u32]>,
    /// The local variables, in order of `start`. Empty in stripped code.
    pub locals: Box<[LocalInfo]>,
}
