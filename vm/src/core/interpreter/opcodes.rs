//! The one table of opcodes: each with its handler, and the pairs that are fused.
//!
//! A fused opcode runs its word's handler and then, with no dispatch, the next word's. The next
//! word stays as it is, so a jump to it, a hook and the generic path need not know.

use super::handlers::arithmetic::{self, binary, operator as o};
use super::handlers::branches::{self, compare, order};
use super::handlers::operands::{
    A, B, C, Embedded, EmbeddedC, Float, Integer, Pooled, UpvalueA, UpvalueB,
};
use super::handlers::{
    calls, constructors, fields, indexing, iteration, loops, moves, natives, prologue, returns,
    sandboxed,
};
use super::machine::{Dispatch, Handler, Machine, Next};

use super::trap;
use super::word::Word;
use crate::core::state::Unwind;

/// The body of an opcode's handler.
trait Body {
    fn run<N: Next>(m: Machine) -> Unwind;
}

/// An opcode as what follows another.
impl<T: Body> Next for T {
    #[inline(always)]
    fn go(m: Machine) -> Unwind {
        T::run::<Dispatch>(m)
    }
}

/// A function for each opcode, so that a native profiler shows its name.
macro_rules! handlers {
    ($module:ident, |$float:ident| $last_float:expr; $($op:ident)*) => {
        #[allow(non_snake_case)]
        mod $module {
            use std::mem::MaybeUninit;

            use super::{Handlers, Machine, Next, Unwind, Word, body};
            use crate::core::state::{Lua, StackPtr};

            $(pub fn $op(
                pc: *const Word,
                base: StackPtr,
                lua: &Lua,
                handlers: &'static Handlers,
                $float: MaybeUninit<f64>,
            ) -> Unwind {
                body::$op::go(Machine { pc, base, lua, handlers, last_float: $last_float })
            })*
        }
    };
}

macro_rules! opcodes {
    (
        single { $($op:ident = $handler:expr;)* }
        fused { $($pair:ident = $first:ident + $second:ident;)* }
        after_float { $($chained:ident)* }
    ) => {
        #[repr(u16)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
        pub enum Op { $($op,)* $($pair,)* }

        mod body {
            $(pub struct $op;)*
            $(pub struct $pair;)*
        }

        $(impl Body for body::$op {
            #[inline(always)]
            fn run<N: Next>(m: Machine) -> Unwind {
                $handler(m)
            }
        })*

        $(impl Body for body::$pair {
            #[inline(always)]
            fn run<N: Next>(m: Machine) -> Unwind {
                <body::$first as Body>::run::<body::$second>(m)
            }
        })*

        handlers!(handler, |_unset| None; $($op)* $($pair)*);
        // SAFETY: these are called only through `Handlers::after_float`, with a float.
        handlers!(after_float, |float| Some(unsafe { float.assume_init() }); $($chained)*);

        /// `handlers`, with the forms that take the previous word's float.
        const fn taking_floats(mut handlers: [Handler; COUNT]) -> [Handler; COUNT] {
            $(handlers[Op::$chained as usize] = after_float::$chained;)*
            handlers
        }

        const COUNT: usize = [$(Op::$op,)* $(Op::$pair,)*].len();
        const BODIES: [Handler; COUNT] = [$(handler::$op,)* $(handler::$pair,)*];

        impl Op {
            fn fused_with(self, next: Op) -> Option<Op> {
                match (self, next) {
                    $((Op::$first, Op::$second) => Some(Op::$pair),)*
                    _ => None,
                }
            }

            /// The first opcode of a fused pair, or else this opcode.
            pub(super) fn unfused(self) -> Op {
                match self {
                    $(Op::$pair => Op::$first,)*
                    single => single,
                }
            }
        }
    };
}

