//! The main process's outermost function, a native that takes the steps of the command line.
//!
//! Each step is a stackless protected call, so the main process can wait and be preempted like any
//! other. The native's result tells whether every step succeeded.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::editor::Editor;
use super::options::{Options, Step};
use super::{interrupt, repl};
use crate::core::{
    Closure, Continuation, Event, Gc, Lua, Native, Process, Result, Status, Value, Wanted, probes,
};
use crate::library::stdio::File;
use crate::library::system::c_text;
use crate::library::{package, warnings};

/// The output of `-v`. Programs read the language's version from its start.
const VERSION: &str =
    concat!("Lua 5.4.8 (vmlua ", env!("CARGO_PKG_VERSION"), "), a language by Lua.org, PUC-Rio\n");

/// The position of the message handler in the native's frame. Each step starts with only that.
pub const HANDLER: usize = 1;

static MAIN: Native = Native::new("vmlua", begin);
static MESSAGE_HANDLER: Native = Native::new("message handler", add_traceback);

/// The session, until its native starts. A script can get at the native and call it again.
static UNSTARTED: Mutex<Option<Session>> = Mutex::new(None);

/// Whether an error that reaches the message handler ends the program, as it does until the prompt.
static ERRORS_ARE_FATAL: AtomicBool = AtomicBool::new(true);

pub struct Session {
    words: Vec<Vec<u8>>,
    options: Options,
    steps_begun: Cell<usize>,
    pub editor: RefCell<Option<Editor>>,
}

impl Session {
    pub fn new(words: Vec<Vec<u8>>, options: Options) -> Self {
        Self { words, options, steps_begun: Cell::new(0), editor: RefCell::new(None) }
    }

    /// Runs the steps in a new process, and returns the exit status.
    pub fn run(self, process: Process) -> i32 {
        let (words, lua) = (self.words.clone(), process.main());
        *UNSTARTED.lock().unwrap_or_else(PoisonError::into_inner) = Some(self);
        lua.declare(&MAIN);
        lua.declare(&MESSAGE_HANDLER);
        lua.push(&MAIN);
        if let Err(unwind) = lua.start_process(0) {
            return i32::from(!is_success(&words, lua, Err(unwind)));
        }

        crate::process::run_main(process, move |lua, outcome| is_success(&words, lua, outcome))
    }
}

/// Whether the steps succeeded.
fn is_success(words: &[Vec<u8>], lua: &Lua, outcome: Result<()>) -> bool {
    let Err(unwind) = outcome else { return lua.peek().is_truthy() };
    if let Ok(message) = lua.take_error(unwind).and_then(|(_, error)| error_text(lua, error)) {
        super::print_error(words, &message);
    }
    false
}

fn begin(lua: &Lua) -> Result<usize> {
    let session = UNSTARTED.lock().unwrap_or_else(PoisonError::into_inner).take();
    let session = session.ok_or_else(|| {
        lua.error("the function that runs the command line cannot be called again")
    })?;
    let session: &'static Session = Box::leak(Box::new(session));
    let Session { words, options, .. } = session;
    if options.ignores_environment {
        lua.set_raw_field(lua.global().registry(), package::IGNORE_ENVIRONMENT, true)?;
    }
    warnings::install(lua.global());
    crate::process::open_libraries(lua)?;
    let arguments =
        lua.new_table(words.len().saturating_sub(options.script + 1), options.script + 1)?;
    for (index, word) in (-(options.script as i64)..).zip(words) {
        lua.raw_set(arguments, index, lua.string(word)?)?;
    }
    lua.set_field(lua.globals(), "arg", arguments)?;
    lua.push(&MESSAGE_HANDLER);
    next_step(lua, session)
}

