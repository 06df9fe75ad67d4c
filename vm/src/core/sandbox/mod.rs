//! The sandbox, which keeps a tracer's expression from touching the program.
//!
//! While one runs, its coroutine is on handlers that bring each instruction to [`step`], and each
//! native to [`invoke`], in whatever function or metamethod they are. Both judge before they act:
//! a store is allowed only into what this evaluation has made, and work is paid for in advance. The
//! collector, hooks and polls are off meanwhile, so none of the program's code runs unjudged.
//!
//! Work inside one instruction or native that has no bound, such as following a chain of
//! metamethods or reading a long string as a number, is paid for where it is done. Prices are
//! estimates, so the time is watched too. It is CPU time, because a busy machine must not make an
//! expression fail.
//!
//! A refusal stands for the rest of the evaluation, even if a `pcall` catches its error. Only
//! [`attempt`] withdraws one.

use std::cell::{Cell, RefCell};

mod judge;

pub(in crate::core) use judge::{invoke, step};

use crate::core::interpreter::SANDBOXED;

use crate::core::locale;
use crate::core::object::{Gc, Table, Value};
use crate::core::probes::now;
use crate::core::state::{Lua, Result, Unwind};

/// Instructions, and their worth in the work of natives: about a millisecond at most.
const STEPS: usize = 20_000;
/// The bytes that are copied or compared for the price of a step.
const BYTES_PER_STEP: usize = 64;
/// The slots or pattern items that are gone through for the price of a step.
pub const ITEMS_PER_STEP: usize = 8;
/// By how much the heap may grow.
const MEMORY: usize = 1 << 20;
/// The CPU time after which no step is taken.
const MILLISECONDS: u64 = 20;
const MILLISECOND: u64 = 1_000_000;

struct Budget {
    /// The coroutine, while an expression runs on this thread.
    lua: Cell<Option<Gc<Lua>>>,
    steps: Cell<usize>,
    heap_limit: Cell<usize>,
    /// When to check the CPU time, which takes a system call.
    check_at: Cell<u64>,
}

#[derive(Default)]
struct Notes {
    /// The addresses of the tables, upvalues and iterators that the evaluation has made.
    own: foldhash::HashSet<usize>,
    /// The program's tables whose length may have been taken, each with its border before that.
    borders: Vec<(Gc<Table>, u32)>,
    refusal: Option<Vec<u8>>,
    /// The thread's CPU time at the first check.
    cpu_start: Option<u64>,
}

thread_local! {
    static BUDGET: Budget = const {
        Budget {
            lua: Cell::new(None),
            steps: Cell::new(0),
            heap_limit: Cell::new(0),
            check_at: Cell::new(0),
        }
    };
    static NOTES: RefCell<Notes> = RefCell::default();
}

#[inline]
pub fn is_active() -> bool {
    BUDGET.with(|budget| budget.lua.get().is_some())
}

/// Why an evaluation gave no result.
pub enum Failure {
    /// The sandbox stopped it, for this reason.
    Refused(Vec<u8>),
    /// The expression raised this error.
    Raised(Value),
}

/// Runs `body` in the sandbox, on top of the innermost call. Nothing is collected meanwhile.
pub fn run<T>(lua: &Lua, body: impl FnOnce() -> Result<T>) -> Result<T, Failure> {
    lua.above_frame(|| {
        // An error can leave the top among the spare slots, which have no room for another.
        if lua.top.get() > lua.stack_end.get() || lua.global().current() != lua.as_gc() {
            return Err(Failure::Refused("the coroutine can run nothing now".into()));
        }
        confine(lua, body)
    })
}

fn confine<T>(lua: &Lua, body: impl FnOnce() -> Result<T>) -> Result<T, Failure> {
    BUDGET.with(|budget| {
        budget.lua.set(Some(lua.as_gc()));
        budget.steps.set(STEPS);
        budget.heap_limit.set(lua.heap().size().saturating_add(MEMORY));
        budget.check_at.set(now() + MILLISECOND);
    });
    let (handlers, event_mask) = (lua.handlers.replace(&SANDBOXED), lua.event_mask.replace(0));
    let poll_budget = lua.budget.replace(i32::MAX);
    let outcome = lua.without_collecting(|| lua.protect(body));
    lua.handlers.set(handlers);
    lua.event_mask.set(event_mask);
    lua.budget.set(poll_budget);
    // The process polls as often as it would have for this much work of its own.
    lua.charge(steps_taken() * BYTES_PER_STEP);
    BUDGET.with(|budget| budget.lua.set(None));
    let refusal = NOTES.with_borrow_mut(|notes| {
        notes.own.clear();
        notes.borders.drain(..).rev().for_each(|(table, border)| table.border.set(border));
        notes.cpu_start = None;
        notes.refusal.take()
    });
    match (refusal, outcome) {
        (Some(refusal), _) => Err(Failure::Refused(refusal)),
        (None, Ok(Ok(value))) => Ok(value),
        (None, Ok(Err(_))) => Err(Failure::Raised(lua.peek())),
        (None, Err(_)) => Err(Failure::Refused("the expression was cut short".into())),
    }
}