opcodes! {
    single {
        // These stand for no instruction, and so hooks do not see them. `Generic` must follow them.
        Lower = prologue::lower;
        Enter = prologue::enter;
        Count = prologue::count;
        PrepareVarargs = prologue::prepare_varargs;
        Invoke = natives::invoke::<false>;
        Continue = natives::resume::<false>;
        Recover = natives::recover;
        CallNative = natives::call::<false, false>;
        CallNativeAll = natives::call::<false, true>;
        Trap = trap::trap;

        Generic = Machine::generic;

        Move = moves::copy::<N>;
        LoadConstant = moves::load_constant::<N>;
        LoadNil = moves::load_nil;
        LoadFalseSkip = moves::load_false_skip;
        GetUpvalue = moves::get_upvalue::<N>;
        SetUpvalue = moves::set_upvalue::<N>;
        Vararg = moves::vararg;
        VarargAll = moves::vararg_all;
        MarkToClose = moves::mark_to_close;
        Close = moves::close;

        GetField = fields::get::<B, N>;
        GetGlobal = fields::get::<UpvalueB, N>;
        SetField = fields::set::<A, B, N>;
        SetFieldConstant = fields::set::<A, Pooled, N>;
        SetGlobal = fields::set::<UpvalueA, B, N>;
        SetGlobalConstant = fields::set::<UpvalueA, Pooled, N>;
        Method = fields::method::<N>;
        SetParent = fields::set_parent;
        GetIndex = indexing::get::<B, C, N>;
        GetInteger = indexing::get::<B, Integer, N>;
        GetByConstant = indexing::get_otherwise::<B, EmbeddedC>;
        GetGlobalByConstant = indexing::get_otherwise::<UpvalueB, EmbeddedC>;
        MethodByConstant = indexing::method;
        SetByConstant = indexing::set_otherwise::<A, EmbeddedC, B>;
        SetConstantByConstant = indexing::set_otherwise::<A, EmbeddedC, Pooled>;
        SetGlobalByConstant = indexing::set_otherwise::<UpvalueA, EmbeddedC, B>;
        SetIndex = indexing::set::<C, B, N>;
        SetIndexConstant = indexing::set::<C, Embedded, N>;
        SetInteger = indexing::set::<Integer, B, N>;
        SetIntegerConstant = indexing::set::<Integer, Pooled, N>;
        Length = indexing::length::<N>;

        NewTable = constructors::new_table;
        SetList = constructors::set_list;
        SetListAll = constructors::set_list_all;
        Closure = constructors::closure;
        Concat = constructors::concat;

        Add = binary::<o::Add, B, C, N>;
        AddInteger = binary::<o::Add, B, Integer, N>;
        AddFloat = binary::<o::Add, B, Float, N>;
        Subtract = binary::<o::Subtract, B, C, N>;
        SubtractInteger = binary::<o::Subtract, B, Integer, N>;
        SubtractFloat = binary::<o::Subtract, B, Float, N>;
        IntegerSubtract = binary::<o::Subtract, Integer, B, N>;
        FloatSubtract = binary::<o::Subtract, Float, B, N>;
        Multiply = binary::<o::Multiply, B, C, N>;
        MultiplyInteger = binary::<o::Multiply, B, Integer, N>;
        MultiplyFloat = binary::<o::Multiply, B, Float, N>;
        Divide = binary::<o::Divide, B, C, N>;
        DivideInteger = binary::<o::Divide, B, Integer, N>;
        DivideFloat = binary::<o::Divide, B, Float, N>;
        IntegerDivide = binary::<o::Divide, Integer, B, N>;
        FloatDivide = binary::<o::Divide, Float, B, N>;
        Modulo = binary::<o::Modulo, B, C, N>;
        ModuloInteger = binary::<o::Modulo, B, Integer, N>;
        ModuloFloat = binary::<o::Modulo, B, Float, N>;
        IntegerModulo = binary::<o::Modulo, Integer, B, N>;
        FloatModulo = binary::<o::Modulo, Float, B, N>;
        FloorDivide = binary::<o::FloorDivide, B, C, N>;
        FloorDivideInteger = binary::<o::FloorDivide, B, Integer, N>;
        FloorDivideFloat = binary::<o::FloorDivide, B, Float, N>;
        IntegerFloorDivide = binary::<o::FloorDivide, Integer, B, N>;
        FloatFloorDivide = binary::<o::FloorDivide, Float, B, N>;
        Power = binary::<o::Power, B, C, N>;
        PowerInteger = binary::<o::Power, B, Integer, N>;
        PowerFloat = binary::<o::Power, B, Float, N>;
        IntegerPower = binary::<o::Power, Integer, B, N>;
        FloatPower = binary::<o::Power, Float, B, N>;
        And = binary::<o::And, B, C, N>;
        AndInteger = binary::<o::And, B, Integer, N>;
        AndFloat = binary::<o::And, B, Float, N>;
        Or = binary::<o::Or, B, C, N>;
        OrInteger = binary::<o::Or, B, Integer, N>;
        OrFloat = binary::<o::Or, B, Float, N>;
        Xor = binary::<o::Xor, B, C, N>;
        XorInteger = binary::<o::Xor, B, Integer, N>;
        XorFloat = binary::<o::Xor, B, Float, N>;
        ShiftLeft = binary::<o::ShiftLeft, B, C, N>;
        ShiftLeftInteger = binary::<o::ShiftLeft, B, Integer, N>;
        IntegerShiftLeft = binary::<o::ShiftLeft, Integer, B, N>;
        ShiftRight = binary::<o::ShiftRight, B, C, N>;
        ShiftRightInteger = binary::<o::ShiftRight, B, Integer, N>;
        IntegerShiftRight = binary::<o::ShiftRight, Integer, B, N>;
        Negate = arithmetic::negate;
        Complement = arithmetic::complement;
        Not = arithmetic::not;

        Jump = branches::jump;
        JumpIfTrue = branches::test::<true, N>;
        JumpIfFalse = branches::test::<false, N>;
        MoveIfTrue = branches::test_and_move::<true>;
        MoveIfFalse = branches::test_and_move::<false>;
        IfTag = branches::tag::<true, N>;
        UnlessTag = branches::tag::<false, N>;
        IfEqual = branches::equal::<true, N>;
        UnlessEqual = branches::equal::<false, N>;
        IfEqualString = branches::equal_string::<true, N>;
        UnlessEqualString = branches::equal_string::<false, N>;
        IfEqualLongString = branches::equal_long_string::<true>;
        UnlessEqualLongString = branches::equal_long_string::<false>;
        IfEqualInteger = compare::<order::Equal, Integer, true, N>;
        UnlessEqualInteger = compare::<order::Equal, Integer, false, N>;
        IfEqualFloat = compare::<order::Equal, Float, true, N>;
        UnlessEqualFloat = compare::<order::Equal, Float, false, N>;
        IfLess = compare::<order::Less, B, true, N>;
        UnlessLess = compare::<order::Less, B, false, N>;
        IfLessInteger = compare::<order::Less, Integer, true, N>;
        UnlessLessInteger = compare::<order::Less, Integer, false, N>;
        IfLessFloat = compare::<order::Less, Float, true, N>;
        UnlessLessFloat = compare::<order::Less, Float, false, N>;
        IfAtMost = compare::<order::AtMost, B, true, N>;
        UnlessAtMost = compare::<order::AtMost, B, false, N>;
        IfAtMostInteger = compare::<order::AtMost, Integer, true, N>;
        UnlessAtMostInteger = compare::<order::AtMost, Integer, false, N>;
        IfAtMostFloat = compare::<order::AtMost, Float, true, N>;
        UnlessAtMostFloat = compare::<order::AtMost, Float, false, N>;
        IfGreaterInteger = compare::<order::Greater, Integer, true, N>;
        UnlessGreaterInteger = compare::<order::Greater, Integer, false, N>;
        IfGreaterFloat = compare::<order::Greater, Float, true, N>;
        UnlessGreaterFloat = compare::<order::Greater, Float, false, N>;
        IfAtLeastInteger = compare::<order::AtLeast, Integer, true, N>;
        UnlessAtLeastInteger = compare::<order::AtLeast, Integer, false, N>;
        IfAtLeastFloat = compare::<order::AtLeast, Float, true, N>;
        UnlessAtLeastFloat = compare::<order::AtLeast, Float, false, N>;
        IfLessString = branches::compare_string::<order::Less, true>;
        UnlessLessString = branches::compare_string::<order::Less, false>;
        IfAtMostString = branches::compare_string::<order::AtMost, true>;
        UnlessAtMostString = branches::compare_string::<order::AtMost, false>;
        IfGreaterString = branches::compare_string::<order::Greater, true>;
        UnlessGreaterString = branches::compare_string::<order::Greater, false>;
        IfAtLeastString = branches::compare_string::<order::AtLeast, true>;
        UnlessAtLeastString = branches::compare_string::<order::AtLeast, false>;

        Loop = Machine::repeat;
        ForPrepare = loops::prepare;
        ForLoop = loops::step;
        IteratePrepare = iteration::prepare;
        IterateLoop = iteration::step;

        // From `Iterate` on, they call or return, and so take the generic path under a hook. From
        // `Call` on, they need not if the hook only counts.
        Iterate = iteration::iterate::<false>;
        IterateCall = iteration::call;
        Call = calls::call::<false>;
        CallAll = calls::call::<true>;
        TailCall = calls::tail_call::<false>;
        TailCallAll = calls::tail_call::<true>;
        ReturnNone = returns::none;
        ReturnOne = returns::one;
        ReturnMany = returns::many;
        ReturnAll = returns::all;
        CloseReturnNone = returns::closing::<body::ReturnNone>;
        CloseReturnOne = returns::closing::<body::ReturnOne>;
        CloseReturnMany = returns::closing::<body::ReturnMany>;
        CloseReturnAll = returns::closing::<body::ReturnAll>;
    }
    fused {
        // Preparing and making calls.
        MoveCall = Move + Call;
        MoveMove = Move + Move;
        MoveMoveCall = Move + MoveCall;
        MoveMoveMove = Move + MoveMove;
        MoveLoadConstant = Move + LoadConstant;
        MoveTailCall = Move + TailCall;
        LoadConstantCall = LoadConstant + Call;
        LoadConstantLoadConstant = LoadConstant + LoadConstant;
        LoadConstantMove = LoadConstant + Move;
        GetUpvalueMove = GetUpvalue + Move;
        GetUpvalueMoveCall = GetUpvalue + MoveCall;
        GetUpvalueMoveMove = GetUpvalue + MoveMove;
        GetGlobalMove = GetGlobal + Move;
        GetGlobalMoveCall = GetGlobal + MoveCall;
        MethodCall = Method + Call;
        MethodMove = Method + Move;
        MethodMoveCall = Method + MoveCall;
        GetFieldCall = GetField + Call;
        GetFieldMove = GetField + Move;
        GetFieldMethod = GetField + Method;
        MethodMoveMoveCall = Method + MoveMoveCall;
        GetUpvalueMoveMoveCall = GetUpvalue + MoveMoveCall;
        GetUpvalueCall = GetUpvalue + Call;
        GetUpvalueGetUpvalue = GetUpvalue + GetUpvalue;
        GetUpvalueMethod = GetUpvalue + Method;
        MoveLoadConstantCall = Move + LoadConstantCall;
        SubtractIntegerCall = SubtractInteger + Call;
        AddIntegerCall = AddInteger + Call;
        GetGlobalMoveLoadConstantCall = GetGlobal + MoveLoadConstantCall;
        GetGlobalMoveMoveCall = GetGlobal + MoveMoveCall;
        GetUpvalueMoveLoadConstantCall = GetUpvalue + MoveLoadConstantCall;
        GetFieldMoveCall = GetField + MoveCall;
        GetFieldMethodCall = GetField + MethodCall;
        GetUpvalueMethodCall = GetUpvalue + MethodCall;
        GetUpvalueSubtractIntegerCall = GetUpvalue + SubtractIntegerCall;
        MethodLoadConstantCall = Method + LoadConstantCall;
        MethodSubtractInteger = Method + SubtractInteger;
        MethodGetField = Method + GetField;
        MethodTailCall = Method + TailCall;
        MethodMoveTailCall = Method + MoveTailCall;
        MethodMoveLoadConstantCall = Method + MoveLoadConstantCall;
        GetFieldMethodMoveCall = GetField + MethodMoveCall;
        GetUpvalueMethodMoveCall = GetUpvalue + MethodMoveCall;
        // Paths through tables.
        GetFieldGetFieldGetField = GetField + GetFieldGetField;
        GetFieldGetField = GetField + GetField;
        GetFieldGetIndex = GetField + GetIndex;
        GetFieldSetField = GetField + SetField;
        GetFieldSetIndex = GetField + SetIndex;
        GetFieldLength = GetField + Length;
        GetUpvalueGetField = GetUpvalue + GetField;
        GetUpvalueGetIndex = GetUpvalue + GetIndex;
        GetGlobalGetField = GetGlobal + GetField;
        GetIndexGetField = GetIndex + GetField;
        SetFieldGetField = SetField + GetField;
        SetFieldSetField = SetField + SetField;
        GetFieldGetFieldGetIndex = GetField + GetFieldGetIndex;
        GetFieldGetUpvalue = GetField + GetUpvalue;
        GetUpvalueSetField = GetUpvalue + SetField;
        GetIndexSetIndex = GetIndex + SetIndex;
        SetFieldGetFieldSetField = SetField + GetFieldSetField;
        GetFieldGetIndexSetIndex = GetField + GetIndexSetIndex;
        GetFieldGetFieldSetIndex = GetField + GetFieldSetIndex;
        SetFieldGetFieldSetIndex = SetField + GetFieldSetIndex;
        // Arithmetic, and its loads and stores.
        GetFieldAdd = GetField + Add;
        GetFieldAddInteger = GetField + AddInteger;
        GetFieldSubtract = GetField + Subtract;
        GetFieldMultiply = GetField + Multiply;
        GetFieldGetFieldAdd = GetField + GetFieldAdd;
        GetFieldGetFieldSubtract = GetField + GetFieldSubtract;
        GetFieldGetFieldMultiply = GetField + GetFieldMultiply;
        GetFieldGetFieldAddSetField = GetField + GetFieldAddSetField;
        AddGetIndex = Add + GetIndex;
        MultiplyAddSetField = Multiply + AddSetField;
        MultiplySubtractSetField = Multiply + SubtractSetField;
        MultiplyIntegerAddInteger = MultiplyInteger + AddInteger;
        AddSetIndex = Add + SetIndex;
        SubtractSetField = Subtract + SetField;
        AddSetField = Add + SetField;
        AddIntegerSetField = AddInteger + SetField;
        LengthAddInteger = Length + AddInteger;
        MultiplyAdd = Multiply + Add;
        MultiplyMultiply = Multiply + Multiply;
        AddAdd = Add + Add;
        GetFieldAddIntegerSetField = GetField + AddIntegerSetField;
        GetFieldAddSetField = GetField + AddSetField;
        AddIntegerSetIndex = AddInteger + SetIndex;
        LengthAddIntegerSetIndex = Length + AddIntegerSetIndex;
        AddIntegerGetIndex = AddInteger + GetIndex;
        SubtractIntegerGetIndex = SubtractInteger + GetIndex;
        SubtractIntegerSetIndex = SubtractInteger + SetIndex;
        SubtractIntegerSetIndexConstant = SubtractInteger + SetIndexConstant;
        AddIntegerSetUpvalue = AddInteger + SetUpvalue;
        GetUpvalueAddInteger = GetUpvalue + AddInteger;
        SubtractAdd = Subtract + Add;
        MultiplyFloatAdd = MultiplyFloat + Add;
        MultiplyFloatMultiply = MultiplyFloat + Multiply;
        MultiplyFloatMultiplyAdd = MultiplyFloat + MultiplyAdd;
        MultiplySubtract = Multiply + Subtract;
        AddUnlessLess = Add + UnlessLess;
        AddUnlessLessFloat = Add + UnlessLessFloat;
        AddUnlessGreaterFloat = Add + UnlessGreaterFloat;
        // Tests of what was just loaded.
        GetFieldJumpIfFalse = GetField + JumpIfFalse;
        GetFieldJumpIfTrue = GetField + JumpIfTrue;
        GetFieldUnlessEqualString = GetField + UnlessEqualString;
        GetFieldUnlessLess = GetField + UnlessLess;
        GetIndexJumpIfFalse = GetIndex + JumpIfFalse;
        AddGetIndexJumpIfFalse = Add + GetIndexJumpIfFalse;
        AddIntegerGetIndexJumpIfFalse = AddInteger + GetIndexJumpIfFalse;
        GetFieldGetFieldUnlessLess = GetField + GetFieldUnlessLess;
        GetFieldGetIndexJumpIfFalse = GetField + GetIndexJumpIfFalse;
        GetFieldGetFieldJumpIfFalse = GetField + GetFieldJumpIfFalse;
        SubtractIntegerGetIndexJumpIfFalse = SubtractInteger + GetIndexJumpIfFalse;
        GetFieldIfEqualString = GetField + IfEqualString;
        GetFieldUnlessLessInteger = GetField + UnlessLessInteger;
        GetFieldIfTag = GetField + IfTag;
        GetFieldUnlessTag = GetField + UnlessTag;
        GetUpvalueJumpIfFalse = GetUpvalue + JumpIfFalse;
        GetUpvalueIfEqual = GetUpvalue + IfEqual;
        GetUpvalueUnlessEqual = GetUpvalue + UnlessEqual;
        GetFieldGetUpvalueIfEqual = GetField + GetUpvalueIfEqual;
        GetFieldGetUpvalueUnlessEqual = GetField + GetUpvalueUnlessEqual;
        GetUpvalueGetFieldJumpIfFalse = GetUpvalue + GetFieldJumpIfFalse;
        // Tests in a row.
        JumpIfFalseJumpIfTrue = JumpIfFalse + JumpIfTrue;
        JumpIfFalseJumpIfFalse = JumpIfFalse + JumpIfFalse;
        JumpIfFalseUnlessLess = JumpIfFalse + UnlessLess;
        JumpIfFalseUnlessLessInteger = JumpIfFalse + UnlessLessInteger;
        IfEqualStringIfEqualString = IfEqualString + IfEqualString;
        IfEqualIntegerIfEqualInteger = IfEqualInteger + IfEqualInteger;
        // The ends of loops and functions.
        AddLoop = Add + Loop;
        GetFieldLoop = GetField + Loop;
        GetFieldGetFieldLoop = GetField + GetFieldLoop;
        SetFieldForLoop = SetField + ForLoop;
        SetFieldReturnOne = SetField + ReturnOne;
        GetIndexReturnOne = GetIndex + ReturnOne;
        GetFieldGetIndexReturnOne = GetField + GetIndexReturnOne;
        SetFieldGetFieldReturnOne = SetField + GetFieldReturnOne;
        SetIndexConstantForLoop = SetIndexConstant + ForLoop;
        SetIndexReturnNone = SetIndex + ReturnNone;
        MoveJump = Move + Jump;
        LoadConstantForPrepare = LoadConstant + ForPrepare;
        AddForLoop = Add + ForLoop;
        SetIndexForLoop = SetIndex + ForLoop;
        AddIntegerLoop = AddInteger + Loop;
        LoadConstantReturnOne = LoadConstant + ReturnOne;
        GetFieldReturnOne = GetField + ReturnOne;
        GetFieldSetIndexReturnNone = GetField + SetIndexReturnNone;
        SetFieldConstantReturnOne = SetFieldConstant + ReturnOne;
        AddReturnOne = Add + ReturnOne;
        SetFieldReturnNone = SetField + ReturnNone;
    }
    // The opcodes that have a second handler, for when the previous word has given a float.
    after_float {
        Add AddInteger AddFloat Subtract SubtractInteger SubtractFloat IntegerSubtract FloatSubtract
        Multiply MultiplyInteger MultiplyFloat Divide DivideInteger DivideFloat IntegerDivide
        FloatDivide MultiplyAdd MultiplyMultiply AddAdd SubtractAdd AddSetField AddForLoop
        IfLessFloat UnlessLessFloat IfGreaterFloat UnlessGreaterFloat MultiplySubtract
        MultiplyFloatAdd MultiplyFloatMultiply MultiplyFloatMultiplyAdd AddUnlessLess
        AddUnlessLessFloat AddUnlessGreaterFloat SubtractSetField MultiplyAddSetField
        MultiplySubtractSetField
    }
}

