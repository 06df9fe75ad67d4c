//! The main process. It runs on the calling thread with no scheduler until it first waits or is
//! preempted. From then on it is like any other, and the thread that sees it end ends the program.

use std::sync::Arc;

use super::context::Context;
use super::copy::Fragment;
use super::outcome::{ExitStatus, Outcome};
use super::task::Task;
use super::{report, scheduler};
use crate::core::{Lua, Process, Result, Unwind};
use crate::process::probes;

/// Runs the process, whose call has been started, and shuts it down. `is_success` takes the result
/// of the call, and says whether it was a success. Returns the exit status, or exits with it.
pub fn run(process: Process, is_success: impl FnOnce(&Lua, Result<()>) -> bool + 'static) -> i32 {
    let lua = process.leak();
    let result = lua.run_process();
    if result != Err(Unwind::Suspend) {
        return end(lua, result, is_success);
    }
    let context = Context::of(lua.global());
    context.on_exit.set(Some(Box::new(|result| std::process::exit(end(lua, result, is_success)))));
    scheduler::adopt(Arc::clone(&context.task))
}

fn end(lua: &Lua, result: Result<()>, is_success: impl FnOnce(&Lua, Result<()>) -> bool) -> i32 {
    let succeeded = result != Err(Unwind::Kill) && is_success(lua, result);
    crate::core::probes::ending();
    let outcome = match succeeded {
        true => Outcome::normal(),
        false => Arc::new(Outcome::new(ExitStatus::Error, Fragment::Empty, b"error")),
    };
    let Some(context) = lua.global().scheduler().map(|_| Context::of(lua.global())) else {
        let is_closed = lua.shut_down().is_ok();
        probes::exited(lua.global(), &outcome, &Default::default());
        return i32::from(!(succeeded && is_closed));
    };
    // Unless the main process was killed, its finalizers may still exchange messages.
    let killed = context.task.lock().outcome.clone();
    if let Some(killed) = &killed {
        report::main_killed(killed);
    }
    let is_closed = super::clean_up(lua, killed.as_ref().unwrap_or(&outcome));
    let killed = killed.or_else(|| {
        let late = context.task.lock().outcome.clone().filter(|_| !is_closed);
        late.inspect(|late| report::main_killed(late))
    });
    scheduler::stop();
    probes::exited(lua.global(), killed.as_ref().unwrap_or(&outcome), &context.task.queued);
    i32::from(!(succeeded && is_closed && killed.is_none()))
}

/// Ends the program when the main process was killed and has missed its deadline.
pub fn abandon(task: &Task) -> ! {
    let outcome = task.lock().outcome.clone();
    outcome.inspect(|outcome| report::main_killed(outcome));
    scheduler::stop();
    std::process::exit(1)
}
