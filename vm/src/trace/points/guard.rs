//! What keeps an expression from touching the program.
//!
//! While one runs, its coroutine is on handlers that bring each instruction to [`step`] and each
//! native to [`invoke`], in whatever function or metamethod they are. Both judge before they act:
//! a store is allowed only into what this evaluation has made, and work is paid for in advance. The
//! collector, hooks and polls are off meanwhile, so none of the program's code runs unjudged.
//!
//! Prices are estimates, and some work has none, such as reading a long string as a number. So the
//! time is watched too. It is CPU time, because a busy machine must not make an expression fail.
//!
//! A refusal stands for the rest of the evaluation, even if a `pcall` catches its error.

use std::cell::{Cell, RefCell};

use vmtrace_provider::now;

use super::natives;
use crate::bytecode::{Capture, Instruction, Operand, Source};
use crate::interpreter::{Code, GUARDED};
use crate::limits::MAX_METATABLE_CHAIN;
use crate::object::{Gc, Value};
use crate::state::{Event, Lua, Place, Result, Unwind};

/// Instructions, and their worth in the work of natives: about a millisecond at most.
const STEPS: usize = 20_000;
/// The bytes that are copied or compared for the price of a step.
const BYTES_PER_STEP: usize = 64;
/// By how much the heap may grow.
const MEMORY: usize = 1 << 20;
/// The CPU time after which no step is taken.
const MILLISECONDS: u64 = 20;
const MILLISECOND: u64 = 1_000_000;

struct Guard {
    /// The coroutine, while an expression runs on this thread.
    lua: Cell<Option<Gc<Lua>>>,
    steps: Cell<usize>,
    heap_limit: Cell<usize>,
    /// When to look at the CPU time, which takes a system call.
    look_at: Cell<u64>,
}

#[derive(Default)]
struct Notes {
    /// The addresses of the tables, upvalues and iterators that the evaluation has made.
    own: foldhash::HashSet<usize>,
    refusal: Option<Vec<u8>>,
    /// The thread's CPU time at the first look.
    cpu_start: Option<u64>,
}

thread_local! {
    static GUARD: Guard = const {
        Guard {
            lua: Cell::new(None),
            steps: Cell::new(0),
            heap_limit: Cell::new(0),
            look_at: Cell::new(0),
        }
    };
    static NOTES: RefCell<Notes> = RefCell::default();
}

#[inline]
pub fn is_active() -> bool {
    GUARD.with(|guard| guard.lua.get().is_some())
}

/// Runs `body` under the guard. The error is the message of whatever went wrong.
pub fn run<T>(lua: &Lua, body: impl FnOnce() -> Result<T>) -> Result<T, Vec<u8>> {
    GUARD.with(|guard| {
        guard.lua.set(Some(lua.as_gc()));
        guard.steps.set(STEPS);
        guard.heap_limit.set(lua.heap().size().saturating_add(MEMORY));
        guard.look_at.set(now() + MILLISECOND);
    });
    let (handlers, attention) = (lua.handlers.replace(&GUARDED), lua.attention.replace(0));
    let budget = lua.budget.replace(i32::MAX);
    let outcome = lua.without_collecting(|| lua.protect(body));
    lua.handlers.set(handlers);
    lua.attention.set(attention);
    lua.budget.set(budget);
    // The process polls as often as it would have for this much work of its own.
    lua.charge(steps_taken() * BYTES_PER_STEP);
    GUARD.with(|guard| guard.lua.set(None));
    let refusal = NOTES.with_borrow_mut(|notes| {
        notes.own.clear();
        notes.cpu_start = None;
        notes.refusal.take()
    });
    match (refusal, outcome) {
        (Some(refusal), _) => Err(refusal),
        (None, Ok(Ok(value))) => Ok(value),
        (None, Ok(Err(_))) => Err(super::show::error(lua.peek())),
        (None, Err(_)) => Err("the expression was cut short".into()),
    }
}

/// Ends the evaluation.
#[cold]
pub fn refuse(reason: impl Into<Vec<u8>>) -> Unwind {
    let Some(lua) = GUARD.with(|guard| guard.lua.get()) else { return Unwind::Memory };
    GUARD.with(|guard| guard.steps.set(0));
    let place = lua.frames().iter().rposition(|frame| frame.code().is_some());
    let place = lua.location(lua.depth() - place.unwrap_or(0));
    NOTES.with_borrow_mut(|notes| _ = notes.refusal.get_or_insert([place, reason.into()].concat()));
    lua.rethrow(false.into())
}

pub fn steps_left() -> usize {
    GUARD.with(|guard| guard.steps.get())
}

pub fn steps_taken() -> usize {
    STEPS - steps_left()
}

pub fn spend(steps: usize) -> Result<()> {
    let Some(left) = steps_left().checked_sub(steps) else {
        return Err(refuse(format!("the expression is over its budget of {STEPS} instructions")));
    };
    GUARD.with(|guard| guard.steps.set(left));
    Ok(())
}

/// Allows one more instruction or native.
fn take_step() -> Result<()> {
    spend(1)?;
    reserve(0)?;
    if now() < GUARD.with(|guard| guard.look_at.get()) { Ok(()) } else { look_at_cpu_time() }
}

#[cold]
fn look_at_cpu_time() -> Result<()> {
    GUARD.with(|guard| guard.look_at.set(now() + MILLISECOND));
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    let used = time.tv_sec as u64 * 1000 * MILLISECOND + time.tv_nsec as u64;
    let start = NOTES.with_borrow_mut(|notes| *notes.cpu_start.get_or_insert(used));
    if used.saturating_sub(start) < MILLISECONDS * MILLISECOND {
        return Ok(());
    }
    Err(refuse(format!("the expression is over its budget of {MILLISECONDS} ms")))
}

