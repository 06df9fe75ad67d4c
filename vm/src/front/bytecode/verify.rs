//! Checks that bytecode from outside is well formed.
//!
//! Every operand is in range, control stays within the code, and instructions that work as a pair
//! come as one. It does not follow the types of registers, so it does not make hostile code safe.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Capture, Constant, Count, Instruction, Operand, Prototype, Register, Source};
use crate::front::limits::{MAX_REGISTERS, MAX_UPVALUES};

/// The result of a check. The error says what is wrong.
type Checked = Result<(), &'static str>;

fn require(condition: bool, problem: &'static str) -> Checked {
    if condition { Ok(()) } else { Err(problem) }
}

impl Prototype {
    /// Checks this function and all within it.
    pub fn verify(&self) -> Checked {
        let frame_size = usize::from(self.frame_size);
        require((2..=MAX_REGISTERS).contains(&frame_size), "a frame's size is out of range")?;
        require(self.parameters <= self.frame_size, "parameters do not fit their frame")?;
        require(self.upvalues.len() <= MAX_UPVALUES, "too many upvalues")?;
        let last = self.code.last();
        let stops = matches!(last, Some(Instruction::Return { .. } | Instruction::Jump { .. }));
        require(stops, "code runs past its end")?;
        for (pc, &instruction) in self.code.iter().enumerate() {
            self.verify_operands(instruction)?;
            self.verify_flow(pc, instruction)?;
        }
        self.verify_debug_information()?;
        for child in &self.children {
            for upvalue in &child.upvalues {
                match upvalue.capture {
                    Capture::Register(register) => self.registers(register, 1)?,
                    Capture::Upvalue(upvalue) => self.upvalue(upvalue)?,
                }
            }
            child.verify()?;
        }
        Ok(())
    }

    fn verify_operands(&self, instruction: Instruction) -> Checked {
        use Instruction::*;
        let one = |register| self.registers(register, 1);
        let fixed = |count: Count| count.fixed().unwrap_or(0);
        // No constructor stores more items than its code could load.
        let items = |count: u32, per_instruction: usize| {
            require(count as usize <= self.code.len() * per_instruction, "a table is too large")
        };
        match instruction {
            Jump { .. } => Ok(()),
            LoadFalseSkip { to: register } | JumpIf { test: register, .. } => one(register),
            Close { from } => self.registers(from, 0),
            MarkToClose { register } => one(register).and(self.closes()),
            Move { to, from } | Unary { to, from, .. } | JumpIfMove { to, test: from, .. } => {
                one(to).and(one(from))
            }
            LoadConstant { to, constant } => one(to).and(self.operand_constant(constant)),
            LoadNil { to, count } => {
                self.registers(to, count.into()).and(require(count > 0, "no register to clear"))
            }
            GetUpvalue { to: register, upvalue } | SetUpvalue { upvalue, from: register } => {
                one(register).and(self.upvalue(upvalue))
            }
            GetUpvalueField { to, upvalue, key } => {
                one(to).and(self.upvalue(upvalue)).and(self.string_key(key))
            }
            SetUpvalueField { upvalue, key, value } => {
                self.upvalue(upvalue).and(self.string_key(key)).and(self.operand(value))
            }
            Get { to, table, key } => one(to).and(one(table)).and(self.operand(key)),
            Set { table: register, key: left, value: right }
            | Binary { to: register, left, right, .. } => {
                one(register).and(self.operand(left)).and(self.operand(right))
            }
            Method { to, object, key } => {
                self.registers(to, 2).and(one(object)).and(self.string_key(key))
            }
            NewTable { to, array, hash } => {
                one(to).and(items(array, MAX_REGISTERS)).and(items(hash, 1))
            }
            SetList { table, count, stored } => {
                self.registers(table, 1 + fixed(count)).and(items(stored, MAX_REGISTERS))
            }
            Concat { first, count } => self
                .registers(first, count.into())
                .and(require(count >= 2, "nothing to concatenate")),
            Compare { left, right, .. } => one(left).and(self.operand(right)),
            Call { function, arguments, results } => {
                self.registers(function, fixed(results).max(1 + fixed(arguments)))
            }
            TailCall { function, arguments } => self.registers(function, 1 + fixed(arguments)),
            Return { first, count } => self.registers(first, fixed(count)),
            ForPrepare { base, .. } | ForLoop { base, .. } => self.registers(base, 4),
            IteratePrepare { base, .. } | IterateLoop { base, .. } => {
                self.registers(base, 7).and(self.closes())
            }
            IterateCall { base, results } => self
                .registers(base, 4 + usize::from(results).max(3))
                .and(require(results > 0, "a loop has no variable")),
            Closure { to, child } => one(to)
                .and(require((child as usize) < self.children.len(), "a function is missing")),
            Vararg { to, count } => self
                .registers(to, fixed(count).max(1))
                .and(require(self.is_vararg, "'...' outside a vararg function")),
        }
    }

