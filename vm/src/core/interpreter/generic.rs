//! The whole meaning of every portable instruction, one at a time.
//!
//! When a function here starts, the frame's `pc` is past the instruction. A metamethod is not
//! called but pushed as a frame, and when that returns, [`finish_instruction`] takes its result.

use super::{Code, numeric_for};
use crate::core::heap::OutOfMemory;
use crate::core::object::{Closure, Gc, Value};
use crate::core::probes;
use crate::core::state::{Flags, Lua, Origin, Resolution, Result, Shape, StackPtr, Unwind, Wanted};
use crate::front::bytecode::{Capture, Comparison, Count, Instruction, Operand, Register, Source};

/// The innermost frame, which is a Lua function's. It is stale once the stack has moved.
#[derive(Clone, Copy)]
struct Activation<'a> {
    lua: &'a Lua,
    code: Gc<Code>,
    base: StackPtr,
}

#[inline(always)]
fn next_step(outcome: Result<()>) -> Unwind {
    outcome.err().unwrap_or(Unwind::Transfer)
}

#[inline(never)]
pub fn execute(lua: &Lua) -> Unwind {
    let activation = Activation::innermost(lua);
    next_step(activation.execute(activation.fetch()))
}

/// As [`execute`], after the hooks that are due.
#[inline(never)]
pub fn execute_hooked(lua: &Lua) -> Unwind {
    let activation = Activation::innermost(lua);
    activation.fetch();
    match lua.run_instruction_hooks(&activation.code, activation.code.position(lua.frame())) {
        Ok(()) => execute(lua),
        Err(unwind) => {
            if unwind == Unwind::Transfer {
                probes::switched(lua, &lua.global().current());
            }
            unwind
        }
    }
}

/// Completes the instruction whose metamethod, of this shape, has just returned.
pub fn finish_instruction(lua: &Lua, metamethod: Shape) -> Unwind {
    let mut result = if metamethod.wanted() == Wanted::ONE { lua.pop_pushed() } else { Value::NIL };
    if metamethod.has(Flags::NEGATED) {
        result = (!result.is_truthy()).into();
    }
    let activation = Activation::innermost(lua);
    next_step(activation.finish(activation.code.instruction(lua.frame()), result))
}

#[inline(always)]
pub fn new_closure(
    lua: &Lua,
    code: Gc<Code>,
    parent: Gc<Closure>,
    base: StackPtr,
) -> Result<Gc<Closure>, OutOfMemory> {
    let upvalues = &*code.borrow().prototype.upvalues;
    Closure::new(
        lua.heap(),
        code,
        #[inline(always)]
        |index| match upvalues[index].capture {
            Capture::Register(register) => lua.capture(base + register.into()),
            Capture::Upvalue(index) => Ok(parent.upvalues()[usize::from(index)].get()),
        },
    )
}

/// Concatenates the `count` registers from `first` on.
#[inline(never)]
pub fn concat(lua: &Lua, first: StackPtr, count: usize) -> Result<()> {
    let count = lua.concat_text(first, count)?;
    lua.top.set(first + count);
    if count == 1 {
        return lua.safepoint();
    }
    let (activation, left) = (Activation::innermost(lua), first + (count - 2));
    let origin = |place: StackPtr| Origin::Register((place - activation.base) as Register);
    let resolution =
        lua.resolve_concat([left.get(), (left + 1).get()], [origin(left), origin(left + 1)])?;
    lua.frame().lua_extra().pending.set(count as u32 - 1);
    activation.resolve_with(activation.code.instruction(lua.frame()), resolution)
}

impl<'a> Activation<'a> {
    #[inline(always)]
    fn innermost(lua: &'a Lua) -> Self {
        let frame = lua.frame();
        Self {
            lua,
            code: frame.code().expect("instructions run in Lua frames"),
            base: frame.base.get(),
        }
    }

