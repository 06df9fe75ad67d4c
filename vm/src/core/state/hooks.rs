//! Debug hooks, and the choice of handlers that hooks and tracers cause.
//!
//! A coroutine that nobody watches runs on the plain handlers, which test for neither.
//!
//! A hook that only counts, and seldom, leaves the coroutine on the plain handlers too. Each poll
//! then estimates how many instructions have run, and when the hook is due, one instruction takes
//! the hooked handlers.
//!
//! C may set a hook from a signal handler, between any two machine instructions of the VM. So each
//! part of a hook is one word, and the frames are prepared for it later, by the code that runs them.

use std::cell::Cell;
use std::sync::atomic::{Ordering, compiler_fence};

use super::{CoroutineStatus, Flags, Frame, Lua, Result};
use crate::core::foreign::{self, CHook};
use crate::core::heap::NAMES;
use crate::core::interpreter::{self, Code, Word};
use crate::core::object::Str;
use crate::front::bytecode::Instruction;
use crate::front::limits::NATIVE_SLOTS;

/// The events that a hook asks for, with the C API's bits.
pub struct HookMask;

impl HookMask {
    pub const CALL: u8 = 1;
    pub const RETURN: u8 = 2;
    pub const LINE: u8 = 4;
    pub const COUNT: u8 = 8;
    const ALL: u8 = 15;
}

/// Numbered as in the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    Call,
    Return,
    Line,
    Count,
    TailCall,
}

impl HookEvent {
    /// The word that a hook in Lua is called with.
    pub fn name(self) -> Str {
        NAMES.hook_events[self as usize]
    }
}

impl Hook {
    /// The registry's key for the hooks that are Lua functions.
    pub fn registry_key() -> Str {
        NAMES.hooks_key
    }
}

type RustHook = fn(&Lua, HookEvent, Option<u32>) -> Result<()>;

/// From this count on, a hook that only counts is estimated.
const ESTIMATED_FROM: i32 = 1000;

/// A hook runs in the frame of the function that its event is about, and gets the line of a line event.
#[derive(Clone, Copy)]
pub enum HookFunction {
    Rust(RustHook),
    C(CHook),
}

#[derive(Clone, Copy)]
pub struct Hook {
    pub function: HookFunction,
    pub mask: u8,
    /// The instructions between count events.
    pub count: i32,
}

#[derive(Default)]
pub struct Hooks {
    /// The hook's function: this one if it is set, and else the next.
    c_function: Cell<Option<CHook>>,
    rust_function: Cell<Option<RustHook>>,
    count: Cell<i32>,
    /// The instructions left until the next count event.
    countdown: Cell<i32>,
    /// The events that the hook asks for, or 0 if there is none.
    mask: Cell<u8>,
    /// By the estimate, a count event is due at the next instruction.
    is_count_due: Cell<bool>,
    /// A hook or a finalizer is running.
    is_suspended: Cell<bool>,
    wants_yield: Cell<bool>,
    /// In a call or return hook: the position of the first value that is passed, and their number.
    transfer: Cell<(usize, usize)>,
}

/// About how many instructions lie between two units of the budget, by the loop or the call at which
/// `frame` has come to a poll.
fn instructions_per_unit(frame: &Frame) -> i32 {
    /// Longer code usually has branches, and runs only in part.
    const LONGEST_TURN: usize = 32;
    const LONGEST_CALL: usize = 12;
    let Some(code) = frame.code() else { return 1 };
    let (position, instructions) = (code.position(frame), &code.prototype.code);
    let length = match instructions[position] {
        Instruction::Jump { target }
        | Instruction::ForLoop { body: target, .. }
        | Instruction::IterateLoop { body: target, .. }
            if target as usize <= position =>
        {
            (position + 1 - target as usize).min(LONGEST_TURN)
        }
        _ => instructions.len().min(LONGEST_CALL),
    };
    length as i32
}

/// Whether going from the instruction at `last` to that at `position` is a line event.
#[inline(always)]
fn starts_line(code: &Code, last: u32, position: usize) -> bool {
    let last = last as usize;
    position <= last || code.prototype.lines.get(last) != code.prototype.lines.get(position)
}

impl Lua {
    /// The bit of `event_mask` that says that tracers want calls or coroutines.
    const TRACED: u8 = 0x80;
    /// The bit of `event_mask` that says that the frames have yet to be prepared for a new hook.
    const UNPREPARED: u8 = 0x40;

    #[inline(always)]
    pub(in crate::core) fn is_hooked(&self) -> bool {
        self.event_mask.get() & HookMask::ALL != 0
    }

    #[inline(always)]
    pub(in crate::core) fn only_counts(&self) -> bool {
        self.event_mask.get() & HookMask::ALL == HookMask::COUNT
    }

    #[inline(always)]
    pub(in crate::core) fn is_traced(&self) -> bool {
        self.event_mask.get() & Self::TRACED != 0
    }

