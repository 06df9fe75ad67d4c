//! Expressions whose code is not finished, and the ways to finish it.
//!
//! The parser describes a value and lets its consumer decide where it goes, so `x = y + 1` becomes
//! one instruction, and a condition becomes jumps with no boolean in between.

use super::jump::{Jumps, UNKNOWN};
use super::token::Literal;
use super::{Compiler, Result};
use crate::front::bytecode::{Count, Instruction, Operand, Register, UnaryOp};
use crate::front::number::Number;

/// Stands for the result register of a [`Value::Pending`] instruction.
pub const UNDECIDED: Register = Register::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Literal(Literal),
    /// A local of this function or any compile-time constant, by its index among the variables.
    Variable(u32),
    Upvalue(u8),
    Element {
        table: Register,
        key: Operand,
    },
    UpvalueField {
        upvalue: u8,
        key: u32,
    },
    /// Computed, and in this register.
    Register(Register),
    /// Computed by this instruction, whose result register is still to be chosen.
    Pending(u32),
    /// True if this `Compare` jumps.
    Condition(u32),
    /// The results of this `Call`.
    Call(u32),
    /// The results of this `Vararg`.
    Vararg(u32),
}

/// A value, and the jumps by which `and` and `or` leave before they reach it.
#[derive(Clone, Copy, Debug)]
pub struct Expression {
    pub value: Value,
    pub when_true: Jumps,
    pub when_false: Jumps,
}

impl From<Value> for Expression {
    #[inline]
    fn from(value: Value) -> Self {
        Self { value, when_true: Jumps::NONE, when_false: Jumps::NONE }
    }
}

impl From<Literal> for Expression {
    #[inline]
    fn from(literal: Literal) -> Self {
        Value::Literal(literal).into()
    }
}

impl Expression {
    #[inline]
    pub fn has_jumps(&self) -> bool {
        !self.when_true.is_empty() || !self.when_false.is_empty()
    }

    #[inline]
    pub fn literal(&self) -> Option<Literal> {
        match self.value {
            Value::Literal(literal) if !self.has_jumps() => Some(literal),
            _ => None,
        }
    }

    #[inline]
    pub fn number(&self) -> Option<Number> {
        self.literal()?.number()
    }

    /// Whether it gives any number of values.
    pub fn is_multiple(&self) -> bool {
        matches!(self.value, Value::Call(_) | Value::Vararg(_))
    }
}

