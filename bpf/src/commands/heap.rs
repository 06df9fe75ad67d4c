//! `vmtrace heap`: what holds the memory, and what grew?
//!
//! A look only reads memory, so it needs nothing of the VM, which may be idle or even stopped. BPF is
//! needed only to make a VM that is ending wait for one.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::kernel::Loaded;
use crate::model::heap::{FirstLook, Graph, Heap, Missed, Outline, ProcessReport, Report};
use crate::render::heap::{flame, snapshot, table};
use crate::render::{self, Output};
use crate::runtime::provider::{LastLook, Lease, Request, Scope};
use crate::runtime::{Finder, Runtime};
use crate::session::{self, Period, TraceOptions, Tracer};

const EXAMPLES: &str = "\
Examples:
  vmtrace heap -p 4242           What holds the memory now?
  vmtrace heap -p 4242 -d 60     What grew in a minute?
  vmtrace heap -- vmlua app.lua  What did the program hold as it ended?";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("duration", |duration| {
    duration.help("Look again after this long, or at Ctrl-C, and show what grew")
}))]
#[command(mut_arg("command", |command| {
    command.help("Run this command, and look at every VM that it starts as that ends")
}))]
pub struct Options {
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// How many holders a text report shows
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    #[command(flatten)]
    trace: TraceOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A census by type, and the holders
    Text,
    /// The same, with every process
    Json,
    /// An interactive flame graph by path, for a browser
    Svg,
    /// Every object, for the Memory panel of Chrome's DevTools
    Heapsnapshot,
}

impl Options {
    pub fn run(&self) -> Result<ExitCode> {
        if self.format != Format::Text {
            self.trace.require_own_output();
        }
        let mut looker = Looker { options: self, holder: None, vms: BTreeMap::new() };
        if self.trace.duration.is_none() && self.trace.command.is_empty() {
            let vms = self.trace.targets.find(&mut Finder::for_reading())?;
            let mut output = Output::open(self.trace.output.as_deref())?;
            for vm in &vms {
                let seen = &mut looker.vms.entry(vm.number()).or_default().seen;
                match seen.look(self, &**vm, Scope { only: None, continues: false }) {
                    Err(error) if vms.len() > 1 => seen.notes.push(failure_note(&error)),
                    outcome => outcome?,
                }
            }
            looker.write(&mut output, &[])?;
            output.commit()?;
            return Ok(ExitCode::SUCCESS);
        }
        Ok(session::trace(&self.trace, || {
            let holder = Loaded::new(object_code!("lease"), &[]);
            // Two looks at a running VM need no privilege but that of reading it.
            looker.holder = if self.trace.command.is_empty() { holder.ok() } else { Some(holder?) };
            Ok(looker)
        }))
    }
}

fn failure_note(error: &anyhow::Error) -> String {
    format!("A VM is left out: {error:#}.")
}

/// What has been seen of one VM.
#[derive(Default)]
struct Seen {
    /// When the first of two looks began, and what it found in each process.
    first: Option<(Instant, BTreeMap<u64, FirstLook>)>,
    interval: Duration,
    processes: Vec<ProcessReport>,
    /// The whole graphs, each with the pid, which only a snapshot needs.
    heaps: Vec<(i32, Heap)>,
    notes: Vec<String>,
}

impl Seen {
    fn look_first(&mut self, vm: &dyn Runtime) -> Result<()> {
        let (began, mut looks) = (Instant::now(), BTreeMap::new());
        self.notes =
            read(vm, None, |heap| _ = looks.insert(heap.process, FirstLook::of(&heap.graph)))?;
        self.notes.extend(Missed::note(
            vm.pid(),
            "the first look",
            looks.values().map(FirstLook::outline),
        ));
        self.first = Some((began, looks));
        Ok(())
    }

    fn look(&mut self, options: &Options, vm: &dyn Runtime, scope: Scope) -> Result<()> {
        if !scope.continues {
            (self.processes, self.heaps) = Default::default();
        }
        self.interval = self.first.as_ref().map_or(Duration::ZERO, |(began, _)| began.elapsed());
        let notes = read(vm, scope.only, |heap| {
            if options.format == Format::Heapsnapshot {
                return self.heaps.push((vm.pid(), heap));
            }
            let Heap { process, identity, counted_bytes, graph } = heap;
            let compare = |look: &FirstLook| look.compare(&graph);
            let compared = self.first.as_ref().map(|(_, looks)| {
                looks.get(&process).map_or_else(|| compare(&FirstLook::of(&Graph::new())), compare)
            });
            let (outline, growth) = compared.unzip();
            let (os_pid, outline) = (vm.pid(), outline.unwrap_or_else(|| Outline::of(&graph)));
            self.processes.push(ProcessReport {
                os_pid,
                process,
                identity,
                counted_bytes,
                outline,
                growth,
            });
        })?;
        self.notes.extend(notes);
        Ok(())
    }
}

