//! Lowering: choosing for each portable instruction the handler that suits its operands.
//!
//! An instruction that no handler suits becomes [`Op::Generic`], so nothing here must be complete.

use std::mem::MaybeUninit;

use super::opcodes::Op;
use super::word::Word;
use crate::core::object::{Tag, Value};
use crate::core::state::{Event, Flags, Shape, Wanted};
use crate::front::bytecode::{
    BinaryOp, Comparison, Count, Instruction, Operand, Prototype, Register, Source, UnaryOp,
};

/// A loop of more instructions than this takes the generic path back, which charges by its length.
const LONG_LOOP: usize = 256;

#[derive(Clone, Copy)]
enum Input {
    Register(u16),
    Constant(Value),
}

struct Lowering<'a> {
    prototype: &'a Prototype,
    constants: &'a [Value],
    start: *const Word,
    position: usize,
}

fn offset(register: impl Into<u16>) -> u16 {
    register.into() * size_of::<Value>() as u16
}

fn is_index_event(key: Value) -> bool {
    key.as_string().is_some_and(|key| key.bytes() == Event::NAMES[Event::Index as usize].as_bytes())
}

fn word(op: Op, a: u16, b: u16, c: u16, k: u64) -> Option<Word> {
    Some(Word::new(op, a, b, c, k))
}

/// A call, with its shape. A Lua caller reads a single result from its register, where
/// every return puts one, and so needs exact treatment only for several.
fn call(op: Op, function: u16, arguments: Count, results: Count) -> Option<Word> {
    let wanted = results.fixed().map_or(Wanted::All, |count| Wanted::Exactly(count as u16));
    let flags = if results.fixed().is_some_and(|count| count > 1) { Flags::EXACT } else { 0 };
    Some(Word::with_wide(
        op,
        function,
        Shape::new(flags, wanted, arguments.fixed().unwrap_or(0)).0 as u32,
        0,
    ))
}

/// Fills `words` with the prologue, and then the code. Returns the first instruction's word.
pub fn lower(
    prototype: &Prototype,
    constants: &[Value],
    words: &mut [MaybeUninit<Word>],
) -> *const Word {
    let (prologue, body) = words.split_at_mut(words.len() - prototype.code.len());
    for (word, op) in prologue.iter_mut().zip([Op::Enter, Op::PrepareVarargs]) {
        word.write(Word::bare(op));
    }
    let start = body.as_ptr().cast();
    for (position, (word, &instruction)) in body.iter_mut().zip(&prototype.code).enumerate() {
        let lowering = Lowering { prototype, constants, start, position };
        word.write(lowering.word(instruction).unwrap_or(Word::bare(Op::Generic)));
    }
    start
}

