//! The state that handlers pass to one another, and the ways in which a handler can end.
//!
//! A handler must end by calling one of these methods, with no reference to its own locals given to
//! any function that is not inlined; otherwise that call stays a call, and the Rust stack grows. A
//! test reads the release binary to hold this. Without the `threaded` configuration, each handler
//! returns to the loop instead.

use std::mem::MaybeUninit;

use super::opcodes::{Handlers, Op};
use super::{Code, Word, generic};
use crate::core::heap::Heap;
use crate::core::hint::keep_branch;
use crate::core::object::{Closure, Gc, Str, Tag, Upvalue, Value};
use crate::core::state::{Lua, StackPtr, Unwind};

/// The last argument is set only for the handlers that [follow a float](Machine::last_float).
pub type Handler = fn(*const Word, StackPtr, &Lua, &'static Handlers, MaybeUninit<f64>) -> Unwind;

#[derive(Clone, Copy)]
pub struct Machine<'a> {
    /// The instruction that is running.
    pub pc: *const Word,
    pub base: StackPtr,
    pub lua: &'a Lua,
    pub handlers: &'static Handlers,
    /// The float that the previous word has just stored in its register `a`. Taking it from here
    /// saves the wait for that store, which is most of the time of a chain of arithmetic. Each
    /// handler is compiled either with it or without, so the test costs nothing.
    pub last_float: Option<f64>,
}

/// What follows a handler when control goes straight on: a dispatch or, in a fused instruction, the
/// body of the next handler.
pub trait Next {
    fn go(m: Machine) -> Unwind;
}

pub struct Dispatch;

impl Next for Dispatch {
    #[inline(always)]
    fn go(m: Machine) -> Unwind {
        m.dispatch()
    }
}

impl<'a> Machine<'a> {
    #[inline(always)]
    pub fn new(pc: *const Word, base: StackPtr, lua: &'a Lua, handlers: &'static Handlers) -> Self {
        Self { pc, base, lua, handlers, last_float: None }
    }

    /// Where the innermost frame of `lua` stands.
    #[inline(always)]
    pub fn at_innermost(lua: &'a Lua) -> Self {
        let frame = lua.frame();
        Self::new(frame.pc.get(), frame.base.get(), lua, lua.handlers.get())
    }

