//! `process.receive`.
//!
//! A message that cannot be unpacked is taken out of the mailbox, and raises an error in its place.
//! One that needs a module waits in the mailbox while that loads, out of sight of the module's own
//! receives, which would otherwise load it again without end.

use super::{give_timeout, optional_deadline};
use crate::core::{Lua, Result, Status, Wanted};
use crate::process::context::Context;
use crate::process::scheduler::{self, NEVER, Time};
use crate::process::task::{Reason, Wait};
use crate::process::{alert, copy};

// Positions in the native's frame.
const TIMEOUT: usize = 1;
const MATCH: usize = 2;
const VALUE: usize = 3;
const SENDER: usize = 4;

/// Stands for a deadline that had passed before the inbox was last read. A stream of messages that
/// do not match then cannot put the timeout off.
const PASSED: Time = 0;

/// Where a search of the mailbox stands.
#[derive(Clone, Copy)]
struct Cursor {
    /// The serial number from which the search goes on.
    serial: usize,
    deadline: Time,
}

impl Cursor {
    fn next(self) -> Self {
        Self { serial: self.serial + 1, ..self }
    }
}

pub fn receive(lua: &Lua) -> Result<usize> {
    if lua.count() == 0 {
        return take_oldest(lua, NEVER);
    }
    let deadline = optional_deadline(lua, TIMEOUT)?.max(PASSED + 1);
    match lua.optional(MATCH, Lua::check_function)? {
        Some(_) => begin_search(lua, deadline),
        None => take_oldest(lua, deadline),
    }
}

/// The fast path of a receive without `match`. Anything unusual is left to the search.
fn take_oldest(lua: &Lua, deadline: Time) -> Result<usize> {
    let context = Context::of(lua.global());
    let mut mailbox = context.mailbox.borrow_mut();
    if mailbox.0.is_empty()
        && !mailbox.refill(&context.task)?
        && (deadline == NEVER || scheduler::now() < deadline)
    {
        drop(mailbox);
        return scheduler::wait(lua, Wait { reason: Reason::Receive, deadline }, move |lua| {
            take_oldest(lua, deadline)
        });
    }
    if !alert::is_raised()
        && let Some((fragment, from)) = mailbox.take_plain(&context.task)
    {
        fragment.unpack(lua)?;
        lua.push(from as i64);
        return Ok(2);
    }
    drop(mailbox);
    begin_search(lua, deadline)
}

fn begin_search(lua: &Lua, deadline: Time) -> Result<usize> {
    lua.set_count(MATCH);
    search(lua, Cursor { serial: 0, deadline })
}

fn search(lua: &Lua, mut cursor: Cursor) -> Result<usize> {
    let context = Context::alive(lua)?;
    let mut mailbox = context.mailbox.borrow_mut();
    let index = mailbox.index_from(cursor.serial);
    while index == mailbox.0.len() {
        let deadline = cursor.deadline;
        if deadline == PASSED {
            return give_timeout(lua);
        }
        let is_last_try = deadline != NEVER && scheduler::now() >= deadline;
        if is_last_try {
            cursor.deadline = PASSED;
        }
        if !mailbox.refill(&context.task)? && !is_last_try {
            drop(mailbox);
            return scheduler::wait(lua, Wait { reason: Reason::Receive, deadline }, move |lua| {
                search(lua, cursor)
            });
        }
    }

    let message = &mut mailbox.0[index];
    cursor.serial = message.serial;
    if let Some(module) = message.content.missing_module(lua)? {
        drop(mailbox);
        return match copy::is_loading(lua, module) {
            true => skip(lua, cursor),
            false => copy::require_then(lua, module, None, move |lua| after_require(lua, cursor)),
        };
    }
    let pushed = message.push(lua);
    if pushed.is_ok() && !lua.arg(MATCH).is_nil() {
        message.keep_unpacked(lua, &context.task, VALUE)?;
        drop(mailbox);
        [MATCH, VALUE, SENDER].into_iter().for_each(|position| lua.push(lua.arg(position)));
        return lua.call_then(2, Wanted::ONE, move |lua| after_match(lua, cursor));
    }
    let message = if index == 0 { mailbox.0.pop_front() } else { mailbox.0.remove(index) };
    message.map_or(Ok(()), |message| message.note_receipt(lua, &context.task))?;
    pushed.map(|()| 2)
}

/// Takes the message that the search has reached, unless another receive has. Returns its sender.
fn take_current(lua: &Lua, cursor: Cursor) -> Result<Option<u64>> {
    let context = Context::of(lua.global());
    let mut mailbox = context.mailbox.borrow_mut();
    let index = mailbox.index_of(cursor.serial);
    let Some(message) = index.and_then(|index| mailbox.0.remove(index)) else { return Ok(None) };
    let from = message.from;
    message.note_receipt(lua, &context.task)?;
    Ok(Some(from))
}

fn after_match(lua: &Lua, cursor: Cursor) -> Result<usize> {
    if lua.pop().is_truthy() && take_current(lua, cursor)?.is_some() {
        return Ok(2);
    }

    lua.set_count(MATCH);
    // A call from a native spends no budget, so a long search must count its own steps.
    if lua.tick() { skip(lua, cursor) } else { search(lua, cursor.next()) }
}

/// Skips to the next message. Going through a poll avoids recursion, as many skips may follow.
#[cold]
fn skip(lua: &Lua, cursor: Cursor) -> Result<usize> {
    lua.poll_then(move |lua| search(lua, cursor.next()))
}

#[cold]
fn after_require(lua: &Lua, cursor: Cursor) -> Result<usize> {
    if lua.call_status() != Status::Ok
        && let Some(from) = take_current(lua, cursor)?
    {
        let heading = format!("a message from process {from} needs a module that fails to load: ");
        return Err(lua.error([heading.as_bytes(), lua.display(lua.peek())?.bytes()].concat()));
    }
    lua.set_count(MATCH);
    search(lua, cursor)
}
