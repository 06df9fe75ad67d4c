//! Code for unary and binary operators, with constant folding.

use super::jump::UNKNOWN;
use super::token::{Literal, Token};
use super::value::{Expression, UNDECIDED, Value};
use super::{Compiler, Result};
use crate::front::bytecode::{BinaryOp, Comparison, Instruction, Operand, Source, UnaryOp};
use crate::front::number::{self, Number};

#[derive(Clone, Copy)]
pub enum Operator {
    Arithmetic(BinaryOp),
    /// A comparison, with the outcome that makes the expression true.
    Compare(Comparison, bool),
    Concat,
    And,
    Or,
}

pub const UNARY_PRECEDENCE: u8 = 11;

pub fn unary_operator(token: Token) -> Option<UnaryOp> {
    Some(match token {
        Token::Minus => UnaryOp::Negate,
        Token::Tilde => UnaryOp::Complement,
        Token::Not => UnaryOp::Not,
        Token::Hash => UnaryOp::Length,
        _ => return None,
    })
}

/// The operator and its precedence, which is higher for one that binds tighter.
#[inline]
pub fn binary_operator(token: Token) -> Option<(Operator, u8)> {
    use Operator::{Arithmetic, Compare};
    Some(match token {
        Token::Or => (Operator::Or, 1),
        Token::And => (Operator::And, 2),
        Token::Equal => (Compare(Comparison::Equal, true), 3),
        Token::NotEqual => (Compare(Comparison::Equal, false), 3),
        Token::Less => (Compare(Comparison::Less, true), 3),
        Token::LessEqual => (Compare(Comparison::LessEqual, true), 3),
        Token::Greater => (Compare(Comparison::Greater, true), 3),
        Token::GreaterEqual => (Compare(Comparison::GreaterEqual, true), 3),
        Token::Bar => (Arithmetic(BinaryOp::Or), 4),
        Token::Tilde => (Arithmetic(BinaryOp::Xor), 5),
        Token::Ampersand => (Arithmetic(BinaryOp::And), 6),
        Token::ShiftLeft => (Arithmetic(BinaryOp::ShiftLeft), 7),
        Token::ShiftRight => (Arithmetic(BinaryOp::ShiftRight), 7),
        Token::Concat => (Operator::Concat, 8),
        Token::Plus => (Arithmetic(BinaryOp::Add), 9),
        Token::Minus => (Arithmetic(BinaryOp::Subtract), 9),
        Token::Star => (Arithmetic(BinaryOp::Multiply), 10),
        Token::Slash => (Arithmetic(BinaryOp::Divide), 10),
        Token::DoubleSlash => (Arithmetic(BinaryOp::FloorDivide), 10),
        Token::Percent => (Arithmetic(BinaryOp::Modulo), 10),
        Token::Caret => (Arithmetic(BinaryOp::Power), 12),
        _ => return None,
    })
}

impl Operator {
    pub fn groups_to_the_right(self) -> bool {
        matches!(self, Self::Concat | Self::Arithmetic(BinaryOp::Power))
    }
}

/// `left op right`, where that can be a constant. Folding is visible, as a `<const>` local with a
/// constant value is hidden from the debug library, so this declines exactly what PUC Lua does.
fn fold(op: BinaryOp, left: Number, right: Number) -> Option<Literal> {
    let divides = matches!(op, BinaryOp::Divide | BinaryOp::FloorDivide | BinaryOp::Modulo);
    if divides && right.to_float() == 0.0 {
        return None;
    }
    match number::binary(op, left, right).ok()? {
        Number::Float(value) if value == 0.0 || value.is_nan() => None,
        result => Some(result.into()),
    }
}

/// The comparison that gives the same outcome with its operands exchanged.
fn mirrored(op: Comparison) -> Comparison {
    match op {
        Comparison::Equal => Comparison::Equal,
        Comparison::Less => Comparison::Greater,
        Comparison::LessEqual => Comparison::GreaterEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterEqual => Comparison::LessEqual,
    }
}

/// Whether PUC Lua has the number as part of a comparison or shift, with no instruction to load it.
fn is_immediate(expression: &Expression) -> bool {
    expression
        .number()
        .and_then(Number::to_integer)
        .is_some_and(|value| (-127..=128).contains(&value))
}