    fn verify_flow(&self, pc: usize, instruction: Instruction) -> Checked {
        use Instruction::*;
        let at = |index: usize| self.code.get(index).copied();
        let reach = |target: usize| {
            let is_valid = at(target).is_some_and(|target| takes_all_from(target).is_none());
            require(is_valid, "a jump is out of range")
        };
        let forwards = |target: u32| {
            reach(target as usize).and(require(target as usize > pc, "a jump goes the wrong way"))
        };
        let paired = |condition| require(condition, "an instruction lacks its partner");
        if let Some(given) = gives_all_from(instruction) {
            paired(at(pc + 1).and_then(takes_all_from).is_some_and(|taken| taken <= given))?;
        }
        if takes_all_from(instruction).is_some() {
            paired(pc.checked_sub(1).and_then(at).and_then(gives_all_from).is_some())?;
        }
        match instruction {
            LoadFalseSkip { .. } => reach(pc + 2),
            Jump { target } | ForLoop { body: target, .. } => reach(target as usize),
            JumpIf { target, .. } | JumpIfMove { target, .. } | Compare { target, .. } => {
                forwards(target)
            }
            TailCall { function, .. } => {
                paired(at(pc + 1) == Some(Return { first: function, count: Count::ALL }))
            }
            ForPrepare { base, exit } => {
                forwards(exit)?;
                paired(at(exit as usize - 1) == Some(ForLoop { base, body: pc as u32 + 1 }))
            }
            IteratePrepare { base, target } => {
                forwards(target)?;
                paired(
                    matches!(at(target as usize), Some(IterateCall { base: same, .. }) if same == base),
                )
            }
            IterateCall { base, .. } => {
                paired(matches!(at(pc + 1), Some(IterateLoop { base: same, .. }) if same == base))
            }
            IterateLoop { body, .. } => reach(body as usize),
            _ => Ok(()),
        }
    }

    fn verify_debug_information(&self) -> Checked {
        let has_all_lines = self.lines.len() == self.code.len();
        require(has_all_lines || self.lines.is_empty(), "lines do not match the code")?;
        require(self.locals.is_sorted_by_key(|local| local.start), "locals are out of order")?;
        // Usually they would fit even if all were active at once.
        let (may_overflow, mut active_ends) =
            (self.locals.len() > self.frame_size.into(), BinaryHeap::new());
        for local in &self.locals {
            let is_inside = local.start <= local.end && local.end as usize <= self.code.len();
            require(is_inside, "a local's range is outside the code")?;
            if may_overflow {
                active_ends.push(Reverse(local.end));
            }
            while active_ends.peek().is_some_and(|&Reverse(end)| end <= local.start) {
                active_ends.pop();
            }
            require(active_ends.len() <= self.frame_size.into(), "locals do not fit their frame")?;
        }
        Ok(())
    }

    fn registers(&self, first: Register, count: usize) -> Checked {
        require(usize::from(first) + count <= self.frame_size.into(), "a register is out of range")
    }

    fn upvalue(&self, index: u8) -> Checked {
        require(usize::from(index) < self.upvalues.len(), "an upvalue is out of range")
    }

    fn operand(&self, operand: Operand) -> Checked {
        match operand.source() {
            Source::Register(register) => self.registers(register, 1),
            Source::Constant(index) => self.operand_constant(index),
        }
    }

    fn operand_constant(&self, index: u32) -> Checked {
        require((index as usize) < self.constants.len(), "a constant is out of range")
    }

    fn string_key(&self, index: u32) -> Checked {
        let is_string = matches!(self.constants.get(index as usize), Some(Constant::String(_)));
        require(is_string, "a field's name is not a string")
    }

    fn closes(&self) -> Checked {
        require(self.needs_close, "a function does not close its variables")
    }
}

/// The register from which an instruction leaves any number of values.
fn gives_all_from(instruction: Instruction) -> Option<usize> {
    match instruction {
        Instruction::Call { function: first, results: Count::ALL, .. }
        | Instruction::TailCall { function: first, .. }
        | Instruction::Vararg { to: first, count: Count::ALL } => Some(first.into()),
        _ => None,
    }
}

/// The register from which an instruction takes any number of values.
fn takes_all_from(instruction: Instruction) -> Option<usize> {
    match instruction {
        Instruction::Call { function: below, arguments: Count::ALL, .. }
        | Instruction::TailCall { function: below, arguments: Count::ALL }
        | Instruction::SetList { table: below, count: Count::ALL, .. } => {
            Some(usize::from(below) + 1)
        }
        Instruction::Return { first, count: Count::ALL } => Some(first.into()),
        _ => None,
    }
}
