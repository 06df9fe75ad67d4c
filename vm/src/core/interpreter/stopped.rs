//! A Lua call that is stopped before an instruction, as a debugger sees it.

use super::Code;
use crate::core::object::{Closure, Gc, Upvalue, Value};
use crate::core::state::{Frame, Lua};
use crate::front::bytecode::{Instruction, Operand, Register, Source};

#[derive(Clone, Copy)]
pub struct Stopped<'a> {
    pub lua: &'a Lua,
    pub code: Gc<Code>,
    pub position: usize,
    depth: usize,
}

impl<'a> Stopped<'a> {
    /// The innermost call, which is a Lua function's, and has its `pc` saved.
    #[inline]
    pub(in crate::core) fn innermost(lua: &'a Lua) -> Self {
        let code = lua.frame().code().expect("instructions run in Lua frames");
        Self { lua, code, position: code.position(lua.frame()), depth: lua.depth() }
    }

    fn frame(self) -> &'a Frame {
        &self.lua.frames()[self.depth]
    }

    fn closure(self) -> Gc<Closure> {
        self.frame().function().as_closure().expect("a Lua frame has its closure")
    }

    pub fn instruction(self) -> Instruction {
        self.code.prototype.code[self.position]
    }

    pub fn register(self, register: Register) -> Value {
        let registers = self.frame().base.get().slots(self.code.prototype.frame_size.into());
        registers[usize::from(register)].get()
    }

    pub(in crate::core) fn operand(self, operand: Operand) -> Value {
        match operand.source() {
            Source::Register(register) => self.register(register),
            Source::Constant(index) => self.code.constant(index as usize),
        }
    }

    pub fn upvalue(self, index: usize) -> Gc<Upvalue> {
        self.closure().upvalues()[index].get()
    }

    /// The call's extra arguments.
    pub fn varargs(self) -> impl ExactSizeIterator<Item = Value> {
        (0..self.frame().varargs().1).map(move |index| (self.frame().varargs().0 + index).get())
    }
}