impl Lowering<'_> {
    fn input(&self, operand: Operand) -> Input {
        match operand.source() {
            Source::Register(register) => Input::Register(offset(register)),
            Source::Constant(index) => Input::Constant(self.constants[index as usize]),
        }
    }

    fn address(&self, target: u32) -> u64 {
        self.start.wrapping_add(target as usize) as u64
    }

    fn loop_address(&self, target: u32) -> Option<u64> {
        (self.position.saturating_sub(target as usize) <= LONG_LOOP).then(|| self.address(target))
    }

    /// An instruction with a short string as its key, and the key's hash as its first hint.
    fn keyed(&self, op: Op, a: u16, b: u16, key: Value) -> Option<Word> {
        word(op, a, b, key.as_short_string()?.short_hash() as u16, key.bits())
    }

    /// As [`keyed`](Self::keyed), or else `otherwise` with a key of any type.
    fn any_key(&self, op: Op, otherwise: Op, a: u16, b: u16, key: Value) -> Option<Word> {
        self.keyed(op, a, b, key).or_else(|| word(otherwise, a, b, key.tag() as u16, key.bits()))
    }

    /// Which of two opcodes stores `value`, and the `b` that names it.
    fn stored(&self, value: Operand, from_register: Op, from_constant: Op) -> Option<(Op, u16)> {
        Some(match value.source() {
            Source::Register(register) => (from_register, offset(register)),
            Source::Constant(index) => (from_constant, index.try_into().ok()?),
        })
    }

    fn word(&self, instruction: Instruction) -> Option<Word> {
        use Instruction as I;
        let constant = |index: u32| self.constants[index as usize];
        let load = |to: Register, value: Value| {
            word(Op::LoadConstant, offset(to), value.tag() as u16, 0, value.bits())
        };
        match instruction {
            I::Move { to, from } => word(Op::Move, offset(to), offset(from), 0, 0),
            I::LoadConstant { to, constant: index } => load(to, constant(index)),
            I::LoadNil { to, count: 1 } => load(to, Value::NIL),
            I::LoadNil { to, count } => {
                word(Op::LoadNil, offset(to), offset(u16::from(to) + u16::from(count)), 0, 0)
            }
            I::LoadFalseSkip { to } => word(Op::LoadFalseSkip, offset(to), 0, 0, 0),
            I::GetUpvalue { to, upvalue } => word(Op::GetUpvalue, offset(to), upvalue.into(), 0, 0),
            I::SetUpvalue { upvalue, from } => {
                word(Op::SetUpvalue, offset(from), upvalue.into(), 0, 0)
            }
            I::GetUpvalueField { to, upvalue, key } => self.any_key(
                Op::GetGlobal,
                Op::GetGlobalByConstant,
                offset(to),
                upvalue.into(),
                constant(key),
            ),
            I::SetUpvalueField { key, .. } if is_index_event(constant(key)) => None,
            I::SetUpvalueField { upvalue, key, value } => {
                let (op, b) = self.stored(value, Op::SetGlobal, Op::SetGlobalConstant)?;
                let (otherwise, _) = self.stored(value, Op::SetGlobalByConstant, Op::Generic)?;
                self.any_key(op, otherwise, upvalue.into(), b, constant(key))
            }
            I::Get { to, table, key } => match self.input(key) {
                Input::Register(key) => word(Op::GetIndex, offset(to), offset(table), key, 0),
                Input::Constant(key) if key.tag() == Tag::Integer => {
                    word(Op::GetInteger, offset(to), offset(table), 0, key.bits())
                }
                Input::Constant(key) => {
                    self.any_key(Op::GetField, Op::GetByConstant, offset(to), offset(table), key)
                }
            },
            I::Set { table, key, value } => self.set(offset(table), key, value),
            I::Method { to, object, key } => self.any_key(
                Op::Method,
                Op::MethodByConstant,
                offset(to),
                offset(object),
                constant(key),
            ),
            I::NewTable { to, .. } => word(Op::NewTable, offset(to), 0, 0, 0),
            I::SetList { table, count: Count::ALL, stored } => {
                word(Op::SetListAll, offset(table), 0, 0, stored.into())
            }
            I::SetList { table, count, stored } => {
                word(Op::SetList, offset(table), count.0.into(), 0, stored.into())
            }
            I::Binary { op, to, left, right } => {
                binary(op, offset(to), self.input(left), self.input(right))
            }
            I::Unary { op, to, from } => {
                let op = match op {
                    UnaryOp::Negate => Op::Negate,
                    UnaryOp::Complement => Op::Complement,
                    UnaryOp::Not => Op::Not,
                    UnaryOp::Length => Op::Length,
                };
                word(op, offset(to), offset(from), 0, 0)
            }
            I::Concat { first, count } => word(Op::Concat, offset(first), count.into(), 0, 0),
            I::Close { from } => word(Op::Close, offset(from), 0, 0, 0),
            I::MarkToClose { register } => word(Op::MarkToClose, offset(register), 0, 0, 0),
            I::Jump { target } if target as usize > self.position => {
                word(Op::Jump, 0, 0, 0, self.address(target))
            }
            I::Jump { target } => word(Op::Loop, 0, 0, 0, self.loop_address(target)?),
            I::JumpIf { test, expect, target } => word(
                if expect { Op::JumpIfTrue } else { Op::JumpIfFalse },
                offset(test),
                0,
                0,
                self.address(target),
            ),
            I::JumpIfMove { to, test, expect, target } => word(
                if expect { Op::MoveIfTrue } else { Op::MoveIfFalse },
                offset(to),
                offset(test),
                0,
                self.address(target),
            ),
            I::Compare { op, left, right, expect, target } => {
                self.compare(op, offset(left), self.input(right), expect, target)
            }
            I::Call { function, arguments, results } => {
                let op = if arguments == Count::ALL { Op::CallAll } else { Op::Call };
                call(op, offset(function), arguments, results)
            }
            I::TailCall { function, arguments } => {
                let op = if arguments == Count::ALL { Op::TailCallAll } else { Op::TailCall };
                call(op, offset(function), arguments, Count::ALL)
            }
            I::Return { first, count } => {
                let op = match (count.fixed(), self.prototype.needs_close) {
                    (Some(0), false) => Op::ReturnNone,
                    (Some(1), false) => Op::ReturnOne,
                    (Some(_), false) => Op::ReturnMany,
                    (None, false) => Op::ReturnAll,
                    (Some(0), true) => Op::CloseReturnNone,
                    (Some(1), true) => Op::CloseReturnOne,
                    (Some(_), true) => Op::CloseReturnMany,
                    (None, true) => Op::CloseReturnAll,
                };
                word(op, offset(first), count.0.into(), 0, 0)
            }
            I::ForPrepare { base, exit } => {
                word(Op::ForPrepare, offset(base), 0, 0, self.address(exit))
            }
            I::ForLoop { base, body } => {
                word(Op::ForLoop, offset(base), 0, 0, self.loop_address(body)?)
            }
            I::IteratePrepare { base, target } => {
                word(Op::IteratePrepare, offset(base), 0, 0, self.address(target))
            }
            I::IterateCall { base, results } => {
                let Some(&I::IterateLoop { body, .. }) = self.prototype.code.get(self.position + 1)
                else {
                    return None;
                };
                let op = if results <= 2 && self.loop_address(body).is_some() {
                    Op::Iterate
                } else {
                    Op::IterateCall
                };
                call(op, offset(u16::from(base) + 4), Count(2), Count(results))
            }
            I::IterateLoop { base, body } => {
                word(Op::IterateLoop, offset(u16::from(base) + 4), 0, 0, self.loop_address(body)?)
            }
            I::Closure { to, .. } => word(Op::Closure, offset(to), 0, 0, 0),
            I::Vararg { to, count: Count::ALL } => word(Op::VarargAll, offset(to), 0, 0, 0),
            I::Vararg { to, count } => word(Op::Vararg, offset(to), count.0.into(), 0, 0),
        }
    }

    fn set(&self, table: u16, key: Operand, value: Operand) -> Option<Word> {
        match (self.input(key), self.input(value)) {
            (Input::Register(key), Input::Register(value)) => {
                word(Op::SetIndex, table, value, key, 0)
            }
            (Input::Register(key), Input::Constant(value)) => {
                word(Op::SetIndexConstant, table, value.tag() as u16, key, value.bits())
            }
            (Input::Constant(key), _) if key.tag() == Tag::Integer => {
                let (op, b) = self.stored(value, Op::SetInteger, Op::SetIntegerConstant)?;
                word(op, table, b, 0, key.bits())
            }
            (Input::Constant(key), _) if is_index_event(key) => {
                let (op, b) = self.stored(value, Op::SetParent, Op::Generic)?;
                self.keyed(op, table, b, key)
            }
            (Input::Constant(key), _) => {
                let (op, b) = self.stored(value, Op::SetField, Op::SetFieldConstant)?;
                let (otherwise, _) =
                    self.stored(value, Op::SetByConstant, Op::SetConstantByConstant)?;
                self.any_key(op, otherwise, table, b, key)
            }
        }
    }

    fn compare(
        &self,
        op: Comparison,
        left: u16,
        right: Input,
        expect: bool,
        target: u32,
    ) -> Option<Word> {
        use Comparison::{Equal, Greater, GreaterEqual, Less, LessEqual};
        let pick = |if_true: Op, if_false: Op| if expect { if_true } else { if_false };
        let constant = match right {
            Input::Constant(constant) => constant,
            Input::Register(right) => {
                let (a, b) = if matches!(op, Greater | GreaterEqual) {
                    (right, left)
                } else {
                    (left, right)
                };
                let op = match op {
                    Equal => pick(Op::IfEqual, Op::UnlessEqual),
                    Less | Greater => pick(Op::IfLess, Op::UnlessLess),
                    LessEqual | GreaterEqual => pick(Op::IfAtMost, Op::UnlessAtMost),
                };
                return word(op, a, b, 0, self.address(target));
            }
        };
        let op = match (op, constant.tag()) {
            (Equal, Tag::Nil | Tag::False | Tag::True) => {
                return word(
                    pick(Op::IfTag, Op::UnlessTag),
                    left,
                    constant.tag() as u16,
                    0,
                    self.address(target),
                );
            }
            (Equal, Tag::ShortString) => pick(Op::IfEqualString, Op::UnlessEqualString),
            (Equal, Tag::LongString) => pick(Op::IfEqualLongString, Op::UnlessEqualLongString),
            (Less, Tag::ShortString) => pick(Op::IfLessString, Op::UnlessLessString),
            (LessEqual, Tag::ShortString) => pick(Op::IfAtMostString, Op::UnlessAtMostString),
            (Greater, Tag::ShortString) => pick(Op::IfGreaterString, Op::UnlessGreaterString),
            (GreaterEqual, Tag::ShortString) => pick(Op::IfAtLeastString, Op::UnlessAtLeastString),
            (Equal, Tag::Integer) => pick(Op::IfEqualInteger, Op::UnlessEqualInteger),
            (Equal, Tag::Float) => pick(Op::IfEqualFloat, Op::UnlessEqualFloat),
            (Less, Tag::Integer) => pick(Op::IfLessInteger, Op::UnlessLessInteger),
            (Less, Tag::Float) => pick(Op::IfLessFloat, Op::UnlessLessFloat),
            (LessEqual, Tag::Integer) => pick(Op::IfAtMostInteger, Op::UnlessAtMostInteger),
            (LessEqual, Tag::Float) => pick(Op::IfAtMostFloat, Op::UnlessAtMostFloat),
            (Greater, Tag::Integer) => pick(Op::IfGreaterInteger, Op::UnlessGreaterInteger),
            (Greater, Tag::Float) => pick(Op::IfGreaterFloat, Op::UnlessGreaterFloat),
            (GreaterEqual, Tag::Integer) => pick(Op::IfAtLeastInteger, Op::UnlessAtLeastInteger),
            (GreaterEqual, Tag::Float) => pick(Op::IfAtLeastFloat, Op::UnlessAtLeastFloat),
            _ => return None,
        };
        let distance =
            u32::try_from((target as usize).checked_sub(self.position)? * size_of::<Word>())
                .ok()?;
        Some(Word::with_wide(op, left, distance, constant.bits()))
    }
}

