//! Names for what registers hold, such as `global 'print'`, for error messages and tracebacks.
//!
//! A temporary is named after the last instruction that wrote it, unless a jump may skip that one.

use super::{
    BinaryOp, Comparison, Constant, Instruction, Operand, Prototype, Register, Source, UnaryOp,
};

const ENVIRONMENT: &[u8] = b"_ENV";
const UNKNOWN: &[u8] = b"?";

/// Where the value in a register came from, once moves are followed.
enum Origin<'a> {
    Local(&'a [u8]),
    /// The instruction at this index.
    Written(usize),
}

impl Prototype {
    /// The name of the local variable that is in `register` at `pc`.
    pub fn local_name(&self, register: Register, pc: usize) -> Option<&[u8]> {
        let started = self.locals.iter().take_while(|local| local.start as usize <= pc);
        let mut active = started.filter(|local| pc < local.end as usize);
        active.nth(register.into()).map(|local| &*local.name)
    }

    /// The kind and the name of what is in `register` just before the instruction at `pc` runs.
    pub fn describe_register(
        &self,
        register: Register,
        pc: usize,
    ) -> Option<(&'static str, Vec<u8>)> {
        let (kind, name) = match self.origin(register, pc)? {
            Origin::Local(name) => ("local", name),
            Origin::Written(pc) => self.describe_result(pc)?,
        };
        Some((kind, name.to_vec()))
    }

    /// The kind and the name of what the instruction at `pc` calls.
    pub fn describe_callee(&self, pc: usize) -> Option<(&'static str, Vec<u8>)> {
        let event = match *self.code.get(pc)? {
            Instruction::Call { function, .. } | Instruction::TailCall { function, .. } => {
                return self.describe_register(function, pc);
            }
            Instruction::IterateCall { .. } => {
                return Some(("for iterator", "for iterator".into()));
            }
            Instruction::Get { .. }
            | Instruction::GetUpvalueField { .. }
            | Instruction::Method { .. } => "index",
            Instruction::Set { .. } | Instruction::SetUpvalueField { .. } => "newindex",
            Instruction::Binary { op, .. } => binary_event(op),
            Instruction::Unary { op: UnaryOp::Negate, .. } => "unm",
            Instruction::Unary { op: UnaryOp::Complement, .. } => "bnot",
            Instruction::Unary { op: UnaryOp::Length, .. } => "len",
            Instruction::Concat { .. } => "concat",
            Instruction::Compare { op, .. } => match op {
                Comparison::Equal => "eq",
                Comparison::Less | Comparison::Greater => "lt",
                Comparison::LessEqual | Comparison::GreaterEqual => "le",
            },
            Instruction::Close { .. } | Instruction::Return { .. } => "close",
            _ => return None,
        };
        Some(("metamethod", event.into()))
    }

    fn describe_result(&self, pc: usize) -> Option<(&'static str, &[u8])> {
        let field_kind = |is_global| if is_global { "global" } else { "field" };
        Some(match self.code[pc] {
            Instruction::LoadConstant { constant, .. } => ("constant", self.string(constant)?),
            Instruction::GetUpvalue { upvalue, .. } => ("upvalue", self.upvalue_name(upvalue)),
            Instruction::Method { key, .. } => ("method", self.string(key)?),
            Instruction::GetUpvalueField { upvalue, key, .. } => {
                (field_kind(self.upvalue_name(upvalue) == ENVIRONMENT), self.string(key)?)
            }
            Instruction::Get { key, .. } if self.is_small_index(key) => ("field", b"integer index"),
            Instruction::Get { table, key, .. } => (
                field_kind(self.variable_name(table, pc) == Some(ENVIRONMENT)),
                self.key_name(key, pc).unwrap_or(UNKNOWN),
            ),
            _ => return None,
        })
    }