impl Compiler<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: &mut Expression, line: u32) -> Result {
        self.read(operand);
        let folded = match (op, operand.number()) {
            (UnaryOp::Not, _) => return self.not(operand),
            (UnaryOp::Negate, Some(value)) => fold(BinaryOp::Subtract, Number::Integer(0), value),
            (UnaryOp::Complement, Some(value)) => fold(BinaryOp::Xor, Number::Integer(-1), value),
            _ => None,
        };
        operand.value = match folded {
            Some(literal) => Value::Literal(literal),
            None => {
                let from = self.in_register(operand)?;
                self.release(from);
                Value::Pending(self.emit_at(line, Instruction::Unary { op, to: UNDECIDED, from }))
            }
        };
        Ok(())
    }

    fn not(&mut self, operand: &mut Expression) -> Result {
        match operand.value {
            Value::Literal(literal) => {
                operand.value = Value::Literal(Literal::Boolean(!literal.is_truthy()));
            }
            Value::Condition(pc) => self.invert_condition(pc),
            value => {
                let from = self.transient_register(value)?;
                let not = Instruction::Unary { op: UnaryOp::Not, to: UNDECIDED, from };
                operand.value = Value::Pending(self.emit(not));
            }
        }
        std::mem::swap(&mut operand.when_true, &mut operand.when_false);
        self.drop_values(operand.when_true);
        self.drop_values(operand.when_false);
        Ok(())
    }

    /// Evaluates as much of the left operand as must come before the right one's code.
    pub(super) fn left_operand(&mut self, operator: Operator, left: &mut Expression) -> Result {
        self.read(left);
        let stays_constant = match operator {
            Operator::And => return self.continue_if(left, true),
            Operator::Or => return self.continue_if(left, false),
            Operator::Concat => return self.push(left).map(drop),
            // A string is loaded, so that an error can name it.
            Operator::Arithmetic(_) => left.number().is_some(),
            Operator::Compare(Comparison::Equal, _) => left.literal().is_some(),
            // At the end of a line, the load may be all that makes the line active.
            Operator::Compare(..) => {
                is_immediate(left)
                    || left.literal().is_some() && self.lexer.line == self.lexer.previous_line
            }
        };
        if !stays_constant {
            self.in_register(left)?;
        }
        Ok(())
    }

    /// Turns `left` into `left operator right`, for an operator at `line`.
    pub(super) fn binary(
        &mut self,
        operator: Operator,
        left: &mut Expression,
        mut right: Expression,
        line: u32,
    ) -> Result {
        self.read(&mut right);
        match operator {
            Operator::And => {
                *left = Expression {
                    when_false: self.join(left.when_false, right.when_false),
                    ..right
                };
            }
            Operator::Or => {
                *left =
                    Expression { when_true: self.join(left.when_true, right.when_true), ..right };
            }
            Operator::Concat => self.concatenate(right, line)?,
            Operator::Arithmetic(op) => left.value = self.arithmetic(op, *left, right, line)?,
            Operator::Compare(op, expect) => left.value = self.compare(op, expect, *left, right)?,
        }
        Ok(())
    }

    /// Appends `right` to the top temporary.
    fn concatenate(&mut self, mut right: Expression, line: u32) -> Result {
        let second = self.push(&mut right)?;
        match self.mergeable_instruction() {
            Some(Instruction::Concat { first, count }) if *first == second => {
                (*first, *count) = (second - 1, *count + 1);
            }
            _ => _ = self.emit_at(line, Instruction::Concat { first: second - 1, count: 2 }),
        }
        self.release(second);
        Ok(())
    }

    fn arithmetic(
        &mut self,
        op: BinaryOp,
        mut left: Expression,
        mut right: Expression,
        line: u32,
    ) -> Result<Value> {
        if let (Some(left), Some(right)) = (left.number(), right.number())
            && let Some(literal) = fold(op, left, right)
        {
            return Ok(Value::Literal(literal));
        }
        if right.number().is_none() {
            self.in_register(&mut right)?;
        }
        // PUC Lua loads a left numeral unless it can swap the operands. On a later line than the
        // operator's, a line hook sees that.
        let swaps = match op {
            BinaryOp::Add | BinaryOp::Multiply | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => {
                true
            }
            BinaryOp::ShiftLeft => is_immediate(&left),
            _ => false,
        };
        if right.number().is_some() || (!swaps && line != self.lexer.previous_line) {
            self.in_register(&mut left)?;
        }
        let (left, right) = (self.operand(&mut left)?, self.operand(&mut right)?);
        self.release_operand(left);
        self.release_operand(right);
        Ok(Value::Pending(
            self.emit_at(line, Instruction::Binary { op, to: UNDECIDED, left, right }),
        ))
    }

    fn compare(
        &mut self,
        op: Comparison,
        expect: bool,
        mut left: Expression,
        mut right: Expression,
    ) -> Result<Value> {
        let second = self.operand(&mut right)?;
        let is_greater = matches!(op, Comparison::Greater | Comparison::GreaterEqual);
        let (op, left, right): (_, _, Operand) = match second.source() {
            // Only a constant needs `Greater`, and it can only be on the right.
            Source::Register(second) if is_greater || left.literal().is_some() => {
                (mirrored(op), second, self.operand(&mut left)?)
            }
            _ => (op, self.in_register(&mut left)?, second),
        };
        self.release(left);
        self.release_operand(right);
        Ok(Value::Condition(self.emit(Instruction::Compare {
            op,
            left,
            right,
            expect,
            target: UNKNOWN,
        })))
    }
}