    /// Puts the coroutine on the handlers that report natives and switches, or takes it off them.
    pub(in crate::core) fn set_traced(&self, is_traced: bool) {
        // The sandbox restores the handlers itself, and the next poll then sees to a new hook.
        if std::ptr::eq(self.handlers.get(), &interpreter::SANDBOXED) {
            return;
        }
        let hooks = &self.hooks;
        let is_resting =
            hooks.is_suspended.get() || self.estimates_count() && !hooks.is_count_due.get();
        let mask = if is_resting { 0 } else { hooks.mask.get() & HookMask::ALL };
        let others =
            self.event_mask.get() & Self::UNPREPARED | if is_traced { Self::TRACED } else { 0 };
        self.event_mask.set(mask | others);
        self.handlers.set(match (mask, is_traced) {
            (0, false) => &interpreter::PLAIN,
            (0, true) => &interpreter::TRACED,
            _ => &interpreter::HOOKED,
        });
    }

    #[inline(always)]
    pub(super) fn estimates_count(&self) -> bool {
        self.hooks.mask.get() == HookMask::COUNT && self.hooks.count.get() >= ESTIMATED_FROM
    }

    /// The budget between two estimates. It is odd, so as not to fall into step with a program.
    fn estimate_interval(&self) -> i32 {
        (self.hooks.count.get() / 64) | 1
    }

    /// The hook's part in a poll, for which the last renewal had given `units`.
    #[inline(always)]
    pub(super) fn poll_hook(&self, units: i32) {
        #[inline(never)]
        fn with_hook(lua: &Lua, units: i32) {
            let hooks = &lua.hooks;
            if lua.estimates_count() {
                lua.poll_within(lua.estimate_interval());
                if !hooks.is_suspended.get() {
                    let left = hooks.countdown.get() - units * instructions_per_unit(lua.frame());
                    hooks.countdown.set(left.max(1));
                    hooks.is_count_due.set(left <= 1);
                }
            }
            // A signal handler's change of the handlers may have been overwritten.
            lua.set_traced(lua.is_traced());
        }
        if self.hooks.mask.get() != 0 {
            with_hook(self, units);
        }
    }

    pub fn hook(&self) -> Option<Hook> {
        let hooks = &self.hooks;
        let mask = Some(hooks.mask.get()).filter(|&mask| mask != 0)?;
        let function = hooks.c_function.get().map(HookFunction::C);
        let function = function.or(hooks.rust_function.get().map(HookFunction::Rust))?;
        Some(Hook { function, mask, count: hooks.count.get() })
    }

    pub fn set_hook(&self, hook: Option<Hook>) {
        self.request_hook(hook);
        self.prepare_for_hook();
    }

    /// As [`set_hook`](Self::set_hook), but safe in a signal handler: it only stores words of the
    /// coroutine. The hook takes effect by the next poll.
    pub fn request_hook(&self, hook: Option<Hook>) {
        let hooks = &self.hooks;
        let had_events = hooks.mask.replace(0) & !HookMask::COUNT != 0;
        compiler_fence(Ordering::SeqCst);
        if let Some(Hook { function, mask, count }) = hook {
            match function {
                HookFunction::C(function) => hooks.c_function.set(Some(function)),
                HookFunction::Rust(function) => {
                    hooks.rust_function.set(Some(function));
                    hooks.c_function.set(None);
                }
            }
            hooks.count.set(count);
            hooks.countdown.set(count);
            hooks.is_count_due.set(false);
            if !had_events && mask & !HookMask::COUNT != 0 {
                self.event_mask.set(self.event_mask.get() | Self::UNPREPARED);
            }
            compiler_fence(Ordering::SeqCst);
            hooks.mask.set(mask);
        }
        if self.estimates_count() {
            self.restart_budget(self.estimate_interval());
        }
        self.set_traced(self.is_traced());
    }

    #[inline(always)]
    pub(in crate::core) fn is_unprepared_for_hook(&self) -> bool {
        self.event_mask.get() & Self::UNPREPARED != 0
    }

    /// Tells the calls under way of a new hook: a line is not new if it had begun before, and a native
    /// must report its return.
    #[inline]
    pub(in crate::core) fn prepare_for_hook(&self) {
        if self.is_unprepared_for_hook() {
            self.event_mask.set(self.event_mask.get() & !Self::UNPREPARED);
            for frame in self.frames() {
                match frame.code() {
                    Some(code) => frame.lua_extra().last_position.set(code.position(frame) as u32),
                    None => frame.set(Flags::HOOKED),
                }
            }
        }
    }

    /// In a call or return hook: the position in the frame of the first value that is passed, from
    /// 1, and their number. Otherwise zeros.
    pub(in crate::core) fn hook_transfer(&self) -> (usize, usize) {
        self.hooks.transfer.get()
    }

