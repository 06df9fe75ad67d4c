//! States that C code makes, and its calls into them.

use std::cell::Cell;
use std::sync::Arc;

use vmtrace_provider::{self as provider, Function, HostCall};

use super::functions::file_name;
use super::process::{RUNTIME, catch_up, words};
use crate::core::state::Global;
use crate::front::bytecode::Prototype;

/// What tracing keeps for a host's state.
#[derive(Default)]
pub(super) struct HostTrace {
    call: Cell<Option<HostCall>>,
    /// The state's number among its kind, until a chunk's file has named it.
    unnamed: Cell<Option<u64>>,
    /// Whether a chunk that is no file has named it meanwhile.
    has_stopgap: Cell<bool>,
}

/// C code is about to make a state. Unless the VM has started already, it is a library in a host.
pub fn host_started() {
    super::objects::describe_objects();
    provider::init(RUNTIME.in_host());
}

/// The state, which is C code's `number`th, has its main coroutine and has run nothing.
pub fn state_created(global: &Global, number: u64) {
    global.trace.host.unnamed.set(Some(number));
    let process = global.trace.provider();
    process.show(words(global));
    process.give_to_host();
    drop(process);
    catch_up(global);
}

/// A state is named by the first file that it loads and by its number, as in `routes.lua#2`.
#[inline]
pub(super) fn name_state(global: &Global, chunk: &Prototype) {
    let unnamed = &global.trace.host.unnamed;
    let Some((number, source)) = unnamed.get().zip(chunk.source.as_deref()) else { return };
    if source.starts_with(b"@") {
        unnamed.set(None);
    } else if global.trace.host.has_stopgap.replace(true) {
        return;
    }
    let file = file_name(chunk);
    let base = file.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let name = [base, format!("#{number}").as_bytes()].concat();
    let entry = Function::new(&name, &file, 0, Arc::default());
    global.trace.provider().status().set_entry(&entry);
}

/// The host may have been away for long, so this polls for tracers too.
#[inline(always)]
pub fn entered_from_host(global: &Global) {
    provider::poll();
    catch_up(global);
    global.trace.host.call.set(Some(global.trace.provider().enter_from_host(global.current().id)));
}

#[inline(always)]
pub fn returned_to_host(global: &Global) {
    if let Some(call) = global.trace.host.call.take() {
        global.trace.provider().return_to_host(call);
    }
}
