//! Watches single calls for a debugger: asks it for their keys, and tells it of those that are slow.
//!
//! Nobody knows on entry that a call will be slow. So each watched call pays for a shallow copy of
//! its [`arguments`] and a note of the clocks, and only a slow one pays for more. While a call lasts,
//! polls sample its stack for its [`hot_spots`].
//!
//! A call that makes a tail call lasts until its frame ends, or until its function is called again in
//! that frame: that is a loop, and each turn is a call.

mod arguments;
mod hot_spots;

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

pub use arguments::{Argument, Entered, parameter_name, watch_layout};
use hot_spots::HotSpots;
use vmtrace_provider::points::{Copied, Times, WatchedCall, WatchedCalls};
use vmtrace_provider::{self as provider, Function};

use super::Ending;
use super::functions::{function_of, with_frame};
use super::places::{Backtrace, Place, lua_frame, resumers};
use crate::core::object::Value;
use crate::core::sandbox;
use crate::core::state::{Global, Lua};

/// A call that just passes the threshold gets up to this many samples.
const SAMPLES: u64 = 32;
/// In a deep recursion, only so many of the outermost calls and of the innermost are sampled.
const SAMPLED_AT_EACH_END: usize = 16;
/// The most calls that wait for the end of one frame.
const LONGEST_CHAIN: usize = 32;
const MOST_SPARES: usize = 64;

/// What the tracers of a process want to know of single calls and errors.
#[derive(Clone, Copy, Default)]
pub struct Watching {
    /// A bit for each slot that gives its calls keys.
    pub keyed_slots: u32,
    /// A bit for each slot that wants slow calls, and the least time that any of them calls slow.
    pub slow_slots: u32,
    pub threshold_ns: u64,
    pub wants_arguments: bool,
    pub wants_errors: bool,
    /// A bit for each slot that has the same tracer as before.
    pub kept_slots: u32,
}

/// What a process keeps for watching calls.
#[derive(Default)]
pub(super) struct Watch {
    watching: Cell<Watching>,
    /// The keyed slots and the slow ones.
    slots: Cell<u32>,
    /// Empty lists, so that a new coroutine need not allocate one.
    #[allow(clippy::vec_box)]
    spares: RefCell<Vec<Box<Calls>>>,
}

impl Watch {
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.slots.get() != 0
    }

    /// Whether the stacks of calls are sampled.
    #[inline(always)]
    pub fn samples(&self) -> bool {
        self.watching.get().slow_slots != 0
    }
}

/// What tracing keeps for a coroutine: the address of its watched calls, while it has any.
/// [`clear`](Self::clear) frees them, so that an untraced sweep has nothing to drop.
#[repr(transparent)]
#[derive(Default)]
pub struct CoroutineTrace(ManuallyDrop<Cell<Option<Box<Calls>>>>);

impl CoroutineTrace {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        // SAFETY: the reference ends here, and nothing runs meanwhile.
        unsafe { (*self.0.as_ptr()).is_none() }
    }

    pub(super) fn clear(&self) {
        self.0.set(None);
    }

    /// Visits the values that the watched calls keep alive.
    #[inline(always)]
    pub fn each_value(&self, visit: impl FnMut(Value)) {
        if !self.is_empty() {
            self.each_kept_value(visit);
        }
    }

    #[cold]
    #[inline(never)]
    fn each_kept_value(&self, mut visit: impl FnMut(Value)) {
        let calls = self.0.take();
        for Calls { calls, values, .. } in calls.as_deref().into_iter() {
            calls.iter().for_each(|call| visit(call.function));
            // SAFETY: every collection since the copy was made has come here.
            let parts = values.iter().map(|copy| unsafe { arguments::parts_of(copy) });
            parts.flat_map(<[Value; 2]>::from).for_each(&mut visit);
        }
        self.0.set(calls);
    }
}

/// The watched calls of one coroutine.
#[repr(C)]
#[derive(Default)]
struct Calls {
    shared: WatchedCalls,
    calls: Vec<Call>,
    values: Vec<Copied>,
    /// How far the coroutine's clocks are behind those of its process, because of its yields.
    behind: Times,
    /// The coroutine's clocks when it yielded, until it is resumed.
    yielded_at: Option<Times>,
    sampled_at: u64,
}

#[repr(C)]
struct Call {
    shared: WatchedCall,
    function: Value,
    /// The coroutine's clocks on entry.
    entered_at: Times,
    hot_spots: HotSpots,
}

/// A call that has just ended, and is slow for at least one tracer.
pub struct SlowCall<'a> {
    pub lua: &'a Lua,
    /// A bit for each slot that watches it.
    pub slots: u32,
    pub function: Value,
    /// If it is [`Ending::Closed`], the collector may be at work, and nothing may be allocated.
    pub ending: Ending,
    pub times: Times,
    call: &'a Call,
    values: &'a [Copied],
}

