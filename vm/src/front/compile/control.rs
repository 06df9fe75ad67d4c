//! Parses control structures: `do`, `if` and the four loops.

use super::jump::{Jumps, UNKNOWN};
use super::symbol::Symbol;
use super::token::{Literal, Token};
use super::{Compiler, Result};
use crate::front::bytecode::{Instruction, Register};

impl Compiler<'_> {
    pub(super) fn do_statement(&mut self, line: u32) -> Result {
        self.lexer.advance()?;
        self.scoped_statements()?;
        self.expect_closing(Token::End, Token::Do, line)
    }

    pub(super) fn if_statement(&mut self, line: u32) -> Result {
        let mut exits = self.branch()?;
        while self.token() == Token::Elseif {
            let exit = self.branch()?;
            exits = self.join(exits, exit);
        }
        if self.accept(Token::Else)? {
            self.scoped_statements()?;
        }
        self.expect_closing(Token::End, Token::If, line)?;
        self.patch_here(exits);
        Ok(())
    }

    /// An `if` or `elseif` with its block. Gives the jump over the branches that follow.
    fn branch(&mut self) -> Result<Jumps> {
        self.lexer.advance()?;
        let mut condition = self.expression()?;
        self.expect(Token::Then)?;
        let breaks = self.token() == Token::Break;
        self.continue_if(&mut condition, !breaks)?;
        self.open_block();
        let mut skip = condition.when_false;
        if breaks {
            // The condition's own jumps leave the loop.
            self.wait_for_label(Symbol::BREAK, self.lexer.line, condition.when_true);
            self.lexer.advance()?;
            while self.accept(Token::Semicolon)? {}
            if self.at_block_end() && self.token() != Token::Until {
                self.close_block()?;
                return Ok(Jumps::NONE);
            }
            skip = self.jump();
        }
        self.statements()?;
        self.close_block()?;
        let has_more = matches!(self.token(), Token::Else | Token::Elseif);
        let exit = if has_more { self.jump() } else { Jumps::NONE };
        self.patch_here(skip);
        Ok(exit)
    }

    /// Runs on if an expression is true, and gives the jumps for when it is not.
    fn loop_condition(&mut self) -> Result<Jumps> {
        let mut condition = self.expression()?;
        self.continue_if(&mut condition, true)?;
        Ok(condition.when_false)
    }

    pub(super) fn while_statement(&mut self, line: u32) -> Result {
        self.lexer.advance()?;
        let start = self.target_here();
        let exits = self.loop_condition()?;
        self.open_loop();
        self.expect(Token::Do)?;
        self.scoped_statements()?;
        self.emit(Instruction::Jump { target: start });
        self.expect_closing(Token::End, Token::While, line)?;
        self.close_block()?;
        self.patch_here(exits);
        Ok(())
    }

    pub(super) fn repeat_statement(&mut self, line: u32) -> Result {
        let start = self.target_here();
        self.open_loop();
        self.open_block();
        self.lexer.advance()?;
        self.statements()?;
        self.expect_closing(Token::Until, Token::Repeat, line)?;
        let mut again = self.loop_condition()?;
        let needs_close = self.block().needs_close;
        self.close_block()?;
        if needs_close {
            // Closing the block covered the way out. Going round again needs its own `Close`.
            let exit = self.jump();
            self.patch_here(again);
            self.emit(Instruction::Close { from: self.function.variable_registers });
            again = self.jump();
            self.patch_here(exit);
        }
        self.patch(again, start);
        self.close_block()
    }

    pub(super) fn for_statement(&mut self, line: u32) -> Result {
        self.open_loop();
        self.lexer.advance()?;
        let name = self.expect_name()?;
        let base = self.function.free_register;
        match self.token() {
            Token::Assign => self.numeric_for(name, base, line)?,
            Token::Comma | Token::In => self.generic_for(name, base)?,
            _ => return Err(self.lexer.error_at_token("'=' or 'in' expected")),
        }
        self.expect_closing(Token::End, Token::For, line)?;
        self.close_block()
    }

    fn numeric_for(&mut self, name: Symbol, base: Register, line: u32) -> Result {
        const HIDDEN: usize = 3;
        self.declare_loop_variables(HIDDEN, name)?;
        self.expect(Token::Assign)?;
        self.push_expression()?;
        self.expect(Token::Comma)?;
        self.push_expression()?;
        if self.accept(Token::Comma)? {
            self.push_expression()?;
        } else {
            self.push(&mut Literal::Integer(1).into())?;
        }
        self.activate(HIDDEN);
        self.expect(Token::Do)?;
        let prepare = self.emit(Instruction::ForPrepare { base, exit: UNKNOWN });
        self.loop_body(1)?;
        self.emit_at(line, Instruction::ForLoop { base, body: prepare + 1 });
        *self.instruction(prepare) = Instruction::ForPrepare { base, exit: self.target_here() };
        Ok(())
    }

    fn generic_for(&mut self, name: Symbol, base: Register) -> Result {
        const HIDDEN: usize = 4;
        self.declare_loop_variables(HIDDEN, name)?;
        let mut results = 1;
        while self.accept(Token::Comma)? {
            let name = self.expect_name()?;
            self.declare(name)?;
            results += 1;
        }
        self.expect(Token::In)?;
        let line = self.lexer.line;
        let (last, values) = self.expression_list(|_, _| None)?;
        self.adjust(last, values, HIDDEN)?;
        self.activate(HIDDEN);
        self.mark_block_to_close();
        // The iterator is called with copies of itself and its two arguments.
        self.grow_frame(3)?;
        self.expect(Token::Do)?;
        let prepare = self.emit(Instruction::IteratePrepare { base, target: UNKNOWN });
        self.loop_body(results)?;
        *self.instruction(prepare) =
            Instruction::IteratePrepare { base, target: self.target_here() };
        self.emit_at(line, Instruction::IterateCall { base, results: results as u8 });
        self.emit_at(line, Instruction::IterateLoop { base, body: prepare + 1 });
        Ok(())
    }

    fn declare_loop_variables(&mut self, hidden: usize, first: Symbol) -> Result {
        for _ in 0..hidden {
            self.declare(Symbol::FOR_STATE)?;
        }
        self.declare(first)
    }

    fn push_expression(&mut self) -> Result {
        let mut expression = self.expression()?;
        self.push(&mut expression).map(drop)
    }

    /// The body of a `for`, in which the next `visible` declared variables are fresh each time.
    fn loop_body(&mut self, visible: usize) -> Result {
        self.open_block();
        self.activate(visible);
        self.reserve(visible)?;
        self.scoped_statements()?;
        self.close_block()
    }
}
