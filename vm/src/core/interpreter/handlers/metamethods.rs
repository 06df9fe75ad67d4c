//! Calls of metamethods from handlers.
//!
//! A handler stages the operands just above its frame, where they will be the arguments, and goes to
//! one of the functions here, which all handlers share. The callee's frame says how its return
//! completes the instruction: [`Flags::STORE`] or [`Flags::BRANCH`].

use super::{calls, fields, natives};
use crate::core::interpreter::Word;
use crate::core::interpreter::machine::{Dispatch, Machine};
use crate::core::interpreter::opcodes::Handlers;
use crate::core::object::Value;
use crate::core::state::{Event, Flags, Lua, Shape, StackPtr, Unwind, Wanted};
use crate::front::limits::MAX_METATABLE_CHAIN;

/// How many `__index` tables a handler follows, before it suspects a loop.
pub const SHORT_CHAIN: usize = MAX_METATABLE_CHAIN / 2;

/// The slot for the metamethod. The stack's spare slots make room for it and three arguments.
#[inline(always)]
fn stage(m: Machine) -> StackPtr {
    m.base.add_bytes(m.code().frame_bytes())
}

#[inline(always)]
fn staged<const N: usize>(m: Machine, operands: [Value; N]) -> StackPtr {
    let function = stage(m);
    (0..N).for_each(|index| (function + 1 + index).set(operands[index]));
    function
}

/// Calls `handler` with the `arguments` that follow `function`.
#[inline(always)]
fn call(m: Machine, handler: Value, function: StackPtr, arguments: usize, flags: u64) -> Unwind {
    call_after(m, handler, function, arguments, flags, || {})
}

/// As [`call`], but runs `first` once it is known that the call will not be left to the generic
/// interpreter.
#[inline(always)]
fn call_after(
    m: Machine,
    handler: Value,
    function: StackPtr,
    arguments: usize,
    flags: u64,
    first: impl FnOnce(),
) -> Unwind {
    if m.lua.is_hooked() {
        return m.generic();
    }
    let shape = Shape::new(flags, Wanted::NONE, arguments);
    enter(m, handler, function, shape, first)
}

/// Does `first`, puts `handler` at `function` and calls it; or else leaves all to the generic
/// interpreter.
#[inline(always)]
fn enter(
    m: Machine,
    handler: Value,
    function: StackPtr,
    shape: Shape,
    first: impl FnOnce(),
) -> Unwind {
    let (base, arguments) = (function + 1, shape.arguments());
    let prepare = || {
        first();
        function.set(handler);
    };
    if let Some(code) = handler.as_closure().map(|closure| closure.code) {
        if calls::has_room(m, &code, base + arguments) {
            prepare();
            calls::push_frame(m, code, base, shape);
            return calls::start(m.at(code.entry()), &code, base, arguments);
        }
    } else if let Some(native) = handler.native()
        && natives::has_room(m.lua, base + arguments)
    {
        prepare();
        return natives::start(m, native, base, shape);
    }
    m.generic()
}

/// The metamethod for `event` of the two staged operands.
#[inline(always)]
fn of_either(lua: &Lua, function: StackPtr, event: Event) -> Value {
    let handler = lua.metamethod((function + 1).get(), event);
    if handler.is_nil() { lua.metamethod((function + 2).get(), event) } else { handler }
}

/// `R[a]` = the metamethod for `event` on the operands.
#[inline(always)]
pub fn operator(m: Machine, event: Event, left: Value, right: Value) -> Unwind {
    #[inline(never)]
    fn shared(
        pc: *const Word,
        base: StackPtr,
        lua: &Lua,
        handlers: &'static Handlers,
        function: StackPtr,
        event: Event,
    ) -> Unwind {
        call(
            Machine::new(pc, base, lua, handlers),
            of_either(lua, function, event),
            function,
            2,
            Flags::STORE,
        )
    }
    shared(m.pc, m.base, m.lua, m.handlers, staged(m, [left, right]), event)
}

