//! Appends instructions and constants to the current function, and hands out its registers.
//!
//! Temporaries are a stack above the variables: they are released in reverse order.

use super::token::Literal;
use super::{Compiler, Result};
use crate::front::bytecode::{Constant, Instruction, Operand, Register, Source};
use crate::front::limits::MAX_REGISTERS;

impl Compiler<'_> {
    /// The index of the next instruction.
    #[inline]
    pub(super) fn pc(&self) -> u32 {
        self.function.code.len() as u32
    }

    /// Appends an instruction at the line of the last consumed token, and gives its index.
    #[inline]
    pub(super) fn emit(&mut self, instruction: Instruction) -> u32 {
        self.emit_at(self.lexer.previous_line, instruction)
    }

    #[inline]
    pub(super) fn emit_at(&mut self, line: u32, instruction: Instruction) -> u32 {
        let pc = self.pc();
        self.function.code.push(instruction);
        self.function.lines.push(line);
        pc
    }

    #[inline]
    pub(super) fn instruction(&mut self, pc: u32) -> &mut Instruction {
        &mut self.function.code[pc as usize]
    }

    /// The last instruction, if every path to the next one goes through it.
    pub(super) fn mergeable_instruction(&mut self) -> Option<&mut Instruction> {
        let is_target = self.function.last_target >= self.pc();
        self.function.code.last_mut().filter(|_| !is_target)
    }

    pub(super) fn load_nil(&mut self, first: Register, length: u8) {
        let end = usize::from(first) + usize::from(length);
        if let Some(Instruction::LoadNil { to, count }) = self.mergeable_instruction() {
            let previous_end = usize::from(*to) + usize::from(*count);
            if usize::from(*to) <= end && usize::from(first) <= previous_end {
                *to = first.min(*to);
                *count = (end.max(previous_end) - usize::from(*to)) as u8;
                return;
            }
        }
        self.emit(Instruction::LoadNil { to: first, count: length });
    }

    pub(super) fn load_literal(&mut self, to: Register, literal: Literal) {
        if literal == Literal::Nil {
            return self.load_nil(to, 1);
        }
        let constant = self.constant(literal);
        self.emit(Instruction::LoadConstant { to, constant });
    }

    /// The index of `literal` among the function's constants.
    pub(super) fn constant(&mut self, literal: Literal) -> u32 {
        let function = &mut *self.function;
        *function.constant_indices.entry(literal).or_insert_with(|| {
            function.constants.push(match literal {
                Literal::Nil => Constant::Nil,
                Literal::Boolean(value) => Constant::Boolean(value),
                Literal::Integer(value) => Constant::Integer(value),
                Literal::Float(bits) => Constant::Float(f64::from_bits(bits)),
                Literal::String(text) => Constant::String(self.lexer.symbols[text].text.clone()),
            });
            function.constants.len() as u32 - 1
        })
    }

    /// Makes the frame reach `count` registers past those in use.
    #[inline]
    pub(super) fn grow_frame(&mut self, count: usize) -> Result {
        let size = usize::from(self.function.free_register) + count;
        if size > MAX_REGISTERS {
            return Err(self
                .lexer
                .error_at_token("function or expression needs too many registers"));
        }
        self.function.frame_size = self.function.frame_size.max(size as u8);
        Ok(())
    }

    /// Takes `count` registers, and gives the first.
    #[inline]
    pub(super) fn reserve(&mut self, count: usize) -> Result<Register> {
        self.grow_frame(count)?;
        let first = self.function.free_register;
        self.function.free_register += count as u8;
        Ok(first)
    }

    /// Frees `register` and those above it, unless it is a variable's.
    #[inline]
    pub(super) fn release(&mut self, register: Register) {
        let function = &mut *self.function;
        if register >= function.variable_registers {
            function.free_register = function.free_register.min(register);
        }
    }

    #[inline]
    pub(super) fn release_operand(&mut self, operand: Operand) {
        if let Source::Register(register) = operand.source() {
            self.release(register);
        }
    }
}
