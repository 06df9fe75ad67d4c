//! Debug hooks, and the choice of handlers that hooks and tracers cause.
//!
//! A coroutine that nobody watches runs on the plain handlers, which test for neither.

use std::cell::Cell;

use super::{CoroutineStatus, Flags, Frame, Lua, Result};
use crate::core::foreign::{self, CHook};
use crate::core::interpreter::{self, Code, Word};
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

/// A hook runs in the frame of the function that its event is about, and gets the line of a line event.
#[derive(Clone, Copy)]
pub enum HookFunction {
    Rust(fn(&Lua, HookEvent, Option<u32>) -> Result<()>),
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
    hook: Cell<Option<Hook>>,
    countdown: Cell<i32>,
    /// A hook or a finalizer is running.
    is_suspended: Cell<bool>,
    wants_yield: Cell<bool>,
    /// In a call or return hook: the position of the first value that is passed, and their number.
    transfer: Cell<(usize, usize)>,
}

/// Whether going from the instruction at `last` to that at `position` is a line event.
#[inline(always)]
fn starts_line(code: &Code, last: usize, position: usize) -> bool {
    position <= last || code.prototype.lines.get(last) != code.prototype.lines.get(position)
}

impl Lua {
    /// The bit of `event_mask` that says that tracers want calls or coroutines.
    const TRACED: u8 = 0x80;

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
        let hooks = &self.hooks;
        let mask = hooks
            .hook
            .get()
            .filter(|_| !hooks.is_suspended.get())
            .map_or(0, |hook| hook.mask & HookMask::ALL);
        self.event_mask.set(mask | if is_traced { Self::TRACED } else { 0 });
        self.handlers.set(match (mask, is_traced) {
            (0, false) => &interpreter::PLAIN,
            (0, true) => &interpreter::TRACED,
            _ => &interpreter::HOOKED,
        });
    }

    pub fn hook(&self) -> Option<Hook> {
        self.hooks.hook.get()
    }

    pub fn set_hook(&self, hook: Option<Hook>) {
        let hook = hook.filter(|hook| hook.mask != 0);
        if self.hooks.hook.replace(hook).is_none() && hook.is_some() {
            for frame in self.frames() {
                match frame.code() {
                    Some(code) => frame.lua_extra().last_position.set(code.position(frame)),
                    None => frame.set(Flags::HOOKED),
                }
            }
        }
        self.hooks.countdown.set(hook.map_or(0, |hook| hook.count));
        self.set_traced(self.is_traced());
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
            frame.lua_extra().last_position.set(usize::MAX);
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
            || self.event_mask.get() & HookMask::COUNT != 0 && countdown.get() == 1
            || self.event_mask.get() & HookMask::LINE != 0
                && starts_line(code, frame.lua_extra().last_position.get(), position);
        if !is_due {
            frame.lua_extra().last_position.set(position);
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
        self.run_call_hook()?;
        let countdown = &self.hooks.countdown;
        if self.event_mask.get() & HookMask::COUNT != 0
            && countdown.replace(countdown.get().wrapping_sub(1)) == 1
        {
            countdown.set(self.hook().map_or(0, |hook| hook.count));
            self.run_hook(HookMask::COUNT, HookEvent::Count, None, (0, 0))?;
        }
        let last = self.frame().lua_extra().last_position.replace(position);
        if starts_line(code, last, position) {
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
