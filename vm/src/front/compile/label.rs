//! Labels, `goto` and `break`, which is a `goto` to a hidden label after its loop.
//!
//! A forward `goto` waits until its label appears. The gotos that wait for one name form a chain,
//! latest first, so a label looks at no goto but its own.

use foldhash::HashMap;

use super::jump::Jumps;
use super::scope::{Block, Level};
use super::symbol::Symbol;
use super::token::Token;
use super::{Compiler, Result};
use crate::front::bytecode::{Instruction, Register};

#[derive(Default)]
pub struct Labels {
    visible: HashMap<Symbol, Label>,
    /// The names of the visible labels, in order of definition.
    names: Vec<Symbol>,
    gotos: Vec<Goto>,
    /// The head of each name's chain.
    latest_goto: HashMap<Symbol, usize>,
}

#[derive(Clone, Copy)]
struct Label {
    pc: u32,
    line: u32,
    registers: Register,
}

struct Goto {
    name: Symbol,
    line: u32,
    jumps: Jumps,
    /// What is in scope at the goto, less the blocks that have ended since.
    level: Level,
    /// Whether one of those blocks has something to close.
    needs_close: bool,
    is_waiting: bool,
    previous: Option<usize>,
}

impl Labels {
    /// How many labels and gotos there are so far.
    pub fn counts(&self) -> (usize, usize) {
        (self.names.len(), self.gotos.len())
    }

    /// Forgets the labels of a block that ends, and hands its gotos to the block around it.
    pub fn leave(&mut self, block: &Block) {
        for name in self.names.drain(block.first_label..) {
            self.visible.remove(&name);
        }
        let mut kept = block.first_goto;
        for (index, goto) in self.gotos.iter_mut().enumerate().skip(block.first_goto) {
            if goto.is_waiting {
                goto.needs_close |=
                    block.needs_close && goto.level.registers > block.level.registers;
                goto.level = block.level;
                kept = index + 1;
            }
        }
        self.gotos.truncate(kept);
    }
}

impl Compiler<'_> {
    pub(super) fn goto_statement(&mut self) -> Result {
        self.lexer.advance()?;
        let line = self.lexer.line;
        let name = self.expect_name()?;
        if let Some(&label) = self.function.labels.visible.get(&name) {
            // A closure later in the block may yet capture any variable that this jump leaves.
            if self.function.variable_registers > label.registers {
                self.emit(Instruction::Close { from: label.registers });
            }
            self.emit(Instruction::Jump { target: label.pc });
        } else {
            let jumps = self.jump();
            self.wait_for_label(name, line, jumps);
        }
        Ok(())
    }

    pub(super) fn break_statement(&mut self) -> Result {
        let line = self.lexer.line;
        self.lexer.advance()?;
        let jumps = self.jump();
        self.wait_for_label(Symbol::BREAK, line, jumps);
        Ok(())
    }

    pub(super) fn wait_for_label(&mut self, name: Symbol, line: u32, jumps: Jumps) {
        let level = self.level();
        let labels = &mut self.function.labels;
        let previous = labels.latest_goto.insert(name, labels.gotos.len());
        let (needs_close, is_waiting) = (false, true);
        labels.gotos.push(Goto { name, line, jumps, level, needs_close, is_waiting, previous });
    }

    pub(super) fn label_statement(&mut self) -> Result {
        let line = self.lexer.line;
        self.lexer.advance()?;
        let name = self.expect_name()?;
        self.expect(Token::DoubleColon)?;
        while matches!(self.token(), Token::Semicolon | Token::DoubleColon) {
            self.statement()?;
        }
        if let Some(other) = self.function.labels.visible.get(&name) {
            let name = self.lexer.symbols.show(name);
            let message = format!("label '{name}' already defined on line {}", other.line);
            return Err(self.lexer.error(&message));
        }
        // After a block's last real statement its variables are gone, unless `until` can see them.
        let ends_block = self.at_block_end() && self.token() != Token::Until;
        let level = if ends_block { self.block().level } else { self.level() };
        let label = Label { pc: self.pc(), line, registers: level.registers };
        self.function.labels.visible.insert(name, label);
        self.function.labels.names.push(name);
        if self.resolve_gotos(name, level)? {
            self.emit(Instruction::Close { from: level.registers });
        }
        Ok(())
    }

    /// Sends here the gotos of the current block that wait for `name`, where `level` is in scope.
    /// Tells if any of them leaves something to close.
    pub(super) fn resolve_gotos(&mut self, name: Symbol, level: Level) -> Result<bool> {
        let (target, first) = (self.target_here(), self.block().first_goto);
        let mut next = self.function.labels.latest_goto.remove(&name);
        let (mut needs_close, mut intruder) = (false, None);
        while let Some(index) = next.filter(|&index| index >= first) {
            let goto = &mut self.function.labels.gotos[index];
            if goto.level.variables < level.variables {
                intruder = Some((goto.line, goto.level.variables));
            }
            goto.is_waiting = false;
            needs_close |= goto.needs_close;
            next = goto.previous;
            let jumps = goto.jumps;
            self.patch(jumps, target);
        }
        if let Some(index) = next {
            self.function.labels.latest_goto.insert(name, index);
        }
        let Some((line, variable)) = intruder else { return Ok(needs_close) };
        let symbols = &self.lexer.symbols;
        let (name, local) = (symbols.show(name), symbols.show(self.variables[variable].name));
        let message =
            format!("<goto {name}> at line {line} jumps into the scope of local '{local}'");
        Err(self.lexer.error(&message))
    }

    /// At the end of a function, reports the first goto that found no label.
    pub(super) fn check_gotos_resolved(&self) -> Result {
        let message = match self.function.labels.gotos.iter().find(|goto| goto.is_waiting) {
            None => return Ok(()),
            Some(Goto { name: Symbol::BREAK, line, .. }) => {
                format!("break outside loop at line {line}")
            }
            Some(Goto { name, line, .. }) => {
                let name = self.lexer.symbols.show(*name);
                format!("no visible label '{name}' for <goto> at line {line}")
            }
        };
        Err(self.lexer.error(&message))
    }
}
