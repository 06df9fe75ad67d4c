//! The options that every tracing command shares.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use clap::error::ErrorKind;

use crate::os;
use crate::runtime::{Finder, NoVm, Runtime};

/// The running processes that a command is about.
#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("target"))]
pub struct Targets {
    /// A running VM. May be repeated
    #[arg(short, long, group = "target", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Vec<i32>,

    /// Take in the VMs among the descendants of each -p, which need not be a VM itself
    #[arg(long, requires = "target")]
    pub children: bool,
}

impl Targets {
    /// The pids that were given, each once.
    pub fn pids(&self) -> Vec<i32> {
        BTreeSet::from_iter(self.pid.iter().copied()).into_iter().collect()
    }

    /// A note for a server's first process, whose workers are the ones that run its Lua code.
    pub fn note_on_children(&self, finder: &mut Finder) -> Option<String> {
        let pids = Some(self.pids()).filter(|pids| !pids.is_empty() && !self.children)?;
        let mut others =
            os::descendants(pids.clone()).into_iter().filter(|pid| !pids.contains(pid));
        let other = others.find(|pid| matches!(finder.find(*pid), Ok(Some(_))))?;
        Some(format!("Pid {other}, a descendant, runs Lua too and is left out: add --children."))
    }

    /// Finds the VMs that are meant, as of now. It fails unless there is one.
    pub fn find(&self, finder: &mut Finder) -> anyhow::Result<Vec<Rc<dyn Runtime>>> {
        let pids = self.pids();
        if !self.children {
            return pids.iter().map(|pid| finder.require(*pid)).collect();
        }
        pids.iter().try_for_each(|pid| os::require_process(*pid))?;
        let (mut vms, mut refusal) = (Vec::new(), None);
        for pid in
            BTreeSet::from_iter(os::descendants(pids.iter().copied()).into_iter().chain(pids))
        {
            match finder.find(pid) {
                Err(error) if os::is_gone(&error) => {}
                Err(error) if error.is::<NoVm>() => refusal = Some(error),
                found => vms.extend(found?),
            }
        }
        if let Some(refusal) = refusal.filter(|_| vms.is_empty()) {
            return Err(refusal);
        }
        anyhow::ensure!(
            !vms.is_empty(),
            "no VM runs among those processes and their descendants: `vmtrace list` shows the \
             running VMs"
        );
        Ok(vms)
    }
}

#[derive(clap::Args, Debug)]
#[command(mut_group("target", |target| target.required(true)))]
pub struct TraceOptions {
    #[command(flatten)]
    pub targets: Targets,

    /// Stop after this long, and not only at Ctrl-C or when the target ends
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    pub duration: Option<Duration>,

    /// Write the report to this file instead of standard output, which - names
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Run this command, and trace every VM that it starts or forks from its first call
    #[arg(last = true, group = "target")]
    pub command: Vec<OsString>,
}

impl TraceOptions {
    /// Requires `-o` with a command, whose own output would spoil a format that programs read.
    pub fn require_own_output(&self) {
        if !self.command.is_empty() && self.output.is_none() {
            usage_error("this format needs -o FILE, because the command keeps standard output");
        }
    }

    /// Refuses to write a binary format to a terminal.
    pub fn refuse_terminal(&self) {
        if self.output.is_none() && std::io::stdout().is_terminal() {
            usage_error("this format is binary, so it needs -o FILE or a pipe");
        }
    }
}

/// Gives a command that has [`TraceOptions`] a usage line for each kind of target. The one that clap
/// would write leaves out the `--`, and puts the command before the other arguments.
pub fn with_target_usage(command: clap::Command) -> clap::Command {
    if !command.get_positionals().any(clap::Arg::is_last_set) {
        return command;
    }
    let mut start = format!("vmtrace {} [OPTIONS]", command.get_name());
    for argument in command.get_positionals().filter(|argument| !argument.is_last_set()) {
        let is_list = matches!(argument.get_action(), clap::ArgAction::Append);
        for name in argument.get_value_names().unwrap_or_default() {
            start += &format!(" <{name}>{}", if is_list { "..." } else { "" });
        }
    }
    command.override_usage(format!("{start} -p <PID>\n       {start} -- <COMMAND>..."))
}

/// Parses a positive number of seconds.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    const TEN_YEARS: f64 = 3.2e8;
    match text.parse::<f64>() {
        Ok(seconds) if (0.001..=TEN_YEARS).contains(&seconds) => {
            Ok(Duration::from_secs_f64(seconds))
        }
        _ => Err("give a number of seconds, at least 0.001, such as 10 or 0.5"),
    }
}

/// Parses a length of time that has a unit.
pub fn nanoseconds(text: &str) -> Result<u64, &'static str> {
    const A_YEAR_NS: f64 = 3.2e16;
    let units = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];
    let ns = units.iter().find_map(|(unit, ns)| {
        Some(text.trim().strip_suffix(unit)?.trim_end().parse::<f64>().ok()? * ns)
    });
    let ns = ns.filter(|ns| (0.0..=A_YEAR_NS).contains(ns));
    ns.map(|ns| ns.round() as u64).ok_or("give a time with its unit, such as 500us, 10ms or 2s")
}

/// Prints a usage error, and exits with status 2.
pub fn usage_error(message: &str) -> ! {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n")).exit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_unit() {
        let good = ["0s", "7ns", "500us", "500µs", "10 ms", "1.5s"].map(nanoseconds);
        assert_eq!(good, [0, 7, 500_000, 500_000, 10_000_000, 1_500_000_000].map(Ok));
        for text in ["", "10", "ms", "-1s", "1m", "nans", "1e30s", "1,5s"] {
            assert!(nanoseconds(text).is_err(), "{text}");
        }
    }
}
