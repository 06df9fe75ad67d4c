//! The two crossings between Rust and C, and the only non-local jump in the program.
//!
//! All C code that may call the API is entered through [`enter`], which sets a jump buffer. An export
//! that cannot return jumps there, and `enter` gives its reason as an ordinary `Err`. The jump skips
//! C frames and the export's own, which by then owns nothing: its work was a closure that has ended.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use super::abi::CFunction;
use crate::core::state::{Global, Lua, Result, Unwind};

unsafe extern "C" {
    fn vmlua_enter(argument: *mut c_void, function: CFunction, innermost: *mut *mut c_void) -> i64;
    fn vmlua_jump(buffer: *mut c_void) -> !;
}

/// What `vmlua_enter` returns after a jump.
const JUMPED: i64 = i64::MIN;

pub(super) struct JumpTarget {
    /// The jump buffer of the innermost C call. Null while no C code of the process is under way.
    pub innermost: Cell<*mut c_void>,
    reason: Cell<Unwind>,
}

impl Default for JumpTarget {
    fn default() -> Self {
        Self { innermost: Cell::new(std::ptr::null_mut()), reason: Cell::new(Unwind::Error) }
    }
}

/// Runs C code. It may block for any time.
///
/// # Safety
/// `function` takes `argument`. If it is written in Rust, it owns nothing that must be dropped.
#[inline(always)]
pub unsafe fn enter(global: &Global, function: CFunction, argument: *mut c_void) -> Result<c_int> {
    let target = &global.foreign.jump;
    let outer = target.innermost.get();
    // SAFETY: the caller's promise. The buffer is withdrawn as soon as its frame is gone.
    let result = unsafe { vmlua_enter(argument, function, target.innermost.as_ptr()) };
    global.claim();
    target.innermost.set(outer);
    if result == JUMPED {
        std::hint::cold_path();
        return Err(target.reason.get());
    }
    Ok(result as c_int)
}

/// As [`enter`], for a callback of another type, which `call` calls. Being `Copy`, it owns nothing.
pub fn enter_callback<T: Copy, F: Fn() -> T + Copy>(global: &Global, call: F) -> Result<T> {
    unsafe extern "C" fn run<T, F: Fn() -> T>(job: *mut c_void) -> c_int {
        // SAFETY: it is the job below, which nothing else uses meanwhile.
        let (call, result) = unsafe { &mut *job.cast::<(F, Option<T>)>() };
        *result = Some(call());
        0
    }
    let mut job = (call, None);
    // SAFETY: `run` takes such a job, and owns nothing.
    unsafe { enter(global, run::<T, F>, (&raw mut job).cast())? };
    Ok(job.1.expect("the callback returned"))
}

/// The body of an export: gives what `work` gives, or leaves the C code that called.
///
/// # Safety
/// As for [`raise`], once `work` has ended.
#[inline(always)]
pub unsafe fn or_raise<T>(lua: &Lua, work: impl FnOnce() -> Result<T>) -> T {
    match work() {
        Ok(value) => value,
        // SAFETY: the caller's promise.
        Err(unwind) => unsafe { raise(lua, unwind) },
    }
}

/// Leaves the C code that called.
///
/// # Safety
/// C code has called, and no Rust frame since then owns anything or has work left to do.
#[cold]
#[inline(never)]
pub unsafe fn raise(lua: &Lua, unwind: Unwind) -> ! {
    lua.global().claim();
    let target = &lua.global().foreign.jump;
    if target.innermost.get().is_null() {
        // SAFETY: the caller's promise.
        unsafe { super::host::panic(lua, unwind) };
    }
    target.reason.set(unwind);
    // SAFETY: the buffer's frame is still on the stack, and the caller's promise.
    unsafe { vmlua_jump(target.innermost.get()) }
}