impl SlowCall<'_> {
    pub fn descriptor(&self) -> Function {
        function_of(self.function)
    }

    pub fn arguments(&self) -> Vec<Argument> {
        // SAFETY: the coroutine has had the copies until now, and nothing is collected in a report.
        let parts_of = |copy: &Copied| unsafe { arguments::parts_of(copy) };
        let argument = |(copy, fields): (&Copied, Option<&[Copied]>)| Argument {
            value: parts_of(copy).1,
            fields: fields.map(|fields| fields.iter().map(parts_of).collect()),
        };
        Copied::arguments(self.values).map(argument).collect()
    }

    pub fn callers(&self) -> Backtrace {
        Backtrace::of(self.lua, (self.call.shared.depth as usize - 1).min(self.lua.depth()))
    }

    /// See [`HotSpots::hottest`].
    pub fn hottest(&self) -> (Vec<Place>, u64) {
        self.call.hot_spots.hottest()
    }
}

impl Calls {
    /// The coroutine's clocks, at the last reading of its process's.
    #[inline(always)]
    fn clocks(&self, lua: &Lua) -> Times {
        let now = lua.global().trace.provider().times();
        let Some(then) = self.yielded_at else { return now - self.behind };
        let yielded_ns = then.yielded_ns + now.wall_ns.saturating_sub(then.wall_ns);
        Times { wall_ns: now.wall_ns, yielded_ns, ..then }
    }

    /// Ends the calls after the first `kept`.
    #[inline(always)]
    fn end(&mut self, lua: &Lua, kept: usize, ending: Ending, now: Times) {
        let threshold_ns = lua.global().trace.watch.watching.get().threshold_ns;
        while let Some(call) = self.calls.get(kept..).and_then(<[_]>::last) {
            if now.wall_ns.saturating_sub(call.shared.started) >= threshold_ns {
                self.report(lua, call, ending, now);
            }
            self.values.truncate(call.shared.first_value as usize);
            self.calls.pop();
        }
        self.shared.count = self.calls.len();
    }

    #[cold]
    #[inline(never)]
    fn report(&self, lua: &Lua, call: &Call, ending: Ending, now: Times) {
        let WatchedCall { slots, first_value, end_value, .. } = call.shared;
        let (function, times) = (call.function, now - call.entered_at);
        let values = &self.values[first_value as usize..end_value as usize];
        if let Some(debugger) = lua.global().trace.debugger.get() {
            let call = SlowCall { lua, slots, function, ending, times, call, values };
            provider::overhead(|| debugger.slow_call(&call));
        }
    }

    /// How many calls lie outside the frame at `depth`.
    #[inline(always)]
    fn outside(&self, depth: usize) -> usize {
        let outer = self.calls.iter().rposition(|call| (call.shared.depth as usize) < depth);
        outer.map_or(0, |index| index + 1)
    }

    /// A watched function has been tail-called in the frame at `depth`.
    #[cold]
    fn continue_chain(&mut self, lua: &Lua, function: usize, depth: usize, now: Times) {
        let first = self.outside(depth);
        let turn = self.calls[first..].iter().position(|call| call.shared.function == function);
        self.end(lua, first + turn.unwrap_or(LONGEST_CHAIN - 1), Ending::Returned, now);
    }

    /// Charges the time since the last sample to where each call is now.
    fn sample(&mut self, lua: &Lua, innermost: &Lua, now: u64) {
        let since = std::mem::replace(&mut self.sampled_at, now);
        let native = Some(innermost.frame()).filter(|frame| frame.code().is_none());
        let inner = lua_frame(innermost, innermost.depth());
        let half = self.calls.len().min(SAMPLED_AT_EACH_END);
        let (outer_calls, inner_calls) = self.calls.split_at_mut(half);
        for call in outer_calls.iter_mut().chain(inner_calls.iter_mut().rev().take(half)) {
            let own = lua.frames().get(call.shared.depth as usize);
            // The Lua function is the caller of a watched native that has called nothing.
            let is_leaf = own.zip(native).is_some_and(|(own, native)| std::ptr::eq(own, native));
            let sample = [native, inner.filter(|_| !is_leaf), own];
            call.hot_spots.add(sample, now.saturating_sub(since.max(call.shared.started)));
        }
    }
}

/// Calls `work` with the watched calls of a coroutine, if it has any, and takes them from it if
/// none is left.
#[inline(always)]
fn with_calls(lua: &Lua, work: impl FnOnce(&mut Calls)) {
    if !lua.trace.is_empty() {
        with_some_calls(lua, work);
    }
}

#[inline(never)]
fn with_some_calls(lua: &Lua, work: impl FnOnce(&mut Calls)) {
    let Some(mut calls) = lua.trace.0.take() else { return };
    work(&mut calls);
    if !calls.calls.is_empty() {
        return lua.trace.0.set(Some(calls));
    }
    let mut spares = lua.global().trace.watch.spares.borrow_mut();
    if spares.len() < MOST_SPARES {
        spares.push(calls);
    }
}

