//! The main process. It runs on the calling thread with no scheduler until it first waits or is
//! preempted. From then on it is like any other, and the thread that sees it end ends the program.

use std::sync::Arc;

use super::copy::Parcel;
use super::member::Member;
use super::outcome::{Fate, Outcome};
use super::task::Task;
use super::{report, scheduler};
use crate::core::{Lua, Process, Result, Unwind};
use crate::process::probes;

/// Runs the process, whose call has been started, and shuts it down. `judge` takes the outcome of
/// the call, and tells whether it was a success. Returns the exit status, or exits with it.
pub fn run(process: Process, judge: impl FnOnce(&Lua, Result<()>) -> bool + 'static) -> i32 {
    let lua = process.leak();
    let result = lua.run_process();
    if result != Err(Unwind::Suspend) {
        return end(lua, result, judge);
    }
    let member = Member::of(lua.global());
    member.ending.set(Some(Box::new(|result| std::process::exit(end(lua, result, judge)))));
    scheduler::adopt(Arc::clone(&member.task))
}

fn end(lua: &Lua, result: Result<()>, judge: impl FnOnce(&Lua, Result<()>) -> bool) -> i32 {
    let succeeded = result != Err(Unwind::Kill) && judge(lua, result);
    let outcome = match succeeded {
        true => Outcome::plain(),
        false => Arc::new(Outcome::new(Fate::Error, Parcel::Empty, b"error")),
    };
    let Some(member) = lua.global().scheduler().map(|_| Member::of(lua.global())) else {
        let is_closed = lua.shut_down().is_ok();
        probes::exited(lua.global(), &outcome, &Default::default());
        return i32::from(!(succeeded && is_closed));
    };
    // Unless it was killed, its finalizers may still exchange messages with the others.
    let killed = member.task.lock().outcome.clone();
    if let Some(killed) = &killed {
        report::main_killed(killed);
    }
    let is_closed = super::tidy_up(lua, killed.as_ref().unwrap_or(&outcome));
    let killed = killed.or_else(|| {
        let late = member.task.lock().outcome.clone().filter(|_| !is_closed);
        late.inspect(|late| report::main_killed(late))
    });
    scheduler::stop();
    probes::exited(lua.global(), killed.as_ref().unwrap_or(&outcome), &member.task.queued);
    i32::from(!(succeeded && is_closed && killed.is_none()))
}

/// Ends the program without the main process, which was killed and does not answer.
pub fn abandon(task: &Task) -> ! {
    let outcome = task.lock().outcome.clone();
    outcome.inspect(|outcome| report::main_killed(outcome));
    scheduler::stop();
    std::process::exit(1)
}