    /// Makes the coroutine yield when the line or count hook that is running returns.
    pub(in crate::core) fn yield_after_hook(&self) {
        self.hooks.wants_yield.set(true);
    }

    pub(super) fn without_hooks<T>(&self, body: impl FnOnce() -> T) -> T {
        let was_suspended = self.hooks.is_suspended.replace(true);
        self.set_traced(self.is_traced());
        let result = body();
        self.hooks.is_suspended.set(was_suspended);
        self.set_traced(self.is_traced());
        result
    }

    pub(super) fn leave_hook(&self) {
        self.hooks.is_suspended.set(false);
        self.set_traced(self.is_traced());
    }

    fn run_hook(
        &self,
        mask: u8,
        event: HookEvent,
        line: Option<u32>,
        transfer: (usize, usize),
    ) -> Result<()> {
        self.prepare_for_hook();
        let Some(hook) = self.hook().filter(|_| self.event_mask.get() & mask != 0) else {
            return Ok(());
        };
        let top = self.offset_of(self.top.get());
        if self.frame().code().is_some() {
            self.top.set(self.top.get().max(self.frame_end(self.frame())));
        }
        self.ensure_room(NATIVE_SLOTS)?;
        self.hooks.transfer.set(transfer);
        self.frame().set(Flags::IN_HOOK);
        let result = self.without_hooks(|| match hook.function {
            HookFunction::Rust(function) => function(self, event, line),
            HookFunction::C(function) => foreign::call_hook(self, function, event, line),
        });
        self.hooks.transfer.set((0, 0));
        self.prepare_for_hook();
        result?;
        self.frame().clear(Flags::IN_HOOK);
        self.top.set(self.place_at(top));
        Ok(())
    }

    /// Runs the call hook of the innermost frame, if that is still to be done.
    pub(in crate::core) fn run_call_hook(&self) -> Result<()> {
        let frame = self.frame();
        if !frame.has(Flags::FRESH) {
            return Ok(());
        }
        frame.clear(Flags::FRESH);
        if frame.code().is_some() {
            frame.lua_extra().last_position.set(u32::MAX);
        }
        let event = if frame.has(Flags::TAIL) { HookEvent::TailCall } else { HookEvent::Call };
        let arguments =
            frame.code().map_or(frame.shape.get().arguments(), |code| code.parameters());
        self.run_hook(HookMask::CALL, event, None, (1, arguments))
    }

    /// The results are the top `count` values.
    pub(super) fn run_return_hook(&self, count: usize) -> Result<()> {
        self.run_hook(HookMask::RETURN, HookEvent::Return, None, (self.count() - count + 1, count))
    }

    /// If no hook is due before the instruction at `pc`, counts it and says so.
    #[inline(always)]
    pub(in crate::core) fn passes_hooks(&self, code: &Code, pc: *const Word) -> bool {
        let (frame, countdown) = (self.frame(), &self.hooks.countdown);
        let position = (pc as usize - code.word(0) as usize) / size_of::<Word>();
        let is_due = frame.has(Flags::FRESH | Flags::HOOK_YIELDED)
            || self.is_unprepared_for_hook()
            || self.event_mask.get() & HookMask::COUNT != 0 && countdown.get() == 1
            || self.event_mask.get() & HookMask::LINE != 0
                && starts_line(code, frame.lua_extra().last_position.get(), position);
        if !is_due {
            frame.lua_extra().last_position.set(position as u32);
            countdown.set(countdown.get().wrapping_sub(1));
        }
        !is_due
    }

    /// Runs the hooks that come before the instruction at `position` of the innermost frame.
    pub(in crate::core) fn run_instruction_hooks(
        &self,
        code: &Code,
        position: usize,
    ) -> Result<()> {
        if self.frame().has(Flags::HOOK_YIELDED) {
            self.frame().clear(Flags::HOOK_YIELDED);
            return Ok(());
        }
        self.prepare_for_hook();
        self.run_call_hook()?;
        let countdown = &self.hooks.countdown;
        if self.event_mask.get() & HookMask::COUNT != 0
            && countdown.replace(countdown.get().wrapping_sub(1)) == 1
        {
            countdown.set(self.hooks.count.get());
            self.hooks.is_count_due.set(false);
            self.run_hook(HookMask::COUNT, HookEvent::Count, None, (0, 0))?;
        }
        let last = self.frame().lua_extra().last_position.replace(position as u32);
        if self.event_mask.get() & HookMask::LINE != 0 && starts_line(code, last, position) {
            let line = code.prototype.lines.get(position).copied();
            self.run_hook(HookMask::LINE, HookEvent::Line, line, (0, 0))?;
        }
        if self.hooks.wants_yield.take() {
            let frame: &Frame = self.frame();
            frame.set(Flags::HOOK_YIELDED);
            frame.pc.set(code.word(position));
            return Err(self.switch_back(0, CoroutineStatus::Suspended));
        }
        Ok(())
    }
}
