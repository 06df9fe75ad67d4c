//! The start and the exit of a spawned process. Its parent packs the function and makes an empty
//! heap; all else happens on a worker, in one native whose calls are stackless.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::context::Context;
use super::copy::{self, Fragment};
use super::outcome::{ExitStatus, Outcome};
use super::settings::settings;
use super::task::Pid;
use super::{directory, fork, report, scheduler};
use crate::core::probes::Stop;
use crate::core::{Lua, Native, Process, Result, Status, Wanted, room};
use crate::library::{package, warnings};
use crate::process::probes;

/// A generous bound on what a process takes besides its heap's pages: its state, its task, and its
/// share of the tables that list it.
const UNCOUNTED_BYTES: usize = 8 << 10;

/// The position of the message handler in the frame of [`BODY`].
const HANDLER: usize = 1;

static BODY: Native = Native::new("process", begin);
static MESSAGE_HANDLER: Native = Native::new("message handler", note_traceback);

/// What a spawned process keeps outside its heap, for its start and its end.
#[derive(Default)]
pub struct SpawnState {
    /// Guards against a second start: a program can find [`BODY`] with the debug library.
    is_unstarted: Cell<bool>,
    /// The function and its arguments, until they are unpacked.
    call: RefCell<Fragment>,
    traceback: Cell<Option<Box<[u8]>>>,
}

impl SpawnState {
    fn of(lua: &Lua) -> &Self {
        &Context::of(lua.global()).spawn_state
    }
}

/// Starts a process that calls the first value of the current frame with the others.
pub fn spawn(parent: &Lua, is_linked: bool) -> Result<Pid> {
    let context = Context::alive(parent)?;
    let function = parent.check_function(1)?;
    let call = copy::pack(parent, 1..parent.count() + 1, |index| match index {
        0 => "function".into(),
        _ => format!("arguments[{index}]"),
    })?;
    scheduler::start(&context.task).map_err(|problem| parent.error(problem))?;

    room::claim(UNCOUNTED_BYTES)?;
    let reservation = directory::Reservation::new();
    let process = Process::new(reservation.id())?;
    let child = &*process.global().main();
    child.global().shows_warnings.set(parent.global().shows_warnings.get());
    child.declare(&BODY);
    child.declare(&MESSAGE_HANDLER);
    child.push(&BODY);
    // A child finds its parent's modules. `true` stands for the path that it would have anyway.
    for field in package::SEARCH_PATHS {
        let path = package::raw_field(parent, field)?.as_string();
        match path.map(|path| path.bytes()) {
            Some(path) if path == package::path::initial(field, false) => child.push(true),
            path => child.push(path.map(|path| child.string(path)).transpose()?),
        }
    }
    child.start_process(package::SEARCH_PATHS.len())?;

    let spawned = Context::attach(child.global());
    spawned.spawn_state.is_unstarted.set(true);
    spawned.spawn_state.call.replace(call);
    let (task, id) = (Arc::clone(&spawned.task), spawned.task.id);
    if !directory::add(&task) {
        return Err(parent.error(format!(
            "cannot have more than {} processes; let some end, or raise VMLUA_MAX_PROCESSES",
            settings().max_processes
        )));
    }
    spawned.on_exit.set(Some(Box::new(move |result| end(process, result))));
    probes::spawned(parent, child.global(), function);
    if is_linked {
        context.task.link(id);
    }
    // A spawn takes as long as a few hundred turns of a loop.
    parent.charge(8 << 10);
    scheduler::enqueue(task);
    Ok(id)
}

fn begin(lua: &Lua) -> Result<usize> {
    if !SpawnState::of(lua).is_unstarted.take() {
        return Err(lua.error("this process has already started; use process.spawn for another"));
    }
    warnings::install(lua.global());
    super::open_libraries(lua)?;
    let library = lua.raw_field(lua.loaded()?, "package")?;
    for (position, field) in (1..).zip(package::SEARCH_PATHS) {
        if !lua.arg(position).raw_equals(true.into()) {
            lua.set_field(library, field, lua.arg(position))?;
        }
    }
    lua.set_count(0);
    lua.push(&MESSAGE_HANDLER);
    call(lua)
}

fn call(lua: &Lua) -> Result<usize> {
    let state = SpawnState::of(lua);
    let missing = state.call.borrow().missing_module(lua)?;
    if let Some(module) = missing {
        return copy::require_then(lua, module, Some(HANDLER), |lua| match lua.call_status() {
            Status::Ok => call(lua),
            _ => Err(lua.rethrow(lua.peek())),
        });
    }
    let count = state.call.take().unpack(lua)?;
    lua.pcall_then(count - 1, Wanted::All, Some(HANDLER), |lua| match lua.call_status() {
        Status::Ok => Ok(lua.count() - HANDLER),
        _ => Err(lua.rethrow(lua.peek())),
    })
}

/// The message handler. It saves a traceback, and leaves the error as it is for `join`.
fn note_traceback(lua: &Lua) -> Result<usize> {
    SpawnState::of(lua).traceback.set(Some(lua.traceback(1).into()));
    lua.give(lua.arg(1))
}

/// The outcome of the process's call, or a kill.
fn outcome_of(lua: &Lua, result: Result<()>) -> Result<Arc<Outcome>> {
    let packed = result.and_then(|()| {
        copy::pack(lua, 1..lua.count() + 1, |index| format!("results[{}]", index + 1))
    });
    match packed {
        Ok(Fragment::Empty) => Ok(Outcome::normal()),
        Ok(results) => Ok(Arc::new(Outcome::new(ExitStatus::Normal, results, b"normal"))),
        Err(unwind) => {
            let (_, error) = lua.stop_error(unwind, Stop::Nowhere)?;
            lua.set_count(0);
            lua.push(error);
            let text = report::text_of(lua, error)?;
            // An error that cannot be copied is passed on as its text.
            let reason = lua.protect(|| copy::pack(lua, 1..2, |_| "error".into()))?;
            let outcome = Outcome::new(ExitStatus::Error, reason.unwrap_or_default(), &text);
            Ok(Arc::new(Outcome { traceback: SpawnState::of(lua).traceback.take(), ..outcome }))
        }
    }
}

fn end(process: Process, result: Result<()>) {
    let (global, lua) = (process.global(), process.main());
    let task = Arc::clone(&Context::of(global).task);
    // A killed process has its outcome already.
    let outcome = task.set_outcome(outcome_of(lua, result).unwrap_or_else(|_| Outcome::normal()));
    if outcome.status == ExitStatus::Error {
        report::crash(&task, &outcome);
    }
    let mut is_clean = super::clean_up(lua, &outcome);
    // Each round gets past the handler or finalizer that ran out of time in the last.
    while !is_clean {
        lua.cut_short();
        task.begin_cleanup();
        is_clean = lua.close_running(&outcome.text).is_ok() && lua.shut_down().is_ok();
    }
    probes::exited(global, &outcome, &task.queued);
    if fork::ends_the_program(task.id) {
        std::process::exit(i32::from(outcome.status != ExitStatus::Normal));
    }
    task.retire();
    drop(process);
}
