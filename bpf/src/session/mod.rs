//! One trace from start to end: its VMs, its length, its reports and its exit status.
//!
//! A command is a [`Tracer`], and [`trace`] drives it. Whatever can fail is tried before a
//! command is started, and a command that has started is never harmed by a failure of the trace.

mod launch;
mod options;
mod signals;

use std::collections::HashSet;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use options::{TraceOptions, seconds, usage_error, with_target_usage};
pub use signals::Signals;

use crate::os::{self, ReadError};
use crate::render::Output;
use crate::runtime::provider::Vm;
use crate::runtime::{Finder, Runtime, Unsupported};
use launch::{Arrival, Launch, Miss};

const TICK: Duration = Duration::from_millis(10);
/// The most connections that can wait at the gate.
const GATE_BACKLOG: usize = 4096;
/// The exit status for our own failure, which tells it from the command's.
const FAILURE_WITH_COMMAND: u8 = 125;
/// How long a command may outlast its trace before a person is told what the wait is for.
const SILENT_WAIT: Duration = Duration::from_millis(500);

/// What a command can trace: `dyn Runtime` for every runtime, or [`Vm`] for those with probes.
pub trait Traceable: Runtime {
    /// Fails with [`Unsupported`] if the runtime is of another kind.
    fn from_runtime(runtime: Rc<dyn Runtime>) -> Result<Rc<Self>>;
}

impl Traceable for dyn Runtime {
    fn from_runtime(runtime: Rc<dyn Runtime>) -> Result<Rc<Self>> {
        Ok(runtime)
    }
}

impl Traceable for Vm {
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

    /// Starts on a VM. If it `is_starting`, it has run nothing, and waits until this returns.
    fn attach(&mut self, vm: &Rc<Self::Vm>, is_starting: bool) -> Result<()>;

