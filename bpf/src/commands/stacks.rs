//! `vmtrace stacks`: what is everything doing now?
//!
//! It reads memory, and the registers of a stock Lua, so it needs no BPF and nothing of the VM, which
//! may even be stopped.

use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};

use crate::model::{Call, CoroutineView, ProcessView, Snapshot, Text};
use crate::os::ReadError;
use crate::render::{self, Format, Output, SCHEMA};
use crate::runtime::{Finder, Runtime};
use crate::session::{self, Period, TraceOptions, Tracer};

#[derive(clap::Args)]
#[command(mut_arg("duration", |duration| {
    duration.help("Wait this long before looking; with a command, it is required")
}))]
#[command(mut_arg("command", |command| {
    command.requires("duration").help("Run this command, and look at every VM that it starts")
}))]
pub struct Options {
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    trace: TraceOptions,
}

impl Options {
    pub fn run(&self) -> Result<ExitCode> {
        let mut stacks = Stacks { format: self.format, vms: Vec::new(), notes: Vec::new() };
        if self.trace.duration.is_some() {
            if self.format == Format::Json {
                self.trace.require_own_output();
            }
            return Ok(session::trace(&self.trace, || Ok(stacks)));
        }
        let mut finder = Finder::for_reading();
        let vms = self.trace.targets.find(&mut finder)?;
        stacks.notes.extend(self.trace.targets.note_on_children(&mut finder));
        let mut output = Output::open(self.trace.output.as_deref())?;
        if let [vm] = &vms[..] {
            let failure = || format!("cannot read the stacks of pid {}", vm.pid());
            stacks.vms.push((vm.pid(), vm.snapshot().with_context(failure)?));
        } else {
            vms.iter().try_for_each(|vm| stacks.detach(&**vm))?;
        }
        stacks.write(&mut output)?;
        output.commit()?;
        Ok(ExitCode::SUCCESS)
    }
}

struct Stacks {
    format: Format,
    vms: Vec<(i32, Snapshot)>,
    notes: Vec<String>,
}

impl Stacks {
    fn write(&self, output: &mut dyn Write) -> Result<()> {
        if self.format == Format::Json {
            let processes = self.vms.iter().flat_map(|(pid, snapshot)| {
                snapshot.processes.iter().map(|process| ProcessRow::new(*pid, process))
            });
            let report =
                Report { schema: SCHEMA, processes: processes.collect(), notes: &self.notes };
            return Ok(render::json(output, &report)?);
        }
        for (index, (pid, snapshot)) in self.vms.iter().enumerate() {
            let gap = if index == 0 { "" } else { "\n" };
            write!(output, "{gap}Stacks of pid {pid}: {snapshot}")?;
        }
        Ok(render::notes(output, &self.notes)?)
    }
}

impl Tracer for Stacks {
    type Vm = dyn Runtime;

    fn subject(&self) -> String {
        "stacks".into()
    }

    fn needs_first_calls(&self) -> bool {
        false
    }

    fn attach(&mut self, _vm: &Rc<dyn Runtime>, _is_starting: bool) -> Result<()> {
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        Ok(())
    }

    fn detach(&mut self, vm: &Self::Vm) -> Result<()> {
        match if vm.is_running() { vm.snapshot() } else { Err(ReadError::Gone) } {
            Ok(snapshot) => self.vms.push((vm.pid(), snapshot)),
            Err(error) => {
                self.notes.push(format!("Pid {} has no stacks to show: {error}.", vm.pid()))
            }
        }
        Ok(())
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        self.notes.extend_from_slice(&period.notes);
        self.write(output)
    }
}

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    processes: Vec<ProcessRow<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct ProcessRow<'a> {
    os_pid: i32,
    process: u64,
    name: Option<&'a Text>,
    state: &'a str,
    mailbox: usize,
    heap_bytes: usize,
    incomplete: Option<&'a str>,
    coroutines: Vec<CoroutineRow<'a>>,
}

#[derive(Serialize)]
struct CoroutineRow<'a> {
    id: u64,
    status: String,
    #[serde(serialize_with = "frames")]
    frames: &'a [Rc<Call>],
}

#[derive(Serialize)]
struct FrameRow<'a> {
    name: &'a Text,
    file: &'a Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    path: &'a Text,
    line: u32,
}

fn frames<S: Serializer>(calls: &[Rc<Call>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(calls.iter().map(|call| FrameRow {
        name: &call.function.name,
        file: &call.function.file,
        path: &call.function.path,
        line: call.line,
    }))
}

impl<'a> ProcessRow<'a> {
    fn new(os_pid: i32, process: &'a ProcessView) -> Self {
        let row = |coroutine: &'a CoroutineView| CoroutineRow {
            id: coroutine.id,
            status: coroutine.status.name(),
            frames: &coroutine.calls,
        };
        Self {
            os_pid,
            process: process.id,
            name: process.identity.as_ref().map(|identity| &identity.name),
            state: &process.state,
            mailbox: process.mailbox,
            heap_bytes: process.heap_bytes,
            incomplete: process.incomplete.as_deref(),
            coroutines: process.coroutines.iter().map(row).collect(),
        }
    }
}
