//! The names that a function's own code gives to the functions that it calls and defines.
//!
//! A callee is named for the variable or field from which its register was loaded, as in a
//! traceback. A definition is named for the variable or field in which its closure is stored.

use super::bytecode::{Instruction, Key, Place};
use super::prototype::Prototype;
use crate::model::Text;

/// How many instructions are searched for the one that loaded a register.
pub const MAX_LOOK_BACK: usize = 512;

/// What a function's definition calls it.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The `M` of `function M.encode()`.
    pub table: Option<Text>,
    pub name: Text,
    /// A line of the definition, which tells it from a later function at the same address.
    pub line: u32,
}

pub struct Variables<'a> {
    prototype: &'a Prototype,
    instructions: Vec<Instruction>,
    /// For each instruction, the earliest jump that leads forwards to it.
    jumps_to: Vec<Option<usize>>,
}

impl<'a> Variables<'a> {
    pub fn new(prototype: &'a Prototype, lists_upvalues: bool) -> Self {
        let mut instructions = prototype.instructions.clone();
        let mut is_in_list = false;
        for instruction in instructions.iter_mut().filter(|_| lists_upvalues) {
            match instruction {
                Instruction::Copy { to: 0, .. } if is_in_list => *instruction = Instruction::Inert,
                _ => is_in_list = matches!(instruction, Instruction::Closure { .. }),
            }
        }
        let mut jumps_to = vec![None; instructions.len()];
        for jump in prototype.jumps().filter(|jump| !jump.is_empty()) {
            if let Some(earliest) = jumps_to.get_mut(*jump.end()) {
                earliest.get_or_insert(*jump.start());
            }
        }
        Self { prototype, instructions, jumps_to }
    }

    /// The name of what the instruction at `index` calls.
    pub fn callee(&self, index: usize) -> Option<Text> {
        let Instruction::Call { function } = self.instructions[index] else { return None };
        self.name(Place::Register(function), index)
    }

    /// The address and the name of the function that the instruction at `index` makes a closure of.
    pub fn definition(&self, index: usize) -> Option<(usize, Definition)> {
        let Instruction::Closure { to, index: child } = self.instructions[index] else {
            return None;
        };
        let mut rest = self.instructions.iter().enumerate().skip(index + 1);
        let (next, instruction) =
            rest.find(|(_, instruction)| **instruction != Instruction::Inert)?;
        let (table, name) = match (self.local(to, next), *instruction) {
            (Some(name), _) => (None, name),
            (None, Instruction::Set { table, key, value }) if value == to => {
                let table = self.name(table, index).filter(|name| name.as_bytes() != b"_ENV");
                (table, self.key(key, index)?)
            }
            (None, Instruction::Copy { to: local, from }) if from == Place::Register(to) => {
                (None, self.local(local, next)?)
            }
            _ => return None,
        };
        let line = self.prototype.lines.get(index).copied().unwrap_or(0);
        Some((*self.prototype.children.get(child as usize)?, Definition { table, name, line }))
    }

    /// The name of what a place holds before the instruction at `index`.
    fn name(&self, place: Place, index: usize) -> Option<Text> {
        let variable = |place, index| match place {
            Place::Register(register) => self.local(register, index),
            Place::Upvalue(upvalue) => self.prototype.upvalues.get(upvalue as usize)?.clone(),
            Place::Globals => None,
        };
        variable(place, index).or_else(|| {
            let Place::Register(register) = place else { return None };
            match self.load_of(register, index)? {
                (load, Instruction::Copy { from, .. }) => variable(from, load),
                (load, Instruction::Get { key, .. }) => self.key(key, load),
                _ => None,
            }
        })
    }

    fn key(&self, key: Key, index: usize) -> Option<Text> {
        let constant = match key {
            Key::Constant(constant) => constant,
            Key::Register(register) if self.local(register, index).is_some() => return None,
            Key::Register(register) => match self.load_of(register, index)? {
                (_, Instruction::Constant { index, .. }) => index,
                _ => return None,
            },
        };
        self.prototype.strings.get(constant as usize)?.clone()
    }

    /// The live locals take the first registers, in order.
    fn local(&self, register: u32, index: usize) -> Option<Text> {
        let mut live = self.prototype.locals.iter().filter(|local| local.scope.contains(&index));
        live.nth(register as usize)?.name.clone()
    }

    /// The last instruction before `index` that writes a register, unless a jump can pass over it.
    fn load_of(&self, register: u32, index: usize) -> Option<(usize, Instruction)> {
        use Instruction::{Call, Closure, Constant, Copy, Get, Write};
        let load = (index.saturating_sub(MAX_LOOK_BACK)..index).rfind(|load| {
            matches!(
                self.instructions[*load],
                Copy { to, .. } | Constant { to, .. } | Get { to, .. } | Closure { to, .. }
                | Call { function: to } | Write { to } if to == register
            )
        })?;
        let is_sure = self.jumps_to[load + 1..=index].iter().flatten().all(|jump| *jump > load);
        is_sure.then_some((load, self.instructions[load]))
    }
}