/// Fuses the pairs of words that have an opcode, from the end, so that a pair can extend a pair.
pub fn fuse(words: &[Word]) {
    for pair in words.windows(2).rev() {
        let (first, second) = (pair[0].op.get(), pair[1].op.get());
        if let Some(fused) = first.fused_with(second).or_else(|| first.fused_with(second.unfused()))
        {
            pair[0].op.set(fused);
        }
    }
}

/// A handler for each opcode, and another for when the previous word has given a float.
#[repr(C)]
pub struct Handlers([Handler; COUNT], [Handler; COUNT]);

impl Handlers {
    #[inline(always)]
    pub(super) fn of(&self, op: Op) -> Handler {
        self.0[op as usize]
    }

    #[inline(always)]
    pub(super) fn after_float(&self, op: Op) -> Handler {
        self.1[op as usize]
    }
}

macro_rules! as_handler {
    ($body:expr) => {
        |pc, base, lua, handlers, _| $body(Machine::new(pc, base, lua, handlers))
    };
}

/// The handlers of a coroutine without a hook or a tracer. They test for neither.
pub static PLAIN: Handlers = Handlers(BODIES, taking_floats(BODIES));

/// The handlers of a traced coroutine. Only natives and switches differ: traced Lua code has its
/// own entry.
pub static TRACED: Handlers = Handlers(observing_natives(), taking_floats(observing_natives()));