/// Reads a VM's heaps, and returns the notes on what is missing.
fn read(vm: &dyn Runtime, only: Option<u64>, mut visit: impl FnMut(Heap)) -> Result<Vec<String>> {
    let failure = || format!("cannot read the heap of pid {}", vm.pid());
    Ok(vm.each_heap(only, &mut visit).with_context(failure)?.notes(vm.pid()).collect())
}

#[derive(Default)]
struct Followed {
    seen: Seen,
    last_look: Option<LastLook>,
}

struct Looker<'a> {
    options: &'a Options,
    /// The program that holds the leases for last looks.
    holder: Option<Loaded>,
    /// The VMs by number.
    vms: BTreeMap<u32, Followed>,
}

impl Looker<'_> {
    fn write(&mut self, output: &mut dyn Write, notes: &[String]) -> Result<()> {
        let (mut report, mut heaps) =
            (Report { notes: notes.into(), ..Report::default() }, Vec::new());
        for Followed { mut seen, .. } in std::mem::take(&mut self.vms).into_values() {
            if let Some(process) = seen.processes.first() {
                let outlines = seen.processes.iter().map(|process| &process.outline);
                seen.notes.extend(Missed::note(process.os_pid, "this report", outlines));
            }
            if let Some((_, looks)) = seen.first.filter(|_| !seen.processes.is_empty()) {
                report.interval_ns = report.interval_ns.max(Some(seen.interval.as_nanos() as u64));
                report.earlier.extend(looks.values().map(|look| look.outline().census.clone()));
            }
            report.processes.append(&mut seen.processes);
            report.notes.append(&mut seen.notes);
            heaps.append(&mut seen.heaps);
        }
        report.processes.sort_by_key(|process| (process.os_pid, process.process));
        report.notes.dedup();
        ensure!(
            !report.processes.is_empty() || !heaps.is_empty(),
            "there is no heap to show. {}",
            if report.notes.is_empty() {
                "No Lua state was open.".into()
            } else {
                report.notes.join(" ")
            }
        );
        match self.options.format {
            Format::Text => return Ok(table::write(output, &report, self.options.top as usize)?),
            Format::Json => return Ok(render::json(output, &table::Json::new(&report))?),
            Format::Svg => flame::write(output, &report)?,
            Format::Heapsnapshot => snapshot::write(output, &heaps)?,
        }
        // These formats have no place where a reader would see them.
        report.notes.iter().for_each(|note| say!("{note}"));
        Ok(())
    }
}

impl Tracer for Looker<'_> {
    type Vm = dyn Runtime;

    fn subject(&self) -> String {
        "the heap".into()
    }

    fn needs_first_calls(&self) -> bool {
        !self.options.trace.command.is_empty()
    }

    fn attach(&mut self, vm: &Rc<dyn Runtime>, is_starting: bool) -> Result<()> {
        let (Options { trace, format, .. }, mut followed) = (self.options, Followed::default());
        vm.require_heaps()?;
        if trace.duration.is_some() && *format != Format::Heapsnapshot {
            match is_starting {
                true => followed.seen.first = Some((Instant::now(), BTreeMap::new())),
                false => followed.seen.look_first(&**vm)?,
            }
        }
        if let Some((holder, vm)) = self.holder.as_ref().zip(vm.clone().with_probes().ok()) {
            let flags = LastLook::flags(!trace.command.is_empty());
            let request = Request { flags, ..Request::default() };
            followed.last_look =
                Some(LastLook::new(Lease::take(&vm, &holder.program("on_packet")?, &request)?));
        }
        self.vms.insert(vm.number(), followed);
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        for Followed { seen, last_look } in self.vms.values_mut() {
            let Some(last_look) = last_look else { continue };
            let vm = last_look.lease.vm.clone();
            if let Some(Err(error)) = last_look.answer(|scope| seen.look(self.options, &*vm, scope))
            {
                seen.notes.push(failure_note(&error));
            }
        }
        Ok(())
    }

    fn detach(&mut self, vm: &Self::Vm) -> Result<()> {
        let Some(Followed { seen, last_look }) = self.vms.get_mut(&vm.number()) else {
            return Ok(());
        };
        let mut look = |scope| seen.look(self.options, vm, scope);
        let outcome = match last_look.take() {
            Some(mut last) => last.finish(look).or(last.has_looked().then_some(Ok(()))),
            None => vm.is_running().then(|| look(Scope { only: None, continues: false })),
        };
        seen.notes.extend(match outcome {
            Some(outcome) => outcome.err().as_ref().map(failure_note),
            None => Some(LastLook::missed(vm.pid())),
        });
        Ok(())
    }

    fn report(&mut self, output: &mut dyn Write, period: &Period) -> Result<()> {
        self.write(output, &period.notes)
    }
}
