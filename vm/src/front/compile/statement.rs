//! Parses statements: declarations, assignments, calls and `return`.

use super::lexer::is_name_byte;
use super::token::Token;
use super::value::{Expression, Value};
use super::{Compiler, Result};
use crate::front::bytecode::{Constant, Count, Instruction, Operand, Source, Text};

/// One of the places on the left of an assignment.
#[derive(Clone, Copy)]
pub struct Target {
    place: Value,
    /// Where its text starts and ends in the source.
    start: u32,
    end: u32,
}

impl Compiler<'_> {
    pub(super) fn at_block_end(&self) -> bool {
        matches!(self.token(), Token::End | Token::Else | Token::Elseif | Token::Until | Token::Eof)
    }

    pub(super) fn statements(&mut self) -> Result {
        while !self.at_block_end() {
            let is_last = self.token() == Token::Return;
            self.statement()?;
            if is_last {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn scoped_statements(&mut self) -> Result {
        self.open_block();
        self.statements()?;
        self.close_block()
    }

    pub(super) fn statement(&mut self) -> Result {
        let line = self.lexer.line;
        self.enter()?;
        match self.token() {
            Token::Semicolon => self.lexer.advance(),
            Token::Do => self.do_statement(line),
            Token::If => self.if_statement(line),
            Token::While => self.while_statement(line),
            Token::Repeat => self.repeat_statement(line),
            Token::For => self.for_statement(line),
            Token::Goto => self.goto_statement(),
            Token::Break => self.break_statement(),
            Token::DoubleColon => self.label_statement(),
            Token::Function => self.function_statement(line),
            Token::Local => self.local_statement(),
            Token::Return => self.return_statement(),
            _ => self.call_or_assignment(),
        }?;
        self.function.free_register = self.function.variable_registers;
        self.nesting -= 1;
        Ok(())
    }

    fn function_statement(&mut self, line: u32) -> Result {
        self.lexer.advance()?;
        let first = self.expect_name()?;
        let mut target = self.resolve(first)?;
        let mut name = self.lexer.symbols[first].text.to_vec();
        let mut is_method = false;
        while !is_method && matches!(self.token(), Token::Dot | Token::Colon) {
            is_method = self.token() == Token::Colon;
            self.field(&mut target)?;
            name.push(if is_method { b':' } else { b'.' });
            name.extend(self.key_name(target.value).as_deref().unwrap_or_default());
        }
        let mut closure = self.function_body(Some(name.into()), is_method, line)?;
        self.check_assignable(target.value)?;
        self.store(target.value, &mut closure)?;
        // The definition happens at its first line.
        *self.function.lines.last_mut().expect("a closure was just made") = line;
        Ok(())
    }

    fn local_statement(&mut self) -> Result {
        self.lexer.advance()?;
        if self.accept(Token::Function)? {
            return self.local_function();
        }
        let first = self.variables.len();
        let to_close = self.local_names()?;
        let count = self.variables.len() - first;
        if self.accept(Token::Assign)? {
            let (mut last, values) = self.expression_list(|compiler, position| {
                let variable = compiler.variables.get(first + position)?;
                Some(compiler.lexer.symbols[variable.name].text.clone())
            })?;
            let last_index = first + count - 1;
            if values == count
                && self.variables[last_index].is_read_only
                && to_close != Some(last_index)
            {
                self.read(&mut last);
                self.variables[last_index].constant = last.literal();
            }
            if self.variables[last_index].constant.is_none() {
                self.adjust(last, values, count)?;
            }
        } else {
            self.push_nils(count)?;
        }
        self.activate(count);
        if let Some(index) = to_close {
            self.mark_block_to_close();
            self.emit(Instruction::MarkToClose { register: self.variables[index].register });
        }
        Ok(())
    }

    /// Declares a list of names with their attributes, and gives the one that is to be closed.
    fn local_names(&mut self) -> Result<Option<usize>> {
        let mut to_close = None;
        loop {
            let (name, index) = (self.expect_name()?, self.variables.len());
            self.declare(name)?;
            if self.accept(Token::Less)? {
                let attribute = self.expect_name()?;
                self.expect(Token::Greater)?;
                match &*self.lexer.symbols.show(attribute) {
                    "const" => {}
                    "close" if to_close.is_none() => to_close = Some(index),
                    "close" => {
                        return Err(self
                            .lexer
                            .error("multiple to-be-closed variables in local list"));
                    }
                    other => return Err(self.lexer.error(&format!("unknown attribute '{other}'"))),
                }
                self.variables[index].is_read_only = true;
            }
            if !self.accept(Token::Comma)? {
                return Ok(to_close);
            }
        }
    }

    fn local_function(&mut self) -> Result {
        let name = self.expect_name()?;
        self.declare(name)?;
        self.activate(1);
        self.function_body(Some(self.lexer.symbols[name].text.clone()), false, self.lexer.line)?;
        // Its own body sees the variable, but a debugger only once it has a value.
        let start = self.pc();
        self.function.locals.last_mut().expect("activated above").start = start;
        Ok(())
    }

    /// Finishes a list of `values` expressions that ends in `last`, as `wanted` temporaries.
    pub(super) fn adjust(&mut self, mut last: Expression, values: usize, wanted: usize) -> Result {
        let missing = wanted.saturating_sub(values);
        if last.is_multiple() {
            self.spread(&last, Count((wanted + 1).saturating_sub(values) as u8))?;
            self.reserve(missing)?;
        } else {
            self.push(&mut last)?;
            self.push_nils(missing)?;
        }
        self.function.free_register -= values.saturating_sub(wanted) as u8;
        Ok(())
    }

    fn push_nils(&mut self, count: usize) -> Result {
        if count > 0 {
            let first = self.reserve(count)?;
            self.load_nil(first, count as u8);
        }
        Ok(())
    }

    fn target(&mut self) -> Result<Target> {
        let start = self.lexer.current.start;
        let place = self.suffixed_expression()?.value;
        Ok(Target { place, start, end: self.lexer.previous_end })
    }

    fn call_or_assignment(&mut self) -> Result {
        let target = self.target()?;
        if matches!(self.token(), Token::Assign | Token::Comma) {
            return self.assignment(target);
        }
        match target.place {
            Value::Call(_) => self.spread(&target.place.into(), Count(0)),
            _ => Err(self.lexer.error_at_token("syntax error")),
        }
    }

    fn assignment(&mut self, target: Target) -> Result {
        let (first, nesting) = (self.targets.len(), self.nesting);
        self.check_assignable(target.place)?;
        self.targets.push(target);
        while self.accept(Token::Comma)? {
            let target = self.target()?;
            self.protect_earlier_targets(first, target.place)?;
            // Counting targets as nesting bounds their number, as it does in PUC Lua.
            self.enter()?;
            self.check_assignable(target.place)?;
            self.targets.push(target);
        }
        self.expect(Token::Assign)?;
        let mut count = self.targets.len() - first;
        let (mut last, values) = self.expression_list(|compiler, position| {
            compiler.target_name(compiler.targets.get(first + position)?)
        })?;
        if values == count {
            count -= 1;
            self.store(self.targets[first + count].place, &mut last)?;
        } else {
            self.adjust(last, values, count)?;
        }
        for index in (first..first + count).rev() {
            let top = Value::Register(self.function.free_register - 1);
            self.store(self.targets[index].place, &mut top.into())?;
        }
        self.targets.truncate(first);
        self.nesting = nesting;
        Ok(())
    }

    /// Targets are assigned from right to left, so in `t[i], i = ...` the first needs a copy of `i`.
    fn protect_earlier_targets(&mut self, first: usize, assigned: Value) -> Result {
        let variable = match assigned {
            Value::Variable(index) => self.variables[index as usize].value(),
            Value::Upvalue(_) => assigned,
            _ => return Ok(()),
        };
        let copy = self.function.free_register;
        let mut is_needed = false;
        for Target { place, .. } in &mut self.targets[first..] {
            let before = *place;
            match (&mut *place, variable) {
                (Value::Element { table, key }, Value::Register(register)) => {
                    if *table == register {
                        *table = copy;
                    }
                    if *key == Operand::register(register) {
                        *key = Operand::register(copy);
                    }
                }
                (&mut Value::UpvalueField { upvalue, key }, Value::Upvalue(same))
                    if upvalue == same =>
                {
                    *place = Value::Element { table: copy, key: Operand::constant(key) };
                }
                _ => {}
            }
            is_needed |= *place != before;
        }
        if is_needed {
            self.push(&mut variable.into())?;
        }
        Ok(())
    }

    /// What to call a function that is assigned to `target`: a path such as `M.encode`, or else
    /// the last key.
    fn target_name(&self, target: &Target) -> Option<Text> {
        let text = &self.lexer.source[target.start as usize..target.end as usize];
        let path = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace());
        if path.clone().all(|byte| is_name_byte(byte) || byte == b'.') {
            return Some(path.collect());
        }
        self.key_name(target.place)
    }

    /// The key of a field, if it is a string constant.
    pub(super) fn key_name(&self, place: Value) -> Option<Text> {
        let key = match place {
            Value::UpvalueField { key, .. } => key,
            Value::Element { key, .. } => match key.source() {
                Source::Constant(index) => index,
                Source::Register(_) => return None,
            },
            _ => return None,
        };
        match &self.function.constants[key as usize] {
            Constant::String(text) => Some(text.clone()),
            _ => None,
        }
    }

    fn return_statement(&mut self) -> Result {
        self.lexer.advance()?;
        let (mut first, mut count) = (self.function.variable_registers, Count(0));
        let mut line = None;
        if !self.at_block_end() && self.token() != Token::Semicolon {
            let (mut last, values) = self.expression_list(|_, _| None)?;
            if last.is_multiple() {
                count = Count::ALL;
                self.spread(&last, count)?;
                if let (Value::Call(pc), 1, false) = (last.value, values, self.block().within_close)
                    && let Instruction::Call { function, arguments, .. } = *self.instruction(pc)
                {
                    *self.instruction(pc) = Instruction::TailCall { function, arguments };
                    // The return that follows the tail call of a native must start no line.
                    line = self.function.lines.get(pc as usize).copied();
                }
            } else if values == 1 {
                (first, count) = (self.in_register(&mut last)?, Count(1));
            } else {
                self.push(&mut last)?;
                count = Count(values as u8);
            }
        }
        self.emit_at(
            line.unwrap_or(self.lexer.previous_line),
            Instruction::Return { first, count },
        );
        self.accept(Token::Semicolon).map(drop)
    }
}