/// The opcodes of an operator: on two registers; with an integer or a float on the right; and with
/// an integer or a float on the left.
fn forms(op: BinaryOp) -> [Op; 5] {
    use Op::*;
    match op {
        BinaryOp::Add => [Add, AddInteger, AddFloat, AddInteger, AddFloat],
        BinaryOp::Subtract => {
            [Subtract, SubtractInteger, SubtractFloat, IntegerSubtract, FloatSubtract]
        }
        BinaryOp::Multiply => {
            [Multiply, MultiplyInteger, MultiplyFloat, MultiplyInteger, MultiplyFloat]
        }
        BinaryOp::Divide => [Divide, DivideInteger, DivideFloat, IntegerDivide, FloatDivide],
        BinaryOp::Modulo => [Modulo, ModuloInteger, ModuloFloat, IntegerModulo, FloatModulo],
        BinaryOp::FloorDivide => [
            FloorDivide,
            FloorDivideInteger,
            FloorDivideFloat,
            IntegerFloorDivide,
            FloatFloorDivide,
        ],
        BinaryOp::Power => [Power, PowerInteger, PowerFloat, IntegerPower, FloatPower],
        BinaryOp::And => [And, AndInteger, AndFloat, AndInteger, AndFloat],
        BinaryOp::Or => [Or, OrInteger, OrFloat, OrInteger, OrFloat],
        BinaryOp::Xor => [Xor, XorInteger, XorFloat, XorInteger, XorFloat],
        BinaryOp::ShiftLeft => [ShiftLeft, ShiftLeftInteger, Generic, IntegerShiftLeft, Generic],
        BinaryOp::ShiftRight => {
            [ShiftRight, ShiftRightInteger, Generic, IntegerShiftRight, Generic]
        }
    }
}

fn binary(op: BinaryOp, to: u16, left: Input, right: Input) -> Option<Word> {
    let (register, constant, first_form) = match (left, right) {
        (Input::Register(left), Input::Register(right)) => {
            return word(forms(op)[0], to, left, right, 0);
        }
        (Input::Register(left), Input::Constant(right)) => (left, right, 1),
        (Input::Constant(left), Input::Register(right)) => (right, left, 3),
        (Input::Constant(_), Input::Constant(_)) => return None,
    };
    constant.as_number()?;
    word(
        forms(op)[first_form + usize::from(constant.tag() == Tag::Float)],
        to,
        register,
        (first_form == 3).into(),
        constant.bits(),
    )
}