/// Jumps to `target` if the truth of the metamethod for `event` is `expect`.
#[inline(always)]
pub fn comparison(
    m: Machine,
    event: Event,
    operands: [Value; 2],
    expect: bool,
    target: *const Word,
) -> Unwind {
    #[inline(never)]
    fn shared(
        pc: *const Word,
        base: StackPtr,
        lua: &Lua,
        handlers: &'static Handlers,
        event: Event,
        expect: bool,
    ) -> Unwind {
        let m = Machine::new(pc, base, lua, handlers);
        let flags = if expect { Flags::BRANCH } else { Flags::BRANCH | Flags::NEGATED };
        call(m, of_either(lua, stage(m), event), stage(m), 2, flags)
    }
    staged(m, operands);
    m.lua.frame().lua_extra().branch_target.set(target);
    shared(m.pc, m.base, m.lua, m.handlers, event, expect)
}

/// `R[a] = object[key]`, where the object itself has no such field.
#[inline(always)]
pub fn index(m: Machine, object: Value, key: Value) -> Unwind {
    staged(m, [object, key]);
    m.outlined(|m| {
        let (function, object) = (stage(m), stage(m) + 1);
        for _ in 0..SHORT_CHAIN {
            let handler = m.lua.metamethod(object.get(), Event::Index);
            let value = match handler.as_table() {
                Some(parent) => parent.get((function + 2).get()),
                None if handler.is_nil() && object.get().as_table().is_some() => Value::NIL,
                None => return call(m, handler, function, 2, Flags::STORE),
            };
            if handler.is_nil() || !value.is_nil() {
                m.a().set(value);
                return m.next::<Dispatch>();
            }
            object.set(handler);
        }
        m.generic()
    })
}

/// `object[key] = value`, where the object itself has no such field.
#[inline(always)]
pub fn new_index(m: Machine, object: Value, key: Value, value: Value) -> Unwind {
    staged(m, [object, key, value]);
    m.outlined(|m| {
        let handler = m.lua.metamethod((stage(m) + 1).get(), Event::NewIndex);
        if handler.as_table().is_none() {
            return call(m, handler, stage(m), 3, 0);
        }
        stage(m).set(handler);
        m.outlined(store_in_handler)
    })
}

/// A `__newindex` that is a table has been staged, with the object, the key and the value.
#[inline(always)]
fn store_in_handler(m: Machine) -> Unwind {
    let [handler, _, key, value] = std::array::from_fn(|index| (stage(m) + index).get());
    let table = handler.as_table().filter(|&table| fields::takes_new_keys(table));
    m.save();
    let is_stored = table.is_some_and(|table| table.set(m.heap(), key, value).is_ok());
    if is_stored { m.next::<Dispatch>() } else { m.generic() }
}

/// Ends the scope from `R[a]` on, which usually has one to-be-closed variable.
#[inline(always)]
pub fn close(m: Machine) -> Unwind {
    let Some(value) = m.lua.only_to_close_from(m.a()) else { return m.generic() };
    let handler = m.lua.metamethod(value, Event::Close);
    call_after(m, handler, staged(m, [value, Value::NIL]), 2, 0, || {
        m.lua.close_upvalues(m.a());
        m.lua.unlist_to_close();
    })
}

/// A call, of this shape, of the object in `R[a]`.
#[inline(always)]
pub fn call_object(m: Machine, shape: Shape) -> Unwind {
    let (function, arguments) = (m.a(), shape.arguments() + 1);
    let handler = m.lua.metamethod(function.get(), Event::Call);
    enter(m, handler, function, shape.with_arguments(arguments), || {
        for index in (0..arguments).rev() {
            (function + index + 1).set((function + index).get());
            std::hint::black_box(());
        }
    })
}

/// Pops the frame of a metamethod that one of these functions called, and uses its result.
#[inline(always)]
pub fn complete(lua: &Lua, shape: Shape, result: Value) {
    let caller = lua.pop_frame(lua.frame());
    if shape.has(Flags::STORE) {
        Machine::at_innermost(lua).at(caller.pc.get().wrapping_sub(1)).a().set(result);
    } else if result.is_truthy() != shape.has(Flags::NEGATED) {
        caller.pc.set(caller.lua_extra().branch_target.get());
    }
}