    #[inline(always)]
    pub fn word(self) -> &'a Word {
        // SAFETY: `pc` is in code that a frame keeps alive, which ends with a return.
        unsafe { &*self.pc }
    }

    #[inline(always)]
    pub fn a(self) -> StackPtr {
        self.base.add_bytes(self.word().a.into())
    }

    #[inline(always)]
    pub fn b(self) -> StackPtr {
        self.base.add_bytes(self.word().b.into())
    }

    #[inline(always)]
    pub fn k(self) -> u64 {
        self.word().k.get()
    }

    /// `k`, as a string.
    #[inline(always)]
    pub fn key(self) -> Str {
        // SAFETY: the handlers that ask were given a constant of the code.
        unsafe { Gc::from_raw(self.k() as *const _) }
    }

    #[inline(always)]
    pub fn key_value(self) -> Value {
        // SAFETY: as for `key`.
        unsafe { Value::from_parts(Tag::ShortString, self.k()) }
    }

    /// `k`, as the address of an instruction.
    #[inline(always)]
    pub fn target(self) -> *const Word {
        self.k() as *const Word
    }

    #[inline(always)]
    pub fn heap(self) -> &'a Heap {
        self.lua.heap()
    }

    #[inline(always)]
    pub fn closure(self) -> Gc<Closure> {
        // SAFETY: a Lua function's closure stays just below its base.
        unsafe { (self.base - 1).get().as_closure().unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn code(self) -> &'a Code {
        self.closure().code.borrow()
    }

    #[inline(always)]
    pub fn upvalue(self, index: u16) -> Gc<Upvalue> {
        // SAFETY: the compiler and the chunk loader keep indices in range.
        unsafe { self.closure().upvalues().get_unchecked(usize::from(index)).get() }
    }

    #[inline(always)]
    pub fn at(self, pc: *const Word) -> Self {
        Self { pc, last_float: None, ..self }
    }

    #[inline(always)]
    pub fn advanced(self, words: usize) -> Self {
        self.at(self.pc.wrapping_add(words))
    }

    /// Records in the frame that this instruction has started.
    #[inline(always)]
    pub fn save(self) {
        self.lua.frame().pc.set(self.pc.wrapping_add(1));
    }

    /// Runs this instruction with the handler of `op`.
    #[inline(always)]
    pub fn run_as(self, op: Op) -> Unwind {
        self.run_from(self.handlers, op)
    }

    /// As [`run_as`](Self::run_as), with the handler that `table` has.
    #[inline(always)]
    pub fn run_from(self, table: &Handlers, op: Op) -> Unwind {
        let (handler, float) = match self.last_float {
            Some(float) => (table.after_float(op), MaybeUninit::new(float)),
            None => (table.of(op), MaybeUninit::uninit()),
        };
        handler(self.pc, self.base, self.lua, self.handlers, float)
    }

    #[inline(always)]
    pub fn enter(self) -> Unwind {
        self.run_as(self.word().op.get())
    }

    /// Goes on with the instruction at `pc`.
    #[inline(always)]
    pub fn dispatch(self) -> Unwind {
        if cfg!(threaded) {
            return self.enter();
        }
        self.lua.frame().pc.set(self.pc);
        Unwind::Transfer
    }

    /// Goes on with the following instruction.
    #[inline(always)]
    pub fn next<N: Next>(self) -> Unwind {
        N::go(self.advanced(1))
    }

    /// Stores `float` in `R[a]`, and goes on with the following instruction.
    #[inline(always)]
    pub fn give_float<N: Next>(self, float: f64) -> Unwind {
        self.a().set(float.into());
        N::go(Self { last_float: Some(float), ..self.advanced(1) })
    }

    #[inline(always)]
    pub fn branch<N: Next>(self, is_taken: bool, target: impl FnOnce() -> *const Word) -> Unwind {
        if is_taken {
            keep_branch();
            self.at(target()).dispatch()
        } else {
            self.next::<N>()
        }
    }

    /// Jumps backwards to the address in `k`, which spends from the budget.
    #[inline(always)]
    pub fn repeat(self) -> Unwind {
        if !self.lua.tick() {
            return self.at(self.target()).dispatch();
        }
        self.cold(|m| {
            m.save();
            let outcome = m.lua.poll();
            match outcome {
                Ok(()) => Self::with_current_handlers(m).at(m.target()).dispatch(),
                Err(Unwind::Suspend) => {
                    m.lua.frame().pc.set(m.target());
                    Unwind::Suspend
                }
                Err(unwind) => unwind,
            }
        })
    }

    #[inline(always)]
    fn with_current_handlers(m: Machine) -> Machine {
        Machine { handlers: m.lua.handlers.get(), ..m }
    }

    /// Goes on with `rest` as a function of its own, so that its needs do not slow the caller.
    #[inline(always)]
    pub fn outlined<F: FnOnce(Machine) -> Unwind>(self, rest: F) -> Unwind {
        #[inline(never)]
        fn outlined<F: FnOnce(Machine) -> Unwind>(
            pc: *const Word,
            base: StackPtr,
            lua: &Lua,
            handlers: &'static Handlers,
            rest: F,
        ) -> Unwind {
            rest(Machine::new(pc, base, lua, handlers))
        }
        const { assert!(size_of::<F>() == 0, "what is passed on must fit in registers") };
        outlined(self.pc, self.base, self.lua, self.handlers, rest)
    }

    /// As [`outlined`](Self::outlined), on a path that is seldom taken.
    #[inline(always)]
    pub fn cold<F: FnOnce(Machine) -> Unwind>(self, rest: F) -> Unwind {
        std::hint::cold_path();
        self.outlined(rest)
    }

    /// Leaves the whole of this instruction to the generic interpreter.
    #[inline(always)]
    pub fn generic(self) -> Unwind {
        std::hint::cold_path();
        run_generic(self.pc, self.base, self.lua)
    }

    /// Ends an instruction that has allocated, and whose highest live register is `last`.
    #[inline(always)]
    pub fn next_after_allocating(self, last: StackPtr) -> Unwind {
        if self.heap().is_due() {
            std::hint::cold_path();
            self.save();
            self.lua.top.set(last + 1);
            return collect(self.lua);
        }
        self.next::<Dispatch>()
    }
}

#[inline(never)]
fn run_generic(pc: *const Word, _base: StackPtr, lua: &Lua) -> Unwind {
    lua.frame().pc.set(pc.wrapping_add(1));
    generic::execute(lua)
}

/// A safepoint between two instructions, with the frame's `pc` and the top in place.
#[inline(never)]
pub fn collect(lua: &Lua) -> Unwind {
    lua.safepoint().err().unwrap_or(Unwind::Transfer)
}