/// Reports the innermost call, which has not begun to run, if a slot keys it or watches it. Returns
/// whether one does.
#[inline(never)]
pub(super) fn enter(lua: &Lua) -> bool {
    let trace = &lua.global().trace;
    let found = with_frame(lua.frame(), |function| (function.address(), function.slots()));
    let Some((address, slots)) = found.filter(|(_, slots)| slots & trace.watch.slots.get() != 0)
    else {
        return false;
    };
    let Watching { keyed_slots, slow_slots, .. } = trace.watch.watching.get();
    // SAFETY: the frame keeps its function alive.
    let (function, depth) = (unsafe { Function::from_address(&address) }, lua.depth() as u32);
    let is_traced = match trace.debugger.get().filter(|_| slots & keyed_slots != 0) {
        Some(debugger) => {
            let keys = provider::overhead(|| debugger.keys(Entered { lua }, slots & keyed_slots));
            trace.reporter().enter_with_keys(lua.id, depth, function, keys)
        }
        None => trace.reporter().enter(lua.id, depth, function),
    };
    if is_traced && slots & slow_slots != 0 {
        begin(lua, address, slots & slow_slots);
    }
    is_traced
}

/// The provider has just been told of the innermost call, which these slots watch.
#[inline(always)]
fn begin(lua: &Lua, function: usize, slots: u32) {
    let (watch, depth) = (&lua.global().trace.watch, lua.depth());
    let mut calls = lua.trace.0.take().unwrap_or_else(|| {
        let mut calls = watch.spares.borrow_mut().pop().unwrap_or_default();
        calls.yielded_at = None;
        calls
    });
    let entered_at = calls.clocks(lua);
    if calls.calls.last().is_some_and(|call| call.shared.depth as usize >= depth) {
        Entered { lua }.above_arguments(|| calls.continue_chain(lua, function, depth, entered_at));
    }
    let (entered, first_value) = (Entered { lua }, calls.values.len() as u32);
    if watch.watching.get().wants_arguments {
        entered.copy_into(&mut calls.values);
    }
    let (started, end_value) = (entered_at.wall_ns, calls.values.len() as u32);
    let shared =
        WatchedCall { started, function, depth: depth as u32, slots, first_value, end_value };
    let hot_spots = HotSpots::default();
    if calls.calls.is_empty() {
        calls.sampled_at = started;
    }
    calls.calls.push(Call { shared, function: entered.function(), entered_at, hot_spots });
    calls.shared = WatchedCalls {
        calls: calls.calls.as_ptr().expose_provenance(),
        count: calls.calls.len(),
        values: calls.values.as_ptr().expose_provenance(),
    };
    lua.trace.0.set(Some(calls));
}

/// The provider has just been told that the frames at `depth` and deeper end.
#[inline(always)]
pub(super) fn leave(lua: &Lua, depth: usize, ending: Ending) {
    with_calls(lua, |calls| calls.end(lua, calls.outside(depth), ending, calls.clocks(lua)));
}

/// The provider has just been told that `lua` has yielded.
#[inline]
pub(super) fn yielded(lua: &Lua) {
    with_calls(lua, |calls| calls.yielded_at = Some(calls.clocks(lua)));
}

/// The provider has just been told that `lua` is resumed.
#[inline]
pub(super) fn resumed(lua: &Lua) {
    with_calls(lua, |calls| {
        let now = calls.clocks(lua);
        calls.behind = lua.global().trace.provider().times() - now;
        calls.yielded_at = None;
        sample_if_due(lua, lua, calls, now.wall_ns);
    });
}

#[inline(always)]
fn sample_if_due(lua: &Lua, innermost: &Lua, calls: &mut Calls, now: u64) {
    let interval = lua.global().trace.watch.watching.get().threshold_ns / SAMPLES;
    if now.saturating_sub(calls.sampled_at) >= interval {
        calls.sample(lua, innermost, now);
    }
}

/// Samples the watched calls that are running. It must follow anything that may have taken long.
#[inline]
pub(super) fn sample(global: &Global) {
    if global.trace.watch.samples() {
        sample_running(global);
    }
}

#[inline(never)]
fn sample_running(global: &Global) {
    if !sandbox::is_active() {
        let current = global.current();
        for lua in [current].into_iter().chain(resumers(&current)) {
            with_calls(&lua, |calls| sample_if_due(&lua, &current, calls, provider::now()));
        }
    }
}

/// Takes up what the tracers now want, and frees what was kept for those that have gone.
pub(super) fn follow_tracers(global: &Global, watching: Watching) {
    let (watch, kept_slots) = (&global.trace.watch, watching.kept_slots);
    watch.slots.set(watching.keyed_slots | watching.slow_slots);
    if watch.watching.replace(watching).slow_slots & !kept_slots == 0 {
        return;
    }
    for lua in global.coroutines() {
        let Some(mut calls) = lua.trace.0.take() else { continue };
        calls.calls.iter_mut().for_each(|call| call.shared.slots &= kept_slots);
        if calls.calls.iter().any(|call| call.shared.slots != 0) {
            lua.trace.0.set(Some(calls));
        }
    }
    watch.spares.take();
}
