//! `vmtrace list`: the running VMs and their probes.

use std::fs;
use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Result;
use serde::Serialize;

use crate::model::Text;
use crate::os::{Unreachable, all_pids, is_gone};
use crate::render::{self, Format, SCHEMA, fit, fit_apart};
use crate::runtime::provider::{Probe, Vm};
use crate::runtime::{Finder, NoVm, Runtime, Unsupported};
use crate::session::Targets;

/// The width of a row without its VM and its command.
const OTHER_COLUMNS: usize = 39;
const NARROWEST_COMMAND: usize = 16;

#[derive(clap::Args)]
#[command(mut_arg("pid", |pid| pid.help("Show only this VM. May be repeated; a single VM is shown with its probes")))]
pub struct Options {
    #[command(flatten)]
    targets: Targets,

    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    schema: u32,
    vms: Vec<Entry>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    os_pid: i32,
    runtime: Text,
    command: Vec<Text>,
    processes: usize,
    /// How many `vmtrace`s hold a slot.
    tracers: usize,
    probes: Vec<ProbeEntry>,
}

#[derive(Serialize)]
struct ProbeEntry {
    name: Text,
    enabled: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let has_targets = !options.targets.pids().is_empty();
    let report = if has_targets {
        let vms = options.targets.find(&mut Finder::for_reading())?.into_iter().map(describe);
        Report { schema: SCHEMA, vms: vms.collect::<Result<_>>()?, notes: Vec::new() }
    } else {
        survey()
    };
    let mut output = io::stdout().lock();
    match options.format {
        Format::Json => render::json(&mut output, &report)?,
        Format::Text => write_text(&mut output, &report, has_targets && report.vms.len() == 1)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn survey() -> Report {
    let (mut finder, mut vms, mut notes, mut hidden) =
        (Finder::for_reading(), Vec::new(), Vec::new(), 0);
    for pid in all_pids() {
        match finder.find(pid).and_then(|vm| vm.map(describe).transpose()) {
            Ok(entry) => vms.extend(entry),
            Err(error) if is_gone(&error) => {}
            Err(error) if matches!(error.downcast_ref(), Some(Unreachable::Forbidden(_))) => {
                hidden += 1
            }
            Err(error) if error.is::<NoVm>() || error.is::<Unsupported>() => {
                notes.push(format!("Not listed: {error}."))
            }
            Err(error) => notes.push(format!("Not listed: pid {pid}: {error:#}.")),
        }
    }
    if hidden > 0 {
        let cure = match rustix::process::geteuid().is_root() {
            true => {
                "root lacks CAP_SYS_PTRACE or CAP_DAC_READ_SEARCH here, or a security module forbids it"
            }
            false => "run with sudo to look at those too",
        };
        notes.push(format!("{hidden} processes may not be read; {cure}."));
    }
    Report { schema: SCHEMA, vms, notes }
}

fn describe(vm: Rc<dyn Runtime>) -> Result<Entry> {
    let words = fs::read(format!("/proc/{}/cmdline", vm.pid())).unwrap_or_default();
    let words = words.strip_suffix(&[0]).unwrap_or(&words).split(|byte| *byte == 0);
    let (probes, tracers) = vm.clone().with_probes().map(|vm| probes(&vm)).unwrap_or_default();
    Ok(Entry {
        os_pid: vm.pid(),
        runtime: vm.name().clone(),
        command: words.map(Text::from).collect(),
        processes: vm.summaries()?.len(),
        tracers,
        probes,
    })
}

/// Returns the public probes of a VM, and how many of its slots are taken.
fn probes(vm: &Vm) -> (Vec<ProbeEntry>, usize) {
    let is_on = |probe: &Probe| vm.is_attached(probe).unwrap_or(false);
    let public = vm.image.probes.iter().filter(|probe| probe.provider.as_bytes() == b"vm");
    let mut probes: Vec<_> = public
        .map(|probe| ProbeEntry { name: probe.name.clone(), enabled: is_on(probe) })
        .collect();
    probes.sort_by(|left, right| left.name.cmp(&right.name));
    (probes, vm.tracers())
}

fn write_text(output: &mut dyn Write, report: &Report, with_probes: bool) -> io::Result<()> {
    let widths = report.vms.iter().map(|entry| entry.runtime.as_bytes().len());
    let room = render::screen_width().saturating_sub(OTHER_COLUMNS);
    let width = widths.max().unwrap_or(0).min(room / 2 + 2).max(14);
    if report.vms.is_empty() {
        writeln!(output, "No VM is running.")?;
    } else {
        writeln!(output, "{:>7}  {:<width$} PROCESSES TRACERS PROBES ON  COMMAND", "PID", "VM")?;
    }
    let words = |vm: &Entry| Vec::from_iter(vm.command.iter().map(Text::to_string)).join(" ");
    let room = room.saturating_sub(width).max(NARROWEST_COMMAND);
    let commands = fit_apart(&Vec::from_iter(report.vms.iter().map(words)), room);
    for (Entry { os_pid, runtime, processes, tracers, probes, .. }, command) in
        report.vms.iter().zip(commands)
    {
        let on = match probes.iter().filter(|probe| probe.enabled).count() {
            _ if probes.is_empty() => "no probes".into(),
            on => format!("{on}/{}", probes.len()),
        };
        let runtime = fit(&runtime.to_string(), width);
        writeln!(
            output,
            "{os_pid:>7}  {runtime} {processes:>9} {tracers:>7} {on:>9}  {}",
            command.trim_end()
        )?;
        if with_probes && !probes.is_empty() {
            writeln!(output)?;
            for ProbeEntry { name, enabled } in probes {
                writeln!(output, "{:>7}  vm:{name}", if *enabled { "on" } else { "off" })?;
            }
        }
    }
    render::notes(output, &report.notes)
}
