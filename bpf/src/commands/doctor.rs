//! `vmtrace doctor`: can this machine trace, and if not, why.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use rustix::thread::CapabilitySet;

use crate::collect::sampler::{Sampler, Settings};
use crate::kernel::support::{self, Check};
use crate::kernel::uprobe::{self, Site};
use crate::kernel::{self, Loaded};
use crate::model::View;
use crate::render::wrapped;

pub fn run() -> Result<ExitCode> {
    let mut checks = support::checks();
    if checks.iter().all(|check| check.problem.is_none()) {
        let problem = try_tracing().err().map(|error| format!("{error:#}"));
        checks.push(Check { subject: "a BPF program loads and attaches".into(), problem });
    }
    let can_trace = checks.iter().all(|check| check.problem.is_none());

    if can_trace {
        let problem = try_sampling().err().map(|error| format!("{error:#}"));
        checks.push(Check { subject: "sampling, for profile, account and top".into(), problem });
    }

    let mut output = io::stdout().lock();
    for Check { subject, problem } in &checks {
        writeln!(output, "{:<8}{subject}", if problem.is_some() { "MISSING" } else { "ok" })?;
        if let Some(problem) = problem {
            write!(output, "{}", wrapped(problem, "        "))?;
        }
    }
    let conclusion =
        if can_trace { "This machine can trace." } else { "This machine cannot trace with BPF." };
    write!(output, "\n{}", wrapped(&format!("{conclusion} {}", readable_processes()), ""))?;
    // A kernel without those distributions' patch ignores the level, so the check may have passed.
    let is_sampling_refused = can_trace && checks.iter().any(|check| check.problem.is_some());
    if let Some(restriction) = support::perf_event_restriction().filter(|_| !is_sampling_refused) {
        write!(output, "\n{}", wrapped(&format!("{restriction}."), ""))?;
    }
    Ok(if can_trace { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Loads a program and attaches it as a trace would. The site is our own ELF header, which never runs.
fn try_tracing() -> Result<()> {
    let loaded = Loaded::new(object_code!("aggregate"), &[])?;
    let program = loaded.program("on_packet")?;
    let link = uprobe::attach(&program, 0, Path::new("/proc/self/exe"), Site::default());
    link.map(drop).map_err(|error| kernel::explain("attach a uprobe", &error))
}

fn try_sampling() -> Result<()> {
    let period = Duration::from_secs(1);
    let settings = Settings {
        period,
        cpu_depth: 1,
        wait_depth: Some(1),
        by_process: false,
        most_stacks: 1,
        view: View::FUNCTIONS,
    };
    Sampler::new(settings).map(drop)
}

/// Says whose memory this user may read. Every command needs that, and `list` and `stacks` no more.
fn readable_processes() -> &'static str {
    let may_ptrace = support::has(CapabilitySet::SYS_PTRACE);
    let may_open =
        support::has(CapabilitySet::DAC_READ_SEARCH) || support::has(CapabilitySet::DAC_OVERRIDE);
    match (support::sysctl("yama/ptrace_scope"), may_ptrace) {
        (Some(3), _) => "No VM can be read until a reboot, because kernel.yama.ptrace_scope is 3.",
        (_, true) if may_open => "You may read any VM, which is all that `list` and `stacks` need.",
        (Some(1 | 2), false) => {
            "Even `list` and `stacks` need sudo or CAP_SYS_PTRACE, unless kernel.yama.ptrace_scope is 0."
        }
        _ => {
            "You may read your own VMs, which is all that `list` and `stacks` need. Those of other \
             users need sudo, or CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH."
        }
    }
}
