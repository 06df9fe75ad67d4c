//! The `process` library.

mod join;
mod receive;

use std::sync::Arc;

use super::context::Context;
use super::mailbox::Content;
use super::outcome::{ExitStatus, Outcome};
use super::scheduler::{self, NEVER, Time};
use super::settings::{self, settings};
use super::task::{Delivery, Pid, Reason, Task, Wait};
use super::{MAIN_PROCESS, alert, copy, directory, report, spawned};
use crate::core::{Lua, Native, Result, SharedFields, Unwind, Value, quoting, room};

use crate::library::stdio::File;

static LOADER: Native = Native::new("process.open", open);

static FUNCTIONS: [Native; 14] = [
    Native::new("process.demonitor", |lua| unsubscribe(lua, Task::demonitor)),
    Native::new("process.join", join::join),
    Native::new("process.kill", kill),
    Native::new("process.link", |lua| subscribe(lua, Task::link)),
    Native::new("process.monitor", |lua| subscribe(lua, Task::monitor)),
    Native::new("process.receive", receive::receive),
    Native::new("process.register", register),
    Native::new("process.self", |lua| lua.give(lua.global().process_id as i64)).pure(),
    Native::new("process.send", send),
    Native::new("process.sleep", sleep),
    Native::new("process.spawn", |lua| lua.give(spawned::spawn(lua, false)? as i64)),
    Native::new("process.spawn_link", |lua| lua.give(spawned::spawn(lua, true)? as i64)),
    Native::new("process.unlink", |lua| unsubscribe(lua, Task::unlink)),
    Native::new("process.whereis", |lua| {
        lua.give(directory::find_named(lua.check_bytes(1)?).map(|id| id as i64))
    }),
];

/// Opens the standard libraries, and leaves this module in `package.preload` for `require` to find.
pub fn open_libraries(lua: &Lua) -> Result<()> {
    lua.preload("process", &LOADER)?;
    crate::library::open_all(lua)
}

fn open(lua: &Lua) -> Result<usize> {
    static FIELDS: SharedFields = SharedFields::new();
    let global = lua.global();
    settings::load().map_err(|problem| lua.error(problem))?;
    if global.scheduler().is_none() {
        if global.process_id != MAIN_PROCESS {
            return Err(lua.error("a state that C code has made cannot use processes"));
        }
        File::input().exempt_from_flush_all();
        directory::add(&Context::attach(global).task);
    }
    lua.give(lua.shared_table(&FIELDS, || lua.new_library(&FUNCTIONS, 0))?)
}

/// The first argument, a pid or a registered name. An unregistered name gives 0, which is no pid.
fn check_process(lua: &Lua) -> Result<Pid> {
    let value = lua.arg(1);
    if let Some(name) = value.as_string() {
        return Ok(directory::find_named(name.bytes()).unwrap_or(0));
    }
    match value.as_number() {
        Some(_) => Ok(lua.check_integer(1)? as Pid),
        None => Err(lua.type_error(1, "pid or name")),
    }
}

/// As [`check_process`], but raises an error for a process that never existed.
fn check_known_process(lua: &Lua) -> Result<Pid> {
    match (check_process(lua)?, lua.arg(1).as_string()) {
        (id, _) if directory::was_issued(id) => Ok(id),
        (_, Some(name)) => Err(
            lua.argument_error(1, quoting(&[b"no process is registered as '", name.bytes(), b"'"]))
        ),
        (id, None) => Err(lua.argument_error(1, format!("no process ever had pid {}", id as i64))),
    }
}

/// The deadline for an argument that is a number of seconds.
fn check_deadline(lua: &Lua, position: usize) -> Result<Time> {
    let seconds = lua.check_float(position)?;
    lua.check(seconds >= 0.0, position, "a time in seconds must be 0 or more")?;
    Ok(scheduler::now().saturating_add((seconds * 1e9).ceil() as Time))
}

#[inline]
fn optional_deadline(lua: &Lua, position: usize) -> Result<Time> {
    Ok(lua.optional(position, check_deadline)?.unwrap_or(NEVER))
}

fn give_timeout(lua: &Lua) -> Result<usize> {
    lua.push(Value::NIL);
    lua.push(lua.string("timeout")?);
    Ok(2)
}