/// Pays for going through the strings among `values`.
pub fn spend_on_text(values: impl IntoIterator<Item = Value>) -> Result<()> {
    spend(text_length(values) / BYTES_PER_STEP)
}

pub fn text_length(values: impl IntoIterator<Item = Value>) -> usize {
    let lengths = values.into_iter().filter_map(Value::as_string).map(|string| string.len());
    lengths.fold(0, usize::saturating_add)
}

/// Asks for memory. Outside an expression, the answer is always yes.
#[inline]
pub fn reserve(bytes: usize) -> Result<()> {
    let (Some(lua), limit) = GUARD.with(|guard| (guard.lua.get(), guard.heap_limit.get())) else {
        return Ok(());
    };
    if lua.heap().size().saturating_add(bytes) > limit {
        return Err(over_memory());
    }
    Ok(())
}

#[cold]
fn over_memory() -> Unwind {
    refuse(format!("the expression is over its budget of {} MiB of memory", MEMORY >> 20))
}

/// Notes an object as the evaluation's own.
pub fn adopt(value: Value) {
    adopt_address(value.address().addr());
}

fn adopt_address(address: usize) {
    NOTES.with_borrow_mut(|notes| notes.own.insert(address));
}

fn require_address(address: usize, what: &str) -> Result<()> {
    if NOTES.with_borrow(|notes| notes.own.contains(&address)) {
        return Ok(());
    }
    Err(refuse(format!("an expression cannot change {what} of the program")))
}

/// Allows a change to `object`.
pub fn require_own(object: Value, what: &str) -> Result<()> {
    object.as_object().map_or(Ok(()), |object| require_address(object.as_ptr().addr(), what))
}

/// Allows `object[key] = value`, without metamethods.
pub fn require_storable(lua: &Lua, object: Value, key: Value, value: Value) -> Result<()> {
    require_own(object, "a table")?;
    spend_on_text([key])?;
    // The VM follows a chain of `__call`s with no instruction between, even if it is a ring.
    let is_call = key.as_string() == Some(lua.global().event_name(Event::Call));
    if is_call && value.is_truthy() && !value.is_function() {
        return Err(refuse("in an expression, '__call' must be a function"));
    }
    Ok(())
}

/// Allows `object[key] = value`. A `__newindex` that is a function will be judged as it runs.
fn require_settable(lua: &Lua, mut object: Value, key: Value, value: Value) -> Result<()> {
    for _ in 0..MAX_METATABLE_CHAIN {
        spend(1)?;
        let handler = lua.metamethod(object, Event::NewIndex);
        if object.as_table().is_some_and(|table| handler.is_nil() || !table.get(key).is_nil()) {
            return require_storable(lua, object, key, value);
        } else if handler.is_nil() || handler.is_function() {
            break;
        }
        object = handler;
    }
    Ok(())
}

/// Judges the instruction of the innermost frame, and then has `execute` run it.
pub fn step(lua: &Lua, execute: fn(&Lua) -> Unwind) -> Unwind {
    let frame = lua.frame();
    let (code, base) = (frame.code().expect("instructions run in Lua frames"), frame.base.get());
    let instruction = code.instruction(frame);
    if let Err(unwind) = judge(lua, &code, base, instruction) {
        return unwind;
    }
    let next = execute(lua);
    if let (Instruction::NewTable { to, .. }, Unwind::Transfer) = (instruction, next) {
        adopt((base + to.into()).get());
    }
    next
}

fn judge(lua: &Lua, code: &Code, base: Place, instruction: Instruction) -> Result<()> {
    use Instruction as I;
    take_step()?;
    let register = |register: u8| (base + register.into()).get();
    let value = |operand: Operand| match operand.source() {
        Source::Register(index) => register(index),
        Source::Constant(index) => code.constant(index as usize),
    };
    let closure = lua.frame().function().as_closure().expect("a Lua frame has its closure");
    let upvalue = |index: u8| closure.upvalues()[usize::from(index)].get();
    match instruction {
        I::SetUpvalue { upvalue: index, .. } => {
            require_address(upvalue(index).as_ptr().addr(), "a variable")
        }
        I::SetUpvalueField { upvalue: index, key, value: stored } => {
            require_settable(lua, upvalue(index).get(), code.constant(key as usize), value(stored))
        }
        I::Set { table, key, value: stored } => {
            require_settable(lua, register(table), value(key), value(stored))
        }
        I::SetList { table, .. } => require_own(register(table), "a table"),
        I::NewTable { array, hash, .. } => {
            reserve((array as usize + 2 * hash as usize) * size_of::<Value>())
        }
        I::Closure { child, .. } => {
            // The frame is the evaluation's, and so are the variables in it.
            for info in &code.prototype.children[child as usize].upvalues {
                if let Capture::Register(index) = info.capture {
                    adopt_address(lua.capture(base + index.into())?.as_ptr().addr());
                }
            }
            Ok(())
        }
        I::Concat { first, count } => {
            let parts = (base + first.into()).slots(count.into());
            reserve(text_length(parts.iter().map(|part| part.get())))
        }
        I::Compare { left, right, .. } => {
            spend(text_length([register(left)]).min(text_length([value(right)])) / BYTES_PER_STEP)
        }
        I::Get { key, .. } => spend_on_text([value(key)]),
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

/// Judges the native whose frame has just been pushed, and runs it.
#[inline(never)]
pub fn invoke(lua: &Lua) -> Unwind {
    let native = lua.frame().native().expect("only a native's frame is invoked");
    match take_step().and_then(|()| natives::call(lua, native)) {
        Ok(count) => lua.end_call(count),
        Err(unwind) => unwind,
    }
}