    fn origin(&self, mut register: Register, mut pc: usize) -> Option<Origin<'_>> {
        loop {
            if let Some(name) = self.local_name(register, pc) {
                return Some(Origin::Local(name));
            }
            pc = self.last_write(register, pc)?;
            match self.code[pc] {
                Instruction::Move { to, from } if from < to => register = from,
                _ => return Some(Origin::Written(pc)),
            }
        }
    }

    /// The last instruction before `pc` that writes `register`, if no jump passes over it.
    fn last_write(&self, register: Register, pc: usize) -> Option<usize> {
        let before = self.code.get(..pc)?;
        let write = before.iter().rposition(|&instruction| writes(instruction, register))?;
        // A `JumpIfMove` writes only when it jumps, so it counts as passing over itself.
        let may_be_skipped = before[..=write].iter().any(|instruction| match *instruction {
            Instruction::Jump { target }
            | Instruction::JumpIf { target, .. }
            | Instruction::JumpIfMove { target, .. }
            | Instruction::Compare { target, .. } => (write + 1..=pc).contains(&(target as usize)),
            _ => false,
        });
        (!may_be_skipped).then_some(write)
    }

    /// The local or upvalue whose value is in `register`.
    fn variable_name(&self, register: Register, pc: usize) -> Option<&[u8]> {
        match self.origin(register, pc)? {
            Origin::Local(name) => Some(name),
            Origin::Written(pc) => match self.code[pc] {
                Instruction::GetUpvalue { upvalue, .. } => Some(self.upvalue_name(upvalue)),
                _ => None,
            },
        }
    }

    fn key_name(&self, key: Operand, pc: usize) -> Option<&[u8]> {
        match key.source() {
            Source::Constant(index) => self.string(index),
            Source::Register(register) => match self.origin(register, pc)? {
                Origin::Local(_) => None,
                Origin::Written(pc) => match self.code[pc] {
                    Instruction::LoadConstant { constant, .. } => self.string(constant),
                    _ => None,
                },
            },
        }
    }

    /// Whether PUC Lua's messages call the key an "integer index".
    fn is_small_index(&self, key: Operand) -> bool {
        let Source::Constant(index) = key.source() else { return false };
        matches!(self.constants[index as usize], Constant::Integer(0..=255))
    }

    fn string(&self, constant: u32) -> Option<&[u8]> {
        match &self.constants[constant as usize] {
            Constant::String(text) => Some(text),
            _ => None,
        }
    }

    fn upvalue_name(&self, upvalue: u8) -> &[u8] {
        self.upvalues[usize::from(upvalue)].name.as_deref().unwrap_or(UNKNOWN)
    }
}

/// Whether `instruction` may change `register`. A call changes all from its function up.
fn writes(instruction: Instruction, register: Register) -> bool {
    let from = |first: Register| usize::from(register).checked_sub(first.into());
    match instruction {
        Instruction::Move { to, .. }
        | Instruction::LoadConstant { to, .. }
        | Instruction::LoadFalseSkip { to }
        | Instruction::GetUpvalue { to, .. }
        | Instruction::GetUpvalueField { to, .. }
        | Instruction::Get { to, .. }
        | Instruction::NewTable { to, .. }
        | Instruction::Binary { to, .. }
        | Instruction::Unary { to, .. }
        | Instruction::Concat { first: to, .. }
        | Instruction::JumpIfMove { to, .. }
        | Instruction::Closure { to, .. }
        | Instruction::Method { to, .. }
        | Instruction::Vararg { to, .. }
        | Instruction::ForPrepare { base: to, .. }
        | Instruction::ForLoop { base: to, .. }
        | Instruction::IterateLoop { base: to, .. } => to == register,
        Instruction::LoadNil { to, count } => from(to).is_some_and(|offset| offset < count.into()),
        Instruction::Call { function, .. } | Instruction::TailCall { function, .. } => {
            register >= function
        }
        Instruction::IterateCall { base, .. } => from(base).is_some_and(|offset| offset >= 2),
        _ => false,
    }
}

fn binary_event(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => "add",
        BinaryOp::Subtract => "sub",
        BinaryOp::Multiply => "mul",
        BinaryOp::Modulo => "mod",
        BinaryOp::Power => "pow",
        BinaryOp::Divide => "div",
        BinaryOp::FloorDivide => "idiv",
        BinaryOp::And => "band",
        BinaryOp::Or => "bor",
        BinaryOp::Xor => "bxor",
        BinaryOp::ShiftLeft => "shl",
        BinaryOp::ShiftRight => "shr",
    }
}
