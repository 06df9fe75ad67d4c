//! Whole states that C code makes and closes, and the panic function that any state can have.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use super::abi::{CFunction, state_of};
use crate::core::heap::{Heap, HostAllocator};
use crate::core::object::Gc;
use crate::core::state::{Lua, MAIN_PROCESS, Process, Result, Unwind};
use crate::core::{locale, probes};

pub(super) struct Host {
    panic: Option<CFunction>,
    /// A state that C code made owns itself, until `lua_close`.
    owner: Option<Process>,
}

impl Default for Host {
    fn default() -> Self {
        Self { panic: Some(report_panic), owner: None }
    }
}

impl Host {
    fn with<T>(lua: &Lua, action: impl FnOnce(&mut Self) -> T) -> T {
        let cell = &lua.global().foreign.host;
        let mut host = cell.take().unwrap_or_default();
        let result = action(&mut host);
        cell.set(Some(host));
        result
    }
}

/// A new state, which lives until [`close_state`]. Without an allocator it uses the VM's own, and
/// reports a panic on standard error.
pub fn new_state(allocator: Option<HostAllocator>) -> Option<Gc<Lua>> {
    /// Beside the command's processes, states get ids that no pid will reach.
    const FIRST_ID_IN_COMMAND: u64 = 1 << 40;
    static MADE: AtomicU64 = AtomicU64::new(0);
    let number = MADE.fetch_add(1, Ordering::Relaxed);
    let first_id = if Process::main_exists() { FIRST_ID_IN_COMMAND } else { MAIN_PROCESS };
    locale::follow();
    probes::host_started();
    let process = Process::on_heap(first_id + number, Heap::for_host(allocator)).ok()?;
    let main = process.global().main();
    if main.heap().is_in_debt() {
        return None;
    }
    main.global().give_to_host();
    probes::state_created(main.global(), number + 1);
    let panic = allocator.is_none().then_some(report_panic as CFunction);
    main.global().foreign.host.set(Some(Box::new(Host { panic, owner: Some(process) })));
    Some(main)
}

/// Runs the state's finalizers, and frees it if C code made it. The frames of Rust still refer to any
/// other.
///
/// # Safety
/// Nothing of a state that C code made is used again.
pub unsafe fn close_state(lua: Gc<Lua>) -> Result<()> {
    lua.global().claim();
    probes::closing_state(lua.global());
    lua.shut_down()?;
    drop(Host::with(&lua, |host| host.owner.take()));
    Ok(())
}

/// Returns the panic function that the state had.
pub fn set_panic_function(lua: &Lua, function: Option<CFunction>) -> Option<CFunction> {
    Host::with(lua, |host| std::mem::replace(&mut host.panic, function))
}

unsafe extern "C" fn report_panic(state: *mut c_void) -> c_int {
    // SAFETY: a C function's argument is a coroutine.
    let error = unsafe { &*state.cast::<Lua>() }.peek().as_string();
    let message = error.map_or(&b"error object is not a string"[..], |error| error.bytes());
    let report = [b"PANIC: unprotected error in call to Lua API (", message, b")\n"].concat();
    _ = std::io::Write::write_all(&mut std::io::stderr(), &report);
    0
}

/// An error has nowhere to go. The panic function may leave by a jump of its own.
///
/// # Safety
/// No Rust frame since C's call owns anything.
pub(super) unsafe fn panic(lua: &Lua, unwind: Unwind) -> ! {
    if let Ok((_, error)) = lua.stop_error(unwind, probes::Stop::Nowhere) {
        lua.reset_after_panic();
        lua.push(error);
    }
    if let Some(function) = Host::with(lua, |host| host.panic) {
        // SAFETY: it is a C function, and the caller's promise.
        unsafe { function(state_of(lua)) };
    }
    std::process::abort()
}