/// Runs a part of an evaluation that may fail alone. If `body` is refused or raises an error, this
/// returns `None`, and the evaluation goes on with at least a tenth of the steps that it had.
pub fn attempt<T>(lua: &Lua, body: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    let held_back = steps_left() / 10;
    spend(held_back)?;
    let earlier_refusal = NOTES.with_borrow_mut(|notes| notes.refusal.take());
    let outcome = lua.protect(body)?.inspect_err(|_| _ = lua.pop());
    let refusal =
        NOTES.with_borrow_mut(|notes| std::mem::replace(&mut notes.refusal, earlier_refusal));
    BUDGET.with(|budget| budget.steps.update(|steps| steps + held_back));
    Ok(outcome.ok().filter(|_| refusal.is_none()))
}

/// Ends the evaluation.
#[cold]
pub fn refuse(reason: impl Into<Vec<u8>>) -> Unwind {
    let Some(lua) = BUDGET.with(|budget| budget.lua.get()) else { return Unwind::Memory };
    BUDGET.with(|budget| budget.steps.set(0));
    let place = lua.frames().iter().rposition(|frame| frame.code().is_some());
    let place = lua.location(lua.depth() - place.unwrap_or(0));
    NOTES.with_borrow_mut(|notes| _ = notes.refusal.get_or_insert([place, reason.into()].concat()));
    lua.rethrow(false.into())
}

pub fn steps_left() -> usize {
    BUDGET.with(|budget| budget.steps.get())
}

pub fn steps_taken() -> usize {
    STEPS - steps_left()
}

pub fn spend(steps: usize) -> Result<()> {
    let Some(left) = steps_left().checked_sub(steps) else {
        return Err(refuse(format!("the expression is over its budget of {STEPS} instructions")));
    };
    BUDGET.with(|budget| budget.steps.set(left));
    Ok(())
}

/// Allows one more instruction or native.
fn take_step() -> Result<()> {
    spend(1)?;
    reserve(0)?;
    if now() < BUDGET.with(|budget| budget.check_at.get()) { Ok(()) } else { check_cpu_time() }
}

#[cold]
fn check_cpu_time() -> Result<()> {
    BUDGET.with(|budget| budget.check_at.set(now() + MILLISECOND));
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

/// How many slots or pattern items the evaluation can still pay for.
pub fn items_left() -> usize {
    steps_left() * ITEMS_PER_STEP
}

pub fn spend_on_items(count: usize) -> Result<()> {
    spend(count / ITEMS_PER_STEP)
}

/// Pays for going through the strings among `values`.
pub fn spend_on_text(values: impl IntoIterator<Item = Value>) -> Result<()> {
    spend(text_length(values) / BYTES_PER_STEP)
}

/// Pays for ordering the strings among `values`, which costs far more under a locale's collation.
pub fn spend_on_ordering(values: impl IntoIterator<Item = Value>) -> Result<()> {
    let bytes_per_step = if locale::may_collate() { 1 } else { BYTES_PER_STEP };
    spend(text_length(values) / bytes_per_step)
}

/// Pays for going through `bytes` bytes, in code that also runs outside the sandbox.
#[inline]
pub fn spend_if_active(bytes: usize) -> Result<()> {
    /// Less work than this is covered by the step that it is part of.
    const FREE_BYTES: usize = 4 * BYTES_PER_STEP;
    if bytes > FREE_BYTES && is_active() { spend(bytes / BYTES_PER_STEP) } else { Ok(()) }
}

impl Lua {
    #[inline(always)]
    pub(in crate::core) fn is_sandboxed(&self) -> bool {
        std::ptr::eq(self.handlers.get(), &SANDBOXED)
    }

    /// In the sandbox, pays for one link of a chain of metamethods that moves `values` values or
    /// looks up `key`.
    #[inline(always)]
    pub(in crate::core) fn spend_on_link(&self, key: Value, values: usize) -> Result<()> {
        #[cold]
        fn pay(key: Value, values: usize) -> Result<()> {
            take_step()?;
            spend_on_items(values)?;
            spend_on_text([key])
        }
        if self.is_sandboxed() { pay(key, values) } else { Ok(()) }
    }
}

pub fn text_length(values: impl IntoIterator<Item = Value>) -> usize {
    let lengths = values.into_iter().filter_map(Value::as_string).map(|string| string.len());
    lengths.fold(0, usize::saturating_add)
}

/// Checks that `bytes` more fit in the budget. Outside an expression, the answer is always yes.
#[inline]
pub fn reserve(bytes: usize) -> Result<()> {
    let (Some(lua), limit) = BUDGET.with(|budget| (budget.lua.get(), budget.heap_limit.get()))
    else {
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
fn adopt(value: Value) {
    adopt_address(value.address().addr());
}

fn adopt_address(address: usize) {
    NOTES.with_borrow_mut(|notes| notes.own.insert(address));
}

/// Notes the border of a table of the program, to put it back when the evaluation ends. Taking a
/// length moves it, and in a table with holes it decides what the program's next `#` gives.
fn preserve_border(value: Value) {
    let Some(table) = value.as_table() else { return };
    NOTES.with_borrow_mut(|notes| {
        if !notes.own.contains(&table.as_ptr().addr()) {
            notes.borders.push((table, table.border.get()));
        }
    });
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
pub fn require_storable(object: Value, key: Value) -> Result<()> {
    require_own(object, "a table")?;
    spend_on_text([key])
}

pub fn refuse_native(name: &str) -> Unwind {
    refuse(format!("an expression cannot call '{name}'"))
}
