//! `process.join`.

use super::{check_known_process, give_timeout, optional_deadline};
use crate::core::{Lua, Result, Status};
use crate::process::member::Member;
use crate::process::outcome::{self, Fate};
use crate::process::scheduler::Time;
use crate::process::task::{Pid, Reason, Wait};
use crate::process::{copy, scheduler};

pub fn join(lua: &Lua) -> Result<usize> {
    let id = check_known_process(lua)?;
    lua.check(id != lua.global().process_id, 1, "a process cannot wait for its own end")?;
    attempt(lua, id, optional_deadline(lua, 2)?)
}

fn attempt(lua: &Lua, id: Pid, deadline: Time) -> Result<usize> {
    let (member, again) = (Member::alive(lua)?, move |lua: &Lua| attempt(lua, id, deadline));
    member.joining.set(None);
    lua.set_count(0);
    let outcome = match member.task.begin_join(id) {
        Ok(()) if scheduler::now() >= deadline => {
            member.task.cancel_join(id);
            return give_timeout(lua);
        }
        Ok(()) => {
            member.joining.set(Some(id));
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
    lua.push(outcome.fate == Fate::Normal);
    let count = match outcome.fate {
        Fate::Normal => outcome.values.unpack(lua)?,
        Fate::Error | Fate::Killed => outcome.push_reason(lua)?,
    };
    outcome::claim(id);
    Ok(1 + count)
}
