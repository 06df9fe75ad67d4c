//! `process.join`.

use super::{check_known_process, give_timeout, optional_deadline};
use crate::core::{Lua, Result, Status};
use crate::process::context::Context;
use crate::process::outcome::{self, ExitStatus};
use crate::process::scheduler::Time;
use crate::process::task::{Pid, Reason, Wait};
use crate::process::{copy, scheduler};

pub fn join(lua: &Lua) -> Result<usize> {
    let id = check_known_process(lua)?;
    lua.check(id != lua.global().process_id, 1, "a process cannot wait for its own end")?;
    attempt(lua, id, optional_deadline(lua, 2)?)
}

fn attempt(lua: &Lua, id: Pid, deadline: Time) -> Result<usize> {
    let (context, again) = (Context::alive(lua)?, move |lua: &Lua| attempt(lua, id, deadline));
    context.joining.set(None);
    lua.set_count(0);
    let outcome = match context.task.begin_join(id) {
        Ok(()) if scheduler::now() >= deadline => {
            context.task.cancel_join(id);
            return give_timeout(lua);
        }
        Ok(()) => {
            context.joining.set(Some(id));
            let wait = Wait { reason: Reason::Join, deadline };
            return scheduler::wait(lua, wait, again);
        }
        Err(Some(outcome)) => outcome,
        Err(None) => {
            return Err(lua.error(format!(
                "process {id} ended too long ago for its outcome to be known; join it sooner, or \
                 monitor it"
            )));
        }
    };
    if let Some(module) = outcome.values.missing_module(lua)? {
        return copy::require_then(lua, module, None, move |lua| match lua.call_status() {
            Status::Ok => again(lua),
            _ => Err(lua.rethrow(lua.peek())),
        });
    }
    lua.push(outcome.status == ExitStatus::Normal);
    let count = match outcome.status {
        ExitStatus::Normal => outcome.values.unpack(lua)?,
        ExitStatus::Error | ExitStatus::Killed => outcome.push_reason(lua)?,
    };
    outcome::mark_joined(id);
    Ok(1 + count)
}