    /// Does the periodic work of the trace, every few milliseconds.
    fn tick(&mut self) -> Result<()>;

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
pub fn trace<C: Tracer>(options: &TraceOptions, prepare: impl FnOnce() -> Result<C>) -> ExitCode {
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

struct Session<C: Tracer> {
    tracer: C,
    output: Output,
    finder: Finder,
    signals: Signals,
    launch: Option<Launch>,
    vms: Vec<Rc<C::Vm>>,
    /// The pids of VMs that could not be traced, which a search passes over.
    refused: HashSet<i32>,
    /// When the period of the next report began; `None` until a VM is attached.
    period_start: Option<Instant>,
    notes: Vec<String>,
}

impl<C: Tracer> Session<C> {
    fn start(options: &TraceOptions, prepare: impl FnOnce() -> Result<C>) -> Result<Self> {
        let mut finder = Finder::for_tracing();
        let vm = options.pid.map(|pid| C::Vm::from_runtime(finder.require(pid)?)).transpose()?;
        let output = Output::open(options.output.as_deref())?;
        // Opening a pipe can block, and signals must end that.
        let signals = Signals::catch(!options.command.is_empty())?;
        let (tracer, vms, notes) = (prepare()?, Vec::new(), Vec::new());
        let mut session = Self {
            tracer,
            output,
            finder,
            signals,
            launch: None,
            vms,
            refused: HashSet::new(),
            period_start: None,
            notes,
        };
        if let Some(vm) = vm {
            session.attach(vm, false)?;
        }
        if let Some((program, arguments)) = options.command.split_first() {
            let holds_output = session.tracer.takes_the_screen();
            let ignored = session.signals.ignored.clone();
            session.launch = Some(Launch::start(program, arguments, ignored, holds_output)?);
        }
        Ok(session)
    }

    fn attach(&mut self, vm: Rc<C::Vm>, is_starting: bool) -> Result<()> {
        self.tracer.attach(&vm, is_starting)?;
        if self.period_start.is_none() {
            say!(
                "Tracing {} in pid {} ({}). Ctrl-C ends.",
                self.tracer.subject(),
                vm.pid(),
                vm.name()
            );
            self.period_start = Some(Instant::now());
        }
        self.vms.push(vm);
        Ok(())
    }

    fn run(&mut self, duration: Option<Duration>) -> Result<()> {
        let end = duration.map(|duration| Instant::now() + duration);
        let interval = self.tracer.interval();
        let mut next_report = interval.map(|interval| Instant::now() + interval);
        loop {
            let deadlines = [end, next_report].into_iter().flatten();
            let pause = deadlines
                .map(|due| due.saturating_duration_since(Instant::now()))
                .fold(TICK, Duration::min);
            self.admit(pause)?;
            self.tracer.tick()?;
            let is_over = self.launch.as_mut().map(|launch| launch.status().is_some());
            let now = Instant::now();
            self.detach(|vm| !vm.is_running())?;
            if self.signals.is_interrupted(self.launch.as_ref())
                || self.tracer.is_done()
                || is_over.unwrap_or(self.vms.is_empty())
                || end.is_some_and(|end| now >= end)
            {
                return self.finish(now);
            }
            if self.tracer.has_news() {
                self.report(now, false)?;
            }
            if let Some((due, interval)) = next_report.zip(interval).filter(|(due, _)| now >= *due)
            {
                self.report(now, false)?;
                next_report =
                    Some(if due + interval > now { due + interval } else { now + interval });
            }
        }
    }

    /// Waits for `pause`, and attaches to the VMs that the command has started meanwhile.
    fn admit(&mut self, pause: Duration) -> Result<()> {
        let Some(launch) = &mut self.launch else {
            std::thread::sleep(pause);
            return Ok(());
        };
        match launch.next_at_gate(pause) {
            Some(arrival) => self.meet(arrival),
            None => launch.search().into_iter().try_for_each(|pid| self.adopt(pid, false)),
        }
    }

    fn meet(&mut self, arrival: Arrival) -> Result<()> {
        match arrival {
            Arrival::Waiting(pid, _until_dropped) => return self.adopt(pid, true),
            Arrival::Missed(miss) => self.notes.push(miss.to_string()),
        }
        Ok(())
    }

    /// One VM that cannot be traced does not cost the report of the others.
    fn adopt(&mut self, pid: i32, is_at_gate: bool) -> Result<()> {
        let is_known = self.vms.iter().any(|vm| vm.pid() == pid && vm.is_running());
        if is_known || (!is_at_gate && self.refused.contains(&pid)) {
            return Ok(());
        }
        let Err(error) = self.try_adopt(pid, is_at_gate) else { return Ok(()) };
        if os::is_gone(&error) {
            self.notes.push(Miss::Ended(pid).to_string());
        } else if self.period_start.is_some() {
            self.notes.push(Miss::Failed(pid, error).to_string());
            self.refused.insert(pid);
        } else {
            return Err(error);
        }
        Ok(())
    }

    fn try_adopt(&mut self, pid: i32, is_at_gate: bool) -> Result<()> {
        // A search meets every process of the command, and most of them are not VMs.
        let is_vm = |error: &anyhow::Error| is_at_gate || error.is::<Unsupported>();
        let vm = match self.finder.find(pid) {
            Err(error) if is_vm(&error) => return Err(error),
            Ok(Some(vm)) if vm.is_running() => vm,
            _ if is_at_gate => return Err(ReadError::Gone.into()),
            _ => return Ok(()),
        };
        let has_run = !is_at_gate && vm.summaries().is_ok_and(|processes| !processes.is_empty());
        // A wrapper of the command may itself run a kind of Lua that this command cannot trace.
        let Ok(vm) = C::Vm::from_runtime(vm) else { return Ok(()) };
        self.attach(vm, is_at_gate)?;
        if has_run {
            self.notes.push(format!(
                "Pid {pid} was traced late: it is a fork, its environment or network namespace had \
                 been replaced, or it gave up waiting for vmtrace."
            ));
        }
        Ok(())
    }

    fn detach(&mut self, is_over: impl Fn(&C::Vm) -> bool) -> Result<()> {
        let over: Vec<_> = self.vms.extract_if(.., |vm| is_over(vm)).collect();
        over.iter().try_for_each(|vm| self.tracer.detach(vm))
    }

    fn finish(&mut self, now: Instant) -> Result<()> {
        // A VM that still waits at the gate has run nothing, but one that gave up needs its note.
        for _ in 0..GATE_BACKLOG {
            let next = self.launch.as_mut().and_then(|launch| launch.next_at_gate(Duration::ZERO));
            let Some(arrival) = next else { break };
            if let Arrival::Missed(miss) = arrival {
                self.notes.push(miss.to_string());
            }
        }
        self.launch.iter_mut().for_each(Launch::close_gate);
        self.detach(|_| true)?;
        ensure!(
            self.period_start.is_some() || self.notes.is_empty(),
            "no VM was traced. {}",
            self.notes.join(" ")
        );
        ensure!(self.period_start.is_some(), self.why_no_vm());
        self.report(now, true)?;
        self.tracer.conclude()
    }

    fn report(&mut self, now: Instant, is_last: bool) -> Result<()> {
        let Some(start) = &mut self.period_start else { return Ok(()) };
        let duration = now.saturating_duration_since(std::mem::replace(start, now));
        let period = Period { duration, is_last, notes: std::mem::take(&mut self.notes) };
        self.tracer.report(&mut self.output, &period)?;
        self.output.commit()
    }

    fn why_no_vm(&mut self) -> &'static str {
        if self.launch.as_mut().is_some_and(|launch| launch.status().is_none()) {
            "the trace ended before the command had started a VM with probes: trace for longer, \
             and check that the program is run with vmlua"
        } else if Launch::has_left_processes() {
            "the command started no VM with probes before it ended, but left processes in the \
             background: make it wait for them, or trace the VM with -p"
        } else {
            "the command started no VM with probes: run the program with a vmlua that was built \
             with its default features"
        }
    }

    /// Lets the command run on untraced, and returns its exit status; 0 if there is none.
    fn await_command(mut self) -> u8 {
        self.launch.iter_mut().for_each(Launch::close_gate);
        let _ = self.detach(|_| true);
        let Self { tracer, launch: Some(mut launch), mut signals, .. } = self else { return 0 };
        // The tracer may still have the screen.
        drop(tracer);
        let mut explain_at = io::stderr().is_terminal().then(|| Instant::now() + SILENT_WAIT);
        loop {
            let status = launch.status();
            launch.show_held_output();
            if let Some(status) = status {
                return status;
            }
            if explain_at.take_if(|due| Instant::now() >= *due).is_some() {
                say!("The trace is over, and the command runs on. Ctrl-C interrupts it.");
            }
            std::thread::sleep(TICK);
            signals.is_interrupted(Some(&launch));
        }
    }
}