impl Compiler<'_> {
    /// Reads a variable or a field, and cuts a call or `...` to one value. What remains is a
    /// literal, a register, a pending instruction or a condition.
    pub(super) fn read(&mut self, expression: &mut Expression) {
        let to = UNDECIDED;
        expression.value = match expression.value {
            Value::Variable(index) => self.variables[index as usize].value(),
            Value::Upvalue(upvalue) => {
                Value::Pending(self.emit(Instruction::GetUpvalue { to, upvalue }))
            }
            Value::UpvalueField { upvalue, key } => {
                Value::Pending(self.emit(Instruction::GetUpvalueField { to, upvalue, key }))
            }
            Value::Element { table, key } => {
                self.release(table);
                self.release_operand(key);
                Value::Pending(self.emit(Instruction::Get { to, table, key }))
            }
            Value::Call(pc) => match *self.instruction(pc) {
                Instruction::Call { function, .. } => Value::Register(function),
                _ => unreachable!("a call's value names its instruction"),
            },
            Value::Vararg(pc) => Value::Pending(pc),
            _ => return,
        };
    }

    /// Makes a call or `...` give `wanted` values from the top register on, and holds the first.
    pub(super) fn spread(&mut self, expression: &Expression, wanted: Count) -> Result {
        match expression.value {
            Value::Call(pc) => {
                if let Instruction::Call { results, .. } = self.instruction(pc) {
                    *results = wanted;
                }
            }
            Value::Vararg(pc) => {
                let to = self.reserve(1)?;
                *self.instruction(pc) = Instruction::Vararg { to, count: wanted };
            }
            _ => unreachable!("only a call and `...` give many values"),
        }
        Ok(())
    }

    fn release_value(&mut self, value: Value) {
        if let Value::Register(register) = value {
            self.release(register);
        }
    }

    /// Puts a value that has been read in `result`, unless it is a condition.
    fn place(&mut self, value: Value, result: Register) {
        match value {
            Value::Literal(literal) => self.load_literal(result, literal),
            Value::Register(from) if from != result => {
                self.emit(Instruction::Move { to: result, from });
            }
            Value::Pending(pc) => match self.instruction(pc) {
                Instruction::GetUpvalue { to, .. }
                | Instruction::GetUpvalueField { to, .. }
                | Instruction::Get { to, .. }
                | Instruction::Binary { to, .. }
                | Instruction::Unary { to, .. }
                | Instruction::Vararg { to, .. } => *to = result,
                _ => unreachable!("a pending instruction has one result"),
            },
            _ => {}
        }
    }

    /// Finishes an expression that has been read, with its result in `result` on every path.
    #[inline]
    fn finish_in(&mut self, expression: &mut Expression, result: Register) {
        self.place(expression.value, result);
        if expression.has_jumps() || matches!(expression.value, Value::Condition(_)) {
            self.gather_jumps(expression, result);
        }
        *expression = Value::Register(result).into();
    }

    fn gather_jumps(&mut self, expression: &Expression, result: Register) {
        let Expression { value, mut when_true, when_false } = *expression;
        if let Value::Condition(pc) = value {
            when_true = self.join(when_true, Jumps::single(pc));
        }
        let (mut load_false, mut load_true) = (UNKNOWN, UNKNOWN);
        if self.any_stands_for_boolean(when_true) || self.any_stands_for_boolean(when_false) {
            // A condition that does not jump is false, and runs on into loading that.
            let skip = if let Value::Condition(_) = value { Jumps::NONE } else { self.jump() };
            load_false = self.emit(Instruction::LoadFalseSkip { to: result });
            load_true = self.pc();
            self.load_literal(result, Literal::Boolean(true));
            self.patch_here(skip);
        }
        let end = self.target_here();
        self.patch_values(when_false, result, end, load_false);
        self.patch_values(when_true, result, end, load_true);
    }

    /// Puts the result on top of the temporaries.
    pub(super) fn push(&mut self, expression: &mut Expression) -> Result<Register> {
        self.read(expression);
        self.release_value(expression.value);
        let result = self.reserve(1)?;
        self.finish_in(expression, result);
        Ok(result)
    }

    /// Puts the result in a register, which is a variable's own if it is just that variable.
    pub(super) fn in_register(&mut self, expression: &mut Expression) -> Result<Register> {
        self.read(expression);
        match expression.value {
            Value::Register(register) if !expression.has_jumps() => Ok(register),
            _ => self.push(expression),
        }
    }

    pub(super) fn operand(&mut self, expression: &mut Expression) -> Result<Operand> {
        self.read(expression);
        Ok(match expression.literal() {
            Some(literal) => Operand::constant(self.constant(literal)),
            None => Operand::register(self.in_register(expression)?),
        })
    }

    /// Puts the value that has been read in a free register, unless it is in one. Jumps stay open.
    pub(super) fn transient_register(&mut self, value: Value) -> Result<Register> {
        let register = match value {
            Value::Register(register) => register,
            _ => self.reserve(1)?,
        };
        self.place(value, register);
        self.release(register);
        Ok(register)
    }

    /// Readies an expression to be indexed, before its key is compiled.
    pub(super) fn prepare_table(&mut self, table: &mut Expression) -> Result {
        if table.has_jumps() || !matches!(table.value, Value::Upvalue(_)) {
            self.in_register(table)?;
        }
        Ok(())
    }

    /// Turns a prepared `table` into `table[key]`, where the key has been read.
    pub(super) fn index(&mut self, table: &mut Expression, mut key: Expression) -> Result {
        table.value = match (table.value, key.literal()) {
            (Value::Upvalue(upvalue), Some(name @ Literal::String(_))) => {
                Value::UpvalueField { upvalue, key: self.constant(name) }
            }
            _ => {
                // The key goes first: a pending one still reads registers that are now free.
                let key = self.operand(&mut key)?;
                Value::Element { table: self.in_register(table)?, key }
            }
        };
        Ok(())
    }

    /// Assigns to a variable or a field. The registers of `target` stay taken.
    pub(super) fn store(&mut self, target: Value, expression: &mut Expression) -> Result {
        self.read(expression);
        match target {
            Value::Variable(index) => {
                self.release_value(expression.value);
                self.finish_in(expression, self.variables[index as usize].register);
            }
            Value::Upvalue(upvalue) => {
                let from = self.in_register(expression)?;
                self.emit(Instruction::SetUpvalue { upvalue, from });
            }
            Value::UpvalueField { upvalue, key } => {
                let value = self.operand(expression)?;
                self.emit(Instruction::SetUpvalueField { upvalue, key, value });
            }
            Value::Element { table, key } => {
                let value = self.operand(expression)?;
                self.emit(Instruction::Set { table, key, value });
            }
            _ => unreachable!("the parser accepts no other target"),
        }
        self.release_value(expression.value);
        Ok(())
    }

    /// Runs on if the truth of the expression is `truth`. The jumps for the other case stay open.
    pub(super) fn continue_if(&mut self, expression: &mut Expression, truth: bool) -> Result {
        self.read(expression);
        let leave = match expression.value {
            Value::Literal(literal) if literal.is_truthy() == truth => Jumps::NONE,
            Value::Condition(pc) => {
                if truth {
                    self.invert_condition(pc);
                }
                Jumps::single(pc)
            }
            value => Jumps::single(self.jump_if(value, !truth)?),
        };
        let Expression { when_true, when_false, .. } = expression;
        let (staying, leaving) =
            if truth { (when_true, when_false) } else { (when_false, when_true) };
        *leaving = self.join(*leaving, leave);
        self.patch_here(std::mem::replace(staying, Jumps::NONE));
        Ok(())
    }

    fn jump_if(&mut self, value: Value, expect: bool) -> Result<u32> {
        if let Value::Pending(pc) = value
            && let Instruction::Unary { op: UnaryOp::Not, from, .. } = *self.instruction(pc)
        {
            *self.instruction(pc) =
                Instruction::JumpIf { test: from, expect: !expect, target: UNKNOWN };
            self.function.lines[pc as usize] = self.lexer.previous_line;
            return Ok(pc);
        }
        let test = self.transient_register(value)?;
        Ok(self.emit(Instruction::JumpIfMove { to: UNDECIDED, test, expect, target: UNKNOWN }))
    }

    pub(super) fn invert_condition(&mut self, pc: u32) {
        if let Instruction::Compare { expect, .. } = self.instruction(pc) {
            *expect = !*expect;
        }
    }
}