    /// The instruction. Unless it takes values up to the top, the top goes to the frame's end.
    #[inline(always)]
    fn fetch(self) -> Instruction {
        use Instruction::{Call, Return, SetList, TailCall};
        let instruction = self.code.instruction(self.lua.frame());
        match instruction {
            Call { arguments: Count::ALL, .. }
            | TailCall { arguments: Count::ALL, .. }
            | Return { count: Count::ALL, .. }
            | SetList { count: Count::ALL, .. } => {}
            _ => self.lua.top.set(self.base.add_bytes(self.code.frame_bytes())),
        }
        instruction
    }

    #[inline(always)]
    fn place(self, register: Register) -> StackPtr {
        self.base + register.into()
    }

    #[inline(always)]
    fn value(self, operand: Operand) -> Value {
        match operand.source() {
            Source::Register(register) => self.place(register).get(),
            Source::Constant(index) => self.code.constant(index as usize),
        }
    }

    fn closure(self) -> Gc<Closure> {
        (self.base - 1).get().as_closure().expect("a Lua frame has its closure")
    }

    fn upvalue(self, index: u8) -> Value {
        self.closure().upvalues()[usize::from(index)].get().get()
    }

    /// How many values there are from `first` on, by `count` or up to the top.
    fn count(self, first: StackPtr, count: Count) -> usize {
        count.fixed().unwrap_or_else(|| self.lua.top.get() - first)
    }

    fn jump_if(self, is_taken: bool, target: u32) {
        if is_taken {
            self.lua.frame().pc.set(self.code.word(target as usize));
        }
    }

    /// A jump that may go backwards, and then spends from the budget by its length.
    fn repeat_if(self, is_taken: bool, target: u32) -> Result<()> {
        let length = self.code.position(self.lua.frame()).checked_sub(target as usize);
        let outcome = match length.filter(|_| is_taken) {
            Some(length) => {
                self.lua.charge(length);
                if self.lua.tick() { self.lua.poll() } else { Ok(()) }
            }
            None => Ok(()),
        };
        self.jump_if(is_taken && matches!(outcome, Ok(()) | Err(Unwind::Suspend)), target);
        outcome
    }

    /// Finishes `instruction` with a value, or starts the metamethod that will give one.
    #[inline(always)]
    fn resolve_with(self, instruction: Instruction, resolution: Resolution) -> Result<()> {
        let (function, [left, right], flags) = match resolution {
            Resolution::Value(value) => return self.finish(instruction, value),
            Resolution::Call(function, operands) => (function, operands, Flags::FINISH),
            Resolution::Negated(function, operands) => {
                (function, operands, Flags::FINISH | Flags::NEGATED)
            }
        };
        for value in [function, left, right] {
            self.lua.push(value);
        }
        self.lua.start_call(2, Wanted::ONE, flags)
    }

    #[inline(always)]
    fn finish(self, instruction: Instruction, result: Value) -> Result<()> {
        use Instruction as I;
        let pending = || self.lua.frame().lua_extra().pending.get() as usize;
        match instruction {
            I::GetUpvalueField { to, .. }
            | I::Get { to, .. }
            | I::Method { to, .. }
            | I::Binary { to, .. }
            | I::Unary { to, .. } => {
                self.place(to).set(result);
            }
            I::Compare { expect, target, .. } => self.jump_if(result.is_truthy() == expect, target),
            I::Concat { first, .. } => {
                (self.place(first) + (pending() - 1)).set(result);
                return concat(self.lua, self.place(first), pending());
            }
            I::Close { from } => return self.close(self.place(from)).map(drop),
            I::Return { first, .. } => return self.leave(self.place(first), pending()),
            _ => unreachable!("no other instruction waits for a metamethod"),
        }
        Ok(())
    }

