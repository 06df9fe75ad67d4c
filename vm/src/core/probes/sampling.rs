//! Counts every call and times a sample, for tracers that allow that.
//!
//! The provider chooses the samples. The VM's part is to keep a counter for each function, to count
//! it down without leaving the handlers, and to make checkpoints, at which the provider finds the
//! untimed calls that last. A checkpoint comes at each poll, before each pause of the collector,
//! and after anything that may have waited or worked for long without a poll.

use std::cell::{Cell, Ref, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};

use vmtrace_provider::{
    CHECKPOINT_INTERVAL_NS, CallCounter, Countdown, Frames, Function, Interest, enabled,
};

use super::functions::{with_frame, with_native};
use crate::core::interpreter::{self, Code};
use crate::core::object::Native;
use crate::core::sandbox;
use crate::core::state::{Flags, Frame, Global, Lua};
use crate::front::bytecode::Instruction;

/// The least and the most budget between two polls.
const BUDGETS: (i32, i32) = (128, 4096);
/// A native that begins or ends this much of the budget after the last checkpoint gets one of its own.
const NATIVE_CHECK_UNITS: i32 = 256;
/// The most functions whose calls are remembered after a tail call. A program may load code for ever.
const MOST_TAIL_CALLERS: usize = 4096;

/// What a process keeps for sampling.
pub struct Sampling {
    is_on: Cell<bool>,
    /// The counters of natives, by [`Native::counter_index`]. The first place is always empty.
    natives: RefCell<Vec<Option<CallCounter>>>,
    /// The counters of functions that make tail calls. A frame's `first_call` counts from 1 in it.
    tail_callers: RefCell<Vec<CallCounter>>,
    /// How many calls have passed untimed since the provider was last told.
    pub(super) untimed: Cell<u64>,
    /// Natives make a checkpoint while the budget is below this.
    check_below: Cell<i32>,
    /// The budget that the last poll gave, and the time of that poll.
    last_poll: Cell<(i32, u64)>,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            is_on: Cell::new(false),
            natives: RefCell::default(),
            tail_callers: RefCell::default(),
            untimed: Cell::new(0),
            check_below: Cell::new(i32::MIN),
            last_poll: Cell::new((BUDGETS.0, 0)),
        }
    }
}

impl Sampling {
    #[inline(always)]
    pub(super) fn is_on(&self) -> bool {
        self.is_on.get()
    }

    #[inline(always)]
    fn countdown_of(&self, native: &Native) -> Option<&'static Countdown> {
        // SAFETY: the list is borrowed mutably only inside this module, which does not then come here.
        let natives = unsafe { &*self.natives.as_ptr() };
        Some(natives.get(native.counter_index.load(Ordering::Relaxed))?.as_ref()?.countdown())
    }

    /// Returns the number by which frames remember calls of `code`, or 0 if they do not.
    fn list_tail_caller(&self, code: &Code, counter: &CallCounter) -> u16 {
        let mut listed = self.tail_callers.borrow_mut();
        let is_tail_call = |it: &Instruction| matches!(it, Instruction::TailCall { .. });
        if listed.len() == MOST_TAIL_CALLERS || !code.prototype.code.iter().any(is_tail_call) {
            return 0;
        }
        listed.push(counter.clone());
        listed.len() as u16
    }

    fn counter_of(&self, native: &Native) -> Option<CallCounter> {
        self.natives.borrow().get(native.counter_index.load(Ordering::Relaxed))?.clone()
    }
}

/// A coroutine's frames, down to the innermost one that has begun.
struct Begun<'a> {
    lua: &'a Lua,
    depth: usize,
}

impl<'a> Begun<'a> {
    /// A poll in a call comes after the frame is pushed, and before its prologue has counted it.
    fn of(lua: &'a Lua) -> Self {
        let (frame, pc) = (lua.frame(), lua.frame().pc.get());
        let is_before_prologue =
            |code: &Code| pc == interpreter::lower_word() || pc <= code.word(0);
        let has_begun = frame.code().is_none_or(|code| !is_before_prologue(&code));
        Self { lua, depth: lua.depth() - usize::from(!has_begun) }
    }

    #[inline]
    fn frame(&self, depth: u32) -> &Frame {
        &self.lua.frames()[depth as usize]
    }
}

