//! A function while it is being compiled: its parameter list, its body and the finished prototype.

use std::mem;
use std::sync::Arc;

use foldhash::HashMap;

use super::label::Labels;
use super::scope::{Block, Upvalue};
use super::symbol::Symbol;
use super::token::{Literal, Token};
use super::value::{Expression, Value};
use super::{Compiler, Result};
use crate::front::bytecode::{
    Capture, Constant, Count, Instruction, LocalInfo, Prototype, Register, Text, UpvalueInfo,
};

#[derive(Default)]
pub struct Function {
    pub code: Vec<Instruction>,
    pub lines: Vec<u32>,
    pub constants: Vec<Constant>,
    pub constant_indices: HashMap<Literal, u32>,
    pub upvalues: Vec<Upvalue>,
    pub locals: Vec<LocalInfo>,
    pub blocks: Vec<Block>,
    pub labels: Labels,
    children: Vec<Arc<Prototype>>,
    pub first_line: u32,
    pub is_vararg: bool,
    pub needs_close: bool,
    pub frame_size: u8,
    /// Where its variables start in the compiler's list.
    pub first_variable: usize,
    /// Where those that are in scope end. Any after them are declared but not yet visible.
    pub active_variables: usize,
    /// How many registers hold variables.
    pub variable_registers: Register,
    /// The first register above the variables and the temporaries.
    pub free_register: Register,
    /// The last instruction that a jump may reach, which must not merge with the one before it.
    pub last_target: u32,
}

impl Compiler<'_> {
    pub(super) fn main_chunk(&mut self) -> Result<Arc<Prototype>> {
        let environment = self.declare_environment();
        self.begin_function(0);
        self.function.is_vararg = true;
        self.function
            .upvalues
            .push(Upvalue { variable: environment, capture: Capture::Register(0) });
        self.lexer.advance()?;
        self.statements()?;
        if self.token() != Token::Eof {
            return Err(self.expected(Token::Eof));
        }
        self.finish_function(None, 0, 0)
    }

    /// Compiles from a parameter list through `end`, and leaves a closure in a new register.
    pub(super) fn function_body(
        &mut self,
        name: Option<Text>,
        is_method: bool,
        line: u32,
    ) -> Result<Expression> {
        let inner = self.spare_functions.pop().unwrap_or_default();
        self.enclosing.push(mem::replace(&mut self.function, inner));
        self.begin_function(line);
        let parameters = self.parameters(is_method)?;
        self.statements()?;
        let last_line = self.lexer.line;
        self.expect_closing(Token::End, Token::Function, line)?;
        let prototype = self.finish_function(name, parameters, last_line)?;
        let outer = self.enclosing.pop().expect("pushed above");
        self.spare_functions.push(mem::replace(&mut self.function, outer));

        let child = self.function.children.len() as u32;
        self.function.children.push(prototype);
        let to = self.reserve(1)?;
        self.emit(Instruction::Closure { to, child });
        Ok(Value::Register(to).into())
    }

    fn parameters(&mut self, is_method: bool) -> Result<u8> {
        self.expect(Token::OpenParen)?;
        if is_method {
            self.declare(Symbol::SELF)?;
        }
        let mut more = self.token() != Token::CloseParen;
        while more {
            if self.accept(Token::Ellipsis)? {
                self.function.is_vararg = true;
                break;
            }
            if self.token() != Token::Name {
                return Err(self.lexer.error_at_token("<name> or '...' expected"));
            }
            let name = self.expect_name()?;
            self.declare(name)?;
            more = self.accept(Token::Comma)?;
        }
        let count = self.variables.len() - self.function.first_variable;
        self.activate(count);
        self.reserve(count)?;
        self.expect(Token::CloseParen)?;
        Ok(count as u8)
    }

    fn begin_function(&mut self, first_line: u32) {
        let function = &mut *self.function;
        function.first_line = first_line;
        function.is_vararg = false;
        function.needs_close = false;
        function.frame_size = 2;
        function.first_variable = self.variables.len();
        function.active_variables = self.variables.len();
        function.last_target = 0;
        self.open_block();
    }

    /// Leaves the function's buffers empty, for the next function to use.
    fn finish_function(
        &mut self,
        name: Option<Text>,
        parameters: u8,
        last_line: u32,
    ) -> Result<Arc<Prototype>> {
        self.emit(Instruction::Return { first: self.function.variable_registers, count: Count(0) });
        self.close_block()?;
        self.check_gotos_resolved()?;
        let function = &mut *self.function;
        function.thread_jumps();
        // Clearing a table costs as much as its capacity, which one function must not set for all.
        function.constant_indices.clear();
        function.constant_indices.shrink_to(LARGE_BUFFER);
        let upvalues = function.upvalues.drain(..).map(|Upvalue { variable, capture }| {
            let name = self.variables[variable as usize].name;
            UpvalueInfo { capture, name: Some(self.lexer.symbols[name].text.clone()) }
        });
        let lines = function.lines[..].into();
        function.lines.clear();
        Ok(Arc::new(Prototype {
            provenance: Default::default(),
            source: Some(self.chunk_name.clone()),
            name,
            first_line: function.first_line,
            last_line,
            parameters,
            is_vararg: function.is_vararg,
            needs_close: function.needs_close,
            frame_size: function.frame_size,
            code: take_items(&mut function.code),
            constants: take_items(&mut function.constants),
            upvalues: upvalues.collect(),
            children: take_items(&mut function.children),
            lines,
            locals: take_items(&mut function.locals),
        }))
    }
}

/// A buffer with more items than this is not kept for the next function.
const LARGE_BUFFER: usize = 400;

fn take_items<T>(buffer: &mut Vec<T>) -> Box<[T]> {
    if buffer.len() > LARGE_BUFFER {
        return mem::take(buffer).into();
    }
    let mut items = Vec::with_capacity(buffer.len());
    items.append(buffer);
    items.into()
}