fn send(lua: &Lua) -> Result<usize> {
    #[cold]
    #[inline(never)]
    fn during_alert(lua: &Lua) -> Result<usize> {
        send_as(lua, Context::alive(lua)?, true)
    }
    if alert::is_raised() {
        during_alert(lua)
    } else {
        send_as(lua, Context::of(lua.global()), false)
    }
}

#[inline(always)]
fn send_as(lua: &Lua, context: &Context, is_alert: bool) -> Result<usize> {
    let id = lua.arg(1).as_integer().map_or_else(|| check_process(lua), |id| Ok(id as Pid))?;
    lua.check(!lua.arg(2).is_nil(), 2, "a message cannot be nil")?;
    let content = Content::Value(copy::pack(lua, 2..3, |_| "message".into())?);
    let Some(receiver) = context.peer(id) else { return lua.give(false) };
    match receiver.send(context.task.id, content, is_alert) {
        Delivery::Queued => {}
        Delivery::Woke => scheduler::poll_soon(lua),
        Delivery::Gone => return lua.give(false),
        Delivery::Full => return Err(mailbox_full(lua, &receiver)),
        Delivery::FullOfBytes(held) => return Err(mailbox_full_of_bytes(lua, &receiver, held)),
        Delivery::OutOfMemory => return Err(Unwind::Memory),
    }
    lua.give(true)
}

#[cold]
fn mailbox_full(lua: &Lua, task: &Task) -> Unwind {
    lua.error(format!(
        "the mailbox of process {} is full, with {} messages; wait for its replies, or raise \
         VMLUA_MAX_MAILBOX",
        task.label(),
        settings().max_mailbox
    ))
}

#[cold]
fn mailbox_full_of_bytes(lua: &Lua, task: &Task, held: usize) -> Unwind {
    lua.error(format!(
        "the mailbox of process {} is full, with {held} bytes; wait for its replies, or raise \
         VMLUA_MAX_MAILBOX_BYTES",
        task.label()
    ))
}

fn sleep(lua: &Lua) -> Result<usize> {
    fn until(lua: &Lua, deadline: Time) -> Result<usize> {
        if scheduler::now() >= deadline {
            return Ok(0);
        }
        scheduler::wait(lua, Wait { reason: Reason::Sleep, deadline }, move |lua| {
            until(lua, deadline)
        })
    }
    let deadline = check_deadline(lua, 1)?;
    if lua.check_float(1)? == 0.0 {
        return scheduler::wait(lua, Wait::default(), |_| Ok(0));
    }
    until(lua, deadline)
}

fn register(lua: &Lua) -> Result<usize> {
    let name = lua.check_with(1, "string", Value::as_string)?;
    let task = &Context::alive(lua)?.task;
    // The name is kept three times, and an error quotes it.
    room::claim(name.len().saturating_mul(8))?;
    directory::register(task, name.bytes()).map_err(|problem| lua.error(problem))?;
    lua.give(true)
}

fn kill(lua: &Lua) -> Result<usize> {
    Context::alive(lua)?;
    let id = check_process(lua)?;
    let outcome = match lua.arg(2) {
        reason if reason.is_nil() => {
            Outcome::new(ExitStatus::Killed, Default::default(), b"killed")
        }
        reason => {
            let fragment = copy::pack(lua, 2..3, |_| "reason".into())?;
            Outcome::new(ExitStatus::Killed, fragment, &report::text_of(lua, reason)?)
        }
    };
    let was_alive = directory::find(id).is_some_and(|task| task.kill(Arc::new(outcome)));
    Context::alive(lua)?;
    lua.give(was_alive)
}

fn subscribe(lua: &Lua, subscribe: fn(&Arc<Task>, Pid) -> bool) -> Result<usize> {
    let was_alive = subscribe(&Context::alive(lua)?.task, check_known_process(lua)?);
    Context::alive(lua)?;
    lua.give(was_alive)
}

fn unsubscribe(lua: &Lua, unsubscribe: fn(&Task, Pid) -> bool) -> Result<usize> {
    let existed = unsubscribe(&Context::alive(lua)?.task, check_process(lua)?);
    // A link may have acted just before it was removed.
    Context::alive(lua)?;
    lua.give(existed)
}