impl Frames for Begun<'_> {
    fn depth(&self) -> u32 {
        self.depth as u32
    }

    #[inline]
    fn function(&self, depth: u32) -> usize {
        with_frame(self.frame(depth), Function::address).unwrap_or(0)
    }

    fn counter(&self, depth: u32) -> Option<CallCounter> {
        match self.frame(depth).code() {
            Some(code) => code.trace().counter.borrow().clone(),
            None => self.lua.global().trace.sampling.counter_of(self.frame(depth).native()?),
        }
    }

    #[inline]
    fn tail_caller(&self, depth: u32) -> Option<Ref<'_, CallCounter>> {
        let frame = Some(self.frame(depth)).filter(|frame| frame.has(Flags::TAIL))?;
        let index = usize::from(frame.first_call().get()).checked_sub(1)?;
        let listed = self.lua.global().trace.sampling.tail_callers.borrow();
        Ref::filter_map(listed, |listed| listed.get(index)).ok()
    }

    fn trace(&self, depth: u32) {
        let frame = self.frame(depth);
        frame.set(Flags::TRACED);
        if frame.code().is_some() {
            frame.first_call().set(0);
        }
        self.lua.global().trace.settled_frame.take();
    }
}

/// Counts a call of Lua code, unless it must go to [`enter`](super::enter).
///
/// # Safety
///
/// `countdown` is the address that the code was given by [`Code::set_counted`], and still has.
#[inline(always)]
pub unsafe fn pass_code(lua: &Lua, countdown: usize) -> bool {
    // SAFETY: it is the address of a countdown, and those are never freed.
    let has_passed = unsafe { &*std::ptr::with_exposed_provenance::<Countdown>(countdown) }.pass();
    if has_passed {
        lua.global().trace.sampling.untimed.update(|calls| calls + 1);
    }
    has_passed
}

/// Counts a call of a native in an observed coroutine, unless it must be timed.
#[inline(always)]
pub fn pass_native(lua: &Lua, native: &Native) -> bool {
    pass(lua, native, lua.global().trace.sampling.countdown_of(native))
}

/// As [`pass_native`], for a call instruction. `guess` is where that last found a countdown.
///
/// A chain of loads finds the countdown, and a processor may hold back all later loads until it knows
/// the address of the store. A guess that a predictable branch has confirmed is known at once.
#[inline(always)]
pub fn pass_native_at(lua: &Lua, native: &Native, guess: &Cell<u64>) -> bool {
    let by_guess = |countdown: &'static Countdown| {
        let address = std::ptr::from_ref(countdown).expose_provenance() as u64;
        if guess.get() != address {
            std::hint::cold_path();
            guess.set(address);
        }
        // SAFETY: the cell now holds the address of that countdown. The compiler cannot replace a
        // volatile read with the value that it was compared with.
        unsafe { &*std::ptr::with_exposed_provenance(guess.as_ptr().read_volatile() as usize) }
    };
    pass(lua, native, lua.global().trace.sampling.countdown_of(native).map(by_guess))
}

#[inline(always)]
fn pass(lua: &Lua, native: &Native, countdown: Option<&Countdown>) -> bool {
    let sampling = &lua.global().trace.sampling;
    let has_passed = match countdown {
        Some(countdown) => countdown.pass(),
        None => !(enabled(Interest::CALLS) && is_traced(native)),
    };
    if has_passed {
        sampling.untimed.update(|calls| calls + 1);
    }
    has_passed
}

/// Inlined, this would hand out a reference to a local of a handler, whose last call would then not
/// be a jump.
#[inline(never)]
fn is_traced(native: &Native) -> bool {
    with_native(native, Function::is_traced)
}

/// Takes back a call that has passed, as a slower path is about to count it again.
#[inline]
pub fn unpass_native(lua: &Lua, native: &Native) {
    lua.global().trace.sampling.countdown_of(native).inspect(|countdown| countdown.undo());
}

/// Times the innermost frame's call as a sample of `function`.
#[inline(never)]
pub(super) fn enter_sample(lua: &Lua, function: &Function) {
    let (trace, frame) = (&lua.global().trace, lua.frame());
    let frames = Begun { lua, depth: lua.depth() };
    if let Some(code) = frame.code() {
        let mut counter = code.trace().counter.borrow_mut();
        let counter = counter.get_or_insert_with(|| {
            let counter = trace.provider().counter(function);
            let countdown = std::ptr::from_ref(counter.countdown()).expose_provenance();
            code.set_counted(Some((countdown, trace.sampling.list_tail_caller(&code, &counter))));
            counter
        });
        trace.reporter().enter_sample(lua.id, counter, &frames);
    } else if let Some(native) = frame.native() {
        with_native_counter(lua, native, |counter| {
            trace.reporter().enter_sample(lua.id, counter, &frames)
        });
    }
}

/// Calls `report` with the counter of a native, which is made if it has none.
fn with_native_counter(lua: &Lua, native: &Native, report: impl FnOnce(&CallCounter)) {
    static NEXT_INDEX: AtomicUsize = AtomicUsize::new(1);
    let number = |index| (index == 0).then(|| NEXT_INDEX.fetch_add(1, Ordering::Relaxed));
    let _ = native.counter_index.fetch_update(Ordering::Relaxed, Ordering::Relaxed, number);
    // It is 0 again if another thread has just renamed the native, and then has no place in the list.
    let (trace, index) = (&lua.global().trace, native.counter_index.load(Ordering::Relaxed));
    let make = || with_native(native, |function| trace.provider().counter(function));
    if index == 0 {
        return report(&make());
    }
    let mut natives = trace.sampling.natives.borrow_mut();
    if natives.len() <= index {
        natives.resize(index + 1, None);
    }
    report(natives[index].get_or_insert_with(make));
}

