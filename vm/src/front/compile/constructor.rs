//! Table constructors. List items gather in the registers above the table and are stored in
//! batches; keyed fields are stored one by one.

use super::token::{Literal, Token};
use super::value::{Expression, Value};
use super::{Compiler, Result};
use crate::front::bytecode::{Count, Instruction, Register};
use crate::front::limits::LIST_BATCH;

/// The list part of a constructor.
struct List {
    table: Register,
    stored: u32,
    /// How many items wait in registers.
    waiting: u8,
}

impl Compiler<'_> {
    pub(super) fn constructor(&mut self) -> Result<Expression> {
        let line = self.lexer.line;
        let table = self.reserve(1)?;
        let pc = self.emit(Instruction::NewTable { to: table, array: 0, hash: 0 });
        self.lexer.advance()?;
        let mut list = List { table, stored: 0, waiting: 0 };
        let mut hash = 0;
        // An item stays unfinished until it is known not to be the last, which may spread.
        let mut item = None;
        while self.token() != Token::CloseBrace {
            if let Some(mut item) = item.take() {
                self.add_item(&mut list, &mut item)?;
            }
            let token = self.token();
            if token == Token::OpenBracket
                || token == Token::Name && self.lexer.peek()? == Token::Assign
            {
                self.keyed_field(table)?;
                hash += 1;
            } else {
                item = Some(self.expression()?);
            }
            if !self.accept(Token::Comma)? && !self.accept(Token::Semicolon)? {
                break;
            }
        }
        self.expect_closing(Token::CloseBrace, Token::OpenBrace, line)?;
        match item {
            Some(item) if item.is_multiple() => {
                self.spread(&item, Count::ALL)?;
                self.store_items(&mut list, Count::ALL);
            }
            Some(mut item) => self.add_item(&mut list, &mut item)?,
            None => {}
        }
        if list.waiting > 0 {
            let count = Count(list.waiting);
            self.store_items(&mut list, count);
        }
        *self.instruction(pc) = Instruction::NewTable { to: table, array: list.stored, hash };
        Ok(Value::Register(table).into())
    }

    fn add_item(&mut self, list: &mut List, item: &mut Expression) -> Result {
        self.push(item)?;
        list.waiting += 1;
        if list.waiting == LIST_BATCH {
            self.store_items(list, Count(LIST_BATCH));
        }
        Ok(())
    }

    fn store_items(&mut self, list: &mut List, count: Count) {
        self.emit(Instruction::SetList { table: list.table, count, stored: list.stored });
        list.stored += u32::from(std::mem::take(&mut list.waiting));
        self.function.free_register = list.table + 1;
    }

    fn keyed_field(&mut self, table: Register) -> Result {
        let free_register = self.function.free_register;
        let mut key = match self.token() {
            Token::Name => Literal::String(self.expect_name()?).into(),
            _ => self.bracketed_key()?,
        };
        self.expect(Token::Assign)?;
        let target = Value::Element { table, key: self.operand(&mut key)? };
        let mut value = self.named_expression(|compiler| compiler.key_name(target))?;
        self.store(target, &mut value)?;
        self.function.free_register = free_register;
        Ok(())
    }
}
