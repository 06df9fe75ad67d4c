//! A compiled function: instructions, constants, children and debug information.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use super::{Instruction, Register, Text};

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

/// The file that a chunk was loaded from.
#[derive(Debug, PartialEq)]
pub struct SourceFile {
    /// What tracers call the file. No other file that the program has opened has this name.
    pub name: Text,
    /// The absolute path, without symbolic links if the program has opened the file.
    pub path: Text,
    /// The other absolute paths by which the program had loaded the file by then.
    pub aliases: Vec<Text>,
    /// Whether the chunk's name only looks like that of a file, and nothing says that it is one.
    pub is_guess: bool,
}

/// What tracers know a function by, besides its name and line. It is settled when the chunk is
/// loaded, and is no part of a binary chunk.
#[derive(Debug, PartialEq)]
pub struct Provenance {
    pub file: Option<Arc<SourceFile>>,
    /// Its number, from 1, among the functions of the chunk that have its name and first line. The
    /// last of those has 0, as it is the one that a redefinition leaves in force.
    pub ordinal: u32,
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
    pub provenance: OnceLock<Provenance>,
}

impl Prototype {
    /// This function and all those inside it, in the order of their definitions.
    pub fn with_descendants(&self) -> impl Iterator<Item = &Self> {
        let (mut root, mut waiting) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            let prototype = root.take().or_else(|| waiting.pop())?;
            waiting.extend(prototype.children.iter().rev().map(|child| &**child));
            Some(prototype)
        })
    }

    pub fn file(&self) -> Option<&Arc<SourceFile>> {
        self.provenance.get()?.file.as_ref()
    }

    /// The function's name in reports. It ends in its ordinal, as in `f#1`, if it has one.
    pub fn traced_name(&self) -> Cow<'_, [u8]> {
        let unnamed: &[u8] = if self.first_line == 0 { b"<main>" } else { b"<anonymous>" };
        let mut name = Cow::from(self.name.as_deref().unwrap_or(unnamed));
        if let Some(Provenance { ordinal: ordinal @ 1.., .. }) = self.provenance.get() {
            name.to_mut().extend(format!("#{ordinal}").bytes());
        }
        name
    }
}
