//! The instruction set of portable bytecode.
//!
//! `R[x]` is a register, `K[x]` a constant and `U[x]` an upvalue. A `target` is the index of an
//! instruction. Only [`Jump`](Instruction::Jump), [`ForLoop`](Instruction::ForLoop) and
//! [`IterateLoop`](Instruction::IterateLoop) may go backwards (or to themselves): they are where
//! the interpreter counts its budget down. A conditional jump goes back by way of a `Jump` on its
//! own line, which may stand after the function's last `Return`.
//!
//! Registers are a stack: locals first, in order of declaration, then temporaries. `NewTable`,
//! `Closure` and `Concat` may run the collector, which takes every register above their result
//! for dead, so their result is always the highest live register.

/// The number of a slot in a function's frame.
pub type Register = u8;

/// A register or a constant, in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand(u32);

/// An unpacked [`Operand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Register(Register),
    Constant(u32),
}

impl Operand {
    const FIRST_CONSTANT: u32 = Register::MAX as u32 + 1;

    pub const fn register(register: Register) -> Self {
        Self(register as u32)
    }

    pub const fn constant(index: u32) -> Self {
        Self(index + Self::FIRST_CONSTANT)
    }

    pub const fn source(self) -> Source {
        match self.0.checked_sub(Self::FIRST_CONSTANT) {
            Some(index) => Source::Constant(index),
            None => Source::Register(self.0 as Register),
        }
    }
}

/// How many values an instruction takes or gives: up to 254, or all that there are.
///
/// An instruction that gives [`Count::ALL`] is directly followed by one that takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Count(pub u8);

impl Count {
    pub const ALL: Self = Self(u8::MAX);

    /// The number, unless this is [`Count::ALL`].
    pub const fn fixed(self) -> Option<usize> {
        if self.0 == Self::ALL.0 { None } else { Some(self.0 as usize) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Modulo,
    Power,
    Divide,
    FloorDivide,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Negate,
    Complement,
    Not,
    Length,
}

/// `Greater` and `GreaterEqual` are `Less` and `LessEqual` with the operands swapped, for
/// metamethods and error messages too. They let a constant stand on either side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    /// `R[to] = R[from]`
    Move {
        to: Register,
        from: Register,
    },
    /// `R[to] = K[constant]`
    LoadConstant {
        to: Register,
        constant: u32,
    },
    /// Sets `count` registers, from `R[to]` on, to nil.
    LoadNil {
        to: Register,
        count: u8,
    },
    /// `R[to] = false`, and skips the next instruction.
    LoadFalseSkip {
        to: Register,
    },
    /// `R[to] = U[upvalue]`
    GetUpvalue {
        to: Register,
        upvalue: u8,
    },
    /// `U[upvalue] = R[from]`
    SetUpvalue {
        upvalue: u8,
        from: Register,
    },
    /// `R[to] = U[upvalue][K[key]]`, where the key is a string.
    GetUpvalueField {
        to: Register,
        upvalue: u8,
        key: u32,
    },
    /// `U[upvalue][K[key]] = value`, where the key is a string.
    SetUpvalueField {
        upvalue: u8,
        key: u32,
        value: Operand,
    },
    /// `R[to] = R[table][key]`
    Get {
        to: Register,
        table: Register,
        key: Operand,
    },
    /// `R[table][key] = value`
    Set {
        table: Register,
        key: Operand,
        value: Operand,
    },
    /// `R[to + 1] = R[object]; R[to] = R[object][K[key]]`, where the key is a string.
    Method {
        to: Register,
        object: Register,
        key: u32,
    },
    /// `R[to] = {}`, for a constructor with `array` list items (less a trailing call or `...`) and
    /// `hash` keyed fields. The next `hash` `Set`s on `R[to]` store those fields.
    NewTable {
        to: Register,
        array: u32,
        hash: u32,
    },
    /// `R[table][stored + i] = R[table + i]`, for `i` from 1 to `count`, without metamethods.
    SetList {
        table: Register,
        count: Count,
        stored: u32,
    },
    /// `R[to] = left op right`
    Binary {
        op: BinaryOp,
        to: Register,
        left: Operand,
        right: Operand,
    },
    /// `R[to] = op R[from]`
    Unary {
        op: UnaryOp,
        to: Register,
        from: Register,
    },
    /// `R[first] = R[first] .. R[first + 1] ..` and so on, for `count` registers.
    Concat {
        first: Register,
        count: u8,
    },
    /// Closes the upvalues and to-be-closed variables in `R[from]` and above.
    Close {
        from: Register,
    },
    /// Makes `R[register]` a to-be-closed variable.
    MarkToClose {
        register: Register,
    },
    Jump {
        target: u32,
    },
    /// Jumps if the truth of `R[test]` is `expect`.
    JumpIf {
        test: Register,
        expect: bool,
        target: u32,
    },
    /// If the truth of `R[test]` is `expect`, does `R[to] = R[test]` and jumps.
    JumpIfMove {
        to: Register,
        test: Register,
        expect: bool,
        target: u32,
    },
    /// Jumps if the outcome of `R[left] op right` is `expect`.
    Compare {
        op: Comparison,
        left: Register,
        right: Operand,
        expect: bool,
        target: u32,
    },
    /// Calls `R[function]` with the registers after it. Results land from `R[function]` on.
    Call {
        function: Register,
        arguments: Count,
        results: Count,
    },
    /// `return R[function](...)`. A `Return` of all values from `R[function]` follows; it runs when
    /// the callee is native.
    TailCall {
        function: Register,
        arguments: Count,
    },
    /// Returns `count` registers, from `R[first]` on.
    Return {
        first: Register,
        count: Count,
    },
    /// Starts a numeric loop, with start, limit and step from `R[base]` on and the visible variable
    /// in `R[base + 3]`. Jumps to `exit`, just past the `ForLoop`, if the loop does not run.
    ForPrepare {
        base: Register,
        exit: u32,
    },
    /// Steps a numeric loop, and jumps to `body` unless it has ended.
    ForLoop {
        base: Register,
        body: u32,
    },
    /// Starts a generic loop, with function, state, control and closing value from `R[base]` on.
    /// Marks the closing value to be closed, and jumps to the `IterateCall` at `target`.
    IteratePrepare {
        base: Register,
        target: u32,
    },
    /// Sets `results` registers from `R[base + 4]` on to `R[base](R[base + 1], R[base + 2])`. The
    /// frame reaches at least `R[base + 6]`. An `IterateLoop` follows.
    IterateCall {
        base: Register,
        results: u8,
    },
    /// Unless `R[base + 4]` is nil, copies it to `R[base + 2]` and jumps to `body`.
    IterateLoop {
        base: Register,
        body: u32,
    },
    /// `R[to]` = a closure of the child prototype `child`.
    Closure {
        to: Register,
        child: u32,
    },
    /// Copies `count` of the extra arguments to `R[to]` and on.
    Vararg {
        to: Register,
        count: Count,
    },
}

const _: () = assert!(size_of::<Instruction>() == 12);
