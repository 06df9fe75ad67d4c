//! The stored form of instructions. The numbers and the order of fields here are fixed for ever.

use super::LoadError;
use super::read::Reader;
use super::write::Writer;
use crate::front::bytecode::{BinaryOp, Comparison, Count, Instruction, Operand, Source, UnaryOp};

/// A value with one stored form.
pub trait Stored: Sized {
    fn write(self, writer: &mut Writer);
    fn read(reader: &mut Reader) -> Result<Self, LoadError>;
}

/// Stores an enum as a byte for the variant, and then its fields in the order given.
macro_rules! stored_enum {
    ($name:ident, $problem:literal: $($number:literal $variant:ident $({ $($field:ident),* })?)*) => {
        impl Stored for $name {
            fn write(self, writer: &mut Writer) {
                match self {
                    $(Self::$variant $({ $($field),* })? => {
                        writer.byte($number);
                        $($($field.write(writer);)*)?
                    })*
                }
            }

            #[inline(always)]
            fn read(reader: &mut Reader) -> Result<Self, LoadError> {
                Ok(match reader.byte()? {
                    $($number => Self::$variant $({ $($field: Stored::read(reader)?),* })?,)*
                    _ => return Err(LoadError::Corrupt($problem)),
                })
            }
        }
    };
}

stored_enum! { Instruction, "unknown opcode":
    0 Move { to, from }
    1 LoadConstant { to, constant }
    2 LoadNil { to, count }
    3 LoadFalseSkip { to }
    4 GetUpvalue { to, upvalue }
    5 SetUpvalue { upvalue, from }
    6 GetUpvalueField { to, upvalue, key }
    7 SetUpvalueField { upvalue, key, value }
    8 Get { to, table, key }
    9 Set { table, key, value }
    10 Method { to, object, key }
    11 NewTable { to, array, hash }
    12 SetList { table, count, stored }
    13 Binary { op, to, left, right }
    14 Unary { op, to, from }
    15 Concat { first, count }
    16 Close { from }
    17 MarkToClose { register }
    18 Jump { target }
    19 JumpIf { test, expect, target }
    20 JumpIfMove { to, test, expect, target }
    21 Compare { op, left, right, expect, target }
    22 Call { function, arguments, results }
    23 TailCall { function, arguments }
    24 Return { first, count }
    25 ForPrepare { base, exit }
    26 ForLoop { base, body }
    27 IteratePrepare { base, target }
    28 IterateCall { base, results }
    29 IterateLoop { base, body }
    30 Closure { to, child }
    31 Vararg { to, count }
}

stored_enum! { BinaryOp, "unknown binary operator":
    0 Add  1 Subtract  2 Multiply  3 Modulo  4 Power  5 Divide  6 FloorDivide
    7 And  8 Or  9 Xor  10 ShiftLeft  11 ShiftRight
}

stored_enum! { UnaryOp, "unknown unary operator":
    0 Negate  1 Complement  2 Not  3 Length
}

stored_enum! { Comparison, "unknown comparison":
    0 Equal  1 Less  2 LessEqual  3 Greater  4 GreaterEqual
}

/// The byte that starts each kind of constant.
pub mod tag {
    pub const NIL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const INTEGER: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const STRING: u8 = 5;
}

/// The number that starts a text. From `FIRST_REPEAT` on, it refers to an earlier text.
pub mod text {
    pub const ABSENT: u64 = 0;
    pub const NEW: u64 = 1;
    pub const FIRST_REPEAT: u64 = 2;
}

impl Stored for u8 {
    fn write(self, writer: &mut Writer) {
        writer.byte(self);
    }

    fn read(reader: &mut Reader) -> Result<Self, LoadError> {
        reader.byte()
    }
}

impl Stored for bool {
    fn write(self, writer: &mut Writer) {
        writer.byte(self.into());
    }

    fn read(reader: &mut Reader) -> Result<Self, LoadError> {
        reader.byte()?.try_into().map_err(|_| LoadError::Corrupt("a flag is neither 0 nor 1"))
    }
}

impl Stored for Count {
    fn write(self, writer: &mut Writer) {
        writer.byte(self.0);
    }

    fn read(reader: &mut Reader) -> Result<Self, LoadError> {
        reader.byte().map(Self)
    }
}

impl Stored for u32 {
    fn write(self, writer: &mut Writer) {
        writer.number(self.into());
    }

    fn read(reader: &mut Reader) -> Result<Self, LoadError> {
        reader.number()?.try_into().map_err(|_| LoadError::Corrupt("a number is too large"))
    }
}

/// Zigzag: the sign is the lowest bit, so that small negative numbers are short too.
impl Stored for i64 {
    fn write(self, writer: &mut Writer) {
        writer.number(((self << 1) ^ (self >> 63)) as u64);
    }

    fn read(reader: &mut Reader) -> Result<Self, LoadError> {
        reader.number().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }
}

/// Twice the index, plus one for a constant.
impl Stored for Operand {
    fn write(self, writer: &mut Writer) {
        writer.number(match self.source() {
            Source::Register(register) => u64::from(register) * 2,
            Source::Constant(index) => u64::from(index) * 2 + 1,
        });
    }

    fn read(reader: &mut Reader) -> Result<Self, LoadError> {
        let number = u32::read(reader)?;
        if number % 2 == 1 {
            return Ok(Self::constant(number / 2));
        }
        let register = (number / 2).try_into();
        register.map(Self::register).map_err(|_| LoadError::Corrupt("a register is out of range"))
    }
}