/// Runs the frameless form of a native that has not passed, and times it as a sample. Returns `None`
/// if that form declines, or if the native is not sampled; the call then needs a frame.
#[inline(always)]
pub fn time_inline<T>(lua: &Lua, native: &Native, run: impl FnOnce() -> Option<T>) -> Option<T> {
    let trace = &lua.global().trace;
    if !(trace.sampling.is_on() && with_native(native, Function::is_sampled)) {
        return None;
    }
    let start = trace.reporter().begin_inline();
    let result = run()?;
    let ns = start.elapsed_ns();
    with_native_counter(lua, native, |counter| trace.provider().record_inline(counter, ns));
    Some(result)
}

/// Whether a native with a frame must call [`before_native`] now, or [`after_wait`] if it has run.
#[inline(always)]
pub fn is_check_due(lua: &Lua) -> bool {
    lua.budget.get() < lua.global().trace.sampling.check_below.get()
}

/// The native in the innermost frame is about to run, long after the last checkpoint.
#[cold]
#[inline(never)]
pub fn before_native(lua: &Lua) {
    if lua.global().trace.sampling.is_on() {
        lua.global().trace.reporter().before_wait(lua.id, &Begun::of(lua));
    }
    postpone_check(lua);
}

/// The innermost frame may have waited or worked for long.
#[inline(never)]
pub fn after_wait(lua: &Lua) {
    if lua.global().trace.sampling.is_on() {
        lua.global().trace.reporter().after_wait(lua.id, &Begun::of(lua));
    }
    super::watch::sample(lua.global());
    postpone_check(lua);
}

/// The innermost frame is about to do work that may last, and may then return with no poll.
#[cold]
#[inline(never)]
pub fn before_long_work(global: &Global) {
    if !sandbox::is_active() {
        checkpoint(global);
    }
}

/// Makes the natives wait for more of the budget to be spent before their next check.
pub(super) fn postpone_check(lua: &Lua) {
    let level = lua.budget.get().saturating_sub(NATIVE_CHECK_UNITS).max(0);
    lua.global().trace.sampling.check_below.set(level);
}

/// Makes a checkpoint in the current coroutine. Returns the time.
#[inline(never)]
pub(super) fn checkpoint(global: &Global) -> u64 {
    let lua = global.current();
    global.trace.reporter().checkpoint(lua.id, &Begun::of(&lua))
}

/// Makes the checkpoint of a poll, and shortens the new budget so that the next comes in good time.
pub(super) fn at_poll(lua: &Lua) {
    let (sampling, now) = (&lua.global().trace.sampling, checkpoint(lua.global()));
    let (budget, then) = sampling.last_poll.get();
    let fitting = budget as u64 * CHECKPOINT_INTERVAL_NS / now.saturating_sub(then).max(1);
    let budget = (fitting.min(2 * budget as u64) as i32).clamp(BUDGETS.0, BUDGETS.1);
    sampling.last_poll.set((budget, now));
    lua.poll_within(budget);
    postpone_check(lua);
}

/// The provider has been told that control has passed to `lua`.
#[inline]
pub(super) fn after_switch(lua: &Lua) {
    let trace = &lua.global().trace;
    trace.settled_frame.take();
    if trace.sampling.is_on() {
        trace.provider().after_switch(lua.id, &Begun::of(lua));
    }
}

/// Drops the counters that served the old tracers, and starts again if the new ones sample.
pub(super) fn follow_tracers(global: &Global) {
    let sampling = &global.trace.sampling;
    if sampling.is_on() {
        for coroutine in global.coroutines() {
            global.trace.reporter().restart_sampling(coroutine.id, &Begun::of(&coroutine));
        }
        for code in global.heap.all_code().iter() {
            code.set_counted(None);
            code.trace().counter.take();
        }
        sampling.natives.take();
        sampling.tail_callers.take();
    }
    sampling.untimed.set(0);
    sampling.check_below.set(i32::MIN);
    sampling.is_on.set(enabled(Interest::SAMPLING));
    global.heap.watched_process.set(sampling.is_on().then(|| global.into()));
    if sampling.is_on() {
        sampling.last_poll.set((BUDGETS.0, checkpoint(global)));
        global.current().poll_within(BUDGETS.0);
    }
    if sampling.is_on() || global.trace.watch.samples() {
        postpone_check(&global.current());
    }
}