/// The handlers of a coroutine with a hook. Every instruction first runs the hooks that are due.
pub static HOOKED: Handlers = {
    let mut handlers = observing_natives();
    let mut index = Op::Generic as usize;
    while index < COUNT {
        handlers[index] = as_handler!(prologue::hooked);
        index += 1;
    }
    Handlers(handlers, handlers)
};

/// The handlers of a coroutine in the sandbox. Each instruction and native is judged first.
pub static SANDBOXED: Handlers = {
    let mut handlers = BODIES;
    let mut index = Op::Generic as usize;
    while index < COUNT {
        handlers[index] = as_handler!(sandboxed::step);
        index += 1;
    }
    handlers[Op::Trap as usize] = as_handler!(sandboxed::step);
    handlers[Op::Invoke as usize] = as_handler!(sandboxed::invoke);
    handlers[Op::Enter as usize] = as_handler!(sandboxed::enter);
    handlers[Op::Count as usize] = as_handler!(sandboxed::enter);
    Handlers(handlers, handlers)
};

const fn observing_natives() -> [Handler; COUNT] {
    let mut handlers = BODIES;
    handlers[Op::Invoke as usize] = as_handler!(natives::invoke::<true>);
    handlers[Op::Continue as usize] = as_handler!(natives::resume::<true>);
    handlers[Op::CallNative as usize] = as_handler!(natives::call::<true, false>);
    handlers[Op::CallNativeAll as usize] = as_handler!(natives::call::<true, true>);
    handlers[Op::Iterate as usize] = as_handler!(iteration::iterate::<true>);
    handlers
}