fn next_step(lua: &Lua, session: &'static Session) -> Result<usize> {
    lua.set_count(HANDLER);
    for step in &session.options.steps[session.steps_begun.get()..] {
        session.steps_begun.update(|count| count + 1);
        match step {
            Step::ShowVersion => File::output().show(VERSION.as_bytes()),
            Step::EnableWarnings => lua.global().warn(b"@on", false)?,
            Step::Initialise => match package::versioned_variable("LUA_INIT") {
                Some((_, value)) if value.starts_with(b"@") => {
                    return run(lua, session, lua.load_file(Some(&value[1..]), b"bt")?, false);
                }
                Some((name, source)) => {
                    return run(
                        lua,
                        session,
                        lua.load(&source, format!("={name}").as_bytes(), b"bt")?,
                        false,
                    );
                }
                None => {}
            },
            Step::Execute(source) => {
                return run(lua, session, lua.load(source, b"=(command line)", b"bt")?, false);
            }
            Step::Script(path) => {
                return run(lua, session, lua.load_file(path.as_deref(), b"bt")?, true);
            }
            Step::Input => return run(lua, session, lua.load_file(None, b"bt")?, false),
            Step::Require { module, .. } => {
                lua.push(lua.field(lua.globals(), "require")?);
                lua.push(lua.string(module)?);
                return call(lua, 1, Wanted::ONE, move |lua| end_step(lua, session));
            }
            Step::Interact => {
                ERRORS_ARE_FATAL.store(false, Relaxed);
                return repl::read_eval_print(lua, session);
            }
        }
    }
    lua.give(true)
}

fn current_step(session: &Session) -> &Step {
    &session.options.steps[session.steps_begun.get() - 1]
}

fn run(
    lua: &Lua,
    session: &'static Session,
    chunk: std::result::Result<Gc<Closure>, Vec<u8>>,
    takes_arguments: bool,
) -> Result<usize> {
    match chunk {
        Ok(function) => lua.push(function),
        Err(message) => return fail(lua, session, &message),
    }
    let arguments = if takes_arguments { push_arguments(lua)? } else { 0 };
    call(lua, arguments, Wanted::NONE, move |lua| end_step(lua, session))
}

/// Pushes the script's arguments, which are what `arg` holds by now.
fn push_arguments(lua: &Lua) -> Result<usize> {
    let table = lua
        .field(lua.globals(), "arg")?
        .as_table()
        .ok_or_else(|| lua.error("'arg' is not a table"))?;
    lua.push(table);
    let count = usize::try_from(lua.length(table.into())?).unwrap_or(0);
    lua.pop();
    lua.reserve(count, "too many arguments to script")?;
    (1..=count).for_each(|index| lua.push(table.get_integer(index as i64)));
    Ok(count)
}

fn end_step(lua: &Lua, session: &'static Session) -> Result<usize> {
    if lua.call_status() == Status::Ok && session.steps_begun.get() == session.options.steps.len() {
        probes::ending_after_call(lua);
    }
    if let Some(message) = failure(lua)? {
        return fail(lua, session, &message);
    }
    if let Step::Require { global, .. } = current_step(session) {
        lua.set_field(lua.globals(), global, lua.peek())?;
    }
    next_step(lua, session)
}

fn fail(lua: &Lua, session: &'static Session, message: &[u8]) -> Result<usize> {
    super::print_error(&session.words, message);
    // `lua5.4 < script` exits with 0 whatever the script does; `lua5.4 - < script` does not.
    lua.give(*current_step(session) == Step::Input)
}

/// Calls the function below the top `arguments` values. `then` must ask for the [`failure`].
pub fn call(lua: &Lua, arguments: usize, wanted: Wanted, then: impl Continuation) -> Result<usize> {
    interrupt::catch();
    lua.pcall_then(arguments, wanted, Some(HANDLER), then)
}

/// The message of the [`call`] that has just ended, if it failed.
pub fn failure(lua: &Lua) -> Result<Option<Vec<u8>>> {
    let was_interrupted = interrupt::release();

    if lua.call_status() != Status::Ok {
        return error_text(lua, lua.peek()).map(Some);
    }
    Ok(was_interrupted.then(|| b"interrupted!".to_vec()))
}

pub fn error_text(lua: &Lua, error: Value) -> Result<Vec<u8>> {
    Ok(lua
        .coerce_to_string(error)?
        .map_or(&b"(error message not a string)"[..], |text| c_text(text).to_bytes())
        .to_vec())
}

/// The message handler. An error with a `__tostring` gets no traceback.
fn add_traceback(lua: &Lua) -> Result<usize> {
    if ERRORS_ARE_FATAL.load(Relaxed) {
        probes::ending();
    }
    let error = lua.arg(1);
    if let Some(message) = lua.coerce_to_string(error)? {
        return lua.give(lua.with_traceback(c_text(message).to_bytes(), 1)?);
    }
    let describe = lua.metamethod(error, Event::ToString);
    if !describe.is_nil()
        && let Some(description) = lua.call_one(describe, &[error])?.as_string()
    {
        return lua.give(description);
    }
    lua.give(
        lua.with_traceback(
            format!("(error object is a {} value)", error.type_name()).as_bytes(),
            1,
        )?,
    )
}
