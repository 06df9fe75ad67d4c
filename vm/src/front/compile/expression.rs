//! Parses expressions, by precedence climbing.

use super::operator::{UNARY_PRECEDENCE, binary_operator, unary_operator};
use super::token::{Literal, Token};
use super::value::{Expression, UNDECIDED, Value};
use super::{Compiler, Result};
use crate::front::bytecode::{Count, Instruction, Register, Text};

impl Compiler<'_> {
    #[inline]
    pub(super) fn expression(&mut self) -> Result<Expression> {
        self.expression_above(0)
    }

    /// An expression that, if it is a function, is called by what `name` gives.
    #[inline]
    pub(super) fn named_expression(
        &mut self,
        name: impl FnOnce(&Self) -> Option<Text>,
    ) -> Result<Expression> {
        if self.token() == Token::Function {
            self.next_function_name = name(self);
        }
        self.expression()
    }

    /// Pushes all but the last of a list of expressions, and gives that one and their number.
    /// `name` says what to call a function at a position in the list.
    pub(super) fn expression_list(
        &mut self,
        name: impl Fn(&Self, usize) -> Option<Text>,
    ) -> Result<(Expression, usize)> {
        let mut count = 0;
        loop {
            let mut expression = self.named_expression(|compiler| name(compiler, count))?;
            count += 1;
            if !self.accept(Token::Comma)? {
                return Ok((expression, count));
            }
            self.push(&mut expression)?;
        }
    }

    /// Parses as long as operators bind tighter than `floor`.
    fn expression_above(&mut self, floor: u8) -> Result<Expression> {
        self.enter()?;
        let mut left = match unary_operator(self.token()) {
            Some(op) => {
                let line = self.lexer.line;
                self.lexer.advance()?;
                let mut operand = self.expression_above(UNARY_PRECEDENCE)?;
                self.unary(op, &mut operand, line)?;
                operand
            }
            None => self.simple_expression()?,
        };
        while let Some((operator, precedence)) = binary_operator(self.token())
            && precedence > floor
        {
            let line = self.lexer.line;
            self.lexer.advance()?;
            self.left_operand(operator, &mut left)?;
            let right =
                self.expression_above(precedence - u8::from(operator.groups_to_the_right()))?;
            self.binary(operator, &mut left, right, line)?;
        }
        self.nesting -= 1;
        Ok(left)
    }

    fn simple_expression(&mut self) -> Result<Expression> {
        let value = match self.token() {
            Token::Numeral | Token::String => Value::Literal(self.lexer.current.literal),
            Token::Nil => Value::Literal(Literal::Nil),
            Token::True => Value::Literal(Literal::Boolean(true)),
            Token::False => Value::Literal(Literal::Boolean(false)),
            Token::Ellipsis if self.function.is_vararg => {
                Value::Vararg(self.emit(Instruction::Vararg { to: UNDECIDED, count: Count(1) }))
            }
            Token::Ellipsis => {
                return Err(self
                    .lexer
                    .error_at_token("cannot use '...' outside a vararg function"));
            }
            Token::OpenBrace => return self.constructor(),
            Token::Function => {
                self.lexer.advance()?;
                let name = self.next_function_name.take();
                return self.function_body(name, false, self.lexer.line);
            }
            _ => return self.suffixed_expression(),
        };
        self.lexer.advance()?;
        Ok(value.into())
    }

    /// A name or a parenthesised expression, and any fields, indices and calls after it.
    pub(super) fn suffixed_expression(&mut self) -> Result<Expression> {
        let mut expression = match self.token() {
            Token::Name => {
                let name = self.expect_name()?;
                self.resolve(name)?
            }
            Token::OpenParen => self.parenthesised()?,
            _ => return Err(self.lexer.error_at_token("unexpected symbol")),
        };
        loop {
            match self.token() {
                Token::Dot => self.field(&mut expression)?,
                Token::OpenBracket => {
                    self.prepare_table(&mut expression)?;
                    let key = self.bracketed_key()?;
                    self.index(&mut expression, key)?;
                }
                Token::Colon => {
                    let function = self.method(&mut expression)?;
                    expression = self.call(function)?;
                }
                Token::OpenParen | Token::String | Token::OpenBrace => {
                    let function = self.push(&mut expression)?;
                    expression = self.call(function)?;
                }
                _ => return Ok(expression),
            }
        }
    }

    fn parenthesised(&mut self) -> Result<Expression> {
        let line = self.lexer.line;
        self.lexer.advance()?;
        let mut expression = self.expression()?;
        self.expect_closing(Token::CloseParen, Token::OpenParen, line)?;
        self.read(&mut expression);
        Ok(expression)
    }

    /// Skips a dot or a colon, and indexes `table` with the name after it.
    pub(super) fn field(&mut self, table: &mut Expression) -> Result {
        self.prepare_table(table)?;
        self.lexer.advance()?;
        let name = self.expect_name()?;
        self.index(table, Literal::String(name).into())
    }

    pub(super) fn bracketed_key(&mut self) -> Result<Expression> {
        self.lexer.advance()?;
        let mut key = self.expression()?;
        self.read(&mut key);
        if key.has_jumps() || matches!(key.value, Value::Condition(_)) {
            self.in_register(&mut key)?;
        }
        self.expect(Token::CloseBracket)?;
        Ok(key)
    }

    /// Pushes a method and its object, and gives the method's register.
    fn method(&mut self, object: &mut Expression) -> Result<Register> {
        self.lexer.advance()?;
        let name = self.expect_name()?;
        let object = self.in_register(object)?;
        self.release(object);
        let (to, key) = (self.reserve(2)?, self.constant(Literal::String(name)));
        self.emit(Instruction::Method { to, object, key });
        Ok(to)
    }

    /// Parses the arguments for the value in `function`, and calls it.
    fn call(&mut self, function: Register) -> Result<Expression> {
        let line = self.lexer.line;
        let last = match self.token() {
            Token::String | Token::OpenBrace => Some(self.simple_expression()?),
            Token::OpenParen => {
                self.lexer.advance()?;
                let mut last = None;
                if self.token() != Token::CloseParen {
                    let (expression, _) = self.expression_list(|_, _| None)?;
                    if expression.is_multiple() {
                        self.spread(&expression, Count::ALL)?;
                    }
                    last = Some(expression);
                }
                self.expect_closing(Token::CloseParen, Token::OpenParen, line)?;
                last
            }
            _ => return Err(self.lexer.error_at_token("function arguments expected")),
        };
        let arguments = match last {
            Some(last) if last.is_multiple() => Count::ALL,
            Some(mut last) => Count(self.push(&mut last)? - function),
            None => Count(self.function.free_register - function - 1),
        };
        self.function.free_register = function + 1;
        let call = Instruction::Call { function, arguments, results: Count(1) };
        Ok(Value::Call(self.emit_at(line, call)).into())
    }
}
