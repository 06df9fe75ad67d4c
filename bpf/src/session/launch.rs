//! Runs `-- COMMAND`, and finds each VM that starts under it.
//!
//! The command inherits the name of a socket, the gate. A starting VM connects to it and waits
//! until the connection is closed, which lets the tracer attach before the first call, through any
//! wrapper. A VM that has lost the name, or cannot reach the socket, is found by a slower search.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use procfs::ProcError;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Resource, Signal, WaitOptions, setrlimit};
use vmtrace_provider::layout::GATE_VARIABLE;

use crate::os::{self, descendants};

const SEARCH_INTERVAL: Duration = Duration::from_millis(100);
/// The pause between searches is at least this many times as long as a search.
const PAUSE_PER_SEARCH: u32 = 50;

pub struct Launch {
    pid: Pid,
    /// Readable once the command has ended.
    end: Option<OwnedFd>,
    gate: Option<UnixListener>,
    next_search: Instant,
    status: Option<u8>,
    /// What the command has printed for the terminal, from where it is still to be shown.
    held_output: Option<File>,
}

pub enum Arrival {
    /// A VM of the command, which carries on once the stream is dropped.
    Waiting(i32, UnixStream),
    Missed(Miss),
}

/// Why a VM of the command is not traced. It is shown as a note of the report.
pub enum Miss {
    Ended(i32),
    Failed(i32, anyhow::Error),
    GateClosed(io::Error),
}

impl fmt::Display for Miss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(pid) => write!(out, "Pid {pid} ended before it could be traced."),
            Self::Failed(pid, error) => write!(out, "Pid {pid} is not in this report: {error:#}."),
            Self::GateClosed(error) => {
                write!(out, "Later VMs may be missing: {error}; raise `ulimit -Hn`.")
            }
        }
    }
}

impl Launch {
    pub fn start(
        program: &OsString,
        arguments: &[OsString],
        ignored_signals: Vec<i32>,
        holds_output: bool,
    ) -> Result<Self> {
        let name = format!("vmtrace-{:016x}", os::random_token()?);
        let gate = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot make the socket at which the command's VMs wait")?;
        gate.set_nonblocking(true)?;
        // Orphans come to this process, and so remain its descendants.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let outer_gates = std::env::var(GATE_VARIABLE).unwrap_or_default();
        let mut command = Command::new(program);
        let files = os::allow_many_files();
        // SAFETY: it only makes system calls.
        unsafe {
            command.pre_exec(move || {
                ignored_signals.iter().for_each(|signal| _ = libc::signal(*signal, libc::SIG_IGN));
                Ok(setrlimit(Resource::Nofile, files)?)
            })
        };
        let held_output = holds_output.then(|| hold_output(&mut command)).transpose().context(
            "cannot keep the command's output for later; set TMPDIR to a folder that you may write",
        )?;
        let child = command
            .args(arguments)
            .env(GATE_VARIABLE, format!("{name}:{outer_gates}"))
            .spawn()
            .with_context(|| {
                format!("cannot run {}; check its path and mode", program.display())
            })?;
        let next_search = Instant::now() + SEARCH_INTERVAL;
        let pid = Pid::from_child(&child);
        let end = rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok();
        Ok(Self { pid, end, gate: Some(gate), next_search, status: None, held_output })
    }

    /// Waits at most `timeout`, and not past the command's end, for a VM to come to the gate.
    pub fn next_at_gate(&mut self, timeout: Duration) -> Option<Arrival> {
        let gate = self.gate.as_ref()?;
        let timeout = Timespec::try_from(timeout).ok()?;
        let mut watched = vec![PollFd::new(gate, PollFlags::IN)];
        watched.extend(self.end.iter().map(|end| PollFd::new(end, PollFlags::IN)));
        rustix::event::poll(&mut watched, Some(&timeout)).ok()?;
        let stream = match gate.accept() {
            Ok((stream, _)) => stream,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            Err(error) => {
                self.close_gate();
                return Some(Arrival::Missed(Miss::GateClosed(error)));
            }
        };
        let pid = rustix::net::sockopt::socket_peercred(&stream).ok()?.pid.as_raw_pid();
        // Anyone can connect, and only the command's own processes are traced.
        match os::is_descendant(pid, rustix::process::getpid().as_raw_pid()) {
            Ok(is_ours) => is_ours.then_some(Arrival::Waiting(pid, stream)),
            Err(ProcError::NotFound(_)) => Some(Arrival::Missed(Miss::Ended(pid))),
            Err(error) => Some(Arrival::Missed(Miss::Failed(pid, error.into()))),
        }
    }

    /// The pids that may be VMs which missed the gate. Empty until a search is due.
    pub fn search(&mut self) -> Vec<i32> {
        let started = Instant::now();
        if started < self.next_search {
            return Vec::new();
        }
        let pids = descendants(rustix::process::getpid().as_raw_pid());
        self.next_search = started + SEARCH_INTERVAL.max(started.elapsed() * PAUSE_PER_SEARCH);
        pids
    }

    /// Lets VMs start without waiting.
    pub fn close_gate(&mut self) {
        self.gate = None;
    }

    /// Whether processes of a command that has ended are still running.
    pub fn has_left_processes() -> bool {
        !descendants(rustix::process::getpid().as_raw_pid()).is_empty()
    }

    pub fn show_held_output(&mut self) {
        if let Some(held) = &mut self.held_output {
            let _ = io::copy(held, &mut io::stdout()).and_then(|_| io::stdout().flush());
        }
    }

    pub fn signal(&self, signal: i32) {
        if let (None, Some(signal)) = (self.status, Signal::from_named_raw(signal)) {
            // The command is not reaped yet, so the pid is still its own.
            let _ = rustix::process::kill_process(self.pid, signal);
        }
    }

    /// The command's exit status as a shell reports it, once it has ended. Reaps orphans too.
    pub fn status(&mut self) -> Option<u8> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid => {
                    let killed = status.terminating_signal().map(|signal| 128 + signal);
                    self.status = status.exit_status().or(killed).map(|code| code as u8);
                }
                Ok(Some(_)) => {}
                // With SIGCHLD ignored, the kernel discards the status.
                Err(Errno::CHILD) => return self.status.or(Some(0)),
                Ok(None) | Err(_) => return self.status,
            }
        }
    }
}

/// Sends to a file what the command would print on the terminal, and opens that for reading.
fn hold_output(command: &mut Command) -> io::Result<File> {
    let file = tempfile::Builder::new().prefix("vmtrace-").append(true).tempfile()?;
    if io::stderr().is_terminal() {
        command.stderr(file.as_file().try_clone()?);
    }
    command.stdout(file.as_file().try_clone()?);
    file.reopen()
}
