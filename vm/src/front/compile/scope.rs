//! Variables, the blocks that scope them, and the upvalues through which closures reach them.
//!
//! Each name points at its innermost variable, and each variable at the one that it shadows.

use super::symbol::Symbol;
use super::token::Literal;
use super::value::{Expression, Value};
use super::{Compiler, Result};
use crate::front::bytecode::{Capture, Instruction, LocalInfo, Register};
use crate::front::limits::{MAX_LOCALS, MAX_UPVALUES};

pub struct Variable {
    pub name: Symbol,
    pub is_read_only: bool,
    /// The value of a compile-time constant, which has no register and no debug information.
    pub constant: Option<Literal>,
    pub register: Register,
    /// Its entry among the function's locals.
    local: u32,
    /// The index of its block in its function.
    block: u32,
    shadows: Option<u32>,
}

impl Variable {
    fn new(name: Symbol) -> Self {
        let (register, local, block) = (0, 0, 0);
        Self { name, is_read_only: false, constant: None, register, local, block, shadows: None }
    }

    pub fn value(&self) -> Value {
        self.constant.map_or(Value::Register(self.register), Value::Literal)
    }
}

pub struct Upvalue {
    pub variable: u32,
    pub capture: Capture,
}

/// How much is in scope at some point of a function.
#[derive(Clone, Copy)]
pub struct Level {
    /// The end of the visible variables in the compiler's list.
    pub variables: usize,
    /// How many registers those of this function take.
    pub registers: Register,
}

pub struct Block {
    /// What was in scope at its start.
    pub level: Level,
    pub first_label: usize,
    pub first_goto: usize,
    /// Whether `break` ends it.
    pub is_loop: bool,
    /// Whether one of its own variables is captured or to be closed.
    pub needs_close: bool,
    /// Whether a to-be-closed variable is in scope, which rules out tail calls.
    pub within_close: bool,
}

impl Compiler<'_> {
    pub(super) fn level(&self) -> Level {
        Level {
            variables: self.function.active_variables,
            registers: self.function.variable_registers,
        }
    }

    pub(super) fn block(&mut self) -> &mut Block {
        self.function.blocks.last_mut().expect("a function's body is a block")
    }

    pub(super) fn open_block(&mut self) {
        let (first_label, first_goto) = self.function.labels.counts();
        let within_close = self.function.blocks.last().is_some_and(|outer| outer.within_close);
        let level = self.level();
        let (is_loop, needs_close) = (false, false);
        let block = Block { level, first_label, first_goto, is_loop, needs_close, within_close };
        self.function.blocks.push(block);
    }

    pub(super) fn open_loop(&mut self) {
        self.open_block();
        self.block().is_loop = true;
    }

    pub(super) fn close_block(&mut self) -> Result {
        let &mut Block { level, is_loop, needs_close, .. } = self.block();
        let end = self.pc();
        for variable in self.variables.drain(level.variables..).rev() {
            self.lexer.symbols[variable.name].variable = variable.shadows;
            if variable.constant.is_none() {
                self.function.locals[variable.local as usize].end = end;
            }
        }
        self.function.active_variables = level.variables;
        self.function.variable_registers = level.registers;
        self.function.free_register = level.registers;
        let breaks_need_close = is_loop && self.resolve_gotos(Symbol::BREAK, level)?;
        // Returning closes what is left of a function's outermost block.
        if breaks_need_close || (needs_close && self.function.blocks.len() > 1) {
            self.emit(Instruction::Close { from: level.registers });
        }
        let block = self.function.blocks.pop().expect("read above");
        self.function.labels.leave(&block);
        Ok(())
    }

    /// Notes that the current block has a to-be-closed variable.
    pub(super) fn mark_block_to_close(&mut self) {
        let block = self.block();
        (block.needs_close, block.within_close) = (true, true);
        self.function.needs_close = true;
    }

    /// Brings `_ENV` into scope, as a variable of an imaginary function around the chunk.
    pub(super) fn declare_environment(&mut self) -> u32 {
        self.variables.push(Variable::new(Symbol::ENVIRONMENT));
        self.lexer.symbols[Symbol::ENVIRONMENT].variable = Some(0);
        0
    }

    /// Adds a variable that is not visible until it is activated.
    pub(super) fn declare(&mut self, name: Symbol) -> Result {
        if self.variables.len() - self.function.first_variable >= MAX_LOCALS {
            return Err(self.too_many("local variables", MAX_LOCALS, self.function.first_line));
        }
        self.variables.push(Variable::new(name));
        Ok(())
    }

    /// Makes the next `count` declared variables visible, in the next registers.
    pub(super) fn activate(&mut self, count: usize) {
        let start = self.pc();
        let function = &mut *self.function;
        for variable in &mut self.variables[function.active_variables..][..count] {
            let symbol = &mut self.lexer.symbols[variable.name];
            variable.shadows = symbol.variable.replace(function.active_variables as u32);
            variable.block = function.blocks.len() as u32 - 1;
            function.active_variables += 1;
            if variable.constant.is_none() {
                variable.register = function.variable_registers;
                variable.local = function.locals.len() as u32;
                function.variable_registers += 1;
                function.locals.push(LocalInfo { name: symbol.text.clone(), start, end: start });
            }
        }
    }

    /// What `name` means here: a local, an upvalue or a field of `_ENV`.
    pub(super) fn resolve(&mut self, name: Symbol) -> Result<Expression> {
        let Some(index) = self.lexer.symbols[name].variable else {
            let mut global = self.resolve(Symbol::ENVIRONMENT)?;
            self.prepare_table(&mut global)?;
            self.index(&mut global, Literal::String(name).into())?;
            return Ok(global);
        };
        let is_own = index as usize >= self.function.first_variable;
        if is_own || self.variables[index as usize].constant.is_some() {
            return Ok(Value::Variable(index).into());
        }
        Ok(Value::Upvalue(self.upvalue(self.enclosing.len(), index)?).into())
    }

    /// The upvalue by which the open function at `depth` reaches a variable from outside it.
    fn upvalue(&mut self, depth: usize, variable: u32) -> Result<u8> {
        let function = self.enclosing.get(depth).unwrap_or(&self.function);
        if let Some(known) = function.upvalues.iter().position(|known| known.variable == variable) {
            return Ok(known as u8);
        }
        let (count, first_line) = (function.upvalues.len(), function.first_line);
        let outer = &mut self.enclosing[depth - 1];
        let capture = if variable as usize >= outer.first_variable {
            let local = &self.variables[variable as usize];
            outer.blocks[local.block as usize].needs_close = true;
            outer.needs_close = true;
            Capture::Register(local.register)
        } else {
            Capture::Upvalue(self.upvalue(depth - 1, variable)?)
        };
        if count >= MAX_UPVALUES {
            return Err(self.too_many("upvalues", MAX_UPVALUES, first_line));
        }
        let function = self.enclosing.get_mut(depth).unwrap_or(&mut self.function);
        function.upvalues.push(Upvalue { variable, capture });
        Ok(count as u8)
    }

    pub(super) fn check_assignable(&self, target: Value) -> Result {
        let index = match target {
            Value::Variable(index) => index,
            Value::Upvalue(upvalue) => self.function.upvalues[usize::from(upvalue)].variable,
            Value::Element { .. } | Value::UpvalueField { .. } => return Ok(()),
            _ => return Err(self.lexer.error_at_token("syntax error")),
        };
        let variable = &self.variables[index as usize];
        if variable.is_read_only {
            let name = self.lexer.symbols.show(variable.name);
            return Err(self.lexer.error(&format!("attempt to assign to const variable '{name}'")));
        }
        Ok(())
    }
}
