//! One trace from start to end: its VMs, its length, its reports and its exit status.
//!
//! A command is a [`Tracer`], and [`trace`] drives it. Whatever can fail is tried before a
//! command is started, and a command that has started is never harmed by a failure of the trace.

mod driver;
mod family;
mod launch;
mod options;
mod signals;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use family::{Arrival, Family, Miss};
pub use options::{Targets, TraceOptions, nanoseconds, seconds, usage_error, with_target_usage};
pub use signals::Signals;

use crate::runtime::Runtime;
use crate::runtime::provider::Vm;
use driver::Session;

/// The exit status for our own failure, which tells it from the command's.
const FAILURE_WITH_COMMAND: u8 = 125;

/// What a command can trace: `dyn Runtime` for every runtime, or [`Vm`] for those with probes.
pub trait Traceable: Runtime {
    const NEEDS_PROBES: bool;

    /// Fails with [`Unsupported`](crate::runtime::Unsupported) if the runtime is of another kind.
    fn from_runtime(runtime: Rc<dyn Runtime>) -> Result<Rc<Self>>;
}

impl Traceable for dyn Runtime {
    const NEEDS_PROBES: bool = false;

    fn from_runtime(runtime: Rc<dyn Runtime>) -> Result<Rc<Self>> {
        Ok(runtime)
    }
}

impl Traceable for Vm {
    const NEEDS_PROBES: bool = true;

    fn from_runtime(runtime: Rc<dyn Runtime>) -> Result<Rc<Self>> {
        runtime.with_probes()
    }
}

/// What a tracing command does at each step of a trace.
pub trait Tracer {
    type Vm: Traceable + ?Sized;

    /// Completes the line `Tracing ... in pid 42`.
    fn subject(&self) -> String;

    /// How often to report, besides at the end.
    fn interval(&self) -> Option<Duration> {
        None
    }

    /// Whether it draws on the terminal, which would wipe out what a command prints there.
    fn takes_the_screen(&self) -> bool {
        false
    }

    /// Whether the trace has ended by some means other than a signal.
    fn is_done(&self) -> bool {
        false
    }

    /// Whether forks must wait until they are traced. If not, a search finds them a little later.
    fn needs_first_calls(&self) -> bool {
        true
    }

    /// Starts on a VM. If it `is_starting`, it is new or a new fork, and waits until this returns.
    /// A server may fork a thousand times a second, so this and `detach` should take microseconds.
    fn attach(&mut self, vm: &Rc<Self::Vm>, is_starting: bool) -> Result<()>;

    /// Does the periodic work of the trace, every few milliseconds.
    fn tick(&mut self) -> Result<()>;

    /// When the next tick is due, if that may be sooner than usual.
    fn next_tick(&self) -> Option<Instant> {
        None
    }

    /// Whether to report now, as a command that streams does.
    fn has_news(&self) -> bool {
        false
    }

    /// Ends the trace of a VM. It can still be read unless it was killed, or exited without
    /// having been asked to linger.
    fn detach(&mut self, vm: &Self::Vm) -> Result<()>;

    /// Writes what was collected since the last report. The last one follows every `detach`.
    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()>;

    /// Fails the trace after its last report has been written and kept.
    fn conclude(&self) -> Result<()> {
        Ok(())
    }
}

/// What a report covers.
pub struct Period {
    pub duration: Duration,
    pub is_last: bool,
    /// Why the report may be incomplete, in sentences.
    pub notes: Vec<String>,
}

/// Runs a trace. `prepare` loads what the tracer needs, once the target and output are known good.
pub fn trace<T: Tracer>(options: &TraceOptions, prepare: impl FnOnce() -> Result<T>) -> ExitCode {
    let failure = if options.command.is_empty() { 1 } else { FAILURE_WITH_COMMAND };
    let mut session = match Session::start(options, prepare) {
        Ok(session) => session,
        Err(error) => return fail(&error, failure),
    };
    let outcome = session.run(options.duration).or_else(ignore_closed_pipe);
    let failed = outcome.err().map(|error| fail(&error, failure));
    let status = session.await_command();
    failed.unwrap_or(status.into())
}

/// Reports an error, and returns the exit status for it. A closed pipe is no error.
pub fn fail(error: &anyhow::Error, status: u8) -> ExitCode {
    if is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    say!("vmtrace: {}", format!("{error:#}").trim_end());
    status.into()
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn ignore_closed_pipe(error: anyhow::Error) -> Result<()> {
    if is_closed_pipe(&error) { Ok(()) } else { Err(error) }
}
