//! Continuations: what a native leaves in its frame, to go on with after a call, a yield or a wait.
//!
//! A continuation is a closure of at most two words. Its captures are the native's state, so each
//! native has that state under its own types. A plain function captures nothing, and costs one store.

use std::cell::Cell;
use std::mem::MaybeUninit;

use super::{Lua, Result};
use crate::core::interpreter;
use crate::core::object::NativeFn;

/// The rest of a native. The collector does not see its captures, so objects belong on the stack.
pub trait Continuation: Fn(&Lua) -> Result<usize> + Copy + 'static {}

impl<F: Fn(&Lua) -> Result<usize> + Copy + 'static> Continuation for F {}

type Captures = MaybeUninit<[usize; 2]>;

#[repr(C)]
pub struct StoredContinuation {
    /// The instance of [`run`] for the closure's type.
    run: Cell<MaybeUninit<NativeFn>>,
    captures: Cell<Captures>,
}

fn run<F: Continuation>(lua: &Lua) -> Result<usize> {
    let captures = &lua.frame().native_extra().continuation.captures;
    // SAFETY: `continue_with` stored an `F` together with this function.
    let then = unsafe { captures.as_ptr().cast::<F>().read() };
    then(lua)
}

impl StoredContinuation {
    /// # Safety
    /// [`Lua::continue_with`] has been called in this frame.
    #[inline(always)]
    pub unsafe fn get(&self) -> NativeFn {
        // SAFETY: the caller's promise.
        unsafe { self.run.get().assume_init() }
    }
}

impl Lua {
    /// Makes `then` what runs when the interpreter next continues the current native's frame.
    #[inline(always)]
    pub fn continue_with<F: Continuation>(&self, then: F) {
        const {
            assert!(size_of::<F>() <= size_of::<Captures>(), "a continuation captures too much");
            assert!(align_of::<F>() <= align_of::<Captures>());
        }
        let frame = self.frame();
        let stored = &frame.native_extra().continuation;
        // SAFETY: an `F` fits there, and needs no drop.
        unsafe { stored.captures.as_ptr().cast::<F>().write(then) };
        stored.run.set(MaybeUninit::new(run::<F>));
        frame.pc.set(interpreter::continue_word());
    }
}
