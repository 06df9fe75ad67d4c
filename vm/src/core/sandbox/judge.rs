//! Judging each instruction and each native before it runs in the sandbox.
//!
//! A native cannot be stopped once it runs, so it declares its [cost](crate::core::Native::costs),
//! which is worked out from its arguments first. One that declares nothing is refused. What a native
//! calls back is judged as it runs.

use super::{
    BYTES_PER_STEP, adopt, adopt_address, preserve_border, refuse, require_address, require_own,
    require_storable, reserve, spend, spend_on_items, spend_on_ordering, spend_on_text, take_step,
    text_length,
};
use crate::core::interpreter::Stopped;
use crate::core::locale;
use crate::core::object::{Native, Value};
use crate::core::state::{Event, Lua, Result, Unwind};
use crate::front::bytecode::{Capture, Comparison, Instruction, Operand, UnaryOp};
use crate::front::limits::MAX_METATABLE_CHAIN;

/// Judges the instruction of the innermost frame, and then has `execute` run it.
pub fn step(lua: &Lua, execute: fn(&Lua) -> Unwind) -> Unwind {
    let call = Stopped::innermost(lua);
    let instruction = call.instruction();
    if let Err(unwind) = judge(call, instruction) {
        return unwind;
    }
    let next = execute(lua);
    if let (Instruction::NewTable { to, .. }, Unwind::Transfer) = (instruction, next) {
        adopt(call.register(to));
    }
    next
}

fn judge(call: Stopped, instruction: Instruction) -> Result<()> {
    use Instruction as I;
    take_step()?;
    let (lua, code) = (call.lua, call.code);
    let register = |register: u8| call.register(register);
    let value = |operand: Operand| call.operand(operand);
    let upvalue = |index: u8| call.upvalue(index.into());
    match instruction {
        I::SetUpvalue { upvalue: index, .. } => {
            require_address(upvalue(index).as_ptr().addr(), "a variable")
        }
        I::SetUpvalueField { upvalue: index, key, .. } => {
            require_settable(lua, upvalue(index).get(), code.constant(key as usize))
        }
        I::Set { table, key, .. } => require_settable(lua, register(table), value(key)),
        I::SetList { table, .. } => require_own(register(table), "a table"),
        I::NewTable { array, hash, .. } => {
            reserve((array as usize + 2 * hash as usize) * size_of::<Value>())
        }
        I::Closure { child, .. } => {
            // The frame is the evaluation's, and so are the variables in it.
            for info in &code.prototype.children[child as usize].upvalues {
                if let Capture::Register(index) = info.capture {
                    adopt_address(
                        lua.capture(lua.frame().base.get() + index.into())?.as_ptr().addr(),
                    );
                }
            }
            Ok(())
        }
        I::Concat { first, count } => reserve(text_length((first..first + count).map(register))),
        I::Compare { op, left, right, .. } if op != Comparison::Equal && locale::may_collate() => {
            spend_on_ordering([register(left), value(right)])
        }
        I::Compare { left, right, .. } => {
            spend(text_length([register(left)]).min(text_length([value(right)])) / BYTES_PER_STEP)
        }
        I::Get { key, .. } => spend_on_text([value(key)]),
        I::Unary { op: UnaryOp::Length, from, .. } => {
            preserve_border(register(from));
            Ok(())
        }
        // Listed, so that a new instruction has to be judged.
        I::Move { .. }
        | I::LoadConstant { .. }
        | I::LoadNil { .. }
        | I::LoadFalseSkip { .. }
        | I::GetUpvalue { .. }
        | I::GetUpvalueField { .. }
        | I::Method { .. }
        | I::Binary { .. }
        | I::Unary { .. }
        | I::Close { .. }
        | I::MarkToClose { .. }
        | I::Jump { .. }
        | I::JumpIf { .. }
        | I::JumpIfMove { .. }
        | I::Call { .. }
        | I::TailCall { .. }
        | I::Return { .. }
        | I::ForPrepare { .. }
        | I::ForLoop { .. }
        | I::IteratePrepare { .. }
        | I::IterateCall { .. }
        | I::IterateLoop { .. }
        | I::Vararg { .. } => Ok(()),
    }
}

/// Allows a store to `object[key]`. A `__newindex` that is a function will be judged as it runs.
fn require_settable(lua: &Lua, mut object: Value, key: Value) -> Result<()> {
    for _ in 0..MAX_METATABLE_CHAIN {
        lua.spend_on_link(key, 0)?;
        let handler = lua.metamethod(object, Event::NewIndex);
        if object.as_table().is_some_and(|table| handler.is_nil() || !table.get(key).is_nil()) {
            return require_storable(object, key);
        } else if handler.is_nil() || handler.is_function() {
            break;
        }
        object = handler;
    }
    Ok(())
}

/// Judges the native whose frame has just been pushed, and runs it.
#[inline(never)]
pub fn invoke(lua: &Lua) -> Unwind {
    let native = lua.frame().native().expect("only a native's frame is invoked");
    match take_step().and_then(|()| call(lua, native)) {
        Ok(count) => lua.end_call(count),
        Err(unwind) => unwind,
    }
}

fn call(lua: &Lua, native: &Native) -> Result<usize> {
    if native.is_c_function() {
        return Err(refuse("an expression cannot call a C function"));
    }
    spend_on_items(lua.count())?;
    let cost = native.cost.ok_or_else(|| super::refuse_native(native.name))?;
    // A native takes the length of no table but its first argument.
    preserve_border(lua.arg(1));
    cost(lua)?;
    let count = (native.function)(lua)?;
    if native.gives_new_object {
        adopt(lua.peek());
    }
    Ok(count)
}
