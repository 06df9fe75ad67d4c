//! `process.join`. Its frame's context is the pid that it waits for.

use super::{check_known_process, deadline, give_timeout, optional_deadline, set_deadline};
use crate::process::member::Member;
use crate::process::outcome::{self, Fate};
use crate::process::task::{Pid, Reason, Wait};
use crate::process::{copy, scheduler};
use crate::state::{Lua, Result, Status};

pub fn join(lua: &Lua) -> Result<usize> {
    let id = check_known_process(lua)?;
    lua.check(id != lua.global().process_id, 1, "a process cannot wait for its own end")?;
    set_deadline(lua, optional_deadline(lua, 2)?);
    lua.frame().context.set(id as usize);
    attempt(lua)
}

fn attempt(lua: &Lua) -> Result<usize> {
    let (member, id) = (Member::alive(lua)?, lua.frame().context.get() as Pid);
    member.joining.set(None);
    lua.set_count(0);
    let outcome = match member.task.begin_join(id) {
        Ok(()) if scheduler::now() >= deadline(lua) => {
            member.task.cancel_join(id);
            return give_timeout(lua);
        }
        Ok(()) => {
            member.joining.set(Some(id));
            let wait = Wait { reason: Reason::Join, deadline: deadline(lua) };
            return scheduler::wait(lua, wait, attempt);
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
        return copy::require_then(lua, module, None, |lua| match lua.call_status() {
            Status::Ok => attempt(lua),
            _ => Err(lua.rethrow(lua.peek())),
        });
    }
    lua.push(outcome.fate == Fate::Normal);
    let count = match outcome.fate {
        Fate::Normal => outcome.values.unpack(lua)?,
        Fate::Error | Fate::Killed => outcome.push_reason(lua)?,
    };
    outcome::claim(id);
    Ok(1 + count)
}