    #[inline(always)]
    fn execute(self, instruction: Instruction) -> Result<()> {
        use Instruction as I;
        let (lua, heap) = (self.lua, self.lua.heap());
        let constant = |index: u32| self.code.constant(index as usize);
        match instruction {
            I::Move { to, from } => self.place(to).set(self.place(from).get()),
            I::LoadConstant { to, constant: index } => self.place(to).set(constant(index)),
            I::LoadNil { to, count } => self.place(to).clear_to(self.place(to) + count.into()),
            I::LoadFalseSkip { to } => {
                self.place(to).set(false.into());
                lua.frame().pc.set(lua.frame().pc.get().wrapping_add(1));
            }
            I::GetUpvalue { to, upvalue } => self.place(to).set(self.upvalue(upvalue)),
            I::SetUpvalue { upvalue, from } => self.closure().upvalues()[usize::from(upvalue)]
                .get()
                .set(heap, self.place(from).get()),
            I::GetUpvalueField { upvalue, key, .. } => self.get(
                instruction,
                self.upvalue(upvalue),
                constant(key),
                Origin::Upvalue(upvalue),
            )?,
            I::Get { table, key, .. } => self.get(
                instruction,
                self.place(table).get(),
                self.value(key),
                Origin::Register(table),
            )?,
            I::Method { to, object, key } => {
                let value = self.place(object).get();
                (self.place(to) + 1).set(value);
                self.get(instruction, value, constant(key), Origin::Register(object))?;
            }
            I::SetUpvalueField { upvalue, key, value } => {
                self.set(self.upvalue(upvalue), constant(key), value, Origin::Upvalue(upvalue))?
            }
            I::Set { table, key, value } => {
                self.set(self.place(table).get(), self.value(key), value, Origin::Register(table))?
            }
            I::NewTable { to, array, hash } => {
                self.created(to, lua.new_table(array as usize, hash as usize)?.into())?
            }
            I::SetList { table, count, stored } => {
                self.set_list(self.place(table), count, stored as usize)?
            }
            I::Binary { op, left, right, .. } => {
                self.resolve_with(
                    instruction,
                    lua.resolve_binary(
                        op,
                        [self.value(left), self.value(right)],
                        [left.into(), right.into()],
                    )?,
                )?;
            }
            I::Unary { op, from, .. } => self.resolve_with(
                instruction,
                lua.resolve_unary(op, self.place(from).get(), Origin::Register(from))?,
            )?,
            I::Concat { first, count } => concat(lua, self.place(first), count.into())?,
            I::Close { from } => drop(self.close(self.place(from))?),
            I::MarkToClose { register } => lua.mark_to_close(self.place(register))?,
            I::Jump { target } => self.repeat_if(true, target)?,
            I::JumpIf { test, expect, target } => {
                self.jump_if(self.place(test).get().is_truthy() == expect, target)
            }
            I::JumpIfMove { to, test, expect, target } => {
                if self.place(test).get().is_truthy() == expect {
                    self.place(to).set(self.place(test).get());
                    self.jump_if(true, target);
                }
            }
            I::Compare { op, left, right, .. } => {
                let (left, right) = (self.place(left).get(), self.value(right));
                let resolution = match op {
                    Comparison::Equal => lua.resolve_equal(left, right),
                    Comparison::Less | Comparison::LessEqual => {
                        lua.resolve_order(left, right, op == Comparison::LessEqual)?
                    }
                    Comparison::Greater | Comparison::GreaterEqual => {
                        lua.resolve_order(right, left, op == Comparison::GreaterEqual)?
                    }
                };
                self.resolve_with(instruction, resolution)?;
            }
            I::Call { function, arguments, results } => {
                self.call(self.place(function), arguments, results)?
            }
            I::TailCall { function, arguments } => {
                self.tail_call(self.place(function), arguments)?
            }
            I::Return { first, count } => {
                self.leave(self.place(first), self.count(self.place(first), count))?
            }
            I::ForPrepare { base, exit } => {
                self.jump_if(numeric_for::prepare(lua, self.place(base))? == 0, exit)
            }
            I::ForLoop { base, body } => {
                self.repeat_if(numeric_for::step(self.place(base)), body)?
            }
            I::IteratePrepare { base, target } => {
                lua.mark_to_close(self.place(base) + 3)?;
                self.jump_if(true, target);
            }
            I::IterateCall { base, results } => {
                (self.place(base) + 4).copy_from(self.place(base), 3);
                self.call(self.place(base) + 4, Count(2), Count(results))?;
            }
            I::IterateLoop { base, body } => {
                let control = (self.place(base) + 4).get();
                if !control.is_nil() {
                    (self.place(base) + 2).set(control);
                }
                self.repeat_if(!control.is_nil(), body)?;
            }
            I::Closure { to, child } => {
                let code = self.code.child(heap, child as usize)?;
                self.created(to, new_closure(lua, code, self.closure(), self.base)?.into())?;
            }
            I::Vararg { to, count } => self.vararg(to, count)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn get(
        self,
        instruction: Instruction,
        object: Value,
        key: Value,
        origin: Origin,
    ) -> Result<()> {
        self.resolve_with(instruction, self.lua.resolve_get(object, key, origin)?)
    }

    #[inline(never)]
    fn set(self, object: Value, key: Value, value: Operand, origin: Origin) -> Result<()> {
        let value = self.value(value);
        let Some([handler, object]) = self.lua.resolve_set(object, key, value, origin)? else {
            return Ok(());
        };
        [handler, object, key, value].into_iter().for_each(|value| self.lua.push(value));
        self.lua.start_call(3, Wanted::NONE, 0)
    }

    fn created(self, to: Register, object: Value) -> Result<()> {
        self.place(to).set(object);
        self.lua.top.set(self.place(to) + 1);
        self.lua.safepoint()
    }

    fn set_list(self, table: StackPtr, count: Count, stored: usize) -> Result<()> {
        let (heap, items) = (self.lua.heap(), (table + 1).slots(self.count(table + 1, count)));
        let Some(table) = table.get().as_table() else {
            return Err(self.lua.operand_error(table.get(), "index", Origin::Unknown));
        };
        Ok(table.set_list(heap, stored, items)?)
    }

    fn vararg(self, to: Register, count: Count) -> Result<()> {
        let (lua, available) = (self.lua, self.lua.frame().varargs().1);
        let count = count.fixed().unwrap_or(available);
        lua.ensure_room(count)?;
        let to = Self::innermost(lua).place(to);
        to.copy_from(lua.frame().varargs().0, count.min(available));
        (to + available).clear_to(to + count);
        lua.top.set(to + count);
        Ok(())
    }

    fn call(self, function: StackPtr, arguments: Count, results: Count) -> Result<()> {
        let arguments = self.count(function + 1, arguments);
        self.lua.top.set(function + 1 + arguments);
        self.lua.start_call(
            arguments,
            results.fixed().map_or(Wanted::All, |count| Wanted::Exactly(count as u16)),
            0,
        )
    }

    fn tail_call(self, function: StackPtr, arguments: Count) -> Result<()> {
        let lua = self.lua;
        let arguments = self.count(function + 1, arguments);
        lua.top.set(function + 1 + arguments);
        let arguments = lua.resolve_callee(arguments)?;
        let Some(closure) = (lua.top.get() - arguments - 1).get().as_closure() else {
            return lua.start_call(arguments, Wanted::All, 0);
        };
        let code = closure.code;
        lua.ensure_room(code.prototype.frame_size.into())?;
        let frame = lua.frame();
        lua.close_upvalues(frame.base.get());
        if frame.has(Flags::TRACED) {
            probes::tail_call(lua, &code);
        }
        let base =
            frame.reuse(code, [lua.top.get() - arguments - 1, frame.destination()], arguments);
        (base + arguments).clear_to(base + code.parameters());
        frame.pc.set(code.entry());
        if lua.is_hooked() {
            frame.set(Flags::FRESH);
        }
        lua.spend_on_call()
    }

    /// Closes what lies from `level` on. Tells whether it has started a `__close`, after which
    /// the instruction must be finished.
    fn close(self, level: StackPtr) -> Result<bool> {
        let lua = self.lua;
        lua.close_upvalues(level);
        let Some(variable) = lua.take_to_close(lua.offset_of(level)) else { return Ok(false) };
        lua.top.set(lua.top.get().max(self.base.add_bytes(self.code.frame_bytes())));
        lua.push_close_call(variable.get(), Value::NIL);
        lua.start_call(2, Wanted::NONE, Flags::FINISH).map(|()| true)
    }

    fn leave(self, first: StackPtr, count: usize) -> Result<()> {
        self.lua.frame().lua_extra().pending.set(count as u32);
        if self.close(self.base)? {
            return Ok(());
        }
        self.lua.top.set(first + count);
        Err(self.lua.end_call(count))
    }
}
