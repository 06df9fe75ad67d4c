//! The two crossings between Rust and C, and the only non-local jump in the program.
//!
//! All C code that may call the API is entered through [`enter`], which sets a landing. An export
//! that cannot return jumps there, and `enter` gives its reason as an ordinary `Err`. The jump skips
//! C frames and the export's own, which by then owns nothing: its work was a closure that has ended.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use super::abi::CFunction;
use crate::state::{Global, Lua, Result, Unwind};

unsafe extern "C" {
    fn vmlua_enter(argument: *mut c_void, function: CFunction, innermost: *mut *mut c_void) -> i64;
    fn vmlua_jump(landing: *mut c_void) -> !;
}

/// What `vmlua_enter` returns after a jump.
const JUMPED: i64 = i64::MIN;

pub struct Landing {
    /// Null while no C code of the process is under way.
    innermost: Cell<*mut c_void>,
    reason: Cell<Unwind>,
}

impl Default for Landing {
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
    let landing = &global.foreign.landing;
    let outer = landing.innermost.get();
    // SAFETY: the caller's promise. The landing is withdrawn as soon as its frame is gone.
    let result = unsafe { vmlua_enter(argument, function, landing.innermost.as_ptr()) };
    landing.innermost.set(outer);
    if result == JUMPED {
        std::hint::cold_path();
        return Err(landing.reason.get());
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
#[inline(always)]
pub fn or_raise<T>(lua: &Lua, work: impl FnOnce() -> Result<T>) -> T {
    match work() {
        Ok(value) => value,
        Err(unwind) => raise(lua, unwind),
    }
}

/// Leaves the C code that called. No Rust frame since that call may own anything.
#[cold]
#[inline(never)]
pub fn raise(lua: &Lua, unwind: Unwind) -> ! {
    let landing = &lua.global().foreign.landing;
    if landing.innermost.get().is_null() {
        super::states::panic(lua, unwind);
    }
    landing.reason.set(unwind);
    // SAFETY: the landing's frame is still on the stack, and see the module's comment.
    unsafe { vmlua_jump(landing.innermost.get()) }
}
