//! `process.receive`. Its frame's context is the serial number from which it looks for a message.
//!
//! A message that cannot be unpacked is taken out of the mailbox, and raises an error in its place.
//! One that needs a module waits in the mailbox while that loads, out of sight of the module's own
//! receives, which would otherwise load it again without end.

use super::{deadline, give_timeout, optional_deadline, set_deadline};
use crate::process::member::Member;
use crate::process::scheduler::{self, NEVER, Time};
use crate::process::task::{Reason, Wait};
use crate::process::{alert, copy};
use crate::state::{Lua, Result, Status, Wanted};

// What the frame holds.
const TIMEOUT: usize = 1;
const MATCH: usize = 2;
const VALUE: usize = 3;
const SENDER: usize = 4;

/// Stands for a deadline that had passed before the last look at the inbox. Messages that keep
/// coming and do not match then cannot put the timeout off.
const PASSED: Time = 0;

pub fn receive(lua: &Lua) -> Result<usize> {
    if lua.count() == 0 {
        set_deadline(lua, NEVER);
        return take_oldest(lua);
    }
    set_deadline(lua, optional_deadline(lua, TIMEOUT)?.max(PASSED + 1));
    match lua.optional(MATCH, Lua::check_function)? {
        Some(_) => begin_search(lua),
        None => take_oldest(lua),
    }
}

/// The usual case, with no `match`. Anything unusual is left to the search.
fn take_oldest(lua: &Lua) -> Result<usize> {
    let member = Member::of(lua.global());
    let mut mailbox = member.mailbox.borrow_mut();
    if mailbox.0.is_empty() && !mailbox.refill(&member.task) {
        let deadline = deadline(lua);
        if deadline == NEVER || scheduler::now() < deadline {
            drop(mailbox);
            return scheduler::wait(lua, Wait { reason: Reason::Receive, deadline }, take_oldest);
        }
    }
    if !alert::is_raised()
        && let Some((parcel, from)) = mailbox.take_plain(&member.task)
    {
        parcel.unpack(lua)?;
        lua.push(from as i64);
        return Ok(2);
    }
    drop(mailbox);
    begin_search(lua)
}

fn begin_search(lua: &Lua) -> Result<usize> {
    lua.set_count(MATCH);
    lua.frame().context.set(0);
    search(lua)
}

fn search(lua: &Lua) -> Result<usize> {
    let member = Member::alive(lua)?;
    let mut mailbox = member.mailbox.borrow_mut();
    let index = mailbox.index_from(lua.frame().context.get());
    while index == mailbox.0.len() {
        let deadline = deadline(lua);
        if deadline == PASSED {
            return give_timeout(lua);
        }
        let is_last_look = deadline != NEVER && scheduler::now() >= deadline;
        if is_last_look {
            set_deadline(lua, PASSED);
        }
        if !mailbox.refill(&member.task) && !is_last_look {
            drop(mailbox);
            return scheduler::wait(lua, Wait { reason: Reason::Receive, deadline }, search);
        }
    }

    let message = &mut mailbox.0[index];
    lua.frame().context.set(message.serial);
    if let Some(module) = message.content.missing_module(lua)? {
        drop(mailbox);
        return match copy::is_loading(lua, module) {
            true => pass_over(lua),
            false => copy::require_then(lua, module, None, after_require),
        };
    }
    let pushed = message.push(lua);
    if pushed.is_ok() && !lua.arg(MATCH).is_nil() {
        message.keep_unpacked(lua, VALUE)?;
        drop(mailbox);
        [MATCH, VALUE, SENDER].into_iter().for_each(|position| lua.push(lua.arg(position)));
        return lua.call_then(2, Wanted::ONE, after_match);
    }
    let message = if index == 0 { mailbox.0.pop_front() } else { mailbox.0.remove(index) };
    message.map_or(Ok(()), |message| message.note_receipt(lua, &member.task))?;
    pushed.map(|()| 2)
}

/// Takes the message that the search has reached, unless another receive has. Returns its sender.
fn take_current(lua: &Lua) -> Result<Option<u64>> {
    let member = Member::of(lua.global());
    let mut mailbox = member.mailbox.borrow_mut();
    let index = mailbox.index_of(lua.frame().context.get());
    let Some(message) = index.and_then(|index| mailbox.0.remove(index)) else { return Ok(None) };
    let from = message.from;
    message.note_receipt(lua, &member.task)?;
    Ok(Some(from))
}

fn after_match(lua: &Lua) -> Result<usize> {
    if lua.pop().is_truthy() && take_current(lua)?.is_some() {
        return Ok(2);
    }
    lua.frame().context.update(|serial| serial + 1);
    lua.set_count(MATCH);
    // A call from a native spends nothing, and a long mailbox must not keep the worker.
    if lua.tick() { scheduler::poll_then(lua, search) } else { search(lua) }
}

/// Goes on to the next message. The poll is a way there without recursion, as many may follow.
#[cold]
fn pass_over(lua: &Lua) -> Result<usize> {
    lua.frame().context.update(|serial| serial + 1);
    scheduler::poll_then(lua, search)
}

#[cold]
fn after_require(lua: &Lua) -> Result<usize> {
    if lua.call_status() != Status::Ok
        && let Some(from) = take_current(lua)?
    {
        let heading = format!("a message from process {from} needs a module that fails to load: ");
        return Err(lua.error([heading.as_bytes(), lua.display(lua.peek())?.bytes()].concat()));
    }
    lua.set_count(MATCH);
    search(lua)
}
